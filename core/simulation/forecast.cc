#include "allot/core/simulation/forecast.h"

#include <algorithm>
#include <limits>
#include <queue>
#include <span>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/simulation/obstacles.h"
#include "allot/core/simulation/pagination.h"

namespace allot::simulation {
namespace {

// Time allowed, in addition to the reclaim interval, for claims and holds to be reviewed after a
// change.
constexpr Duration kReviewMargin = std::chrono::seconds(5);

constexpr size_t kStepsPerCycle = 500'000;

// Returns the records that must differ in the copy: timeouts are disabled, inactive frameworks are
// suppressed, and unreachable agents are deactivated.
Changes MakeRecordOverrides(const Changes& records, const UnavailableSet& unavailable) {
  Changes overrides;
  for (const FrameworkRecord& framework : records.frameworks) {
    const bool inactive = unavailable.inactive_frameworks.contains(framework.object_version.uid);
    if (!inactive && framework.spec.release_after == Duration::zero()) continue;
    FrameworkRecord& record = overrides.frameworks.emplace_back(framework);
    record.spec.release_after = {};
    if (inactive) record.suppressed = record.spec.roles;
  }
  for (const AgentRecord& agent : records.agents) {
    if (agent.heartbeat_timeout == Duration::zero()) continue;
    AgentRecord& record = overrides.agents.emplace_back(agent);
    record.heartbeat_timeout = {};
    if (unavailable.unreachable_agents.contains(agent.object_version.uid)) record.active = false;
  }
  return overrides;
}

bool HasPendingGang(const DemandView& demand) {
  return demand.waiting_since ||
         (demand.progress && demand.progress->pending > 0 && !demand.progress->finished);
}

Time GetStopTime(const AllocationView& allocation) {
  return std::min(allocation.end.value_or(Time::max()),
                  allocation.notice ? allocation.notice->deadline : Time::max());
}

class ForecastSimulator {
 public:
  ForecastSimulator(Allocator& allocator, const AllocatorSnapshot& snapshot,
                    const ForecastRunLimits& bounds)
      : allocator_(allocator),
        limits_(bounds),
        start_time_(snapshot.now),
        last_initial_uid_(allocator.last_uid()),
        review_delay_(allocator.options().reclaim_interval + kReviewMargin),
        settle_time_(start_time_ + allocator.options().reclaim_grace + (2 * review_delay_)),
        now_(start_time_),
        last_activity_time_(start_time_),
        last_drain_start_(start_time_) {
    SubscribeFrameworks(snapshot.unavailable);
    CollectPendingDemands();
    ScheduleInitialStops();
  }

  Forecast Run() && {
    bool has_roles = false;
    for (Time next = start_time_; next != Time::max(); next = GetNextEventTime()) {
      if (!has_roles && next > settle_time_) has_roles = RecordRoles();
      forecast_.complete = next <= start_time_ + limits_.horizon && RunStep(next);
      if (!forecast_.complete) break;
    }
    if (!has_roles) RecordRoles();
    forecast_.end_time = now_;
    forecast_.complete ? SetObstacles(allocator_, forecast_.starts, limits_.should_continue)
                       : SetPermanentObstacles(allocator_, forecast_.starts);
    return std::move(forecast_);
  }

 private:
  // A time at which an allocation may end. Stale entries are skipped.
  using StopEvent = std::pair<Time, Uid>;

  // Open frameworks are not subscribed and get no offers, since their responses cannot be
  // predicted.
  void SubscribeFrameworks(const UnavailableSet& unavailable) {
    ForEachPagedItem([&](PageRequest page) { return allocator_.ListFrameworks({}, page); },
                     [&](const FrameworkView& framework) {
                       if (framework.spec.on_demand &&
                           !unavailable.not_listening.contains(framework.object_version.uid)) {
                         allocator_.AttachReader({framework.id}).IgnoreError();
                       }
                     });
  }

  void CollectPendingDemands() {
    if (limits_.notices_only) return;
    ForEachPagedItem(
        [&](PageRequest page) { return allocator_.ListDemands({}, page); },
        [&](const DemandView& demand) {
          if (!HasPendingGang(demand)) return;
          unstarted_demands_[{demand.framework, demand.id}] = forecast_.starts.size();
          forecast_.starts.push_back({demand.object_version.uid, demand.framework,
                                      allocator_.FindFrameworkIdentity(demand.framework)->owner,
                                      demand.id, demand.spec.role});
        });
  }

  void ScheduleInitialStops() {
    ForEachPagedItem(
        [&](PageRequest page) { return allocator_.ListAllocations({}, page); },
        [&](const AllocationView& allocation) {
          if (allocation.end) stop_events_.emplace(*allocation.end, allocation.object_version.uid);
          if (allocation.notice)
            OnEvent(Reclaim{allocation.id, allocation.object_version.uid, *allocation.notice});
        });
    if (allocator_.GetCluster().later_drain_count == 0) return;
    ForEachPagedItem([&](PageRequest page) { return allocator_.ListAgents({}, page); },
                     [&](const AgentView& agent) {
                       last_drain_start_ = std::max(last_drain_start_,
                                                    agent.drain_start_time.value_or(start_time_));
                     });
  }

  bool RecordRoles() {
    forecast_.roles = allocator_.ListRoles({}, {}, std::numeric_limits<size_t>::max());
    return true;
  }

  // Returns Time::max() once further events cannot change the forecast. An empty timer queue is not
  // a usable stop condition, since a hold always has a timer.
  Time GetNextEventTime() const {
    const Time timer = allocator_.GetNextTimerDeadline().value_or(Time::max());
    const Time next =
        std::max(now_, stop_events_.empty() ? timer : std::min(timer, stop_events_.top().first));
    if (next <= std::max({settle_time_, last_drain_start_ + review_delay_, last_reclaim_deadline_,
                          limits_.min_end_time}))
      return next;
    if (unstarted_demands_.empty()) return Time::max();
    return !stop_events_.empty() || next <= last_activity_time_ + review_delay_ ||
                   CanHoldExpireBy(next)
               ? next
               : Time::max();
  }

  // A hold that makes no progress is released after a timeout, which may unblock other demands. The
  // timeout doubles on each release, so it is on the order of the wait time of the hold's demand.
  bool CanHoldExpireBy(Time time) const {
    const Options& options = allocator_.options();
    const ClusterView cluster = allocator_.GetCluster();
    const Duration waited = cluster.longest_wait - (now_ - last_activity_time_);
    // A hold also blocks claims under the same guarantee, which `waiting_for.hold` does not show.
    const bool may_be_behind_hold = !cluster.waiting_for.hold.empty() ||
                                    (cluster.hold_count > 0 && !cluster.guaranteed.empty());
    return options.max_wait > Duration::zero() && may_be_behind_hold &&
           time <= last_activity_time_ + (2 * (options.max_wait + options.hold_timeout + waited));
  }

  // Returns false if `should_continue` stops the simulation.
  bool RunStep(Time now) {
    allocator_.AdvanceTo(now_ = now);
    DispatchEvents();
    while (!stop_events_.empty() && stop_events_.top().first <= now_) ProcessNextStop();
    do {
      if (!limits_.should_continue()) return false;
      if (allocator_.HasWork()) allocator_.RunCycle(kStepsPerCycle);
      if (!allocator_.HasWork()) DispatchEvents();
    } while (allocator_.HasWork());
    allocator_.DiscardChanges();
    return true;
  }

  void ProcessNextStop() {
    const std::optional<AllocationView> allocation =
        allocator_.FindAllocation(stop_events_.top().second);
    stop_events_.pop();
    if (!allocation || GetStopTime(*allocation) > now_) return;
    const bool has_finished = allocation->end.value_or(Time::max()) <= now_;
    allocator_.Release({allocation->framework}, {.id = allocation->id, .lower_count = has_finished})
        .IgnoreError();
    last_activity_time_ = now_;
  }

  void DispatchEvents() {
    for (const Event& event : allocator_.TakeEvents())
      std::visit([&](const auto& payload) { OnEvent(payload); }, event.payload);
  }

  void OnEvent(const Allocated& event) {
    const AllocationView& unit = event.allocation;
    if (unit.end) stop_events_.emplace(*unit.end, unit.object_version.uid);
    last_activity_time_ = now_;
    if (const auto unstarted = unstarted_demands_.extract(std::pair(unit.framework, unit.demand)))
      forecast_.starts[unstarted.mapped()].time = now_;
  }

  // A whole gang is accepted when its first offer arrives. Accept() fails if the gang has been
  // rescinded since.
  void OnEvent(const Offered& event) {
    const OfferView& offer = event.offer;
    if (offer.gang.value_or(offer.id) != offer.id) return;
    AcceptRequest acceptance;
    for (uint32_t member = 0; member < std::max(offer.gang_size, 1U); ++member) {
      const OfferId id{offer.id.term, offer.id.serial + member};
      acceptance.allocations.push_back({AllocationId("forecast/" + id.ToString()), {id}});
    }
    const auto accepted = allocator_.Accept({offer.framework}, acceptance);
    if (!accepted.ok()) return;
    for (const MutationResult& result : *accepted)
      OnEvent(Allocated{*allocator_.FindAllocation(result.object_version.uid)});
  }

  void OnEvent(const Reclaim& event) {
    if (event.notice.cause == Notice::Cause::kTimeLimit)
      return OnEvent(Withdrawn{.uid = event.uid});
    stop_events_.emplace(event.notice.deadline, event.uid);
    if (event.uid > last_initial_uid_) return;
    forecast_.ended_early[event.uid] = event.notice;
    if (event.notice.cause == Notice::Cause::kGuarantee)
      last_reclaim_deadline_ = std::max(last_reclaim_deadline_, event.notice.deadline);
  }

  void OnEvent(const Withdrawn& event) { forecast_.ended_early.erase(event.uid); }

  void OnEvent(const Lost& event) {
    if (event.cause != Lost::Cause::kReleased) forecast_.ended_early[event.uid] = std::nullopt;
  }

  void OnEvent(const auto& /*other*/) {}

  Allocator& allocator_;
  const ForecastRunLimits& limits_;
  const Time start_time_;
  const Uid last_initial_uid_;
  const Duration review_delay_;
  const Time settle_time_;

  Time now_;
  Time last_activity_time_;     // When an allocation last started or ended.
  Time last_drain_start_;       // Start time of the last scheduled drain.
  Time last_reclaim_deadline_;  // Until this time, a notice for a guarantee may still be withdrawn.
  std::priority_queue<StopEvent, std::vector<StopEvent>, std::greater<>> stop_events_;
  absl::flat_hash_map<std::pair<FrameworkId, DemandId>, size_t> unstarted_demands_;
  Forecast forecast_;
};

}  // namespace

absl::StatusOr<Allocator> CreateAllocatorFromSnapshot(const AllocatorSnapshot& snapshot) {
  Options options = snapshot.options;
  options.keep_usage = options.keep_history = options.keep_finished = {};
  Allocator allocator(std::move(options), snapshot.now);
  for (const Changes& records : snapshot.records) {
    ALLOT_RETURN_IF_ERROR(allocator.ApplyChanges(records));
    ALLOT_RETURN_IF_ERROR(
        allocator.ApplyChanges(MakeRecordOverrides(records, snapshot.unavailable)));
  }
  allocator.Resume(/*term=*/1, snapshot.now);
  allocator.SetHeuristicState(snapshot.heuristic_state);
  return allocator;
}

Forecast RunForecast(Allocator& allocator, const AllocatorSnapshot& snapshot,
                     const ForecastRunLimits& limits) {
  return ForecastSimulator(allocator, snapshot, limits).Run();
}

}  // namespace allot::simulation
