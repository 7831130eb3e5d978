#include "allot/tests/core/reference/comparison.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "allot/tests/core/harness/audited_allocator.h"
#include "allot/tests/core/harness/generator.h"
#include "allot/tests/core/harness/literals.h"
#include "allot/tests/core/harness/seeds.h"
#include "allot/tests/core/harness/test_options.h"
#include "allot/tests/core/reference/state_comparison.h"

namespace allot::reference {
namespace {

using testing::Generator;
using testing::RequireOk;

constexpr size_t kMaxModelAgents = 4;
constexpr size_t kMaxModelFrameworks = 5;

bool IsOnDemand(Workload workload) { return workload >= Workload::kUnits; }

// The property tests cover holds, reclaim and agent loss, so these options prevent all three from
// triggering.
Options GenerateComparisonOptions(Workload workload, uint64_t seed, Generator& random) {
  Options options = testing::MakeTestOptions();
  if (seed % 2 == 0) options.usage_half_life = std::chrono::seconds(16);
  options.reclaim_grace = options.lost_after = kMaxDuration;
  options.enable_claims = false;
  if (random.SampleOneIn(3)) options.exclude_from_fairness = {"gpus"};
  if (workload >= Workload::kHardware) testing::AddHardwareOptions(options);
  if (IsOnDemand(workload)) {
    options.policy = random.Pick({"drf", "hdrf"});
    return options;
  }
  options.min_offer = random.GenerateMinOffer();
  if (random.SampleOneIn(3)) options.scarce = {"gpus"};
  return options;
}

class ModelComparison {
 public:
  ModelComparison(Workload workload, uint64_t seed, int steps, Coverage& coverage)
      : workload_(workload),
        coverage_(coverage),
        random_(testing::GenerateBytes(seed, 64 * static_cast<size_t>(steps))),
        model_{.options = GenerateComparisonOptions(workload, seed, random_)},
        audited_(model_.options, testing::GetComparisonInterval(seed)) {}

  std::string FormatLog() const { return log_ + FormatState(model_); }

  bool is_ambiguous() const { return is_ambiguous_; }

  void RunStep() {
    is_ambiguous_ = TrackUnreplacedMembers(model_);
    using C = ModelComparison;
    const auto change = IsOnDemand(workload_) ? &C::SetDemand : &C::ApplyRandomOperation;
    const auto step = random_.Pick(
        {&C::AddAgent, &C::AddFramework, &C::UpdateAgent, &C::RemoveAgentOrFramework, &C::SetRole,
         &C::SetRole, &C::SuppressOrRevive, &C::AdvanceTime, &C::RunCycleAndCompare,
         &C::RunCycleAndCompare, &C::RunCycleAndCompare, &C::AcceptOffer, &C::AcceptOffer,
         &C::DeclineOffer, &C::DeclineOffer, &C::ReleaseAllocation, change, change, change});
    const size_t previous_log_size = log_.size();
    auto action = model_.frameworks.size() < 2 ? &C::AddFramework : step;
    if (model_.agents.size() < 2) action = &C::AddAgent;
    (this->*action)();
    if (log_.size() == previous_log_size) return;
    // RunCycleAndCompare() and AdvanceTime() already verify the allocator.
    if (action != &C::RunCycleAndCompare && action != &C::AdvanceTime) audited_.VerifyState();
    ApplyRescinds([](const Grant&) { return false; });
    EraseRemovedNodes(model_);
    is_ambiguous_ |= TrackUnreplacedMembers(model_);
    UpdateFeasibility(model_);
    RequireSameState(model_, allocator());
  }

 private:
  Allocator& allocator() { return audited_.allocator(); }

  bool HasHardwareFeatures() const { return workload_ >= Workload::kHardware; }
  Labels GenerateAttributes() {
    return HasHardwareFeatures() ? random_.GenerateTopologyAttributes()
                                 : random_.GenerateAttributes();
  }

  void AppendLog(const auto&... args) { absl::StrAppend(&log_, args..., "\n"); }

  void RequireSameValidation(bool allowed, const absl::Status& status) {
    if (allowed != status.ok()) {
      throw std::runtime_error(absl::StrCat("the model ", allowed ? "allows" : "rejects",
                                            " this call, but the allocator returned ",
                                            status.ToString()));
    }
    if (allowed) return;
    AppendLog("  refused");
    ++coverage_.rejections;
    audited_.VerifyUnchanged();
  }

  // Applies the allocator's rescinds to the model, and requires that `may_rescind` accepts each.
  // The rules do not specify which offer of a cycle is the newest, so the model follows the
  // allocator's choice.
  void ApplyRescinds(absl::FunctionRef<bool(const Grant&)> may_rescind) {
    for (const Event& event : audited_.TakeEvents()) {
      const auto* rescinded = std::get_if<Rescinded>(&event.payload);
      if (rescinded == nullptr) continue;
      const auto offer = std::ranges::find_if(model_.grants, [&](const Grant& grant) {
        return !grant.allocated && grant.id == rescinded->offer.ToString();
      });
      if (offer == model_.grants.end()) continue;
      AppendLog("  rescinded: ", FormatGrant(*offer));
      if (rescinded->cause != Rescinded::Cause::kGangEnded && !may_rescind(*offer)) {
        throw std::runtime_error("an offer was rescinded without cause");
      }
      EndGrant(model_, offer - model_.grants.begin(), /*rescinded=*/true);
      ++coverage_.rescinds;
    }
  }

  std::optional<size_t> PickGrant(bool allocated) {
    std::vector<size_t> indexes;
    for (size_t i = 0; i < model_.grants.size(); ++i) {
      if (model_.grants[i].allocated == allocated) indexes.push_back(i);
    }
    return indexes.empty() ? std::nullopt : std::optional(random_.PickFrom(indexes));
  }

  Grant TakeGrant(size_t index) {
    Grant taken = std::move(model_.grants[index]);
    model_.grants.erase(model_.grants.begin() + static_cast<ptrdiff_t>(index));
    return taken;
  }

  void AddAgent() {
    const AgentId id(absl::StrCat("n", random_.PickIndex(12)));
    if (model_.agents.size() == kMaxModelAgents || model_.agents.contains(id)) return;
    Agent agent{random_.GenerateDeclaredResources(), GenerateAttributes()};
    if (HasHardwareFeatures()) agent.total = random_.GenerateMachineResources();
    AppendLog("add ", id.str(), " ", ToString(agent.total), " ",
              absl::StrJoin(agent.attributes, ",", absl::PairFormatter("=")));
    RequireOk(
        allocator().AddAgent({.profile = {id, "", agent.attributes}, .resources = agent.total}));
    agent.attributes["hostname"] = id.str();
    model_.agents[id] = agent;
  }

  // Randomly sets or clears the agent's health problem, and sends a heartbeat.
  void ChangeAgentHealth(Agent& agent, AgentUpdate& update) {
    constexpr auto kTimeout = std::chrono::seconds(6);
    agent.unhealthy = random_.SampleOneIn(4);
    update.health_problem = agent.unhealthy ? "ill" : "";
    update.heartbeat_timeout = kTimeout;
    RequireOk(allocator().Heartbeat({update.id}));
    agent.unreachable_at = model_.now + kTimeout;
    AppendLog("heartbeat ", update.id.str(), " ", *update.health_problem);
  }

  void UpdateAgent() {
    const AgentId id = random_.PickFrom(model_.agents).first;
    Agent& agent = model_.agents.at(id);
    AgentUpdate update{.id = id};
    bool allowed = true;
    if (workload_ == Workload::kRuns && random_.SampleOneIn(3)) {
      ChangeAgentHealth(agent, update);
    } else if (const size_t choice = random_.PickIndex(6); choice == 0) {
      update.active = agent.active = !agent.active || random_.SampleOneIn(2);
      AppendLog(agent.active ? "activate " : "deactivate ", id.str());
    } else if (choice == 1) {
      update.declared = HasHardwareFeatures() ? random_.GenerateMachineResources()
                                              : random_.GenerateDeclaredResources();
      AppendLog("declare ", id.str(), " ", ToString(*update.declared));
      allowed = TrySetDeclaredResources(model_, id, *update.declared);
    } else if (choice == 5) {
      agent.drained = !agent.drained && random_.SampleOneIn(2);
      AppendLog(agent.drained ? "drain " : "undrain ", id.str());
      RequireOk(allocator().DrainAgent({.id = id, .cancel = !agent.drained}));
      if (agent.drained) PreemptRuns(model_, id);
    } else if (choice == 2) {
      update.attributes = GenerateAttributes();
      SetAttributes(id, *update.attributes);
    } else {
      update.revocable = random_.GenerateRevocableResources();
      AppendLog("set revocable  ", id.str(), " ", ToString(*update.revocable));
      agent.total =
          agent.total.FilterEntries([](const Resource& entry) { return !entry.kind.revocable(); });
      agent.total.Add(*update.revocable);
    }
    RequireSameValidation(allowed, allocator().UpdateAgent(update).status());
    ApplyRescinds([&](const Grant& offer) {
      return offer.agent == id &&
             (!agent.IsInService(model_.now) || IsOvercommitted(id) ||
              (HasHardwareFeatures() && update.attributes) || offer.demand != DemandId());
    });
    if (std::ranges::any_of(model_.grants, [&](const Grant& grant) {
          return !grant.allocated && grant.agent == id && !agent.active;
        })) {
      throw std::runtime_error("an offer remains after its agent was deactivated");
    }
  }

  bool IsOvercommitted(const AgentId& id) const {
    Resources granted;
    for (const Grant& grant : model_.grants) {
      if (grant.agent == id) granted.Add(grant.resources);
    }
    return !model_.agents.at(id).total.Contains(
        granted.FilterEntries([](const Resource& entry) { return !entry.kind.shared(); }));
  }

  void SetAttributes(const AgentId& id, Labels attributes) {
    AppendLog("set attributes  ", id.str(), " ",
              absl::StrJoin(attributes, ",", absl::PairFormatter("=")));
    attributes["hostname"] = id.str();
    if (std::exchange(model_.agents.at(id).attributes, attributes) == attributes) return;
    std::erase_if(model_.filters, [&](const Filter& filter) { return filter.agent == id; });
  }

  void AddFramework() {
    const FrameworkId id(absl::StrCat("f", random_.PickIndex(12)));
    if (model_.frameworks.size() == kMaxModelFrameworks || model_.frameworks.contains(id)) return;
    FrameworkSpec spec = random_.GenerateFrameworkSpec();
    spec.on_demand =
        IsOnDemand(workload_) && (workload_ < Workload::kMixed || !random_.SampleOneIn(3));
    spec.devices = HasHardwareFeatures() && random_.SampleOneIn(2);
    AppendLog("add ", id.str(), " in ", spec.roles.begin()->str(), " and ",
              spec.roles.rbegin()->str());
    RequireOk(allocator().AddFramework({.id = id, .spec = spec}));
    RequireOk(allocator().AttachReader({id}));
    model_.frameworks[id] = {spec};
  }

  void RemoveAgentOrFramework() {
    AgentId agent;
    FrameworkId framework;
    if (const size_t choice = random_.PickIndex(4); choice == 0) {
      agent = random_.PickFrom(model_.agents).first;
      RequireOk(allocator().RemoveAgent({.id = agent, .force = true}));
    } else if (choice == 1) {
      framework = random_.PickFrom(model_.frameworks).first;
      RequireOk(allocator().RemoveFramework({framework}));
    }
    AppendLog("remove ", agent.str(), framework.str());
    const auto is_removed = [&](const auto& item) {
      return item.agent == agent || item.framework_role.framework == framework;
    };
    for (const bool allocated : {false, true}) {
      for (size_t i = 0; i < model_.grants.size();) {
        const bool should_end =
            is_removed(model_.grants[i]) && model_.grants[i].allocated == allocated;
        model_.grants[i].is_lost = should_end;
        should_end ? (void)EndGrant(model_, i, /*rescinded=*/!allocated) : (void)++i;
      }
    }
    model_.agents.erase(agent);
    model_.frameworks.erase(framework);
    std::erase_if(model_.filters, is_removed);
    std::erase_if(model_.demands, [&](const Demand& item) { return item.framework == framework; });
  }

  void SetRole() {
    RoleUpdate update = random_.GenerateRoleUpdate();
    if (workload_ == Workload::kOffers) update = {.role = update.role, .weight = update.weight};
    if (HasHardwareFeatures() && random_.SampleOneIn(2))
      update = random_.GenerateModelQuota(update.role);
    std::map<RolePath, RoleConfig> configs = model_.configs;
    RoleConfig& config = configs[update.role];
    config = {update.weight.value_or(config.weight), update.guarantee.value_or(config.guarantee),
              update.limit.value_or(config.limit), update.lend.value_or(config.lend)};
    AppendLog("set ", update.role.str(), " weight ", config.weight, " guarantee ",
              ToString(config.guarantee), config.lend ? " lend" : "", " limit ",
              ToString(config.limit));
    const bool valid = IsValidQuota(configs);
    RequireSameValidation(valid, allocator().SetRoles({update}).status());
    if (valid) model_.configs = configs;
    ApplyRescinds([&](const Grant& offer) {
      return (update.guarantee || update.limit || update.lend) &&
             std::ranges::any_of(offer.resources, IsPooled);
    });
  }

  void SuppressOrRevive() {
    const FrameworkId id = random_.PickFrom(model_.frameworks).first;
    Framework& framework = model_.frameworks.at(id);
    const FrameworkRole framework_role{random_.PickFrom(framework.spec.roles), id};
    if (random_.SampleOneIn(4)) {
      AppendLog("suppress ", id.str(), "@", framework_role.role.str());
      RequireOk(allocator().Suppress({id}, {framework_role.role}));
      framework.suppressed.insert(framework_role.role);
      return;
    }
    AppendLog("revive ", id.str(), "@", framework_role.role.str());
    RequireOk(allocator().Revive({id}, {framework_role.role}));
    framework.suppressed.erase(framework_role.role);
    std::erase_if(model_.filters,
                  [&](const Filter& filter) { return filter.framework_role == framework_role; });
  }

  void AdvanceTime() {
    const int seconds = random_.Pick({1, 2, 5});
    AppendLog("advance ", seconds);
    audited_.AdvanceTime(std::chrono::seconds(seconds));
    AdvanceModelTime(model_, audited_.now());
    ApplyRescinds(
        [&](const Grant& offer) { return !model_.agents.at(offer.agent).IsInService(model_.now); });
  }

  void RunCycleAndCompare() {
    AppendLog("cycle");
    const bool is_grant_predicted = RequireSamePredictions(model_, allocator());
    audited_.RunCycle();
    std::vector<Grant> offers;
    std::deque<Grant> units;
    for (const Event& event : audited_.TakeEvents()) {
      const auto* offered = std::get_if<Offered>(&event.payload);
      const auto* allocated = std::get_if<Allocated>(&event.payload);
      if (offered == nullptr && allocated == nullptr) continue;
      const Grant grant = offered ? ToGrant(offered->offer) : ToGrant(allocated->allocation);
      AppendLog("  ", FormatGrant(grant));
      grant.demand.empty() ? offers.push_back(grant) : units.push_back(grant);
      ++coverage_.grants;
    }
    if (is_grant_predicted == (offers.empty() && units.empty())) {
      throw std::runtime_error("Explain's prediction differs from the cycle's result");
    }
    ++coverage_.cycles;
    RequireRunsInOrder(units);
    RunCycle(model_, std::move(units), is_ambiguous_);
    for (Grant& model_grant : model_.grants) {
      for (const Grant& offer : offers) {
        if (model_grant.id.empty() && model_grant.framework_role == offer.framework_role &&
            model_grant.agent == offer.agent) {
          model_grant.id = offer.id;
        }
      }
    }
  }

  void RequireRunsInOrder(const std::deque<Grant>& units) {
    for (const Demand& demand : model_.demands) {
      if (!demand.spec.once) continue;
      std::vector<RunTry> granted;
      for (const Grant& unit : units) {
        if (unit.framework_role.framework == demand.framework && unit.demand == demand.id &&
            unit.index == 0)
          granted.push_back(unit.run);
      }
      const std::vector<RunTry> startable = ListStartableRuns(model_, demand);
      if (std::ranges::mismatch(granted, startable).in1 != granted.end()) {
        throw std::runtime_error("a run of " + FormatDemandName(demand) +
                                 " was granted out of index order");
      }
      for (const RunTry run : granted) {
        coverage_.runs_retried += run.try_number > 1 ? 1 : 0;
        coverage_.runs_with_dependencies += demand.spec.once->after.empty() ? 0 : 1;
      }
    }
  }

  Duration AddFilter(const Grant& offer, const Resources& returned) {
    // The rules do not specify how a filter from one declined unit affects the next unit.
    const int seconds = !offer.demand.empty() ? 0 : random_.Pick({0, 2, 5, 60});
    AppendLog("  refusing ", ToString(returned), " for ", seconds);
    model_.filters.push_back(
        {offer.framework_role, offer.agent, returned, model_.now + std::chrono::seconds(seconds)});
    return std::chrono::seconds(seconds);
  }

  void AcceptOffer() {
    const std::optional<size_t> index = PickGrant(false);
    if (!index) return;
    Grant grant = TakeGrant(*index);
    const Resources taken =
        grant.demand.empty() ? random_.GenerateSubset(grant.resources) : grant.resources;
    const AllocationId id(absl::StrCat("t", log_.size()));
    AppendLog("accept ", id.str(), " ", ToString(taken), " of ", FormatGrant(grant));
    RequireOk(
        allocator().Accept({grant.framework_role.framework},
                           {.allocations = {{id, {RequireOk(OfferId::Parse(grant.id))}, taken}},
                            .refuse_for = AddFilter(grant, grant.resources.Difference(taken))}));
    model_.grants.push_back(
        {grant.framework_role, grant.agent, taken, grant.demand, true, id.str()});
    model_.grants.back().run = grant.run;
  }

  void DeclineOffer() {
    const std::optional<size_t> index = PickGrant(false);
    if (!index) return;
    const Grant offer = EndGrant(model_, *index);
    AppendLog("decline ", FormatGrant(offer));
    RequireOk(allocator().Decline(
        {offer.framework_role.framework},
        {RequireOk(OfferId::Parse(offer.id)), AddFilter(offer, offer.resources)}));
  }

  void ReleaseAllocation() {
    const std::optional<size_t> index = PickGrant(true);
    if (!index) return;
    std::optional<RunOutcome> outcome;
    if (model_.grants[*index].run.try_number > 0) outcome = random_.GenerateRunOutcome();
    const Grant allocation = EndGrant(model_, *index, /*rescinded=*/false,
                                      outcome ? std::optional(outcome->exit_code) : std::nullopt);
    AppendLog("release ", FormatGrant(allocation),
              outcome ? absl::StrCat(" with ", outcome->exit_code) : "");
    RequireOk(allocator().Release({allocation.framework_role.framework},
                                  {.id = AllocationId(allocation.id), .outcome = outcome}));
  }

  void ApplyRandomOperation() {
    const std::optional<size_t> index = PickGrant(true);
    if (!index) return;
    const Grant allocation = model_.grants[*index];
    const Operation operation =
        random_.GenerateOperation(allocation.resources, allocation.framework_role.role);
    AppendLog(ToString(operation.type), " ", ToString(operation.resources), " in ",
              FormatGrant(allocation));
    const bool allowed = TryApplyOperation(model_, *index, operation);
    const AllocationUpdate update{.id = AllocationId(allocation.id), .operations = {operation}};
    RequireSameValidation(
        allowed,
        allocator().UpdateAllocation({allocation.framework_role.framework}, update).status());
    if (!allowed) return;
    ++coverage_.operations;
    if (operation.type != Operation::Type::kDestroyVolume) return;
    std::erase_if(model_.grants, [&](const Grant& offer) {
      return offer.agent == allocation.agent && offer.resources.Contains(operation.resources);
    });
  }

  // Changes only the count of an existing demand, so that its granted units still match it. Gangs
  // are auto-accepted.
  void SetDemand() {
    const auto& [framework, settings] = random_.PickFrom(model_.frameworks);
    if (!settings.spec.on_demand) return;
    Demand new_demand{framework, DemandId(random_.Pick({"d1", "d2"})),
                      random_.GenerateDemandSpec(random_.PickFrom(settings.spec.roles))};
    if (workload_ != Workload::kUnits && new_demand.spec.auto_accept) {
      new_demand.spec.gang = random_.Pick({1U, 2U, 3U});
      if (HasHardwareFeatures()) random_.AddHardwareFeatures(new_demand.spec);
    }
    if (workload_ == Workload::kRuns && !new_demand.spec.IsElastic() && !random_.SampleOneIn(4))
      MakeRunOnce(new_demand);
    const auto existing = std::ranges::find_if(model_.demands, [&](const Demand& demand) {
      return demand.framework == new_demand.framework && demand.id == new_demand.id;
    });
    Demand& demand =
        existing == model_.demands.end() ? model_.demands.emplace_back(new_demand) : *existing;
    DemandSpec& spec = demand.spec;
    if (spec.once && demand.arrival_sequence != 0 && random_.SampleOneIn(4))
      return CancelDemand(demand);
    if (demand.arrival_sequence != 0 && (demand.cancelled || demand.dependency_failed)) return;
    if (!spec.IsElastic() && HasBrokenGang(demand)) return;
    const bool was_waiting =
        demand.arrival_sequence != 0 && ComputePendingRequest(model_, demand).count > 0;
    const uint32_t existing_count = spec.once && demand.arrival_sequence != 0 ? spec.count : 0;
    spec.count =
        existing_count + (spec.gang * static_cast<uint32_t>(random_.PickIndex(spec.once ? 3 : 6)));
    if (spec.once) spec.count = std::max(spec.count, spec.gang);
    ResolveDependencies(model_);
    if (demand.arrival_sequence == 0 ||
        (!was_waiting && ComputePendingRequest(model_, demand).count > 0))
      RestartWait(model_, demand);
    AppendLog("demand ", framework.str(), "/", demand.id.str(), " in ", spec.role.str(), ": ",
              spec.count, " of ", ToString(spec.unit), " gang ", spec.gang, " priority ",
              spec.priority);
    RequireOk(allocator().SetDemand({framework}, demand.id, spec));
    ApplyRescinds([&](const Grant& offer) {
      return offer.framework_role.framework == demand.framework && offer.demand == demand.id &&
             ComputePendingRequest(model_, demand).count == 0;
    });
  }

  void CancelDemand(Demand& demand) {
    AppendLog("cancel ", demand.framework.str(), "/", demand.id.str());
    RequireOk(allocator().CancelDemand({demand.framework}, demand.id));
    std::erase_if(model_.grants, [&](const Grant& unit) {
      return !unit.allocated && unit.framework_role.framework == demand.framework &&
             unit.demand == demand.id;
    });
    CancelRuns(model_, demand);
    ResolveDependencies(model_);
  }

  void MakeRunOnce(Demand& new_demand) {
    new_demand.spec.once = random_.GenerateRunOnce();
    new_demand.spec.one_per_agent = new_demand.spec.parts.empty() && random_.SampleOneIn(2);
    for (const Demand& other : model_.demands) {
      if (other.framework == new_demand.framework && other.spec.once)
        new_demand.pending_dependencies.push_back({other.id, random_.SampleOneIn(2)});
    }
    new_demand.spec.once->after = new_demand.pending_dependencies;
  }

  bool HasBrokenGang(const Demand& demand) const {
    std::map<Uid, uint32_t> members;
    for (const Grant& unit : model_.grants) {
      if (unit.framework_role.framework == demand.framework && unit.demand == demand.id)
        ++members[unit.gang];
    }
    return std::ranges::any_of(members,
                               [&](const auto& gang) { return gang.second < demand.spec.gang; });
  }

  Workload workload_;
  Coverage& coverage_;
  Generator random_;
  ModelState model_;
  testing::AuditedAllocator audited_;
  std::string log_;
  bool is_ambiguous_ = false;
};

}  // namespace

void CompareWithModel(Workload workload, uint64_t seed, int steps, Coverage& coverage) {
  ModelComparison comparison(workload, seed, steps, coverage);
  try {
    for (int step = 0; step < steps; ++step) comparison.RunStep();
  } catch (const std::exception& difference) {
    if (comparison.is_ambiguous()) return (void)++coverage.ambiguous_cycles;
    throw std::runtime_error(
        absl::StrCat(comparison.FormatLog(), "seed ", seed, " differs: ", difference.what()));
  }
}

}  // namespace allot::reference
