#pragma once

#include <algorithm>
#include <cstdint>

#include "allot/core/containers/timer_heap.h"
#include "allot/core/jobs/job_array_state.h"
#include "allot/core/records.h"
#include "allot/core/views.h"

namespace allot::core {

// The runs, dependencies and completion status of one run-once demand.
class Job {
 public:
  // The arguments are those of the demand. `id` and `spec` must outlive the job.
  Job(Uid uid, const DemandId& id, const DemandSpec& spec) : uid_(uid), id_(id), spec_(spec) {}

  Uid uid() const { return uid_; }
  const JobArrayState& runs() const { return runs_; }
  const JobStatus& status() const { return status_; }

  bool HasPendingDependencies() const {
    return std::ranges::any_of(status_.awaited_dependencies,
                               [](Uid other) { return other != Uid{}; });
  }
  uint32_t CountStartableRuns() const {
    return HasPendingDependencies() || status_.finished || status_.cancelled
               ? 0
               : runs_.CountStartableRuns(spec_);
  }
  // Whether no run is running or can start in the future.
  bool IsComplete() const;
  bool HasSucceeded() const;
  RunProgress GetProgress() const;

 private:
  friend class JobLifecycle;

  Uid uid_;
  const DemandId& id_;
  const DemandSpec& spec_;
  JobArrayState runs_;
  JobStatus status_;
  Timer expiry_timer_;  // Set once the job has finished.
};

}  // namespace allot::core
