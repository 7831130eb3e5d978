#include "allot/core/jobs/job_lifecycle.h"

#include <algorithm>
#include <deque>
#include <span>

#include "allot/core/state/notices.h"

namespace allot::core {
namespace {

uint64_t& GetRunCounter(AllocatorCounters& counters, Run::State end_state) {
  switch (end_state) {
    case Run::State::kSucceeded:
      return counters.runs_succeeded;
    case Run::State::kFailed:
      return counters.runs_failed;
    case Run::State::kLost:
      return counters.runs_lost;
    case Run::State::kCancelled:
      return counters.runs_cancelled;
    default:
      return counters.runs_retried;
  }
}

// Requests the release of `unit` by `deadline`, or by its existing deadline if that is earlier.
void RequestReleaseByDeadline(ClusterState& state, Allocation& unit, Notice::Cause cause,
                              Time deadline) {
  const Time existing_deadline = unit.requested_notice ? unit.requested_notice->deadline : kNever;
  SetRequestedNotice(state, unit, Notice{cause, std::min(deadline, existing_deadline)});
}

// Whether the cluster is evicting `member`. A gang is accepted atomically, so `member` is never an
// offer.
bool IsBeingEvicted(const ResourceGrant* member) {
  const auto& unit = static_cast<const Allocation&>(*member);
  return unit.agent->unreachable || unit.agent->drain_deadline || HasGuaranteeNotice(unit) ||
         (unit.requested_notice && unit.requested_notice->cause == Notice::Cause::kOperator);
}

void RequestGangRelease(ClusterState& state, std::span<ResourceGrant* const> members) {
  for (ResourceGrant* member : members) {
    RequestReleaseByDeadline(state, static_cast<Allocation&>(*member), Notice::Cause::kGangBroken,
                             state.now() + state.options().reclaim_grace);
  }
}

}  // namespace

void JobLifecycle::AddJob(Job& job, absl::FunctionRef<const Job&(const DemandId&)> find_job) {
  for (const auto& [id, any_end] : job.spec_.once->after) {
    const Job& dependency = find_job(id);
    const bool has_ended = dependency.status_.finished.has_value();
    job.status_.awaited_dependencies.push_back(has_ended ? Uid{} : dependency.uid_);
    if (!has_ended) dependents_[{dependency.uid_, job.uid_}] = &job;
    if (has_ended && !any_end && !dependency.HasSucceeded()) job.status_.failed_dependency = id;
  }
  if (!job.status_.failed_dependency.empty()) UnregisterDependencies(job);
}

void JobLifecycle::RemoveJob(Job& job) {
  UnloadJob(job);
  for (const auto& [index, run] : job.runs_.started()) MarkRunDirty(job, index);
  UnregisterDependencies(job);
  for (Job* dependent : ResolveDependents(job)) {
    UpdateStatus(*dependent);
    observer_.OnJobStatusChanged(*dependent);
  }
}

void JobLifecycle::CancelJob(Job& job,
                             const IntrusiveList<Allocation, &Allocation::demand_link>& units,
                             Time deadline) {
  job.status_.cancelled = job.status_.cancelled.value_or(state_.now());
  UnregisterDependencies(job);
  for (const uint32_t index : job.runs_.CancelRetries()) MarkRunDirty(job, index);
  for (Allocation& unit : units)
    RequestReleaseByDeadline(state_, unit, Notice::Cause::kCancelled, deadline);
  observer_.OnJobStatusChanged(job);
  UpdateStatus(job);
}

// Iterative, because a long dependency chain could overflow the stack.
void JobLifecycle::UpdateStatus(Job& job) {
  if (job.IsComplete() == job.status_.finished.has_value()) return;
  for (std::deque<Job*> worklist = {&job}; !worklist.empty(); worklist.pop_front()) {
    Job& current = *worklist.front();
    std::optional<Time>& finished = current.status_.finished;
    if (!current.IsComplete()) {
      finished.reset();
    } else if (!finished) {
      const auto unstarted_count =
          static_cast<uint32_t>(current.spec_.GetRunCount() - current.runs_.started().size());
      if (unstarted_count > 0) observer_.OnRunsAbandoned(current, unstarted_count);
      finished = state_.now();
    }
    ScheduleExpiry(current);
    observer_.OnJobStatusChanged(current);
    if (!finished) continue;
    for (Job* dependent : ResolveDependents(current)) worklist.push_back(dependent);
  }
}

void JobLifecycle::OnUnitStarted(Job& job, const Allocation& unit) {
  const uint32_t index = unit.GetRunTry().index;
  if (!job.runs_.started().contains(index)) ++started_run_count_;
  if (job.runs_.StartMember(index, unit.GetGangMember(), unit.agent->id, state_.now()))
    MarkRunDirty(job, index);
}

void JobLifecycle::OnUnitPreempted(Job& job, const Allocation& unit) {
  if (job.runs_.MarkPreempted(unit.GetRunTry().index)) MarkRunDirty(job, unit.GetRunTry().index);
}

void JobLifecycle::OnUnitEnded(Job& job, const Allocation& unit, Lost::Cause cause,
                               const std::optional<RunOutcome>& outcome) {
  const uint32_t index = unit.GetRunTry().index;
  const auto remaining_members = state_.gangs().GetMembers(unit.GetGangMember().gang);
  const bool breaks_gang = job.runs_.EndMember(index, outcome);
  // Evicting one member makes the others fail, and their failure may be reported first.
  const bool is_caused_by_eviction = breaks_gang && !remaining_members.empty() &&
                                     std::ranges::any_of(remaining_members, IsBeingEvicted);
  if (cause != Lost::Cause::kReleased || is_caused_by_eviction) job.runs_.DiscardOutcome(index);
  MarkRunDirty(job, index);
  if (remaining_members.empty()) {
    const Run::State end_state =
        job.runs_.EndTry(index, *job.spec_.once, job.status_.cancelled.has_value(), state_.now());
    ++GetRunCounter(state_.counters(), end_state);
  } else if (breaks_gang && !job.status_.cancelled) {
    RequestGangRelease(state_, remaining_members);
  }
}

void JobLifecycle::LoadRun(Job& job, const Run& run) {
  if (!job.runs_.started().contains(run.index)) ++started_run_count_;
  job.runs_.LoadRun(run);
}

void JobLifecycle::UnloadJob(Job& job) {
  started_run_count_ -= job.runs_.started().size();
  expiries_.Cancel(job);
}

void JobLifecycle::ResumeJob(Job& job) {
  for (const Uid dependency : job.status_.awaited_dependencies) {
    if (dependency != Uid{}) dependents_[{dependency, job.uid_}] = &job;
  }
  ScheduleExpiry(job);
}

std::vector<Job*> JobLifecycle::ResolveDependents(const Job& job) {
  std::vector<Job*> dependents;
  for (auto it = dependents_.lower_bound({job.uid_, Uid{}});
       it != dependents_.end() && it->first.first == job.uid_; it = dependents_.erase(it)) {
    dependents.push_back(it->second);
  }
  for (Job* dependent : dependents) {
    std::vector<Uid>& awaited = dependent->status_.awaited_dependencies;
    const auto position = std::ranges::find(awaited, job.uid_);
    *position = Uid{};
    if (dependent->spec_.once->after[position - awaited.begin()].any_end || job.HasSucceeded())
      continue;
    dependent->status_.failed_dependency = job.id_;
    UnregisterDependencies(*dependent);
  }
  return dependents;
}

void JobLifecycle::UnregisterDependencies(Job& job) {
  for (Uid& dependency : job.status_.awaited_dependencies)
    dependents_.erase({std::exchange(dependency, Uid{}), job.uid_});
}

void JobLifecycle::ScheduleExpiry(Job& job) {
  const Duration retention = state_.options().keep_finished;
  if (job.status_.finished && retention > Duration::zero()) {
    expiries_.Set(job, *job.status_.finished + retention);
  } else {
    expiries_.Cancel(job);
  }
}

}  // namespace allot::core
