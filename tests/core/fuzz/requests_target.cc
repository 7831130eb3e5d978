#include <stdexcept>
#include <string>

#include "absl/strings/str_cat.h"

#include "allot/tests/core/fuzz/targets.h"
#include "allot/tests/core/harness/audited_allocator.h"
#include "allot/tests/core/harness/generator.h"
#include "allot/tests/core/harness/literals.h"
#include "allot/tests/core/harness/test_options.h"

namespace allot::testing {
namespace {

// Upper bound on the cycles needed to grant all free resources of a small cluster.
constexpr int kMaxCyclesUntilIdle = 200;

Options GenerateOptions(Generator& random) {
  Options options = random.SampleOneIn(4) ? MakeTestOptions() : Options();
  options.policy = random.Pick({"drf", "hdrf", "random"});
  options.min_offer = random.GenerateMinOffer();
  if (random.SampleOneIn(2)) AddHardwareOptions(options);
  if (random.SampleOneIn(4)) options.scarce = {"gpus"};
  if (random.SampleOneIn(4)) options.count_items = {"ports", "nics"};
  if (random.SampleOneIn(4)) options.max_offers_per_framework = 3;
  if (random.SampleOneIn(4)) options.max_filters_per_framework = 2;
  if (random.SampleOneIn(2)) options.keep_finished = options.lost_after = std::chrono::minutes(1);
  if (random.SampleOneIn(8))
    options.object_limits = {.max_roles = 5, .max_allocations = 6, .max_resource_names = 5};
  return options;
}

class RequestFuzzer {
 public:
  explicit RequestFuzzer(absl::string_view bytes)
      : random_(std::string(bytes)), audited_(GenerateOptions(random_)) {}

  void Run() {
    using F = RequestFuzzer;
    while (!random_.IsExhausted()) {
      (this->*random_.Pick(
                  {&F::AddAgent,          &F::UpdateAgent,      &F::RemoveOrDrainAgent,
                   &F::ConvertResources,  &F::AddFramework,     &F::UpdateFramework,
                   &F::SuppressOrRevive,  &F::SetRoles,         &F::SetDemand,
                   &F::SetDemand,         &F::AcceptOffers,     &F::AcceptOffers,
                   &F::DeclineOffer,      &F::UpdateAllocation, &F::UpdateAllocation,
                   &F::ReleaseAllocation, &F::AdvanceTime,      &F::RunCycle,
                   &F::RunCycle,          &F::RunUntilIdle,     &F::RestartDetachOrExplain}))();
    }
  }

 private:
  Allocator& allocator() { return audited_.allocator(); }

  void VerifyResult(const auto& result, bool dry_run = false) {
    if (absl::IsInternal(result.status())) RequireOk(result.status());
    result.ok() && !dry_run ? audited_.VerifyState() : audited_.VerifyUnchanged();
  }

  AgentId PickAgentId() { return AgentId(random_.Pick({"n0", "n1", "n2", "n3"})); }
  // "d0" and "d1" are on-demand frameworks.
  Caller PickCaller() { return {FrameworkId(random_.Pick({"f0", "f1", "d0", "d1"}))}; }
  DemandId PickDemandId() { return DemandId(random_.Pick({"x", "y", "z"})); }
  AllocationId PickAllocationId() { return AllocationId(absl::StrCat("t", random_.PickIndex(24))); }
  ObjectVersion GeneratePrecondition() { return {.version = random_.SampleOneIn(16) ? 2U : 0U}; }
  std::string PickRequestId() { return random_.Pick({"", "", "1", "2"}); }
  Duration PickDuration() {
    return std::chrono::milliseconds(random_.Pick({0, 100, 1000, 5000, 31'000, 61'000, 601'000}));
  }
  std::optional<Duration> PickOptionalDuration() {
    return random_.SampleOneIn(2) ? std::optional(PickDuration()) : std::nullopt;
  }

  void AddAgent() {
    NewAgent request{.profile = {PickAgentId(), "",
                                 (random_.SampleOneIn(2) ? random_.GenerateTopologyAttributes()
                                                         : random_.GenerateAttributes())},
                     .resources = random_.SampleOneIn(3) ? random_.GenerateMachineResources()
                                                         : random_.GenerateDeclaredResources(),
                     .boot_id = random_.Pick({"", "", "", "2"}),
                     .force = random_.SampleOneIn(2),
                     .validate_only = random_.SampleOneIn(16)};
    request.resources.Add(random_.GenerateRevocableResources());
    if (random_.SampleOneIn(4)) {
      request.resources.Add(
          MakeResources(random_.Pick({"disk(a dynamic)[v1:data]<SHARED>:5", "fpgas:{x}",
                                      "disk(b)[v2:data]:5", "fpgas:2", "cpus(a){REV}:1"})));
    }
    if (random_.SampleOneIn(4)) {
      request.allocations.push_back({PickCaller().framework, PickAllocationId(), std::nullopt,
                                     random_.GenerateSubset(request.resources)});
    }
    for (const AllocationView& allocation :
         ListAllAllocations(allocator(), {.agent = request.profile.id})) {
      if (random_.SampleOneIn(2)) continue;
      request.allocations.push_back(
          {allocation.framework, allocation.id, allocation.role, allocation.resources});
    }
    VerifyResult(allocator().AddAgent(request), request.validate_only);
  }

  void UpdateAgent() {
    AgentUpdate request{.id = PickAgentId(),
                        .precondition = GeneratePrecondition(),
                        .validate_only = random_.SampleOneIn(16)};
    if (random_.SampleOneIn(3)) request.declared = random_.GenerateDeclaredResources();
    if (random_.SampleOneIn(2)) request.revocable = random_.GenerateRevocableResources();
    if (random_.SampleOneIn(4)) {
      request.attributes = random_.SampleOneIn(2) ? random_.GenerateTopologyAttributes()
                                                  : random_.GenerateAttributes();
    }
    if (random_.SampleOneIn(2)) request.active = !random_.SampleOneIn(4);
    if (random_.SampleOneIn(3)) request.heartbeat_timeout = PickOptionalDuration();
    if (random_.SampleOneIn(4)) request.health_problem = random_.Pick({"", "", "ill", "\n"});
    if (random_.SampleOneIn(4))
      return VerifyResult(allocator().Heartbeat({request.id, random_.Pick({"", "", "other"})}));
    VerifyResult(allocator().UpdateAgent(request), request.validate_only);
  }

  void RemoveOrDrainAgent() {
    if (random_.SampleOneIn(4))
      return VerifyResult(allocator().RemoveAgent({PickAgentId(), random_.SampleOneIn(2)}));
    VerifyResult(
        allocator().DrainAgent({PickAgentId(), !random_.SampleOneIn(3), PickOptionalDuration()}));
  }

  // Generates each operation from the resources that result from applying the previous one.
  std::vector<Operation> GenerateOperations(Resources resources, const RolePath& role) {
    std::vector<Operation> operations;
    for (size_t count = 1 + random_.PickIndex(2); count > 0 && !resources.empty(); --count) {
      operations.push_back(random_.GenerateOperation(resources, role));
      const absl::StatusOr<Conversion> conversion = ToConversion(operations.back());
      if (conversion.ok() && resources.Subtract(conversion->consumed).ok())
        resources.Add(conversion->produced);
    }
    return operations;
  }

  void ConvertResources() {
    const absl::StatusOr<AgentView> agent = allocator().GetAgent(PickAgentId());
    if (!agent.ok()) return;
    const AgentConversion request{agent->profile->id,
                                  GenerateOperations(agent->total, random_.PickRole()),
                                  PickRequestId(), GeneratePrecondition(), random_.SampleOneIn(16)};
    VerifyResult(allocator().ConvertResources(request), request.validate_only);
  }

  void AddFramework() {
    NewFramework request{PickCaller().framework, random_.GenerateFrameworkSpec()};
    request.spec.on_demand = request.id.str().starts_with('d');
    if (random_.SampleOneIn(8)) request.spec.release_after = PickDuration();
    VerifyResult(allocator().AddFramework(request));
    if (!random_.SampleOneIn(8)) VerifyResult(allocator().AttachReader({request.id}));
  }

  void UpdateFramework() {
    if (random_.SampleOneIn(4))
      return VerifyResult(allocator().RemoveFramework(PickCaller(), GeneratePrecondition()));
    const FrameworkSpec spec = random_.GenerateFrameworkSpec();
    FrameworkUpdate request{.revocable = spec.revocable, .precondition = GeneratePrecondition()};
    if (random_.SampleOneIn(2)) request.roles = spec.roles;
    if (random_.SampleOneIn(2)) request.shared = spec.shared;
    if (random_.SampleOneIn(2)) request.scarce = spec.scarce;
    if (random_.SampleOneIn(2)) request.min_offer = spec.min_offer;
    if (random_.SampleOneIn(2)) request.constraints = spec.constraints;
    if (random_.SampleOneIn(4)) request.max_offers = random_.PickIndex(4);
    VerifyResult(
        allocator().UpdateFramework({PickCaller().framework, random_.PickIndex(3)}, request));
  }

  void SuppressOrRevive() {
    const Caller caller = PickCaller();
    std::vector<RolePath> roles;
    if (random_.SampleOneIn(3)) roles.push_back(random_.PickRole());
    VerifyResult(random_.SampleOneIn(4) ? allocator().Suppress(caller, roles)
                                        : allocator().Revive(caller, roles));
  }

  void SetRoles() {
    std::vector<RoleUpdate> updates = {random_.GenerateRoleUpdate()};
    if (random_.SampleOneIn(3)) updates.push_back(random_.GenerateRoleUpdate());
    const bool dry_run = random_.SampleOneIn(16);
    VerifyResult(allocator().SetRoles(updates, dry_run), dry_run);
  }

  RunOnce GenerateRunOnce() {
    RunOnce once{.max_running = random_.Pick({0U, 0U, 1U, 2U}),
                 .max_tries = random_.Pick({1U, 2U})};
    while (once.after.size() < 2 && random_.SampleOneIn(3))
      once.after.push_back({PickDemandId(), random_.SampleOneIn(2)});
    return once;
  }

  DemandUpdate GenerateDemandUpdate(const FrameworkSpec& framework) {
    DemandSpec spec = random_.GenerateDemandSpec(random_.PickFrom(framework.roles));
    if (random_.SampleOneIn(3)) random_.AddHardwareFeatures(spec);
    spec.gang = random_.Pick({1U, 1U, 2U, 3U});
    spec.count *= random_.SampleOneIn(8) ? 1 : spec.gang;
    spec.revocable = random_.SampleOneIn(3);
    if (random_.SampleOneIn(8)) spec.agent = PickAgentId();
    if (const auto agent = allocator().GetAgent(PickAgentId());
        agent.ok() && random_.SampleOneIn(4)) {
      spec.unit = random_.GenerateSubset(agent->total);
    }
    if (random_.SampleOneIn(2)) spec.once = GenerateRunOnce();
    spec.one_per_agent = spec.once && random_.SampleOneIn(3);
    DemandUpdate update{PickDemandId(), std::move(spec), GeneratePrecondition(),
                        random_.SampleOneIn(8)};
    update.must_be_feasible = random_.SampleOneIn(6);
    if (random_.SampleOneIn(4)) update.payload = random_.Pick({"", "make", "make test"});
    return update;
  }

  void SetDemand() {
    const absl::StatusOr<FrameworkView> framework =
        allocator().GetFramework(FrameworkId(random_.Pick({"d0", "d1"})));
    if (!framework.ok()) return;
    const Caller caller{framework->id};
    if (random_.SampleOneIn(8))
      return VerifyResult(allocator().RemoveDemand(caller, PickDemandId()));
    if (random_.SampleOneIn(8))
      return VerifyResult(allocator().CancelDemand(caller, PickDemandId(), PickOptionalDuration()));
    if (random_.SampleOneIn(6)) {
      return VerifyResult(
          allocator().AdjustDemand(caller, PickDemandId(), random_.Pick({-2, -1, 1, 6})));
    }
    std::vector<DemandUpdate> updates = {GenerateDemandUpdate(framework->spec)};
    if (random_.SampleOneIn(4)) updates.push_back(GenerateDemandUpdate(framework->spec));
    VerifyResult(allocator().SetDemands(caller, updates));
  }

  void AcceptOffers() {
    const std::vector<OfferView> offers = ListAllOffers(allocator());
    if (offers.empty()) return;
    const OfferView& first_offer = random_.PickFrom(offers);
    AcceptRequest request{.refuse_for = PickOptionalDuration()};
    for (const OfferView& offer : offers) {
      if (offer.id != first_offer.id && !(offer.gang && offer.gang == first_offer.gang)) continue;
      NewAllocation& allocation = request.allocations.emplace_back(
          NewAllocation{.id = PickAllocationId(), .offers = {offer.id}});
      if (!random_.SampleOneIn(3)) allocation.resources = random_.GenerateSubset(offer.resources);
      if (random_.SampleOneIn(8)) allocation.offers.push_back(random_.PickFrom(offers).id);
    }
    if (random_.SampleOneIn(4)) {
      request.allocations.push_back(
          {PickAllocationId(), {first_offer.id}, random_.GenerateSubset(first_offer.resources)});
    }
    if (random_.SampleOneIn(8)) request.declined.push_back(random_.PickFrom(offers).id);
    VerifyResult(allocator().Accept({first_offer.framework}, request));
  }

  void DeclineOffer() {
    const std::vector<OfferView> offers = ListAllOffers(allocator());
    if (offers.empty()) return;
    const OfferView& offer = random_.PickFrom(offers);
    VerifyResult(allocator().Decline({offer.framework},
                                     {offer.id, PickOptionalDuration(), random_.Pick({"", "no"})}));
  }

  void UpdateAllocation() {
    const std::vector<AllocationView> allocations = ListAllAllocations(allocator());
    if (allocations.empty()) return;
    const AllocationView& allocation = random_.PickFrom(allocations);
    AllocationUpdate request{.id = allocation.id, .request_id = PickRequestId()};
    if (!random_.SampleOneIn(4))
      request.operations = GenerateOperations(allocation.resources, allocation.role);
    if (random_.SampleOneIn(4)) request.give_back = random_.GenerateSubset(allocation.resources);
    VerifyResult(allocator().UpdateAllocation({allocation.framework}, request));
  }

  void ReleaseAllocation() {
    const std::vector<AllocationView> allocations = ListAllAllocations(allocator());
    if (allocations.empty()) return;
    const AllocationView& allocation = random_.PickFrom(allocations);
    if (random_.SampleOneIn(5)) {
      return VerifyResult(allocator().ReclaimAllocation({.framework = allocation.framework,
                                                         .id = allocation.id,
                                                         .cancel = random_.SampleOneIn(4)}));
    }
    AllocationRelease request{allocation.id, GeneratePrecondition(), random_.SampleOneIn(4)};
    if (random_.SampleOneIn(3)) request.outcome = RunOutcome{.exit_code = random_.Pick({0, 1})};
    VerifyResult(allocator().Release({allocation.framework}, request));
  }

  void AdvanceTime() { audited_.AdvanceTime(PickDuration()); }

  void RunCycle() { audited_.RunCycle(random_.Pick<size_t>({Allocator::kNoBudget, 1, 40})); }

  void RunUntilIdle() {
    for (int cycles = 0; allocator().HasWork(); ++cycles) {
      if (cycles == kMaxCyclesUntilIdle)
        throw std::runtime_error("the allocator still has work after kMaxCyclesUntilIdle cycles");
      audited_.RunCycle();
    }
    for (const FrameworkView& framework : ListAllFrameworks(allocator())) {
      const Explanation explanation = RequireOk(allocator().Explain({.framework = framework.id}));
      if (!explanation.would_be_offered) continue;
      throw std::runtime_error(
          absl::StrCat("the allocator is idle, but Explain predicts a grant for ",
                       framework.id.str(), ": ", explanation.summary));
    }
    const uint64_t claim_count = allocator().GetCluster().counters.claims_made;
    allocator().RequestFullCycle();
    const CycleReport report = audited_.RunCycle();
    // This cycle may run a review of claims that `reclaim_interval` had delayed.
    const bool has_new_claim = allocator().GetCluster().counters.claims_made > claim_count;
    if (report.offer_count + report.unit_count > 0 && !has_new_claim)
      throw std::runtime_error("a full cycle made a grant that incremental cycles missed");
  }

  void RestartDetachOrExplain() {
    const size_t choice = random_.PickIndex(8);
    if (choice == 0) return audited_.Restart();
    if (choice == 1) return audited_.FailOver();
    if (const auto identity = allocator().FindFrameworkIdentity(PickCaller().framework);
        identity && choice < 4) {
      allocator().DetachReader({identity->uid});
      return audited_.VerifyState();
    }
    VerifyResult(allocator().Explain({.role = random_.PickRole()}), /*dry_run=*/true);
  }

  Generator random_;
  AuditedAllocator audited_;
};

}  // namespace

void FuzzRequests(absl::string_view bytes) { RequestFuzzer(bytes).Run(); }

}  // namespace allot::testing
