#include "allot/client/agent/job_reconciler.h"

#include <utility>

#include "allot/client/agent/subprocess.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::agent {
namespace {

// Keeps each round short, so that heartbeats are not delayed.
constexpr size_t kMaxJobsPerRound = 64;

std::string FormatJobName(const v1::Allocation& allocation) {
  return absl::StrCat("job ", QuoteText(allocation.demand_id()), " (run ", allocation.run().index(),
                      ", try ", allocation.run().try_number(), ")");
}

// Prefixes a gang member's failure message with its rank and agent, because the server records only
// the agent of rank 0.
v1::Outcome AnnotateWithRank(v1::Outcome outcome, const v1::Allocation& allocation) {
  if (outcome.exit_code() == 0 || !allocation.has_gang_member()) return outcome;
  outcome.set_message(ExtractFirstLine(
      absl::StrCat("rank ", allocation.gang_member().index(), " on ", allocation.agent_id(),
                   outcome.message().empty() ? "" : ": ", outcome.message())));
  return outcome;
}

}  // namespace

JobReconciler::JobReconciler(LocalJobs& jobs, client::Client client, std::string agent_id,
                             const EventFd& wakeup_event, Logger log)
    : jobs_(jobs),
      client_(std::move(client)),
      agent_id_(std::move(agent_id)),
      wakeup_event_(wakeup_event),
      log_(std::move(log)),
      allocation_watcher_(client_, agent_id_, wakeup_event) {}

absl::Status JobReconciler::PrepareRound(const v1::Resources& agent_total,
                                         const client::CallOptions& options) {
  allocations_ = allocation_watcher_.GetAllocations();
  pending_starts_.clear();
  std::erase_if(ended_uids_, [&](Uid uid) { return !allocations_.contains(uid); });
  std::erase_if(missing_uids_,
                [&](Uid uid) { return allocations_.contains(uid) || !jobs_.HasJob(uid); });
  for (const auto& [uid, allocation] : allocations_) jobs_.ForwardNotice(*allocation);
  for (const Uid uid : jobs_.ListUids()) {
    if (!allocations_.contains(uid)) has_new_missing_uids_ |= missing_uids_.insert(uid).second;
  }
  ALLOT_RETURN_IF_ERROR(ReleaseFinishedJobs(options));
  if (!jobs_.HasTerminatingJobs() || jobs_.HasUnkillableJob())
    ALLOT_RETURN_IF_ERROR(PlanJobStarts(agent_total, options));
  return allocation_watcher_.last_error();
}

std::vector<Uid> JobReconciler::ListUidsToConfirm() const {
  std::vector<Uid> uids = jobs_.ListUids();
  for (const JobPlan& plan : pending_starts_) uids.push_back(plan.uid);
  return uids;
}

absl::Status JobReconciler::CompleteRound(const std::vector<Uid>& ended_uids,
                                          absl::Duration lease_deadline, bool can_start_jobs) {
  has_new_missing_uids_ = false;
  for (const Uid uid : ended_uids) {
    if (jobs_.HasJob(uid)) {
      log_.warn(absl::StrCat("the allocation with uid ", static_cast<uint64_t>(uid),
                             " has ended; killing the remaining processes of its job"));
      wakeup_event_.Notify();
    }
    jobs_.KillJob(uid);
    ended_uids_.insert(uid);
  }
  jobs_.RenewLeases(lease_deadline);
  for (const JobPlan& plan : std::exchange(pending_starts_, {})) {
    if (ended_uids_.contains(plan.uid) || jobs_.HasTerminatingJobs() || !can_start_jobs) continue;
    log_.info(
        absl::StrCat("starting ", FormatJobName(*allocations_.at(plan.uid)), " for ",
                     plan.principal.empty() ? "an anonymous user" : QuoteText(plan.principal)));
    ALLOT_RETURN_IF_ERROR(jobs_.StartJob(plan, lease_deadline));
    wakeup_event_.Notify();  // The job may have exited already, or more jobs may be pending.
  }
  return absl::OkStatus();
}

void JobReconciler::KillAllJobs() {
  for (const Uid uid : jobs_.ListUids()) jobs_.KillJob(uid);
  pending_starts_.clear();
  ended_uids_.clear();
  has_new_missing_uids_ = false;
}

absl::Status JobReconciler::ReleaseFinishedJobs(const client::CallOptions& options) {
  std::map<std::string, v1::ReleaseRequest> requests_by_framework;
  const std::map<Uid, LocalJobs::JobResult> finished_jobs = jobs_.GetFinishedJobs();
  size_t count = 0;
  for (const auto& [uid, job_result] : finished_jobs) {
    if (!allocations_.contains(uid)) continue;
    if (++count > kMaxJobsPerRound) break;
    const v1::Allocation& allocation = *allocations_.at(uid);
    v1::ReleaseItem& item = *requests_by_framework[allocation.framework_id()].add_allocations();
    item.set_allocation_id(allocation.id());
    item.mutable_precondition()->set_uid(allocation.uid());
    if (job_result.outcome)
      *item.mutable_outcome() = AnnotateWithRank(*job_result.outcome, allocation);
  }
  for (auto& [framework, request] : requests_by_framework) {
    request.set_framework_id(framework);
    request.set_agent_id(agent_id_);
    ALLOT_RETURN_IF_ERROR(SendRelease(request, options));
    for (const v1::ReleaseItem& item : request.allocations()) {
      const Uid uid{item.precondition().uid()};
      log_.info(absl::StrCat("released ", FormatJobName(*allocations_.at(uid)), ": ",
                             finished_jobs.at(uid).reason));
      jobs_.RemoveJob(uid);
      ended_uids_.insert(uid);
    }
  }
  if (count > kMaxJobsPerRound) wakeup_event_.Notify();
  return absl::OkStatus();
}

absl::Status JobReconciler::SendRelease(const v1::ReleaseRequest& request,
                                        const client::CallOptions& options) {
  const absl::StatusOr<v1::ReleaseResponse> reply = client_.Release(request, options);
  if (!reply.ok()) return absl::IsNotFound(reply.status()) ? absl::OkStatus() : reply.status();
  for (const v1::ReleaseResult& result : reply->results()) {
    if (result.has_error()) {
      return absl::InternalError("cannot release allocation " + QuoteText(result.allocation_id()) +
                                 " of a finished job: " + result.error().message());
    }
  }
  return absl::OkStatus();
}

absl::Status JobReconciler::PlanJobStarts(const v1::Resources& agent_total,
                                          const client::CallOptions& options) {
  // The runs of an array share a payload, so fetch it once per round. The heartbeat then confirms
  // each allocation, which proves that the payload is current.
  std::map<std::string, absl::StatusOr<v1::GetPayloadResponse>> payload_cache;
  for (const auto& [uid, allocation] : allocations_) {
    if (jobs_.HasJob(uid) || ended_uids_.contains(uid)) continue;
    if (pending_starts_.size() == kMaxJobsPerRound) break;
    if (allocation->has_notice() || jobs_.HasUnkillableJob()) {
      jobs_.RecordResult(uid, {.reason = allocation->has_notice() ? "reclaimed before it started"
                                                                  : jobs_.GetHealthProblem()});
      wakeup_event_.Notify();
      continue;
    }
    v1::GetPayloadRequest request;
    request.set_framework_id(allocation->framework_id());
    request.set_demand_id(allocation->demand_id());
    request.set_agent_id(agent_id_);
    if (allocation->has_gang_member()) request.set_run_index(allocation->run().index());
    const auto [entry, is_new] = payload_cache.try_emplace(request.SerializeAsString());
    if (is_new) entry->second = client_.GetPayload(request, options);
    const absl::StatusOr<v1::GetPayloadResponse>& payload_response = entry->second;
    if (absl::IsNotFound(payload_response.status()) ||
        absl::IsPermissionDenied(payload_response.status())) {
      RejectJob(uid, payload_response.status());
      continue;
    }
    ALLOT_RETURN_IF_ERROR(payload_response.status());
    absl::StatusOr<JobPlan> plan = BuildJobPlan(*allocation, *payload_response, agent_total);
    plan.ok() ? pending_starts_.push_back(*std::move(plan)) : RejectJob(uid, plan.status());
  }
  return absl::OkStatus();
}

// An InvalidArgument error is a defect of the job, and fails the run. Any other error requeues it.
void JobReconciler::RejectJob(Uid uid, const absl::Status& error) {
  LocalJobs::JobResult result{.reason = ExtractFirstLine(error.message())};
  if (absl::IsInvalidArgument(error)) {
    result.outcome.emplace().set_exit_code(process::kRunFailed);
    result.outcome->set_message(result.reason);
  }
  jobs_.RecordResult(uid, std::move(result));
  wakeup_event_.Notify();
}

}  // namespace allot::agent
