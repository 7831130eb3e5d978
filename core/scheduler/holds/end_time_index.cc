#include "allot/core/scheduler/holds/end_time_index.h"

namespace allot::core {

EndTimeIndex::EndTimeIndex(const ClusterState& state)
    : state_(state),
      index_(state, [this](const Agent& agent) { return GetAvailableResourcesAt(agent, kNever); }) {
}

bool EndTimeIndex::Add(const ResourceGrant& grant) {
  if (!HasReliableEndTime(grant) || !entries_.emplace(MakeKey(grant), &grant).second) return false;
  if (quota_) quota_->RecordGrantEnd(grant, 1);
  OnAgentChanged(*grant.agent);
  return true;
}

bool EndTimeIndex::Remove(const ResourceGrant& grant) {
  if (grant.end == kNever || entries_.erase(MakeKey(grant)) == 0) return false;
  if (quota_) quota_->RecordGrantEnd(grant, -1);
  OnAgentChanged(*grant.agent);
  return true;
}

bool EndTimeIndex::RemoveOverrunGrants() {
  overrun_cutoff_ = state_.now() - kOverrunTimeout;
  const size_t previous_size = entries_.size();
  while (GetNextOverrunTime() <= state_.now()) Remove(*entries_.begin()->second);
  return entries_.size() < previous_size;
}

Time EndTimeIndex::GetNextOverrunTime() const {
  return entries_.empty() ? kNever : std::get<Time>(entries_.begin()->first) + kOverrunTimeout;
}

AvailableResources EndTimeIndex::GetAvailableResourcesAt(const Agent& agent, Time time) const {
  AvailableResources available = AvailableResources::FromFree(agent);
  const auto add_ended_grant = [&](const ResourceGrant& grant) {
    if (grant.end <= time && HasReliableEndTime(grant))
      available.Add(ToResourceSlices(state_, agent, grant.resources));
  };
  for (const Offer& offer : agent.offers) add_ended_grant(offer);
  for (const Allocation& allocation : agent.allocations) add_ended_grant(allocation);
  return available;
}

const ProjectedQuota& EndTimeIndex::GetEventualQuota() {
  if (!quota_) {
    quota_.emplace(state_);
    for (const auto& [key, grant] : entries_) quota_->RecordGrantEnd(*grant, 1);
  }
  return *quota_;
}

}  // namespace allot::core
