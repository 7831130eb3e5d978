#include "allot/core/simulation/replay.h"

#include <algorithm>
#include <chrono>
#include <limits>
#include <map>
#include <numeric>
#include <queue>
#include <string>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

#include "allot/core/allocator.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/errors.h"
#include "allot/core/simulation/machine_inventory.h"

namespace allot::simulation {
namespace {

// Nanoseconds since 1970 overflow in 2262, and the allocator adds up to twenty years to the current
// time.
constexpr Time kMaxSimulatedTime{std::chrono::years(270)};
constexpr size_t kJobsBetweenReports = 1'024;

Options MakeReplayOptions(Options options) {
  options.keep_usage = options.keep_history = {};
  ObjectLimits& limits = options.object_limits;
  limits.max_allocations = limits.max_demands = std::numeric_limits<uint32_t>::max();
  limits.max_gang_size = kMaxJobMachines;
  return options;
}

class Replayer {
 public:
  Replayer(const SimulationConfig& config, std::span<const Job> jobs)
      : config_(config),
        jobs_(jobs),
        inventory_(config.agents, config.options.topology),
        allocator_(MakeReplayOptions(config.options)),
        results_(jobs.size()) {}

  absl::Status ConfigureCluster() {
    for (const NewAgent& agent : config_.agents) {
      const absl::Status status = allocator_.AddAgent(agent).status();
      if (!status.ok())
        return AddErrorContext(status, "agent " + QuoteText(agent.profile.id.str()));
    }
    return allocator_.SetRoles(config_.roles).status();
  }

  absl::StatusOr<std::vector<JobResult>> Run(absl::FunctionRef<void(size_t)> on_progress) {
    std::vector<size_t> arrivals(jobs_.size());
    std::iota(arrivals.begin(), arrivals.end(), 0);
    std::ranges::stable_sort(arrivals, {}, [&](size_t job) { return jobs_[job].submit_time; });
    size_t reported_count = 0;
    for (auto next = arrivals.begin();
         next != arrivals.end() || !stop_events_.empty() || waiting_count_ > 0;) {
      now_ = std::min(next != arrivals.end() ? jobs_[*next].submit_time : Time::max(),
                      GetNextEventTime());
      if (now_ == Time::max()) break;
      if (now_ > kMaxSimulatedTime) {
        return absl::OutOfRangeError(
            "the simulation exceeds the maximum simulated time of 270 years; check the jobs' "
            "submit times and durations");
      }
      allocator_.AdvanceTo(now_);
      while (!stop_events_.empty() && stop_events_.top().time == now_)
        ALLOT_RETURN_IF_ERROR(ProcessNextStop());
      for (; next != arrivals.end() && jobs_[*next].submit_time == now_; ++next) {
        const absl::Status status = SubmitJob(*next);
        if (!status.ok()) return AddErrorContext(status, "job " + QuoteText(jobs_[*next].id));
      }
      RunCycles();
      if (ended_count_ >= reported_count + kJobsBetweenReports)
        on_progress(reported_count = ended_count_);
    }
    return std::move(results_);
  }

 private:
  struct RoleFramework {
    Caller caller;
    Duration max_duration = Duration::max();
  };

  // Jobs with the same role, machine count and requested resources.
  struct JobClass {
    std::optional<MachineInventory::Gang> gang;
    bool is_feasibility_checked = false;
  };

  // A job that has been submitted, and has not ended.
  struct ActiveJob {
    const RoleFramework* framework = nullptr;
    DemandId demand;
    absl::InlinedVector<AllocationRelease, 1> units;  // Empty while the job is waiting.
    std::vector<std::string> domain;  // Common prefix of the domain paths of the job's agents.
    Time start;
    Time end;
    Time deadline = Time::max();  // Deadline of a reclaim notice for a guarantee.
  };

  // A time at which a job may end or be reclaimed. Stale entries are skipped.
  struct StopEvent {
    Time time;
    size_t job = 0;

    friend auto operator<=>(const StopEvent&, const StopEvent&) = default;
  };

  // Excludes job arrivals.
  Time GetNextEventTime() const {
    const Time timer =
        waiting_count_ > 0 ? allocator_.GetNextTimerDeadline().value_or(Time::max()) : Time::max();
    return stop_events_.empty() ? timer : std::min(stop_events_.top().time, timer);
  }

  void RunCycles() {
    while (allocator_.HasWork()) allocator_.RunCycle();
    for (const Event& event : allocator_.TakeEvents())
      std::visit([&](const auto& payload) { OnEvent(payload); }, event.payload);
    allocator_.DiscardChanges();
  }

  absl::StatusOr<const RoleFramework*> GetOrAddFramework(const RolePath& role) {
    const auto [entry, is_new] = frameworks_.try_emplace(role);
    RoleFramework& framework = entry->second;
    if (!is_new) return &framework;
    framework.caller = {FrameworkId(role.str())};
    for (const RoleUpdate& role_update : config_.roles) {
      if (role.IsWithin(role_update.role) && role_update.max_duration > Duration::zero()) {
        framework.max_duration = std::min(framework.max_duration, *role_update.max_duration);
      }
    }
    ALLOT_RETURN_IF_ERROR(
        allocator_.AddFramework({framework.caller.framework, {.roles = {role}, .on_demand = true}})
            .status());
    return &framework;
  }

  JobClass& GetJobClass(const Job& job) {
    std::string key = absl::StrCat(job.role.str(), " ", job.min_machine_count);
    for (const auto& [name, amount] : job.requested)
      absl::StrAppend(&key, " ", name, " ", amount.thousandths());
    const auto [job_class, is_new] = job_classes_.try_emplace(std::move(key));
    if (is_new) job_class->second.gang = inventory_.SplitIntoGang(job);
    return job_class->second;
  }

  absl::Status SubmitJob(size_t index) {
    const Job& job = jobs_[index];
    JobClass& job_class = GetJobClass(job);
    if (!job_class.gang) return absl::OkStatus();
    ALLOT_ASSIGN_OR_RETURN(const RoleFramework* framework, GetOrAddFramework(job.role));
    DemandId demand(absl::StrCat(index));
    DemandSpec spec{.role = job.role,
                    .unit = job_class.gang->unit,
                    .count = job_class.gang->size,
                    .gang = job_class.gang->size,
                    .auto_accept = true,
                    .duration = std::min(job.time_limit, framework->max_duration)};
    if (spec.gang > 1) {
      spec.within = config_.within;
      spec.prefer_within = config_.prefer_within;
    }
    ALLOT_RETURN_IF_ERROR(allocator_.SetDemand(framework->caller, demand, spec).status());
    if (!std::exchange(job_class.is_feasibility_checked, true) &&
        IsInfeasible(*framework, demand)) {
      job_class.gang.reset();
      return allocator_.RemoveDemand(framework->caller, demand).status();
    }
    results_[index].rounded_up = job_class.gang->rounded_up;
    results_[index].feasible_level_count = job_class.gang->feasible_level_count;
    active_jobs_.emplace(index, ActiveJob{framework, std::move(demand)});
    ++waiting_count_;
    return absl::OkStatus();
  }

  bool IsInfeasible(const RoleFramework& framework, const DemandId& demand) {
    allocator_.UpdateFeasibility();
    return allocator_.GetDemand(framework.caller.framework, demand)->state ==
           DemandState::kInfeasible;
  }

  absl::Status ProcessNextStop() {
    const size_t index = stop_events_.top().job;
    stop_events_.pop();
    const auto found = active_jobs_.find(index);
    if (found == active_jobs_.end() || found->second.units.empty()) return absl::OkStatus();
    ActiveJob& job = found->second;
    const bool has_ended = job.end == now_;
    if (!has_ended && job.deadline != now_) return absl::OkStatus();

    for (AllocationRelease& unit : job.units) {
      unit.lower_count = has_ended;
      ALLOT_RETURN_IF_ERROR(allocator_.Release(job.framework->caller, unit).status());
      job_index_by_uid_.erase(unit.precondition.uid);
    }
    JobResult& result = results_[index];
    if (!has_ended) {
      ++result.reclaim_count;
      result.lost_time += now_ - job.start;
      job.units.clear();
      job.deadline = Time::max();
      ++waiting_count_;
      return absl::OkStatus();
    }
    result.start = job.start;
    result.shared_level_count = static_cast<uint8_t>(job.domain.size());
    result.run_time = now_ - job.start;
    ++ended_count_;
    ALLOT_RETURN_IF_ERROR(allocator_.RemoveDemand(job.framework->caller, job.demand).status());
    active_jobs_.erase(found);
    return absl::OkStatus();
  }

  void OnEvent(const Allocated& event) {
    const AllocationView& unit = event.allocation;
    size_t index = 0;
    if (!absl::SimpleAtoi(unit.demand.str(), &index)) return;
    ActiveJob& job = active_jobs_.at(index);
    if (job.units.empty()) {
      job.domain = unit.agent->domain;
      job.start = now_;
      job.end = std::min(now_ + jobs_[index].run_time, unit.end.value_or(Time::max()));
      stop_events_.push({job.end, index});
      --waiting_count_;
    }
    job.domain.erase(std::ranges::mismatch(job.domain, unit.agent->domain).in1, job.domain.end());
    job.units.push_back({unit.id, {unit.object_version.uid}});
    job_index_by_uid_.emplace(unit.object_version.uid, index);
  }

  void OnEvent(const Reclaim& event) {
    const auto found = job_index_by_uid_.find(event.uid);
    if (found == job_index_by_uid_.end()) return;
    const bool is_claimed = event.notice.cause == Notice::Cause::kGuarantee;
    active_jobs_.at(found->second).deadline = is_claimed ? event.notice.deadline : Time::max();
    if (is_claimed) stop_events_.push({event.notice.deadline, found->second});
  }

  void OnEvent(const Withdrawn& event) {
    if (const auto found = job_index_by_uid_.find(event.uid); found != job_index_by_uid_.end())
      active_jobs_.at(found->second).deadline = Time::max();
  }

  void OnEvent(const auto& /*other*/) {}

  const SimulationConfig& config_;
  const std::span<const Job> jobs_;
  const MachineInventory inventory_;
  Allocator allocator_;
  std::vector<JobResult> results_;

  Time now_;
  std::map<RolePath, RoleFramework> frameworks_;
  absl::flat_hash_map<std::string, JobClass> job_classes_;
  absl::flat_hash_map<size_t, ActiveJob> active_jobs_;
  absl::flat_hash_map<Uid, size_t> job_index_by_uid_;
  std::priority_queue<StopEvent, std::vector<StopEvent>, std::greater<>> stop_events_;
  size_t waiting_count_ = 0;
  size_t ended_count_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<JobResult>> ReplayJobs(const SimulationConfig& config,
                                                  std::span<const Job> jobs,
                                                  absl::FunctionRef<void(size_t)> on_progress) {
  ALLOT_RETURN_IF_ERROR(ValidateOptions(config.options));
  Replayer replayer(config, jobs);
  ALLOT_RETURN_IF_ERROR(replayer.ConfigureCluster());
  return replayer.Run(on_progress);
}

}  // namespace allot::simulation
