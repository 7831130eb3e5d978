#include "allot/tests/core/properties/random_workload.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <span>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

#include "allot/tests/core/harness/literals.h"
#include "allot/tests/core/harness/seeds.h"
#include "allot/tests/core/harness/test_options.h"

namespace allot::reference {
namespace {

using std::chrono::minutes;
using std::chrono::seconds;
using testing::RequireOk;

constexpr size_t kMaxWorkloadAgents = 4;
constexpr size_t kMaxWorkloadDemands = 9;
constexpr size_t kMaxLendingWorkloadDemands = 14;

Options GenerateWorkloadOptions(uint64_t seed, testing::Generator& random,
                                WorkloadFeatures features) {
  Options options = testing::MakeTestOptions();
  options.policy = random.Pick({"drf", "drf", "hdrf", "random"});
  options.hold_after = seconds(random.Pick({60, 60, 60, 0}));
  options.hold_timeout = minutes(2);
  options.max_wait = minutes(10);
  options.keep_finished = minutes(5);
  options.lost_after = minutes(3);
  if (seed % 3 == 0 && options.policy != "random") options.usage_half_life = minutes(5);
  if (features.timed && random.SampleOneIn(3)) options.backfill_order = BackfillOrder::kShortest;
  if (features.hardware) testing::AddHardwareOptions(options);
  if (features.lending && random.SampleOneIn(2)) options.hold_after = {};
  if (features.lending && !features.timed && random.SampleOneIn(2))
    options.reclaim_interval = Options().reclaim_interval;
  return options;
}

}  // namespace

std::optional<Duration> GetReviewDelay(const Allocator& allocator, Time now) {
  const Duration interval = allocator.options().reclaim_interval;
  const std::optional<Time> next = allocator.GetNextTimerDeadline();
  if (interval == Duration() || !next || *next > now + interval) return std::nullopt;
  return std::max(*next - now, Duration());
}

RandomWorkload::RandomWorkload(uint64_t seed, WorkloadFeatures features)
    : features_(features),
      random_(testing::GenerateBytes(seed, 20'000)),
      audited_(GenerateWorkloadOptions(seed, random_, features),
               testing::GetComparisonInterval(seed)),
      budget_(random_.Pick<size_t>({Allocator::kNoBudget, Allocator::kNoBudget, 300, 20})),
      equal_demand_spec_(GenerateDemandSpec(PickRole())) {
  AppendLog("policy ", allocator().options().policy, " budget ", budget_);
  equal_demand_spec_.count = equal_demand_spec_.gang;
  equal_demand_spec_.auto_accept = true;
  for (size_t i = (features.hardware || features.lending ? 2 : 1) + random_.PickIndex(3); i > 0;
       --i)
    AddAgent();
  if (!random_.SampleOneIn(3)) {  // Allocates the cluster before any guarantee is set.
    for (int i = 0; i < 3; ++i) AddDemand();
    RunUntilIdle();
  }
  if (features.lending) DivideGpusAmongTeams();
  for (size_t i = features.lending ? 0 : random_.PickIndex(7); i > 0; --i) SetRole();
  audited_.VerifyState();
}

void RandomWorkload::RunRandomAction() {
  if (features_.rare_fields && random_.SampleOneIn(10)) UpdateRevocableResources();
  if (features_.lending && !random_.SampleOneIn(3)) {
    (this->*random_.Pick({&RandomWorkload::AddDemand, &RandomWorkload::AddDemand,
                          &RandomWorkload::ReleaseRandomAllocation,
                          &RandomWorkload::ReleaseNoticedAllocations}))();
    return audited_.VerifyState();
  }
  if (features_.once && random_.SampleOneIn(15)) ReclaimRandomAllocation();
  if (features_.once && random_.SampleOneIn(25)) ToggleHeartbeatTimeout();
  if (features_.timed && random_.SampleOneIn(3)) {
    (this->*random_.Pick({&RandomWorkload::AdvanceRandomTime, &RandomWorkload::AdvanceRandomTime,
                          &RandomWorkload::AddDemand, &RandomWorkload::ChangeEndTime}))();
    return audited_.VerifyState();
  }
  (this->*random_.Pick({&RandomWorkload::AddAgent,
                        &RandomWorkload::ChangeAgent,
                        &RandomWorkload::SetRole,
                        &RandomWorkload::SetRole,
                        &RandomWorkload::AddDemand,
                        &RandomWorkload::AddDemand,
                        &RandomWorkload::AddDemand,
                        &RandomWorkload::AddDemand,
                        &RandomWorkload::AddEqualDemand,
                        &RandomWorkload::AddEqualDemand,
                        &RandomWorkload::ChangeDemand,
                        &RandomWorkload::AddOpenFramework,
                        &RandomWorkload::RespondToRandomOffer,
                        &RandomWorkload::RespondToRandomOffer,
                        &RandomWorkload::ReleaseRandomAllocation,
                        &RandomWorkload::ReleaseRandomAllocation,
                        &RandomWorkload::ReleaseRandomAllocation,
                        &RandomWorkload::ReleaseNoticedAllocations,
                        &RandomWorkload::AdvanceRandomTime,
                        &RandomWorkload::AdvanceRandomTime}))();
  audited_.VerifyState();
}

void RandomWorkload::RunUntilIdle() {
  constexpr int kMaxCycles = 2'000;
  for (int cycles = 0;; ++cycles) {
    if (!allocator().HasWork()) {
      const std::optional<Duration> delay = GetReviewDelay(allocator(), audited_.now());
      if (!delay) break;
      audited_.AdvanceTime(*delay);
    }
    if (cycles == kMaxCycles)
      throw std::runtime_error("the allocator still has work after kMaxCycles cycles");
    // With a small budget most cycles grant nothing, so only every eighth cycle is audited to save
    // time.
    budget_ == Allocator::kNoBudget || cycles % 8 == 0 ? audited_.RunCycle(budget_)
                                                       : allocator().RunCycle(budget_);
    if (budget_ != Allocator::kNoBudget && cycles % 8 == 7) audited_.VerifyState();
  }
  if (budget_ != Allocator::kNoBudget) audited_.VerifyState();
}

void RandomWorkload::RestartOrFailOver() {
  AppendLog("restart");
  if (allocator().GetCluster().unreachable_agent_count > 0) ++disruption_count_;
  random_.SampleOneIn(2) ? audited_.Restart() : audited_.FailOver();
}

void RandomWorkload::AdvanceTime(Duration duration) {
  for (const AllocationView& allocation : testing::ListAllAllocations(allocator())) {
    if (allocation.end > audited_.now())
      duration = std::min(duration, *allocation.end - audited_.now());
  }
  const std::optional<Time> start = allocator().GetCluster().planned_start;
  if (start > audited_.now()) duration = std::min(duration, *start - audited_.now());
  AppendLog("advance ", duration / seconds(1), " s");
  const auto get_disruption_counters = [&] {
    const ClusterView cluster = allocator().GetCluster();
    return std::tuple(cluster.later_drain_count, cluster.unreachable_agent_count,
                      cluster.counters.agents_lost);
  };
  const auto previous_counters = get_disruption_counters();
  audited_.AdvanceTime(duration);
  if (get_disruption_counters() != previous_counters) ++disruption_count_;
  if (features_.timed) ReleaseExpiredAllocations();
}

// Allocations of a role with a guarantee always finish (lowering the count), because a renewed
// claim would take precedence over any hold.
void RandomWorkload::ReleaseExpiredAllocations() {
  const std::vector<RoleView> roles = testing::ListAllRoles(allocator());
  for (const AllocationView& allocation : testing::ListAllAllocations(allocator())) {
    if (allocation.end.value_or(Time::max()) > audited_.now() ||
        !allocator().GetAllocation(allocation.framework, allocation.id).ok())
      continue;
    if (random_.SampleOneIn(25)) {
      AppendLog(allocation.id.str(), " runs past its end time");
      ++disruption_count_;
      continue;
    }
    ReleaseGang(allocation,
                random_.SampleOneIn(2) || std::ranges::any_of(roles, [&](const RoleView& role) {
                  return allocation.role.IsWithin(role.role) && !role.config.guarantee.empty();
                }));
  }
  audited_.VerifyState();
}

void RandomWorkload::ChangeEndTime() {
  const std::vector<AllocationView> allocations = testing::ListAllAllocations(allocator());
  if (allocations.empty()) return;
  const AllocationView& allocation = random_.PickFrom(allocations);
  const AllocationUpdate update{
      .id = allocation.id,
      .duration = audited_.now() - allocation.created + minutes(random_.Pick({1, 4, 20})),
      .force = random_.SampleOneIn(5)};
  if (!allocator().UpdateAllocation({allocation.framework}, update).ok()) return;
  AppendLog(allocation.id.str(), " runs for ", *update.duration / seconds(1), " s",
            update.force ? " with force" : "");
  if (update.force) ++disruption_count_;
}

void RandomWorkload::ReclaimRandomAllocation() {
  const std::vector<AllocationView> allocations = testing::ListAllAllocations(allocator());
  if (allocations.empty()) return;
  const AllocationView& allocation = random_.PickFrom(allocations);
  AppendLog("request release of ", allocation.id.str());
  RequireOk(allocator().ReclaimAllocation({allocation.framework, allocation.id}));
}

// The workload sends no heartbeats, so an agent with a heartbeat timeout becomes unreachable and is
// later lost.
void RandomWorkload::ToggleHeartbeatTimeout() {
  const std::vector<AgentView> agents = testing::ListAllAgents(allocator());
  if (agents.empty()) return;
  const auto timed_out_agent =
      std::ranges::find(agents, seconds(30), &AgentView::heartbeat_timeout);
  const bool should_restore = timed_out_agent != agents.end();
  const AgentId& id = (should_restore ? *timed_out_agent : random_.PickFrom(agents)).profile->id;
  AppendLog(should_restore ? "revive " : "silence ", id.str());
  ++disruption_count_;
  RequireOk(
      allocator().UpdateAgent({.id = id, .heartbeat_timeout = seconds(should_restore ? 0 : 30)}));
}

void RandomWorkload::AdvanceRandomTime() {
  AdvanceTime(seconds(random_.Pick({1, 20, 45, 70, 130, 400})));
}

RolePath RandomWorkload::PickRole() {
  if (features_.lending) return testing::MakeRole(random_.Pick({"a", "b", "c"}));
  return testing::MakeRole(random_.Pick({"a", "b", "c", "a/x", "a/y", "b", "c/z"}));
}

RolePath RandomWorkload::PickRoleBelowGuarantee() {
  std::vector<RoleView> roles = testing::ListAllRoles(allocator());
  std::erase_if(roles, [](const RoleView& role) { return role.shortfall.empty(); });
  return roles.empty() || random_.SampleOneIn(3) ? PickRole() : random_.PickFrom(roles).role;
}

DemandSpec RandomWorkload::MakeGpuJobSpec(const RolePath& role) {
  DemandSpec spec{
      .role = role,
      .unit = testing::MakeResources(absl::StrCat("gpus:", random_.Pick({1, 1, 2, 2, 3, 4, 8}))),
      .gang = random_.Pick({1U, 1U, 2U, 2U, 3U}),
      .priority = random_.Pick({0, 0, 0, 5}),
      .auto_accept = true};
  spec.count = spec.gang * random_.Pick({1U, 1U, 2U, 4U});
  if (features_.timed) spec.duration = minutes(random_.Pick({0, 2, 5, 13}));
  return spec;
}

void RandomWorkload::AddRareFields(DemandSpec& spec) {
  if (random_.SampleOneIn(6)) {
    const std::vector<AgentView> agents = testing::ListAllAgents(allocator());
    if (!agents.empty()) spec.agent = random_.PickFrom(agents).profile->id;
  }
  if (spec.placement == Placement::kSpread) spec.spread_over = random_.Pick({"", "rack", "model"});
  spec.revocable = random_.SampleOneIn(3);
}

DemandSpec RandomWorkload::GenerateDemandSpec(const RolePath& role) {
  if (features_.lending) return MakeGpuJobSpec(role);
  DemandSpec spec{
      .role = role,
      .unit = testing::MakeResources(
          random_.Pick({"gpus:1", "gpus:1", "gpus:1;mem:2", "gpus:1;mem:2;cpus:1", "gpus:2;mem:4",
                        "gpus:3;mem:2", "gpus:4", "cpus:2", "cpus:1;mem:8", "cpus:1;ports:[443]",
                        "gpus:1;cpus:3", "gpus:40"})),
      .gang = random_.Pick({1U, 1U, 1U, 2U, 3U}),
      .priority = random_.Pick({0, 0, 0, 5, -5}),
      .placement = random_.Pick({Placement::kPack, Placement::kPack, Placement::kSpread}),
      .auto_accept = !random_.SampleOneIn(5)};
  spec.count = spec.gang * random_.Pick({1U, 1U, 2U, 4U});
  if (random_.SampleOneIn(8)) spec.constraints = {{{"rack", AttributeTest::Op::kEquals, "r1"}}};
  if (features_.timed) spec.duration = minutes(random_.Pick({0, 1, 2, 2, 3, 5, 5, 8, 13}));
  if (features_.hardware) random_.AddHardwareFeatures(spec);
  if (features_.rare_fields) AddRareFields(spec);
  return spec;
}

FrameworkId RandomWorkload::AddFramework(const RolePath& role, bool on_demand) {
  // The random prefix makes the name order differ from the arrival order.
  const FrameworkId id(absl::StrCat("f", random_.PickIndex(10), "-", ++name_counter_));
  RequireOk(allocator().AddFramework({id, {.roles = {role}, .on_demand = on_demand}}));
  RequireOk(allocator().AttachReader({id}));
  return id;
}

void RandomWorkload::AddAgent() {
  if (allocator().GetCluster().agent_count == kMaxWorkloadAgents) return;
  std::string resources =
      random_.Pick({"gpus:4;mem:16;cpus:8", "gpus:4;mem:16;cpus:4", "gpus:2;mem:8;cpus:4",
                    "gpus:1;mem:16;cpus:2", "mem:16;cpus:6"});
  resources += random_.Pick(
      {"", "", ";ports:[443-444]", ";ports(a):[443-443]", ";gpus(b):1", ";cpus(a):2;mem(a/x):4"});
  if (features_.hardware) resources = ToString(random_.GenerateMachineResources());
  if (features_.lending) resources = random_.Pick({"gpus:8", "gpus:4", "gpus[DEVICES]:4"});
  if (absl::StrContains(resources, "("))
    ++disruption_count_;  // A reservation counts against quota.
  const AgentId id(absl::StrCat("n", ++name_counter_));
  const Labels attributes = features_.hardware ? random_.GenerateTopologyAttributes()
                                               : Labels{{"rack", random_.Pick({"r1", "r2"})}};
  AppendLog("add ", id.str(), " ", resources);
  RequireOk(allocator().AddAgent(
      {.profile = {id, "", attributes}, .resources = testing::MakeResources(resources)}));
}

void RandomWorkload::ChangeAgent() {
  const std::vector<AgentView> agents = testing::ListAllAgents(allocator());
  if (agents.empty()) return;
  const AgentView& agent = random_.PickFrom(agents);
  const AgentId& id = agent.profile->id;
  ++disruption_count_;
  if (features_.timed && agent.drain == DrainState::kNone && random_.SampleOneIn(3)) {
    const minutes delay(random_.Pick({2, 6, 15}));
    AppendLog("drain ", id.str(), " in ", delay.count(), " min");
    return (void)RequireOk(allocator().DrainAgent({.id = id, .start = audited_.now() + delay}));
  }
  if (const size_t change = random_.PickIndex(6); agent.drain != DrainState::kNone || change < 3) {
    AppendLog(agent.drain != DrainState::kNone ? "undrain " : "drain ", id.str());
    RequireOk(allocator().DrainAgent({.id = id, .cancel = agent.drain != DrainState::kNone}));
  } else if (!agent.active || change == 3) {
    AppendLog(agent.active ? "deactivate " : "activate ", id.str());
    RequireOk(allocator().UpdateAgent({.id = id, .active = !agent.active}));
  } else if (change == 4) {
    AppendLog("move ", id.str());
    has_moved_agents_ = true;
    RequireOk(allocator().UpdateAgent(
        {.id = id,
         .attributes = features_.hardware ? random_.GenerateTopologyAttributes() : Labels()}));
  } else {
    AppendLog("remove ", id.str());
    RequireOk(allocator().RemoveAgent({.id = id}));
  }
}

void RandomWorkload::SetRole() {
  RoleUpdate update{.role = PickRole()};
  if (features_.hardware && random_.SampleOneIn(3)) {
    update = random_.GenerateModelQuota(update.role);
  } else if (features_.timed && random_.SampleOneIn(6)) {
    random_.SampleOneIn(2) ? update.default_duration = minutes(4)
                           : update.max_duration = minutes(random_.Pick({0, 13}));
  } else if (random_.SampleOneIn(features_.timed ? 2 : 4)) {
    update.limit =
        testing::MakeLimits(random_.Pick({"gpus:4", "gpus:3", "gpus:6;mem:16", "cpus:4", ""}));
  } else if (random_.SampleOneIn(8)) {
    update.weight = random_.Pick({0.5, 2.0});
  } else {
    update.guarantee = testing::MakeQuantities(
        random_.Pick({"gpus:2", "gpus:4", "gpus:2;mem:8", "gpus:3;mem:4;cpus:4", "mem:8", "cpus:4",
                      "gpus:1", ""}));
    update.lend = !random_.SampleOneIn(4);
  }
  if (!allocator().SetRoles({update}).ok()) return;
  ++disruption_count_;
  AppendLog("set ", update.role.str(), " guarantee ",
            ToString(update.guarantee.value_or(Quantities())),
            update.lend.value_or(false) ? " lend" : "", " limit ",
            ToString(update.limit.value_or(Limits())));
}

void RandomWorkload::DivideGpusAmongTeams() {
  constexpr std::array kTeams = {"a", "b", "c"};
  const int64_t gpu_count = allocator().GetCluster().total.regular.Get("gpus").thousandths() / 1000;
  const int64_t team_count = random_.Pick({2, 3});
  const std::string guarantee = absl::StrCat("gpus:", gpu_count / team_count);
  for (const char* team : std::span(kTeams).first(team_count)) {
    AppendLog("set ", team, " guarantee ", guarantee, " lend");
    RequireOk(allocator().SetRoles({{.role = testing::MakeRole(team),
                                     .guarantee = testing::MakeQuantities(guarantee),
                                     .lend = true}}));
  }
}

void RandomWorkload::UpdateRevocableResources() {
  const std::vector<AgentView> agents = testing::ListAllAgents(allocator());
  if (agents.empty()) return;
  const AgentUpdate update{.id = random_.PickFrom(agents).profile->id,
                           .revocable = random_.GenerateRevocableResources()};
  AppendLog("set revocable  ", update.id.str(), " ", ToString(*update.revocable));
  ++disruption_count_;
  RequireOk(allocator().UpdateAgent(update));
}

void RandomWorkload::AddDemand() {
  const std::vector<DemandView> demands = testing::ListAllDemands(allocator());
  if (demands.size() >= (features_.lending ? kMaxLendingWorkloadDemands : kMaxWorkloadDemands))
    return;
  const DemandView* sibling =
      !demands.empty() && random_.SampleOneIn(4) ? &random_.PickFrom(demands) : nullptr;
  if (sibling != nullptr && std::ranges::count(equal_demand_frameworks_, sibling->framework) > 0)
    return;
  DemandSpec spec =
      GenerateDemandSpec(sibling != nullptr ? sibling->spec.role : PickRoleBelowGuarantee());
  if (features_.once && !spec.IsElastic() && !random_.SampleOneIn(4)) {
    spec.once = random_.GenerateRunOnce();
    spec.one_per_agent = spec.parts.empty() && random_.SampleOneIn(2);
    if (sibling != nullptr && sibling->spec.once)
      spec.once->after = {{sibling->id, random_.SampleOneIn(2)}};
  }
  const FrameworkId framework =
      sibling != nullptr ? sibling->framework : AddFramework(spec.role, true);
  const DemandId id(absl::StrCat("d", ++name_counter_));
  AppendLog("demand ", framework.str(), "/", id.str(), " in ", spec.role.str(), ": ", spec.count,
            " of ", ToString(spec.unit), " gang ", spec.gang, " parts ", spec.parts.size(),
            " step ", spec.grow_step, " within ", spec.within, " priority ", spec.priority, " for ",
            spec.duration / seconds(1), " s", spec.auto_accept ? "" : " by offer",
            spec.once ? " once" : "", spec.one_per_agent ? " one_per_agent" : "");
  RequireOk(allocator().SetDemand({framework}, id, spec));
}

void RandomWorkload::AddEqualDemand() {
  if (equal_demand_frameworks_.size() == 4) return;
  equal_demand_frameworks_.push_back(AddFramework(equal_demand_spec_.role, true));
  AppendLog("run ", equal_demand_frameworks_.back().str());
  RequireOk(
      allocator().SetDemand({equal_demand_frameworks_.back()}, DemandId("d"), equal_demand_spec_));
}

void RandomWorkload::ChangeDemand() {
  const std::vector<DemandView> demands = testing::ListAllDemands(allocator());
  if (demands.empty()) return;
  DemandView demand = random_.PickFrom(demands);
  if (std::ranges::count(equal_demand_frameworks_, demand.framework) > 0) return;
  const Caller caller{demand.framework};
  const size_t change = random_.PickIndex(5);
  AppendLog("change ", demand.id.str(), " variant ", change);
  if (change == 0) {
    RequireOk(allocator().RemoveDemand(caller, demand.id));
  } else if (change == 1) {
    const bool suppressed =
        RequireOk(allocator().GetFramework(demand.framework)).roles.at(0).suppressed;
    RequireOk(suppressed ? allocator().Revive(caller, {}) : allocator().Suppress(caller, {}));
  } else if (demand.progress && (change == 4 || demand.progress->cancelled_at ||
                                 !demand.progress->failed_dependency.empty())) {
    RequireOk(allocator().CancelDemand(caller, demand.id));
  } else {
    change == 2 ? (void)++demand.spec.priority : (void)(demand.spec.count += demand.spec.gang);
    RequireOk(allocator().SetDemand(caller, demand.id, demand.spec));
  }
}

void RandomWorkload::AddOpenFramework() {
  const RolePath role = PickRole();
  if (random_.SampleOneIn(2))
    AppendLog("open ", AddFramework(role, false).str(), " in ", role.str());
}

void RandomWorkload::RespondToRandomOffer() {
  const std::vector<OfferView> offers = testing::ListAllOffers(allocator());
  if (!offers.empty()) RespondToOffer(random_.PickFrom(offers), /*accept=*/!random_.SampleOneIn(4));
}

void RandomWorkload::RespondToOffers() {
  for (std::vector<OfferView> offers; !(offers = testing::ListAllOffers(allocator())).empty();) {
    RespondToOffer(offers.front(), /*accept=*/!offers.front().demand.empty());
  }
  audited_.VerifyState();
}

// The rules do not specify how a filter from one declined unit affects the next unit, so offers for
// demands create no filter.
void RandomWorkload::RespondToOffer(const OfferView& offer, bool accept) {
  AppendLog(accept ? "accept " : "decline ", offer.id.ToString(), " of ", offer.framework.str());
  const Duration refuse_for = offer.demand.empty() ? kMaxDuration : Duration();
  if (!accept)
    return (void)RequireOk(allocator().Decline({offer.framework}, {offer.id, refuse_for}));
  AcceptRequest acceptance{.refuse_for = refuse_for};
  for (const OfferView& member : testing::ListAllOffers(allocator())) {
    if (member.id != offer.id && (!offer.gang || member.gang != offer.gang)) continue;
    acceptance.allocations.push_back(
        {AllocationId(absl::StrCat("t", ++name_counter_)), {member.id}});
  }
  RequireOk(allocator().Accept({offer.framework}, acceptance));
}

void RandomWorkload::ReleaseRandomAllocation() {
  const std::vector<AllocationView> allocations = testing::ListAllAllocations(allocator());
  if (allocations.empty()) return;
  const AllocationView& allocation = random_.PickFrom(allocations);
  if (random_.SampleOneIn(2)) return ReleaseGang(allocation, /*finished=*/random_.SampleOneIn(2));
  AppendLog("release gang member ", allocation.id.str());
  RequireOk(allocator().Release(
      {allocation.framework},
      {.id = allocation.id,
       .outcome = allocation.run.try_number > 0 ? random_.GenerateRunOutcome() : std::nullopt}));
}

void RandomWorkload::ReleaseGang(const AllocationView& member, bool finished) {
  std::vector<AllocationView> gang =
      testing::ListAllAllocations(allocator(), {.framework = member.framework});
  std::erase_if(gang, [&](const AllocationView& other) {
    return other.id != member.id &&
           (member.member.gang == Uid{} || other.member.gang != member.member.gang);
  });
  const absl::StatusOr<DemandView> demand = allocator().GetDemand(member.framework, member.demand);
  finished =
      finished && demand.ok() && (demand->spec.gang == gang.size() || demand->spec.IsElastic());
  for (const AllocationView& allocation : gang) {
    AppendLog(finished ? "finish " : "release ", allocation.id.str());
    RequireOk(allocator().Release({allocation.framework},
                                  {.id = allocation.id, .lower_count = finished}));
  }
}

void RandomWorkload::ReleaseNoticedAllocations() {
  for (const AllocationView& allocation :
       testing::ListAllAllocations(allocator(), {.noticed_only = true})) {
    AppendLog("release after notice  ", allocation.id.str());
    RequireOk(allocator().Release({allocation.framework}, {.id = allocation.id}));
  }
  audited_.VerifyState();
}

}  // namespace allot::reference
