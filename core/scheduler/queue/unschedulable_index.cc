#include "allot/core/scheduler/queue/unschedulable_index.h"

#include <limits>
#include <vector>

namespace allot::core {
namespace {

// Above this number of dirty agents, the planner's index is faster than checking each agent.
constexpr size_t kMaxDirtyAgentsToScan = 32;

// Whether only more headroom of a single resource name can unblock `equivalence_class`.
bool IsBlockedByQuota(const EquivalenceClass& equivalence_class) {
  return equivalence_class.retry->fit_error &&
         equivalence_class.retry->fit_error->kind == FitError::Kind::kQuota &&
         equivalence_class.retry->fit_error->name;
}

}  // namespace

void UnschedulableIndex::Add(EquivalenceClass& equivalence_class) {
  ++class_count_;
  equivalence_class.retry.GetMutable() = {.serial = ++last_serial_};
  InsertIntoIndex(equivalence_class);
}

void UnschedulableIndex::Remove(EquivalenceClass& equivalence_class) {
  --class_count_;
  EraseFromIndex(equivalence_class);
}

void UnschedulableIndex::RecordFailure(EquivalenceClass& equivalence_class,
                                       const FitError& fit_error) {
  const bool is_position_unchanged =
      equivalence_class.retry->fit_error &&
      equivalence_class.retry->fit_error->kind == FitError::Kind::kCapacity &&
      fit_error.kind == FitError::Kind::kCapacity;
  if (!is_position_unchanged) EraseFromIndex(equivalence_class);
  equivalence_class.retry.GetMutable().fit_error = fit_error;
  equivalence_class.retry.GetMutable().tried_at_version = version_;
  // Non-pool resources may become free and reduce the required headroom, so the class cannot be
  // indexed by `min_headroom`.
  if (fit_error.kind == FitError::Kind::kQuota && fit_error.name &&
      (equivalence_class.holder != nullptr ||
       fit_error.min_headroom !=
           equivalence_class.scheduling_class->request.GetPoolableAmount(*fit_error.name))) {
    equivalence_class.retry.GetMutable().fit_error->name.reset();
  }
  if (!is_position_unchanged) InsertIntoIndex(equivalence_class);
}

void UnschedulableIndex::RecordFilterRejection(EquivalenceClass& equivalence_class) {
  has_filtered_class_ = true;
  ScheduleRetry(equivalence_class);
}

void UnschedulableIndex::ScheduleRetry(EquivalenceClass& equivalence_class) {
  EraseFromIndex(equivalence_class);
  equivalence_class.retry.GetMutable().fit_error.reset();
  InsertIntoIndex(equivalence_class);
}

void UnschedulableIndex::InsertIntoIndex(EquivalenceClass& equivalence_class) {
  const GangRequest& request = equivalence_class.scheduling_class->request;
  if (IsBlockedByQuota(equivalence_class)) {
    quota_blocked_[{request.role, *equivalence_class.retry->fit_error->name}][{
        equivalence_class.retry->fit_error->min_headroom, equivalence_class.retry->serial}] =
        &equivalence_class;
  } else if (equivalence_class.retry->fit_error &&
             equivalence_class.retry->fit_error->kind == FitError::Kind::kCapacity) {
    capacity_blocked_[equivalence_class.holder != nullptr ? 1 : 0].Insert(
        {{request.min_unit_summary, equivalence_class.retry->serial, &equivalence_class},
         MakeMinRequestSummary(request)});
  } else {
    retry_on_any_event_.emplace(equivalence_class.retry->serial, &equivalence_class);
  }
}

void UnschedulableIndex::EraseFromIndex(EquivalenceClass& equivalence_class) {
  const GangRequest& request = equivalence_class.scheduling_class->request;
  if (IsBlockedByQuota(equivalence_class)) {
    const auto blocked_classes =
        quota_blocked_.find(QuotaKey(request.role, *equivalence_class.retry->fit_error->name));
    blocked_classes->second.erase(
        {equivalence_class.retry->fit_error->min_headroom, equivalence_class.retry->serial});
    if (blocked_classes->second.empty()) quota_blocked_.erase(blocked_classes);
  } else if (equivalence_class.retry->fit_error &&
             equivalence_class.retry->fit_error->kind == FitError::Kind::kCapacity) {
    capacity_blocked_[equivalence_class.holder != nullptr ? 1 : 0].Erase(
        {request.min_unit_summary, equivalence_class.retry->serial});
  } else {
    retry_on_any_event_.erase(equivalence_class.retry->serial);
  }
}

void UnschedulableIndex::OnAgentResourcesFreed(Agent& agent) {
  ++release_version_;
  if (class_count_ > 0) pending_dirty_agents_.insert(&agent);
}

void UnschedulableIndex::OnAgentRemoving(const Agent& agent) {
  pending_dirty_agents_.erase(&agent);
  dirty_agents_.erase(&agent);
}

void UnschedulableIndex::ApplyPendingEvents() {
  ++version_;
  summary_version_.reset();
  dirty_agents_.insert(pending_dirty_agents_.begin(), pending_dirty_agents_.end());
  pending_dirty_agents_.clear();
  if (!std::exchange(non_pool_resources_increased_, false)) return;
  std::vector<EquivalenceClass*> classes;
  for (const auto& [key, blocked_classes] : quota_blocked_) {
    for (const auto& [sort_key, equivalence_class] : blocked_classes)
      classes.push_back(equivalence_class);
  }
  for (EquivalenceClass* equivalence_class : classes) ScheduleRetry(*equivalence_class);
}

void UnschedulableIndex::EndSweep() {
  std::vector<EquivalenceClass*> untried_classes;
  ForEachRetryableClass(std::numeric_limits<size_t>::max(),
                        [&](EquivalenceClass& equivalence_class) {
                          if (equivalence_class.retry->fit_error &&
                              equivalence_class.retry->fit_error->kind == FitError::Kind::kCapacity)
                            untried_classes.push_back(&equivalence_class);
                          return true;
                        });
  for (EquivalenceClass* equivalence_class : untried_classes) ScheduleRetry(*equivalence_class);
  dirty_agents_.clear();
  has_filtered_class_ = false;
  summary_version_.reset();
}

UnschedulableIndex::MinRequestSummary UnschedulableIndex::MakeMinRequestSummary(
    const GangRequest& request) {
  return {request.min_unit_summary,
          request.span == Duration::zero() ? Duration::max() : request.span};
}

void UnschedulableIndex::SummarizeDirtyAgents() {
  summary_version_ = state_.counters().units_placed;
  const bool has_few_agents = dirty_agents_.size() <= kMaxDirtyAgentsToScan;
  const ResourceVectorSummary initial_max =
      has_few_agents ? ResourceVectorSummary() : ResourceVectorSummary::MakeMax();
  dirty_agent_max_ = {initial_max, initial_max, initial_max};
  if (!has_few_agents) return;
  for (const Agent* agent : dirty_agents_) {
    if (!agent->IsOfferable() || !agent->resources.HasFreeResources()) continue;
    const ResourceVectorSummary all_free(AvailableResources::FromFree(*agent).GetAmounts());
    const auto summarize_unheld_resources = [&](ReservationMobility mobility) {
      return holds_.GetHoldsOnAgent(*agent).empty()
                 ? all_free
                 : ResourceVectorSummary(
                       holds_.GetUnheldResources(nullptr, *agent, mobility).GetAmounts());
    };
    dirty_agent_max_.all |= all_free;
    dirty_agent_max_.for_short_units |= summarize_unheld_resources(ReservationMobility::kMovable);
    if (holds_.planned_demand() != nullptr) {
      dirty_agent_max_.for_any_unit |=
          summarize_unheld_resources(holds_.CanMovePlannedGang() ? ReservationMobility::kMovable
                                                                 : ReservationMobility::kFixed);
    }
  }
}

bool UnschedulableIndex::MayFitOnDirtyAgent(const MinRequestSummary& unit, bool has_hold) {
  if (summary_version_ != state_.counters().units_placed) SummarizeDirtyAgents();
  if (has_hold) return dirty_agent_max_.all.IsAtLeast(unit.summary);
  return (unit.span <= holds_.GetTimeUntilPlannedStart() ? dirty_agent_max_.for_short_units
                                                         : dirty_agent_max_.for_any_unit)
      .IsAtLeast(unit.summary);
}

// A negative result is cached until the next ApplyPendingEvents(). Otherwise a demand could bypass
// an equivalent demand that was skipped earlier in the sweep.
bool UnschedulableIndex::MayClassFit(EquivalenceClass& equivalence_class) {
  if (!equivalence_class.retry->fit_error) return true;
  if (equivalence_class.retry->tried_at_version == version_) return false;
  const GangRequest& request = equivalence_class.scheduling_class->request;
  const FitError& fit_error = *equivalence_class.retry->fit_error;
  bool may_fit = true;
  if (IsBlockedByQuota(equivalence_class)) {
    may_fit = holds_.GetCurrentHeadroom(nullptr, *request.role, *fit_error.name).amount >=
              fit_error.min_headroom;
  } else if (fit_error.kind == FitError::Kind::kCapacity) {
    may_fit =
        MayFitOnDirtyAgent(MakeMinRequestSummary(request), equivalence_class.holder != nullptr);
  }
  if (!may_fit) equivalence_class.retry.GetMutable().tried_at_version = version_;
  return may_fit;
}

bool UnschedulableIndex::ShouldPlanClass(EquivalenceClass& equivalence_class,
                                         const CapacityView& view, CycleBudget& budget) {
  if (!equivalence_class.retry->fit_error ||
      equivalence_class.retry->fit_error->kind != FitError::Kind::kCapacity ||
      dirty_agents_.size() > kMaxDirtyAgentsToScan) {
    return true;
  }
  const GangRequest& request = equivalence_class.scheduling_class->request;
  uint64_t& max_fitting_units = equivalence_class.retry.GetMutable().fit_error->max_fitting_units;
  budget.Consume(CycleBudget::kOfferCheckCost * dirty_agents_.size());
  for (const Agent* agent : dirty_agents_) {
    for (const UnitRequest& part : request.parts) {
      if (part.count == 0 || !part.MatchesAgent(*agent)) continue;
      max_fitting_units +=
          CountFittingUnits(state_.kind_registry(), part, view.GetAvailableResources(*agent),
                            part.GetMaxUnitsPerAgent());
      if (max_fitting_units >= request.size) return true;
    }
  }
  equivalence_class.retry.GetMutable().tried_at_version = version_;
  return false;
}

bool UnschedulableIndex::ForEachRetryableClass(size_t max_steps,
                                               absl::FunctionRef<bool(EquivalenceClass&)> visit) {
  const auto visit_retryable_class = [&](EquivalenceClass& equivalence_class) {
    return max_steps-- > 0 && (!MayClassFit(equivalence_class) || visit(equivalence_class));
  };
  for (const auto& [serial, equivalence_class] : retry_on_any_event_) {
    if (!visit_retryable_class(*equivalence_class)) return false;
  }
  for (const bool has_hold : {false, true}) {
    const auto& classes = capacity_blocked_[has_hold ? 1 : 0];
    if (classes.empty() || dirty_agents_.empty()) continue;
    if (!classes.Scan(
            [&](const MinRequestSummary& min_request) {
              return MayFitOnDirtyAgent(min_request, has_hold);
            },
            [&](const auto& entry) {
              return visit_retryable_class(*entry.key.equivalence_class);
            })) {
      return false;
    }
  }
  for (const auto& [key, blocked_classes] : quota_blocked_) {
    const Scalar headroom = holds_.GetCurrentHeadroom(nullptr, *key.first, key.second).amount;
    for (const auto& [sort_key, equivalence_class] : blocked_classes) {
      if (sort_key.first > headroom) break;
      if (!visit_retryable_class(*equivalence_class)) return false;
    }
  }
  return true;
}

}  // namespace allot::core
