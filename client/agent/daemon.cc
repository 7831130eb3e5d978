#include "allot/client/agent/daemon.h"

#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <optional>
#include <thread>
#include <utility>

#include "google/protobuf/util/time_util.h"

#include "allot/client/agent/instance_lock.h"
#include "allot/client/agent/job_reconciler.h"
#include "allot/client/process/process_tree.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::agent {
namespace {

// The maximum sleep of the main loop, and therefore the retry interval after a failure.
constexpr absl::Duration kMaxSleepInterval = absl::Seconds(1);
// A job's lease ends early by a tenth of `lost_after`, capped at this value, so that the job's
// processes have terminated before the server reallocates its resources.
constexpr absl::Duration kMaxLeaseMargin = absl::Seconds(10);

absl::Duration ToAbslDuration(const google::protobuf::Duration& message) {
  return absl::Nanoseconds(google::protobuf::util::TimeUtil::DurationToNanoseconds(message));
}

bool IsTransientError(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
         absl::IsCancelled(status);
}

absl::Status MakeNoAccessFileError() {
  return absl::FailedPreconditionError(
      "the daemon does not run jobs, because the server has no access file to authenticate users; "
      "start allotd with --access-file, or for testing, start the daemon as a non-root user with "
      "--trust-anyone");
}

class Daemon {
 public:
  Daemon(const DaemonSettings& settings, client::Client client, LocalJobs* jobs, const Logger& log,
         std::stop_token stop)
      : settings_(settings),
        machine_(settings.machine),
        client_(std::move(client)),
        log_(log),
        stop_(std::move(stop)),
        health_(settings.health, [this] { wakeup_event_.Notify(); }),
        heartbeat_interval_(machine_.heartbeat_timeout / 3) {
    if (jobs != nullptr) reconciler_.emplace(*jobs, client_, machine_.id, wakeup_event_, log);
  }

  absl::Status Run() {
    const std::stop_callback wake_on_stop(stop_, [this] { wakeup_event_.Notify(); });
    while (!stop_.stop_requested()) {
      iteration_error_ = absl::OkStatus();
      ALLOT_RETURN_IF_ERROR(agent_total_ ? RunIteration() : TryRegisterAgent());
      LogErrorChange();
      wakeup_event_.Wait(
          reconciler_ && agent_total_ ? reconciler_->jobs().ListCommandFds() : std::vector<int>(),
          std::min(next_heartbeat_ - process::GetUptime(), kMaxSleepInterval));
    }
    // Mark the agent unhealthy, so that it gets no allocations before `heartbeat_timeout` expires.
    if (agent_total_) {
      SendHealthProblem("the agent daemon has stopped", {.timeout = kMaxSleepInterval})
          .IgnoreError();
    }
    return absl::OkStatus();
  }

 private:
  client::CallOptions MakeCallOptions() const {
    return {std::clamp(2 * heartbeat_interval_, absl::Seconds(1), absl::Seconds(10)), stop_};
  }

  // Before the first registration, any non-transient error is fatal, so that a misconfiguration
  // fails at startup. Afterwards only Aborted (another machine has this agent id) is fatal.
  absl::Status TryRegisterAgent() {
    next_heartbeat_ = process::GetUptime() + kMaxSleepInterval;
    const std::string problem = GetHealthProblem();
    const auto register_agent = [&]() -> absl::StatusOr<RegistrationResult> {
      ALLOT_ASSIGN_OR_RETURN(const auto cluster_response,
                             client_.GetCluster({}, MakeCallOptions()));
      if (reconciler_ && !settings_.trusts_any_principal && !cluster_response.has_caller())
        return MakeNoAccessFileError();
      return RegisterAgent(client_, machine_, problem, has_registered_, MakeCallOptions(), log_);
    };
    const absl::StatusOr<RegistrationResult> registration = register_agent();
    iteration_error_ = registration.status();
    if (!registration.ok()) {
      const bool is_fatal =
          has_registered_ ? absl::IsAborted(iteration_error_) : !IsTransientError(iteration_error_);
      return is_fatal ? iteration_error_ : absl::OkStatus();
    }
    if (reconciler_ && registration->is_new) reconciler_->KillAllJobs();
    agent_total_ = registration->total;
    log_.info(
        absl::StrCat("serving as agent ", QuoteText(machine_.id), " with ", agent_total_->text()));
    has_registered_ = true;
    reported_problem_ = "";
    LogHealthChange(problem);
    next_heartbeat_ = {};
    return absl::OkStatus();
  }

  std::string GetHealthProblem() {
    const std::string problem = health_.problem();
    return problem.empty() && reconciler_ ? reconciler_->jobs().GetHealthProblem() : problem;
  }

  absl::Status RunIteration() {
    // Report a machine failure before releasing the failed job, or the next job would be placed
    // on this agent too.
    if (reconciler_) reconciler_->jobs().ReapFinishedJobs();
    if (const std::string problem = GetHealthProblem(); problem != reported_problem_) {
      iteration_error_ = SendHealthProblem(problem, MakeCallOptions());
      if (iteration_error_.ok()) LogHealthChange(problem);
      if (!iteration_error_.ok()) reported_problem_.reset();
    }
    if (reconciler_) {
      if (!reconciler_->jobs().CanStartJobs()) {
        return absl::InternalError(
            "the agent-launcher process has exited, so no job can start; restart the daemon");
      }
      iteration_error_.Update(reconciler_->PrepareRound(*agent_total_, MakeCallOptions()));
    }
    const bool is_heartbeat_due = process::GetUptime() >= next_heartbeat_ ||
                                  (reconciler_ && reconciler_->ShouldSendHeartbeat());
    if (is_heartbeat_due) return SendHeartbeat();
    iteration_error_.Update(heartbeat_error_);
    return absl::OkStatus();
  }

  absl::Status SendHeartbeat() {
    v1::HeartbeatRequest request;
    request.set_agent_id(machine_.id);
    request.set_boot_id(machine_.boot_id);
    for (const Uid uid : reconciler_ ? reconciler_->ListUidsToConfirm() : std::vector<Uid>())
      request.add_allocation_uids(static_cast<uint64_t>(uid));
    const absl::Duration send_time = process::GetUptime();
    const absl::StatusOr<v1::HeartbeatResponse> reply =
        client_.Heartbeat(request, MakeCallOptions());
    heartbeat_error_ = reply.status();
    absl::Status status =
        reply.ok() ? HandleHeartbeatResponse(*reply, send_time) : absl::OkStatus();
    next_heartbeat_ = send_time + (reply.ok() ? heartbeat_interval_
                                              : std::min(heartbeat_interval_, kMaxSleepInterval));
    iteration_error_.Update(heartbeat_error_);
    if (absl::IsNotFound(reply.status()) || client::ReasonOf(reply.status()) == "STALE_BOOT") {
      if (reconciler_) reconciler_->KillAllJobs();
      agent_total_.reset();
    }
    return status;
  }

  absl::Status HandleHeartbeatResponse(const v1::HeartbeatResponse& response,
                                       absl::Duration send_time) {
    const absl::Duration lost_after = response.has_lost_after()
                                          ? ToAbslDuration(response.lost_after())
                                          : absl::InfiniteDuration();
    const absl::Duration timeout = response.has_heartbeat_timeout()
                                       ? ToAbslDuration(response.heartbeat_timeout())
                                       : machine_.heartbeat_timeout;
    heartbeat_interval_ = std::min(timeout / 3, lost_after / 10);
    if (!reconciler_) return absl::OkStatus();
    if (!settings_.trusts_any_principal && response.principal().empty())
      heartbeat_error_ = MakeNoAccessFileError();
    std::vector<Uid> ended_uids;
    for (const uint64_t uid : response.ended_allocation_uids()) ended_uids.push_back(Uid{uid});
    return reconciler_->CompleteRound(
        ended_uids, send_time + lost_after - std::min(lost_after / 10, kMaxLeaseMargin),
        /*can_start_jobs=*/heartbeat_error_.ok());
  }

  absl::Status SendHealthProblem(const std::string& problem, const client::CallOptions& options) {
    v1::UpdateAgentRequest request;
    request.set_agent_id(machine_.id);
    request.set_health_problem(problem);
    return client_.UpdateAgent(request, options).status();
  }

  void LogHealthChange(const std::string& problem) {
    if (std::exchange(reported_problem_, problem) == problem) return;
    problem.empty() ? log_.info("the agent is healthy again")
                    : log_.warn("the agent is unhealthy: " + problem);
  }

  // Logs `iteration_error_` only when its status code changes.
  void LogErrorChange() {
    if (stop_.stop_requested() ||
        std::exchange(logged_error_code_, iteration_error_.code()) == iteration_error_.code())
      return;
    iteration_error_.ok() ? log_.info("calls to the server succeed again")
                          : log_.warn(absl::StrCat(iteration_error_.message(), "; retrying"));
  }

  const DaemonSettings& settings_;
  const MachineInfo& machine_;
  const client::Client client_;
  const Logger& log_;
  const std::stop_token stop_;
  const EventFd wakeup_event_;
  HealthCheck health_;
  std::optional<JobReconciler> reconciler_;

  std::optional<v1::Resources> agent_total_;  // Set while the agent is registered.
  bool has_registered_ = false;
  std::optional<std::string> reported_problem_;  // nullopt after a failed UpdateAgent call.
  absl::Duration heartbeat_interval_;
  absl::Duration next_heartbeat_;  // In GetUptime() time.
  absl::Status heartbeat_error_;
  absl::Status iteration_error_;  // The first error of the current iteration.
  absl::StatusCode logged_error_code_ = absl::StatusCode::kOk;
};

}  // namespace

absl::Status RunDaemon(const DaemonSettings& settings, LocalJobs* jobs, const Logger& log) {
  ALLOT_ASSIGN_OR_RETURN(const process::UniqueFd instance_lock,
                         AcquireInstanceLock(settings.machine.id, settings.connection.addresses));
  const sigset_t signals = process::MakeSignalSet({SIGINT, SIGTERM});
  // SIGPIPE, because a supervisor may exit while a command is written to it.
  const sigset_t blocked_signals = process::MakeSignalSet({SIGINT, SIGTERM, SIGPIPE});
  pthread_sigmask(SIG_BLOCK, &blocked_signals, nullptr);
  ALLOT_ASSIGN_OR_RETURN(client::Client client, client::Client::Create(settings.connection));

  const std::stop_source stop;
  std::jthread signal_thread([&signals, stop = stop]() mutable {
    int signal = 0;
    sigwait(&signals, &signal);
    stop.request_stop();
  });
  absl::Status status = Daemon(settings, std::move(client), jobs, log, stop.get_token()).Run();
  pthread_kill(signal_thread.native_handle(), SIGINT);
  return status;
}

}  // namespace allot::agent
