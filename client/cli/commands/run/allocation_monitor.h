#pragma once

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"

#include "allot/client/cli/commands/run/supervised_process.h"
#include "allot/client/cli/output/console.h"
#include "allot/client/scheduler.h"

namespace allot::cli {

// The id of the single demand of the framework that `allot run` adds.
inline constexpr char kRunDemandId[] = "command";

// Drives a SupervisedProcess from a scheduler's callbacks: the process starts when the allocation
// is granted, and is terminated on a notice or when the allocation is lost.
class AllocationMonitor {
 public:
  AllocationMonitor(client::Scheduler& scheduler, v1::Agent agent, absl::Time start_deadline,
                    absl::Duration wait_timeout, SupervisedProcess& child, Console& console);

  // Runs and closes the scheduler. The process has finished when this returns. Returns an error if
  // the process had to be killed, or had not started by `start_deadline`.
  absl::Status Run();

 private:
  void HandleGrant(const v1::Allocation& allocation);
  void HandleReclaimNotice(const v1::Allocation& allocation);
  void HandleNoticeWithdrawal(const v1::Allocation& allocation);
  void HandleAllocationEnd(const v1::Allocation& allocation, v1::Lost::Reason reason);
  void HandleTick(const absl::Status& connection);
  void ReportWaitReason();
  void ReportExpectedStart();
  void StopWithError(const absl::Status& error);

  client::Scheduler& scheduler_;
  const v1::Agent agent_;
  const absl::Time start_deadline_;
  const absl::Duration wait_timeout_;  // The value of --wait, for the timeout error.
  SupervisedProcess& child_;
  Console& console_;

  absl::Status status_;  // The first error.
  // Set once the process has started. Later allocations of the demand are ignored.
  std::optional<v1::Allocation> allocation_;
  absl::string_view reclaim_reason_;  // From the last notice, including a withdrawn one.

  bool connected_ = true;
  absl::Duration explain_interval_ = absl::Seconds(1);
  absl::Time next_explain_time_;
  std::string explanation_;
  absl::Time next_forecast_time_;
  std::optional<absl::Time> reported_start_time_;  // The Unix epoch for an unknown start time.
};

}  // namespace allot::cli
