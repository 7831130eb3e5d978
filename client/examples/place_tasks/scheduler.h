#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"

#include "allot/client/client.h"
#include "allot/client/examples/place_tasks/tasks.h"

namespace allot::examples {

enum class PlacementMode : uint8_t {
  kOffers,   // Place tasks on each offer, first fit in task order.
  kDemands,  // Create one demand per task, in order, and let the server choose the agents.
};

// One framework that places a list of tasks. The tasks never finish.
class TaskScheduler {
 public:
  // The Task objects must outlive the scheduler.
  TaskScheduler(client::Client client, std::string id, std::string role,
                std::vector<const Task*> tasks, PlacementMode mode);

  // Adds the framework in the suppressed state, so that all schedulers can start at the same time.
  absl::Status RegisterFramework();
  // Returns once all tasks are placed, no remaining task fits on any agent, or no task has been
  // placed for `idle_timeout`.
  absl::Status PlaceTasks(absl::Duration idle_timeout);
  absl::Status RemoveFramework() const;

  const std::string& id() const { return id_; }
  const std::string& role() const { return role_; }
  const std::vector<const Task*>& tasks() const { return tasks_; }
  // Keyed by allocation id.
  const std::map<std::string, const Task*>& placed() const { return placed_; }
  absl::Time last_placement_time() const { return last_placement_time_; }

 private:
  template <typename Request>
  Request MakeRequest() const {
    Request request;
    request.set_framework_id(id_);
    return request;
  }

  // Preserves the order of tasks().
  std::vector<const Task*> ListUnplacedTasks() const;
  void RecordPlacement(const std::string& allocation_id, const std::string& task_id);
  absl::Status CreateDemands() const;
  absl::Status OnEvents(const v1::SubscribeResponse& message);
  absl::Status HandleOffer(const v1::Offer& offer);
  absl::StatusOr<bool> CanAnyTaskFit() const;
  absl::Status SuppressAndDrainEvents();

  const client::Client client_;
  const std::string id_;
  const std::string role_;
  const std::vector<const Task*> tasks_;
  const PlacementMode mode_;
  bool registered_ = false;
  std::map<std::string, size_t> index_by_id_;
  std::vector<bool> is_placed_;
  std::map<std::string, const Task*> placed_;
  absl::Time last_placement_time_ = absl::InfinitePast();
};

}  // namespace allot::examples
