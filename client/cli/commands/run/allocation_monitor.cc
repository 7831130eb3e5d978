#include "allot/client/cli/commands/run/allocation_monitor.h"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <stop_token>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

#include "allot/client/frontend/forecast_client.h"
#include "allot/client/frontend/format.h"
#include "allot/client/process/environment.h"
#include "allot/core/base/text.h"

namespace allot::cli {
namespace {

constexpr absl::Duration kMaxExplainInterval = absl::Seconds(15);
constexpr absl::Duration kForecastInterval = absl::Seconds(30);

bool HasGpus(const v1::Resources& resources) {
  return std::ranges::any_of(resources.entries(),
                             [](const v1::Resource& entry) { return entry.name() == "gpus"; });
}

absl::string_view DescribeNoticeReason(v1::Notice::Reason reason) {
  switch (reason) {
    case v1::Notice::REASON_GUARANTEE:
      return "another role is below its guarantee";
    case v1::Notice::REASON_DEFICIT:
      return "the agent's revocable resources have decreased";
    case v1::Notice::REASON_DRAIN:
      return "the agent is being drained";
    case v1::Notice::REASON_TIME_LIMIT:
      return "the allocation is reaching its time limit";
    case v1::Notice::REASON_OPERATOR:
      return "an operator reclaimed the allocation";
    default:
      return "the server reclaimed the allocation";
  }
}

absl::string_view DescribeLostReason(v1::Lost::Reason reason) {
  switch (reason) {
    case v1::Lost::REASON_RELEASED:
      return "another client released it";
    case v1::Lost::REASON_AGENT_REMOVED:
      return "its agent was removed";
    case v1::Lost::REASON_AGENT_RESTARTED:
      return "its agent restarted";
    case v1::Lost::REASON_FRAMEWORK_REMOVED:
      return "its framework was removed";
    case v1::Lost::REASON_AGENT_LOST:
      return "its agent was unreachable for longer than the server's --lost-after";
    default:
      return "it no longer exists on the server";
  }
}

absl::Status MakeAllocationLostError(const v1::Allocation& allocation, absl::string_view reason) {
  return absl::AbortedError(
      absl::StrCat("allocation ", QuoteText(allocation.id()), " was lost: ", reason));
}

}  // namespace

AllocationMonitor::AllocationMonitor(client::Scheduler& scheduler, v1::Agent agent,
                                     absl::Time start_deadline, absl::Duration wait_timeout,
                                     SupervisedProcess& child, Console& console)
    : scheduler_(scheduler),
      agent_(std::move(agent)),
      start_deadline_(start_deadline),
      wait_timeout_(wait_timeout),
      child_(child),
      console_(console) {}

absl::Status AllocationMonitor::Run() {
  const std::stop_callback stop_when_finished(child_.GetFinishedToken(),
                                              [this] { scheduler_.Stop(); });
  const absl::Status run_status = scheduler_.Run(
      {.granted = std::bind_front(&AllocationMonitor::HandleGrant, this),
       .reclaimed = std::bind_front(&AllocationMonitor::HandleReclaimNotice, this),
       .withdrawn = std::bind_front(&AllocationMonitor::HandleNoticeWithdrawal, this),
       .ended = std::bind_front(&AllocationMonitor::HandleAllocationEnd, this),
       .tick = std::bind_front(&AllocationMonitor::HandleTick, this)},
      client::OutagePolicy::kContinueWork);
  if (!run_status.ok()) {
    status_.Update(allocation_ ? MakeAllocationLostError(*allocation_, run_status.message())
                               : run_status);
  }
  if (child_.GetFinishedToken().stop_requested()) status_ = absl::OkStatus();
  if (!reclaim_reason_.empty()) {
    console_.PrintWarning(absl::StrCat("the command received a reclaim notice (", reclaim_reason_,
                                       "), so its work may be incomplete"));
  }
  // Keep-alives continue until every process has exited.
  child_.Kill();
  const int exit_code = child_.Wait();
  // Record the exit code in the history on a best-effort basis. ReleaseRun() guarantees the
  // release by removing the framework.
  if (status_.ok() && allocation_) scheduler_.Finish(*allocation_, exit_code);
  scheduler_.Close({.timeout = absl::Seconds(1)}).IgnoreError();
  return status_;
}

void AllocationMonitor::HandleGrant(const v1::Allocation& allocation) {
  if (allocation_) return;
  const process::EnvironmentVariables environment = process::BuildAllocationEnvironment(
      allocation, agent_.total(), std::getenv("CUDA_DEVICE_ORDER") != nullptr);
  if (!environment.contains("CUDA_VISIBLE_DEVICES") && HasGpus(allocation.resources())) {
    console_.PrintWarning("CUDA_VISIBLE_DEVICES is not set, because agent " +
                          QuoteText(agent_.id()) +
                          " declares a GPU count instead of devices such as gpus[DEVICES]:2");
  }
  if (!explanation_.empty()) console_.PrintInfo("granted " + allocation.resources().text());
  allocation_ = allocation;
  if (const absl::Status status = child_.Start(environment); !status.ok()) StopWithError(status);
}

void AllocationMonitor::HandleReclaimNotice(const v1::Allocation& allocation) {
  if (allocation.uid() != allocation_->uid()) return;
  const absl::Time deadline = frontend::ToAbslTime(allocation.notice().deadline());
  child_.SendNotice(deadline);
  reclaim_reason_ = DescribeNoticeReason(allocation.notice().reason());
  const absl::Duration remaining = std::max(deadline - absl::Now(), absl::ZeroDuration());
  console_.PrintWarning(
      absl::StrCat(reclaim_reason_, ": the command was signaled to exit, and will be killed in ",
                   absl::FormatDuration(absl::Ceil(remaining, absl::Seconds(1)))));
}

void AllocationMonitor::HandleNoticeWithdrawal(const v1::Allocation& allocation) {
  if (allocation.uid() != allocation_->uid()) return;
  child_.WithdrawNotice();
  console_.PrintInfo("the reclaim notice was withdrawn: the command will not be killed");
}

void AllocationMonitor::HandleAllocationEnd(const v1::Allocation& allocation,
                                            v1::Lost::Reason reason) {
  if (allocation.uid() == allocation_->uid())
    StopWithError(MakeAllocationLostError(allocation, DescribeLostReason(reason)));
}

void AllocationMonitor::HandleTick(const absl::Status& connection) {
  if (std::exchange(connected_, connection.ok()) != connection.ok()) {
    connected_ ? console_.PrintInfo("connected to the server")
               : console_.PrintWarning(absl::StrCat(connection.message(), "; retrying"));
  }
  if (allocation_) return;
  const bool deadline_passed = absl::Now() >= start_deadline_;
  if (connected_ && (deadline_passed || absl::Now() >= next_explain_time_)) {
    ReportWaitReason();
    if (!deadline_passed && status_.ok()) ReportExpectedStart();
  }
  if (deadline_passed) {
    StopWithError(absl::AbortedError(absl::StrCat(
        "the resources were not granted within --wait ", absl::FormatDuration(wait_timeout_),
        "; increase --wait, or request less with --resources")));
  }
}

void AllocationMonitor::ReportWaitReason() {
  explain_interval_ = std::min(2 * explain_interval_, kMaxExplainInterval);
  next_explain_time_ = absl::Now() + explain_interval_;
  v1::ExplainRequest request;
  request.set_framework_id(scheduler_.framework_id());
  request.set_demand_id(kRunDemandId);
  request.set_agent_id(agent_.id());
  const absl::StatusOr<v1::ExplainResponse> reply = scheduler_.client().Explain(
      request, {.timeout = absl::Seconds(5), .stop = child_.GetFinishedToken()});
  // The demand or the agent has been removed, so the allocation can never be granted.
  if (absl::IsNotFound(reply.status())) StopWithError(reply.status());
  if (reply.ok() && std::exchange(explanation_, reply->summary()) != reply->summary())
    console_.PrintInfo(absl::StrCat("waiting on ", agent_.id(), ": ", explanation_));
}

// This blocks event processing, so the forecast has a short timeout.
void AllocationMonitor::ReportExpectedStart() {
  if (absl::Now() < next_forecast_time_) return;
  next_forecast_time_ = absl::Now() + kForecastInterval;
  const auto forecast = frontend::FetchExpectedStart(
      scheduler_.client(), scheduler_.framework_id(), kRunDemandId,
      {.timeout = absl::Seconds(2), .stop = child_.GetFinishedToken()});
  if (!forecast.ok() || !forecast->has_value()) return;
  const v1::ExpectedStart& start = **forecast;
  const absl::Time time = frontend::ToAbslTime(start.expected_start_time());
  if (reported_start_time_ && absl::AbsDuration(*reported_start_time_ - time) < absl::Minutes(1))
    return;
  reported_start_time_ = time;
  console_.PrintInfo("expected start: " + frontend::FormatExpectedStart(start));
}

void AllocationMonitor::StopWithError(const absl::Status& error) {
  status_.Update(error);
  scheduler_.Stop();
}

}  // namespace allot::cli
