#include <algorithm>
#include <future>
#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"

#include "allot/client/examples/flags.h"
#include "allot/client/examples/place_tasks/audit.h"
#include "allot/client/examples/place_tasks/scheduler.h"
#include "allot/client/paging.h"
#include "allot/core/base/status_macros.h"

namespace allot::examples {
namespace {

using Schedulers = std::vector<std::unique_ptr<TaskScheduler>>;

struct PlaceFlags {
  std::string file;
  std::string framework = "tasks";
  bool demands = false;
  bool keep = false;
  absl::Duration idle_timeout = absl::Seconds(20);
};

Schedulers MakeSchedulers(const client::Client& client, const std::vector<Task>& tasks,
                          const PlaceFlags& flags) {
  std::map<std::string, std::vector<const Task*>> by_role;
  for (const Task& task : tasks) by_role[flags.demands ? "*" : task.role].push_back(&task);
  Schedulers schedulers;
  for (const auto& [role, role_tasks] : by_role) {
    const std::string id =
        flags.demands ? flags.framework : absl::StrCat(flags.framework, "-", role);
    schedulers.push_back(std::make_unique<TaskScheduler>(
        client, id, role, role_tasks,
        flags.demands ? PlacementMode::kDemands : PlacementMode::kOffers));
  }
  return schedulers;
}

absl::Status RunSchedulers(const Schedulers& schedulers, absl::Duration idle_timeout) {
  for (const auto& scheduler : schedulers) ALLOT_RETURN_IF_ERROR(scheduler->RegisterFramework());
  std::vector<std::future<absl::Status>> futures;
  for (const auto& scheduler : schedulers) {
    futures.push_back(
        std::async(std::launch::async, &TaskScheduler::PlaceTasks, scheduler.get(), idle_timeout));
  }
  absl::Status status;
  for (auto& future : futures) status.Update(future.get());
  return status;
}

void PrintRow(absl::string_view role, size_t placed_count, size_t task_count,
              const Quantities& allocated, absl::string_view share) {
  std::cout << absl::StrFormat("%-14s %7d %7d %11s %10s %6s\n", role, placed_count, task_count,
                               allocated.Get("cpus").ToString(), allocated.Get("gpus").ToString(),
                               share);
}

absl::Status PrintReport(const client::Client& client, const Schedulers& schedulers,
                         absl::Time start) {
  std::cout << absl::StrFormat("%-14s %7s %7s %11s %10s %6s\n", "ROLE", "PLACED", "TASKS", "CPUS",
                               "GPUS", "SHARE");
  size_t placed_count = 0;
  size_t task_count = 0;
  Quantities total;
  absl::Time end = start;
  for (const auto& scheduler : schedulers) {
    v1::GetFrameworkRequest request;
    request.set_framework_id(scheduler->id());
    request.set_page_size(1);
    ALLOT_ASSIGN_OR_RETURN(const v1::GetFrameworkResponse reply, client.GetFramework(request));
    Quantities allocated;
    for (const auto& [id, task] : scheduler->placed()) allocated += task->resources.ToQuantities();
    PrintRow(scheduler->role(), scheduler->placed().size(), scheduler->tasks().size(), allocated,
             absl::StrFormat("%.3f", reply.framework().roles(0).dominant_share()));
    placed_count += scheduler->placed().size();
    task_count += scheduler->tasks().size();
    total += allocated;
    end = std::max(end, scheduler->last_placement_time());
  }
  PrintRow("all", placed_count, task_count, total, "");
  std::cout << absl::StrFormat("The last task was placed after %.2f s.\n",
                               absl::ToDoubleSeconds(end - start));
  return absl::OkStatus();
}

absl::Status VerifyAllocations(const client::Client& client, const Schedulers& schedulers) {
  Placements placements;
  std::vector<v1::Allocation> allocations;
  for (const auto& scheduler : schedulers) {
    placements[scheduler->id()] = scheduler->placed();
    v1::ListAllocationsRequest request;
    request.set_framework_id(scheduler->id());
    ALLOT_ASSIGN_OR_RETURN(const auto framework_allocations, client::ListAll(client, request));
    allocations.insert(allocations.end(), framework_allocations.begin(),
                       framework_allocations.end());
  }
  ALLOT_ASSIGN_OR_RETURN(const auto agents, client::ListAll(client, v1::ListAgentsRequest()));
  ALLOT_RETURN_IF_ERROR(VerifyPlacements(placements, allocations, agents));
  std::cout << "Checked " << allocations.size() << " allocations on " << agents.size()
            << " agents: no resource is allocated twice.\n";
  return absl::OkStatus();
}

absl::Status PlaceTasks(const PlaceFlags& flags, const ConnectionFlags& connection) {
  ALLOT_ASSIGN_OR_RETURN(const std::vector<Task> tasks, ReadTasks(flags.file));
  ALLOT_ASSIGN_OR_RETURN(const client::Client client, connection.CreateClient());
  const Schedulers schedulers = MakeSchedulers(client, tasks, flags);
  const absl::Time start = absl::Now();
  absl::Status status = RunSchedulers(schedulers, flags.idle_timeout);
  if (status.ok()) status = PrintReport(client, schedulers, start);
  if (status.ok()) status = VerifyAllocations(client, schedulers);
  if (!flags.keep) {
    for (const auto& scheduler : schedulers) status.Update(scheduler->RemoveFramework());
  }
  return status;
}

}  // namespace
}  // namespace allot::examples

int main(int argc, char** argv) {
  CLI::App app("Places the tasks in a file, with one scheduler per role, and verifies the result.");
  allot::examples::PlaceFlags flags;
  app.add_option("FILE", flags.file,
                 R"(One JSON task per line: {"id":"t1","role":"eng","resources":"cpus:2"})")
      ->required();
  app.add_flag("--demands", flags.demands, "Place the tasks as demands of one framework in role *");
  app.add_flag("--keep", flags.keep, "Keep the frameworks and their allocations on exit");
  app.add_option("--framework", flags.framework,
                 "Framework id with --demands; otherwise the prefix of the framework ids")
      ->capture_default_str();
  allot::examples::AddDurationFlag(app, "--idle-timeout", flags.idle_timeout,
                                   "Stop if no task is placed for this duration (default: 20s)");
  allot::examples::ConnectionFlags connection(app);
  CLI11_PARSE(app, argc, argv);
  return allot::examples::ReportExitStatus(allot::examples::PlaceTasks(flags, connection));
}
