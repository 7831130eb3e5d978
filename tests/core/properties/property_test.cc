// Checks the numbered scheduling properties of docs/demands.md on random workloads.

#include <algorithm>
#include <array>
#include <chrono>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"

#include "allot/tests/core/harness/literals.h"
#include "allot/tests/core/harness/seeds.h"
#include "allot/tests/core/properties/checks.h"
#include "allot/tests/core/properties/progress_checks.h"
#include "allot/tests/core/properties/random_workload.h"
#include "allot/tests/core/properties/snapshot.h"

namespace allot::reference {
namespace {

using testing::RequireOk;

constexpr uint64_t kDefaultSeedCount = 80;

// Counts the situations that the workloads reached, so that a test can assert that no check passed
// vacuously.
struct PropertyCoverage {
  int claims = 0;
  int missed_claims = 0;
  int holds = 0;
  int infeasible = 0;
  int restarts_with_notices = 0;
  int queued_equal_demands = 0;
  int ended_waits = 0;
  uint64_t notices_while_steady = 0;
  int earliest_starts = 0;
  int honored_planned_starts = 0;
  uint64_t units_backfilled = 0;
  int gangs_in_domains = 0;
  int claims_with_parts_or_topology = 0;
  int reclaimed_growth_steps = 0;
  int claims_for_runs = 0;
  int gangs_broken = 0;
  int started_claimants = 0;
  int named_holds = 0;
  int workloads_with_immediate_preemption = 0;
  int one_per_agent_claims = 0;
};

bool AdvanceToDelayedReview(Allocator& allocator, Time& now) {
  const std::optional<Duration> delay = GetReviewDelay(allocator, now);
  if (delay) allocator.AdvanceTo(now += *delay);
  return delay.has_value();
}

// Runs one random workload and checks all properties during the run.
class PropertyChecker {
 public:
  PropertyChecker(RandomWorkload& workload, PropertyCoverage& coverage)
      : workload_(workload), coverage_(coverage) {}

  void Run() {
    constexpr int kStepCount = 40;
    for (int step = 0; step < kStepCount; ++step) {
      workload_.RunRandomAction();
      if (workload_.random().SampleOneIn(12)) workload_.RestartOrFailOver();
      if (workload_.random().SampleOneIn(3) &&
          !(reservation_ && reservation_->start <= workload_.audited().now()))
        continue;
      const bool is_grant_predicted =
          workload_.random().SampleOneIn(4) && IsGrantPredictedByExplain();
      const std::string previous_planned_start = FormatPlannedStart();
      const AllocatorCounters before = workload_.allocator().GetCluster().counters;
      RunUntilIdle();
      const AllocatorCounters after = workload_.allocator().GetCluster().counters;
      RequireTrue(
          !is_grant_predicted || FormatPlannedStart() != previous_planned_start ||
              after.claims_made > before.claims_made ||
              after.offers_made + after.units_placed > before.offers_made + before.units_placed,
          "property 1: Explain predicted a grant, but the cycle made none");
      const bool has_claims = CheckState();
      if (has_claims) CheckClaimantsStart();
      if (workload_.random().SampleOneIn(5)) RequireRestartPreservesState();
    }
    coverage_.units_backfilled += workload_.allocator().GetCluster().counters.units_backfilled;
    if (!workload_.features().timed) RequireNoticesStop();
    if (workload_.allocator().options().hold_after > Duration()) RequireNoStarvation();
    coverage_.workloads_with_immediate_preemption += has_immediate_preemption_ ? 1 : 0;
    coverage_.claims += static_cast<int>(claimed_.size());
    coverage_.missed_claims += static_cast<int>(missed_.size());
  }

 private:
  struct ExpectedReservation {
    FrameworkId framework;
    DemandId demand;
    Time start;
    PendingRequest request;
    int disruption_count = 0;
    // Set if a claim, an overdue allocation or a drain may delay the start.
    bool may_be_delayed = false;
  };

  bool IsGrantPredictedByExplain() {
    bool is_predicted = false;
    const ModelState state = CaptureModelState(workload_.audited());
    for (const Demand& demand : state.demands) {
      const Explanation explanation = RequireOk(
          workload_.allocator().Explain({.framework = demand.framework, .demand = demand.id}));
      RequireTrue(explanation.would_be_offered || !CanFitDespiteNewRevocations(state, demand),
                  "property 1: the gang fits, but Explain reports: " + explanation.summary);
      is_predicted = is_predicted || explanation.would_be_offered;
    }
    return is_predicted;
  }

  // Like CanFitNow(), but allows for gangs without a claim revoking lent quota, which is permitted
  // until the next claim review.
  static bool CanFitDespiteNewRevocations(const ModelState& state, const Demand& demand) {
    if (!CanFitNow(state, demand)) return false;
    return std::ranges::all_of(std::array{false, true}, [&](bool own_role_revokes) {
      ModelState revoked_state = state;
      for (Demand& other : revoked_state.demands) {
        if (own_role_revokes || other.spec.role != demand.spec.role)
          other.max_revoking_gangs = Demand().max_revoking_gangs;
      }
      return CanFitNow(revoked_state, revoked_state.demands[&demand - state.demands.data()]);
    });
  }

  // Only lending workloads release the victims on the real allocator. The others check a copy, so
  // that their victims can still become overdue or have their notices withdrawn.
  void CheckClaimantsStart() {
    if (workload_.features().lending && workload_.random().SampleOneIn(3)) {
      workload_.AppendLog("release all allocations with notices");
      coverage_.started_claimants += RequireClaimantsStart(
          workload_.allocator(), workload_.audited().now(), [&] { return RunUntilIdle(); });
      return;
    }
    Allocator copy = workload_.audited().MakeRestartedCopy();
    Time now = workload_.audited().now();
    const auto run_copy_until_idle = [&] {
      while (copy.HasWork() || AdvanceToDelayedReview(copy, now)) copy.RunCycle();
      return copy.TakeEvents();
    };
    run_copy_until_idle();
    coverage_.started_claimants += RequireClaimantsStart(copy, now, run_copy_until_idle);
  }

  // Runs cycles until idle and returns their events. Also checks property 5 on the first grant to
  // each of the equal demands.
  EventList RunUntilIdle() {
    const Uid last_existing_uid = workload_.allocator().last_uid();
    const uint64_t claims_before = reservation_ ? CountClaimsMade() : 0;
    workload_.RunUntilIdle();
    if (reservation_ && CountClaimsMade() > claims_before) reservation_->may_be_delayed = true;
    EventList events = workload_.audited().TakeEvents();
    if (HasImmediatePreemption(events, last_existing_uid)) {
      has_immediate_preemption_ = true;
      if (std::getenv("ALLOT_SHOW_MISSES") != nullptr) {
        std::cout << workload_.log() << "An allocation was preempted in the step that granted it:\n"
                  << FormatState(CaptureModelState(workload_.audited()));
      }
    }
    for (const Event& event : events) {
      const auto* offered = std::get_if<Offered>(&event.payload);
      const auto* allocated = std::get_if<Allocated>(&event.payload);
      if (offered != nullptr) RecordGrant(offered->offer.framework, offered->offer.demand);
      if (allocated == nullptr) continue;
      const FrameworkId& framework = allocated->allocation.framework;
      RecordGrant(framework, allocated->allocation.demand);
      const auto arrival_index =
          static_cast<size_t>(std::ranges::find(workload_.equal_demand_frameworks(), framework) -
                              workload_.equal_demand_frameworks().begin());
      if (arrival_index == workload_.equal_demand_frameworks().size() ||
          arrival_index < started_equal_demand_count_ ||
          workload_.allocator().options().policy == "random")
        continue;
      RequireTrue(arrival_index == started_equal_demand_count_++,
                  "property 5: " + framework.str() + " started before an older equivalent demand");
      if (started_equal_demand_count_ < workload_.equal_demand_frameworks().size())
        ++coverage_.queued_equal_demands;
    }
    if (workload_.features().timed) RequirePlannedStartHonored();
    return events;
  }

  uint64_t CountClaimsMade() { return workload_.allocator().GetCluster().counters.claims_made; }

  bool IsBinding(const ExpectedReservation& reservation) const {
    return !reservation.may_be_delayed &&
           reservation.disruption_count == workload_.disruption_count();
  }

  void RecordGrant(const FrameworkId& framework, const DemandId& demand) {
    waiting_.erase({framework, demand});
    if (!reservation_ || reservation_->framework != framework || reservation_->demand != demand)
      return;
    const ExpectedReservation reservation = *std::exchange(reservation_, std::nullopt);
    if (!IsBinding(reservation)) return;
    RequireTrue(workload_.audited().now() <= reservation.start,
                "property 7: " + demand.str() + " started after its planned start");
    ++coverage_.honored_planned_starts;
  }

  // Property 7: a planned start is never dropped or delayed without a permitted cause.
  void RequirePlannedStartHonored() {
    if (!reservation_ && !workload_.allocator().GetCluster().planned_start) return;
    const ModelState state = CaptureModelState(workload_.audited());
    const std::optional<ExpectedReservation> previous =
        std::exchange(reservation_, FindReservation(state));
    if (!previous || !IsBinding(*previous)) return;
    for (const Demand& demand : state.demands) {
      const PendingRequest request = ComputePendingRequest(state, demand);
      if (demand.framework != previous->framework || demand.id != previous->demand ||
          request.count == 0 || !IsSubsetRequest(request, previous->request, demand.spec) ||
          !CanReceiveGrants(state, demand)) {
        continue;
      }
      RequireTrue(
          demand.planned_start > state.now && demand.planned_start <= previous->start,
          "property 7: the planned start of " + FormatDemandName(demand) + " was not honored");
    }
  }

  static bool IsSubsetRequest(const PendingRequest& request, const PendingRequest& previous,
                              const DemandSpec& spec) {
    return !request.is_growth && std::ranges::includes(previous.parts, request.parts) &&
           (spec.within.empty() || request.anchor_agent == previous.anchor_agent);
  }

  static bool HasClaims(const ModelState& state) {
    return std::ranges::any_of(state.demands,
                               [](const Demand& demand) { return !demand.claimed_names.empty(); });
  }

  std::optional<ExpectedReservation> FindReservation(const ModelState& state) {
    for (const Demand& demand : state.demands) {
      if (!demand.planned_start) continue;
      // Releasing an allocation on a drained agent increases its role's unmet guarantee, which
      // reduces the other roles' headroom.
      const auto may_delay_start = [&](const Grant& grant) {
        return (grant.end && *grant.end <= state.now) ||
               (state.agents.at(grant.agent).drained &&
                HasGuaranteeInAncestry(state, grant.framework_role.role));
      };
      return ExpectedReservation{
          demand.framework,
          demand.id,
          *demand.planned_start,
          ComputePendingRequest(state, demand),
          workload_.disruption_count(),
          std::ranges::any_of(state.grants, may_delay_start) || HasClaims(state)};
    }
    return std::nullopt;
  }

  // Returns the demand, time and agents of the planned start, or "" if there is none.
  std::string FormatPlannedStart() {
    if (!workload_.features().timed || !workload_.allocator().GetCluster().planned_start) return "";
    std::string text;
    for (const Demand& demand : CaptureModelState(workload_.audited()).demands) {
      if (!demand.planned_start) continue;
      text = absl::StrCat(FormatDemandName(demand), " at ",
                          demand.planned_start->time_since_epoch().count());
      for (const AgentAssignment& assignment : *demand.held_assignments)
        absl::StrAppend(&text, " ", assignment.agent.str());
    }
    return text;
  }

  // Returns whether there are claims.
  bool CheckState() {
    const ModelState state = CaptureModelState(workload_.audited());
    RequireWorkConserving(state, workload_.allocator());
    coverage_.named_holds += RequireBlockingHoldsAreNamed(state, workload_.allocator());
    RequireMinimalAtomicReclaim(state);
    RequireInfeasibleDemandsHaveNoEffect(state, workload_.allocator());
    if (workload_.features().timed && workload_.allocator().GetCluster().filter_count == 0 &&
        RequireEarliestStart(state))
      ++coverage_.earliest_starts;
    for (const std::string& demand : FindMissedClaims(state)) {
      if (missed_.insert(demand).second && std::getenv("ALLOT_SHOW_MISSES") != nullptr) {
        std::cout << workload_.log() << "The planner missed a claim for " << demand << ":\n"
                  << FormatState(state);
      }
    }
    if (!workload_.has_moved_agents()) coverage_.gangs_in_domains += RequireGangsInOneDomain(state);
    RecordStateCoverage(state);
    return HasClaims(state);
  }

  void RecordClaim(const Demand& demand) {
    claimed_.insert(FormatDemandName(demand));
    if (!demand.spec.parts.empty() || !demand.spec.within.empty())
      ++coverage_.claims_with_parts_or_topology;
    if (demand.spec.once) ++coverage_.claims_for_runs;
    if (demand.spec.one_per_agent && demand.spec.gang > 1) ++coverage_.one_per_agent_claims;
  }

  void RecordStateCoverage(const ModelState& state) {
    for (const Grant& grant : state.grants) {
      if (grant.growth_step > 0 && grant.notice && grant.notice->cause == Notice::Cause::kGuarantee)
        ++coverage_.reclaimed_growth_steps;
      if (grant.notice && grant.notice->cause == Notice::Cause::kGangBroken)
        ++coverage_.gangs_broken;
    }
    for (const Demand& demand : state.demands) {
      if (!demand.claimed_names.empty()) RecordClaim(demand);
      if (demand.held_assignments && demand.claimed_names.empty()) ++coverage_.holds;
      if (!demand.feasible && ComputePendingRequest(state, demand).count > 0)
        ++coverage_.infeasible;
    }
  }

  // Formats the planned start, the waiting times, the ranking of the waiting frameworks, and the
  // notices.
  std::string FormatWaitsAndNotices() {
    std::string text = FormatPlannedStart();
    std::set<FrameworkId> waiting;
    for (const DemandView& demand : testing::ListAllDemands(workload_.allocator())) {
      if (!demand.waiting_since) continue;
      absl::StrAppend(&text, demand.id.str(), " since ",
                      demand.waiting_since->time_since_epoch().count(), "\n");
      if (demand.state != DemandState::kInfeasible) waiting.insert(demand.framework);
    }
    for (const RankedFrameworkRole& framework_role :
         workload_.allocator().ListRankedFrameworkRoles()) {
      if (workload_.allocator().options().policy != "random" &&
          waiting.contains(framework_role.framework))
        text += framework_role.framework.str() + " ";
    }
    for (const AllocationView& allocation :
         testing::ListAllAllocations(workload_.allocator(), {.noticed_only = true})) {
      absl::StrAppend(&text, "\n", allocation.id.str(), " until ",
                      allocation.notice->deadline.time_since_epoch().count());
    }
    return text;
  }

  // Property 8. Skipped if there are offers, filters or unreachable agents: a restart clears those,
  // which may enable new grants.
  void RequireRestartPreservesState() {
    const ClusterView cluster = workload_.allocator().GetCluster();
    if (cluster.offer_count + cluster.filter_count + cluster.unreachable_agent_count > 0) return;
    const std::string before = FormatWaitsAndNotices();
    workload_.RestartOrFailOver();
    RunUntilIdle();
    const std::string after = FormatWaitsAndNotices();
    RequireTrue(
        before == after && workload_.allocator().GetCluster().counters.notices_sent == 0,
        absl::StrCat("property 8: before the restart\n", before, "\nand after it\n", after));
    if (cluster.notice_count > 0) ++coverage_.restarts_with_notices;
  }

  void RequireNoticesStop() {
    const auto count_notices_sent = [&] {
      return workload_.allocator().GetCluster().counters.notices_sent;
    };
    const uint64_t initial_count = count_notices_sent();
    coverage_.notices_while_steady += workload_.allocator().GetCluster().notice_count;
    int rounds_without_notice = 0;
    for (int round = 0; rounds_without_notice < 6; ++round) {
      RequireTrue(round < 60, "property 3: notices continue although the demands are constant");
      const uint64_t previous_count = count_notices_sent();
      workload_.ReleaseNoticedAllocations();
      workload_.RespondToOffers();
      workload_.AdvanceTime(std::chrono::seconds(45));
      RunUntilIdle();
      rounds_without_notice =
          count_notices_sent() == previous_count ? rounds_without_notice + 1 : 0;
    }
    coverage_.notices_while_steady += count_notices_sent() - initial_count;
  }

  // Property 4. Every allocation ends after 1 to 5 minutes and is requested again, except in roles
  // with a guarantee, whose claims would take precedence over any hold.
  void RequireNoStarvation() {
    const ModelState state = CaptureModelState(workload_.audited());
    for (const Demand& demand : state.demands) {
      if (demand.feasible && CanReceiveGrants(state, demand) &&
          !ComputePendingRequest(state, demand).is_growth)
        waiting_.insert({demand.framework, demand.id});
    }
    coverage_.ended_waits += static_cast<int>(waiting_.size());
    for (int round = 0; !waiting_.empty(); ++round) {
      RequireTrue(round < 600, "property 4: " + waiting_.begin()->first.str() + " is starved");
      for (const AllocationView& allocation : testing::ListAllAllocations(workload_.allocator())) {
        const auto lifetime =
            std::chrono::minutes(1 + (static_cast<uint64_t>(allocation.object_version.uid) % 5));
        const bool is_guaranteed = HasGuaranteeInAncestry(state, allocation.role);
        const bool has_ended = workload_.audited().now() - allocation.created >= lifetime ||
                               (is_guaranteed && allocation.notice &&
                                allocation.notice->cause == Notice::Cause::kTimeLimit);
        if (has_ended) workload_.ReleaseGang(allocation, is_guaranteed);
      }
      workload_.ReleaseNoticedAllocations();
      workload_.RespondToOffers();
      workload_.AdvanceTime(std::chrono::minutes(1));
      if (workload_.random().SampleOneIn(30)) workload_.RestartOrFailOver();
      RunUntilIdle();
      // After losing a whole gang, a demand may become infeasible if only a single replacement
      // member fitted.
      std::erase_if(waiting_, [&](const auto& key) {
        const DemandState demand_state =
            RequireOk(workload_.allocator().GetDemand(key.first, key.second)).state;
        return demand_state == DemandState::kInfeasible || demand_state == DemandState::kSatisfied;
      });
    }
  }

  RandomWorkload& workload_;
  std::optional<ExpectedReservation> reservation_;
  PropertyCoverage& coverage_;
  size_t started_equal_demand_count_ = 0;
  bool has_immediate_preemption_ = false;
  std::set<std::string> claimed_;
  std::set<std::string> missed_;
  std::set<std::pair<FrameworkId, DemandId>> waiting_;
};

PropertyCoverage RunWorkloads(absl::FunctionRef<WorkloadFeatures(uint64_t seed)> get_features) {
  PropertyCoverage coverage;
  testing::ForEachSeed(kDefaultSeedCount, [&](uint64_t seed) {
    RandomWorkload workload(seed, get_features(seed));
    try {
      PropertyChecker(workload, coverage).Run();
    } catch (const std::exception& error) {
      ADD_FAILURE() << workload.log() << FormatState(CaptureModelState(workload.audited()))
                    << error.what();
    }
  });
  std::cout << coverage.claims << " demands had claims, and " << coverage.missed_claims
            << " missed a claim that brute force finds. " << coverage.started_claimants
            << " claimants started, and " << coverage.honored_planned_starts
            << " planned starts were honored. " << coverage.workloads_with_immediate_preemption
            << " workloads had an allocation preempted in the step that granted it.\n";
  EXPECT_LE(coverage.workloads_with_immediate_preemption,
            2 + (testing::GetSeedCount(kDefaultSeedCount) / 100));
  // Victim selection uses pooled resources before revocable ones, so it misses more claims when
  // revocable resources are enabled.
  const int max_missed_percent = get_features(testing::GetFirstSeed()).rare_fields ? 2 : 1;
  EXPECT_LE(coverage.missed_claims, 1 + (coverage.claims * max_missed_percent / 100));
  return coverage;
}

TEST(PropertyTest, HoldsWithDurations) {
  const PropertyCoverage coverage =
      RunWorkloads([](uint64_t) { return WorkloadFeatures{.timed = true}; });
  EXPECT_GT(coverage.earliest_starts, 0);
  EXPECT_GT(coverage.honored_planned_starts, 0);
  EXPECT_GT(coverage.units_backfilled, 0U);
  EXPECT_GT(coverage.ended_waits, 0);
}

TEST(PropertyTest, HoldsWithHardwareFeatures) {
  const PropertyCoverage coverage = RunWorkloads(
      [](uint64_t seed) { return WorkloadFeatures{.timed = seed % 2 == 0, .hardware = true}; });
  EXPECT_GT(coverage.gangs_in_domains, 0);
  EXPECT_GT(coverage.claims_with_parts_or_topology, 0);
  EXPECT_GT(coverage.reclaimed_growth_steps, 0);
  EXPECT_GT(coverage.honored_planned_starts, 0);
  EXPECT_GT(coverage.holds, 0);
}

TEST(PropertyTest, HoldsWithEveryDemandField) {
  const PropertyCoverage coverage = RunWorkloads(GetFeaturesWithEveryField);
  EXPECT_GT(coverage.claims_for_runs, 0);
  EXPECT_GT(coverage.gangs_broken, 0);
  EXPECT_GT(coverage.ended_waits, 0);
}

TEST(PropertyTest, HoldsWithLending) {
  const PropertyCoverage coverage = RunWorkloads([](uint64_t seed) {
    return WorkloadFeatures{.timed = seed % 4 == 0, .once = true, .lending = true};
  });
  EXPECT_GT(coverage.started_claimants, 0);
  EXPECT_GT(coverage.one_per_agent_claims, 0);
  EXPECT_GT(coverage.named_holds, 0);
}

TEST(PropertyTest, HoldsWithDefaultFeatures) {
  const PropertyCoverage coverage = RunWorkloads([](uint64_t) { return WorkloadFeatures(); });
  EXPECT_GT(coverage.claims, 0);
  EXPECT_GT(coverage.holds, 0);
  EXPECT_GT(coverage.infeasible, 0);
  EXPECT_GT(coverage.restarts_with_notices, 0);
  EXPECT_GT(coverage.queued_equal_demands, 0);
  EXPECT_GT(coverage.ended_waits, 0);
  EXPECT_GT(coverage.notices_while_steady, 0U);
}

}  // namespace

}  // namespace allot::reference
