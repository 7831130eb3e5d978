#include "allot/core/scheduler/backfill/earliest_start_search.h"

#include <algorithm>
#include <utility>

#include "allot/core/containers/map_lookup.h"
#include "allot/core/offers/filters.h"

namespace allot::core {
namespace {

// Whether `available` has revocable resources of a name that `request` requires.
bool HasRequestedRevocable(const AvailableResources& available, const UnitRequest& request) {
  return std::ranges::any_of(available.agent().resources.unreserved(),
                             [&](const AgentResourceEntry& entry) {
                               return entry.kind_info->revocable &&
                                      request.unit.plain.Find(entry.kind_info->name()) != nullptr &&
                                      !available.GetValue(entry).empty();
                             });
}

}  // namespace

bool CanHoldForPlannedStart(const HoldTable& holds, const Demand& demand, const Agent& agent) {
  return !HasActiveFilter(*demand.framework_role(), agent) &&
         std::ranges::all_of(
             holds.GetHoldsOnAgent(agent), [&](const HoldTable::AgentHold& agent_hold) {
               return agent_hold.demand == &demand || agent_hold.demand->HasPlannedStart();
             });
}

EarliestStartSearch::EarliestStartSearch(const Context& context, AgentIndex& eventual_index,
                                         const Demand& demand, CycleBudget& budget)
    : CapacityView(eventual_index),
      context_(context),
      demand_(demand),
      request_(demand.request()),
      budget_(budget),
      planned_start_(demand.HasPlannedStart() ? context.holds.planned_start() : kNever),
      next_to_end_(context.end_time_index.entries().begin()) {
  if (IsSubjectToQuota(*request_.role)) quota_.emplace(context_.state);
  if (!request_.IsSimple()) fit_counts_.emplace(request_);
  CollectFreeAgents();
}

std::optional<EarliestStartSearch::BackfillReservation> EarliestStartSearch::FindEarliestStart() {
  if (std::optional<BackfillReservation> immediate_start = TryReserveAtCurrentTime()) {
    if (planned_start_ == kNever) return std::nullopt;
    immediate_start->time = std::min(planned_start_, context_.state.now());
    // The slack counts every grant that ends by the start as ended, even if the gang does not need
    // that grant's resources.
    for (const auto& [key, grant] : context_.end_time_index.entries()) {
      if (!immediate_start->slack.quota || grant->end > immediate_start->time) break;
      immediate_start->slack.quota->RecordGrantEnd(*grant, 1);
    }
    return immediate_start;
  }
  while (true) {
    Time next_time = next_to_end_ == context_.end_time_index.entries().end()
                         ? kNever
                         : next_to_end_->second->end;
    if (time_ < planned_start_) next_time = std::min(next_time, planned_start_);
    if (next_time == kNever) return std::nullopt;
    AdvanceTo(next_time);
    if (std::optional<BackfillReservation> start = TryReserveAtCurrentTime()) return start;
  }
}

std::optional<EarliestStartSearch::BackfillReservation> EarliestStartSearch::ReplanAtCurrentStart(
    const ResourceGrant* extended_grant, const Role* backfill_role,
    const GangAssignment& backfill_assignments) {
  AdvanceTo(planned_start_, extended_grant);
  for (const UnitAssignment& assignment : backfill_assignments) {
    if (AvailableResources* available = GetMutableResources(*assignment.agent))
      available->Subtract(assignment.slices);
    if (quota_) quota_->RecordGrantStart(*backfill_role, SumPooledQuantities(assignment.slices), 1);
  }
  std::optional<BackfillReservation> start = TryReserveAtCurrentTime();
  // Remove `backfill_assignments` from the slack again: they are about to be charged in the cluster
  // state.
  for (const UnitAssignment& assignment : backfill_assignments) {
    if (start && quota_) {
      start->slack.quota->RecordGrantStart(*backfill_role, SumPooledQuantities(assignment.slices),
                                           -1);
    }
  }
  return start;
}

AvailableResources EarliestStartSearch::GetAvailableResources(const Agent& agent) const {
  const auto found = index_by_agent_.find(&agent);
  return found == index_by_agent_.end() ? AvailableResources::FromFree(agent)
                                        : projections_[found->second].available;
}

QuotaHeadroom EarliestStartSearch::GetAvailableQuota(NameId name) const {
  // From its planned start onward, the gang does not yield to starvation holds.
  return ComputeHeadroom(
      *request_.role, [&](const Role& ancestor) { return quota_->GetRow(ancestor, name); },
      [&](const Role& ancestor) {
        return time_ >= planned_start_ ? Scalar()
                                       : context_.holds.GetQuotaHeldFrom(&demand_, ancestor, name);
      });
}

Scalar EarliestStartSearch::GetPoolAmount(NameId name) const {
  return GetUnconsumedAmount(GetCurrentQuotaEntry(context_.state.role_tree().root(), name,
                                                  context_.state.resource_names())) +
         freed_pool_amounts_.Get(name).amount;
}

bool EarliestStartSearch::IsAgentAllowed(const Agent& agent) const {
  return agent.CanRunUntil(request_.GetEndTimeIfGranted(std::max(time_, context_.state.now()))) &&
         CanHoldForPlannedStart(context_.holds, demand_, agent);
}

// Stops at one unit more than the gang size, which is enough to show that the gang can move.
void EarliestStartSearch::CollectFreeAgents() {
  const UnlimitedQuotaView view(context_.free_index, AvailableResources::FromFree);
  PlacementBuilder builder(context_.state, request_, view, budget_);
  for (const uint32_t part : request_.order) {
    if (request_.HasMultipleParts()) builder.BeginPart(part, request_.parts[part].count);
    builder.ForEachCandidate([&](Agent& agent) {
      const AgentProjection* projection = GetOrAddProjection(agent);
      // Continue if any drain is scheduled, because the agents found so far may be unusable by the
      // start.
      return projection == nullptr || fit_counts_ || total_unit_count_ <= request_.size ||
             projections_.size() == 1 || context_.state.agents().drain_timers().size() > 0;
    });
  }
}

EarliestStartSearch::AgentProjection* EarliestStartSearch::GetOrAddProjection(Agent& agent) {
  if (const size_t* index = FindValue(index_by_agent_, &agent)) return &projections_[*index];
  const auto matches_agent = [&](uint32_t part) {
    return request_.parts[part].MatchesAgent(agent);
  };
  if (std::ranges::none_of(request_.order, matches_agent) || !IsAgentAllowed(agent)) return nullptr;
  budget_.Consume(CycleBudget::kAgentVisitCost);
  index_by_agent_.emplace(&agent, projections_.size());
  AgentProjection& projection =
      projections_.emplace_back(&agent, AvailableResources::FromFree(agent));
  if (agent.resources.HasFreeResources()) RecountUnits(projection);
  projection.current_unit_count = projection.unit_count;
  return &projection;
}

void EarliestStartSearch::RecountUnits(AgentProjection& projection) {
  total_unit_count_ -= std::exchange(projection.unit_count, 0);
  for (const uint32_t index : request_.order) {
    const UnitRequest& part = request_.parts[index];
    if (request_.HasMultipleParts() && !part.MatchesAgent(*projection.agent)) continue;
    const uint32_t units = CountFittingUnits(context_.state.kind_registry(), part,
                                             projection.available, part.GetMaxUnitsPerAgent());
    projection.unit_count += units;
    if (fit_counts_) fit_counts_->SetUnitCount(*projection.agent, index, units);
  }
  total_unit_count_ += projection.unit_count;
  projection.is_count_valid = true;
}

AvailableResources* EarliestStartSearch::GetMutableResources(Agent& agent) {
  AgentProjection* projection = GetOrAddProjection(agent);
  if (projection == nullptr) return nullptr;
  if (std::exchange(projection->is_count_valid, false))
    dirty_projections_.push_back(static_cast<size_t>(projection - projections_.data()));
  return &projection->available;
}

void EarliestStartSearch::AdvanceTo(Time time, const ResourceGrant* extended_grant) {
  time_ = time;
  for (;
       next_to_end_ != context_.end_time_index.entries().end() && next_to_end_->second->end <= time;
       ++next_to_end_) {
    const ResourceGrant& grant = *next_to_end_->second;
    if (&grant == extended_grant) continue;
    budget_.Consume(CycleBudget::kOfferCheckCost);
    if (quota_) quota_->RecordGrantEnd(grant, 1);
    const ResourceSlices slices = ToResourceSlices(context_.state, *grant.agent, grant.resources);
    for (const ResourceSlice& slice : slices) {
      if (slice.entry->kind_info->pooled)
        slice.entry->AddTo(freed_pool_amounts_, slice.value.GetAmount());
    }
    if (AvailableResources* available = GetMutableResources(*grant.agent)) available->Add(slices);
  }
}

std::optional<EarliestStartSearch::BackfillReservation>
EarliestStartSearch::TryReserveAtCurrentTime() {
  if (CheckAggregateFit(context_.state, request_, *this)) return std::nullopt;
  for (const size_t index : dirty_projections_) {
    AgentProjection& projection = projections_[index];
    RecountUnits(projection);
    budget_.Consume(CycleBudget::kOfferCheckCost * (1 + projection.unit_count));
  }
  dirty_projections_.clear();
  if (total_unit_count_ < request_.size) return std::nullopt;
  const std::optional<GangAssignment> assignments = PlanGangAtCurrentTime();
  if (!assignments) return std::nullopt;

  const auto has_units = [](const AgentProjection& projection) {
    return projection.unit_count > 0;
  };
  const bool has_surplus =
      fit_counts_ ? fit_counts_->HasSurplus() : total_unit_count_ > request_.size;
  BackfillReservation start{
      time_,
      ToAgentAssignments(*assignments),
      {quota_, has_surplus && std::ranges::count_if(projections_, has_units) > 1}};
  if (quota_) {
    for (const UnitAssignment& assignment : *assignments) {
      start.slack.quota->RecordGrantStart(*request_.role, SumPooledQuantities(assignment.slices),
                                          1);
    }
  }
  return start;
}

// An unchanged planned start prefers its current domain.
std::optional<GangAssignment> EarliestStartSearch::PlanGangAtCurrentTime() {
  std::optional<GangAssignment> assignments;
  const auto try_domain = [&](std::optional<Domain> domain) {
    PlacementPlan plan =
        PlanWithinDomain(context_.state, request_, *this, budget_, domain,
                         [&](PlacementBuilder& builder) { FillBusiestAgentsFirst(builder); });
    if (!plan.fit_error) assignments = std::move(plan.assignments);
    return assignments.has_value();
  };
  if (fit_counts_ && fit_counts_->sufficient_domains().empty()) return assignments;
  if (!request_.within) {
    try_domain(std::nullopt);
    return assignments;
  }
  if (time_ == planned_start_ && !demand_.hold->agent_assignments.empty() &&
      try_domain(request_.GetRequiredDomain(*demand_.hold->agent_assignments.front().agent))) {
    return assignments;
  }
  for (const DomainId domain : fit_counts_->sufficient_domains()) {
    if (try_domain(Domain{*request_.within, domain})) break;
  }
  return assignments;
}

// Prefers agents that are busy until the start, because a hold on them leaves no resources idle. An
// unchanged planned start prefers its current agents.
void EarliestStartSearch::FillBusiestAgentsFirst(PlacementBuilder& builder) {
  if (time_ == planned_start_) {
    // A unit consumes the pool before revocable resources, so agents without revocable resources
    // get the quota first.
    AgentAssignments agent_assignments = demand_.hold->agent_assignments;
    if (builder.part().revocable) {
      std::ranges::stable_partition(
          agent_assignments, [&](const Hold::AgentAssignment& agent_assignment) {
            return !HasRequestedRevocable(GetAvailableResources(*agent_assignment.agent),
                                          builder.part());
          });
    }
    FillFromAssignments(builder, agent_assignments);
  }
  std::vector<const AgentProjection*> sorted_projections;
  for (const AgentProjection& projection : projections_) {
    if (projection.unit_count > 0) sorted_projections.push_back(&projection);
  }
  std::ranges::sort(sorted_projections, {}, [&](const AgentProjection* projection) {
    return std::tuple(projection->current_unit_count, projection->agent->object_version.uid);
  });
  for (const AgentProjection* projection : sorted_projections) {
    if (!builder.FillAgent(*projection->agent)) return;
  }
  // CollectFreeAgents() stops early, and quota may exclude the models of the agents that it
  // collected.
  if (builder.hit_quota()) PlaceFirstFit(builder);
}

}  // namespace allot::core
