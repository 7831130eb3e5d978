#include "allot/client/frontend/queue_rows.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "absl/strings/str_join.h"

#include "allot/client/frontend/format.h"
#include "allot/client/frontend/job_demand.h"
#include "allot/core/job_names.h"
#include "allot/core/resources/role_path.h"

namespace allot::frontend {
namespace {

using NamePair = std::pair<std::string, std::string>;

bool IsWaiting(const v1::Demand& job) { return !HasFinished(job) && job.allocated_units() == 0; }

std::string FormatJobState(const v1::Demand& job) {
  if (!HasFinished(job)) return IsWaiting(job) ? "waiting" : "running";
  return FormatDemandState(job.state());
}

std::string FormatJobReason(const v1::Demand& job) {
  const v1::RunProgress& progress = job.progress();
  if (!progress.failed_dependency_id().empty())
    return absl::StrCat("job ", progress.failed_dependency_id(), " did not succeed");
  if (HasFinished(job)) return progress.lost() > 0 ? "lost, with no retries remaining" : "";
  if (progress.has_cancel_time()) return "being cancelled";
  if (job.hold().has_planned_start_time())
    return "planned to start " + FormatRelativeTime(job.hold().planned_start_time());
  if (job.hold().for_guarantee()) return "waiting for resources to be reclaimed from other work";
  switch (job.state()) {
    case v1::DEMAND_STATE_WAITING_FOR_CAPACITY:
      return job.has_hold() ? "freed resources are being held for it" : "not enough free resources";
    case v1::DEMAND_STATE_WAITING_FOR_QUOTA:
      return "blocked by its role's limit or by other roles' guarantees";
    case v1::DEMAND_STATE_BEHIND_HOLD:
      return "free resources are held for an earlier job";
    case v1::DEMAND_STATE_INFEASIBLE:
      return absl::StrCat("does not fit on the machines in service",
                          IsJobDemand(job) ? " that run this user's jobs" : "");
    case v1::DEMAND_STATE_WAITING_FOR_FRAMEWORK:
      return IsJobDemand(job) ? "this user's jobs are paused, or one is past its notice deadline"
                              : "its framework cannot currently be granted resources";
    case v1::DEMAND_STATE_WAITING_FOR_DEPENDENCY:
      return "after job " + absl::StrJoin(progress.awaited_demand_ids(), ", ");
    default:
      return progress.pending() > 0 ? absl::StrCat(job.spec().once().max_running(), " at a time")
                                    : "";
  }
}

v1::JobEntry BuildJobEntry(const v1::Demand& job, const std::vector<const v1::Allocation*>& units) {
  v1::JobEntry entry;
  entry.set_demand_id(job.id());
  entry.set_framework_id(job.framework_id());
  entry.set_name(GetJobLabel(job, kNameLabel));
  if (IsJobDemand(job)) entry.set_user(GetJobUser(job));
  entry.set_role(job.spec().role());
  *entry.mutable_resources() = job.spec().unit();
  entry.set_machines(job.spec().gang_size());
  entry.set_array(GetJobLabel(job, kArrayLabel));
  entry.set_state(FormatJobState(job));
  entry.set_demand_state(job.state());
  entry.set_reason(FormatJobReason(job));
  if (job.has_waiting_since()) *entry.mutable_waiting_since() = job.waiting_since();
  *entry.mutable_progress() = job.progress();
  std::set<std::string> agents;
  for (const v1::Allocation* unit : units) {
    if (agents.insert(unit->agent_id()).second) entry.add_agent_ids(unit->agent_id());
    if (!entry.has_start_time()) *entry.mutable_start_time() = unit->create_time();
    if (unit->agent_unreachable()) entry.set_reason(unit->agent_id() + " is unreachable");
    if (unit->has_notice() && entry.reason().empty())
      entry.set_reason("received a notice: " + FormatNotice(unit->notice()));
  }
  return entry;
}

// Returns the 1-based queue position of each job that is waiting and feasible.
std::map<const v1::Demand*, uint32_t> ComputeQueuePositions(const QueueListings& listings) {
  std::map<std::string, double> role_shares;
  for (const v1::Role& role : listings.roles)
    role_shares[role.name()] = (role.dominant_share() + role.average_share()) / role.weight();
  std::map<NamePair, double> framework_shares;
  for (const v1::Framework& framework : listings.frameworks) {
    for (const v1::FrameworkRole& role : framework.roles())
      framework_shares[{framework.id(), role.role()}] = role.dominant_share();
  }
  std::map<NamePair, std::vector<const v1::Demand*>> jobs_by_framework_role;
  for (const v1::Demand& job : listings.jobs) {
    if (job.waiting_units() > 0 && job.state() != v1::DEMAND_STATE_INFEASIBLE)
      jobs_by_framework_role[{job.framework_id(), job.spec().role()}].push_back(&job);
  }

  std::vector<std::tuple<size_t, std::vector<double>, uint64_t, const v1::Demand*>> sort_keys;
  for (auto& [framework_role, jobs] : jobs_by_framework_role) {
    std::vector<double> shares = {framework_shares[framework_role]};
    for (std::optional<RolePath> role = RolePath::Parse(framework_role.second).value_or(RolePath());
         role; role = role->GetParent()) {
      shares.insert(shares.begin(), role_shares[role->str()]);
    }
    std::ranges::stable_sort(jobs, std::greater(),
                             [](const auto* job) { return job->spec().priority(); });
    for (size_t round_index = 0; round_index < jobs.size(); ++round_index)
      sort_keys.emplace_back(round_index, shares, jobs[round_index]->uid(), jobs[round_index]);
  }
  std::ranges::sort(sort_keys);
  std::map<const v1::Demand*, uint32_t> positions;
  for (const auto& sort_key : sort_keys)
    positions.emplace(std::get<3>(sort_key), positions.size() + 1);
  return positions;
}

}  // namespace

std::string FormatGangRequirements(const v1::DemandSpec& spec) {
  const auto format_units = [](uint32_t count, const v1::Resources& unit) {
    return absl::StrCat(count > 1 ? absl::StrCat(count, " x ") : "", FormatResourceTotals(unit));
  };
  if (spec.parts().empty()) return format_units(spec.gang_size(), spec.unit());
  return absl::StrJoin(spec.parts(), " + ", [&](std::string* out, const v1::GangPart& part) {
    *out += format_units(part.count(), part.unit());
  });
}

v1::JobQueue BuildJobQueue(const QueueListings& listings) {
  std::map<NamePair, std::vector<const v1::Allocation*>> units;
  for (const v1::Allocation& unit : listings.allocations)
    units[{unit.framework_id(), unit.demand_id()}].push_back(&unit);
  std::map<const v1::Demand*, uint32_t> positions = ComputeQueuePositions(listings);
  std::map<uint64_t, const v1::ExpectedStart*> starts;
  for (const v1::ExpectedStart& start : listings.starts) starts[start.demand_uid()] = &start;
  std::map<std::string, std::string> users;
  for (const v1::Framework& framework : listings.frameworks) {
    const auto& labels = framework.spec().labels();
    users[framework.id()] = framework.owner().empty() && labels.contains("user")
                                ? labels.at("user")
                                : framework.owner();
  }

  v1::JobQueue queue;
  // Sort order: running jobs, waiting jobs by position, waiting jobs with no position, finished
  // jobs.
  std::map<const v1::JobEntry*, std::tuple<bool, bool, uint32_t>> sort_keys;
  for (const v1::Demand& job : listings.jobs) {
    v1::JobEntry& entry = *queue.add_entries() =
        BuildJobEntry(job, units[{job.framework_id(), job.id()}]);
    entry.set_position(positions[&job]);
    sort_keys[&entry] = {HasFinished(job), IsWaiting(job) && entry.position() == 0,
                         IsWaiting(job) ? entry.position() : 0};
    if (!IsJobDemand(job)) entry.set_user(users[job.framework_id()]);
    if (const v1::ExpectedStart* start = starts[job.uid()]) {
      if (start->has_expected_start_time())
        *entry.mutable_expected_start_time() = start->expected_start_time();
      entry.set_unknown_start_reason(start->reason());
      entry.set_obstacle(start->obstacle());
    }
  }
  std::stable_sort(queue.mutable_entries()->pointer_begin(), queue.mutable_entries()->pointer_end(),
                   [&](const auto* a, const auto* b) { return sort_keys[a] < sort_keys[b]; });
  return queue;
}

}  // namespace allot::frontend
