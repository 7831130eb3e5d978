#include "allot/core/jobs/job.h"

#include <cstddef>
#include <utility>

namespace allot::core {

bool Job::IsComplete() const {
  if (status_.cancelled) return runs_.CountInState(Run::State::kRunning) == 0;
  return !status_.failed_dependency.empty() ||
         (!HasPendingDependencies() && runs_.CountFinishedRuns() == spec_.GetRunCount());
}

bool Job::HasSucceeded() const {
  return status_.finished && status_.failed_dependency.empty() &&
         runs_.CountInState(Run::State::kSucceeded) == spec_.GetRunCount();
}

RunProgress Job::GetProgress() const {
  using enum Run::State;
  RunProgress progress{
      .pending = spec_.GetRunCount() - runs_.CountFinishedRuns() - runs_.CountInState(kRunning),
      .running = runs_.CountInState(kRunning),
      .succeeded = runs_.CountInState(kSucceeded),
      .failed = runs_.CountInState(kFailed),
      .lost = runs_.CountInState(kLost),
      .failed_dependency = status_.failed_dependency,
      .finished = status_.finished,
      .cancelled_at = status_.cancelled};
  if (status_.cancelled)
    progress.cancelled = runs_.CountInState(kCancelled) + std::exchange(progress.pending, 0);
  for (size_t i = 0; i < status_.awaited_dependencies.size(); ++i) {
    if (status_.awaited_dependencies[i] != Uid{})
      progress.awaited_dependencies.push_back(spec_.once->after[i].demand);
  }
  return progress;
}

}  // namespace allot::core
