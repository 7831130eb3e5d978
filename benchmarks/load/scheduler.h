#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"

#include "allot/benchmarks/load/connection.h"
#include "allot/benchmarks/load/report.h"

namespace allot::load {

// Long-polls the feed of `framework` for as long as `connection` runs, and passes each response to
// `handler`.
void PollFeed(Connection& connection, const std::string& framework,
              std::function<void(const v1::OfferResponse&)> handler,
              const std::string& cursor = "");

struct SchedulerOptions {
  // If positive, the framework is on-demand and requests this many units. If zero, it is open and
  // fills every offer.
  int demand = 0;
  // The maximum number of allocations in one Accept or Release.
  int batch = 100;
  Clock::duration task_time{};
};

struct SchedulerCounters {
  uint64_t accepted = 0;
  uint64_t released = 0;
  // Accept calls that failed because the offer's agent was removed.
  uint64_t rejected_calls = 0;
  Latencies accepts;
  Latencies releases;
};

// A framework that runs single-unit tasks and releases each after `task_time`. Must stay alive
// while its connection runs callbacks.
class Scheduler {
 public:
  Scheduler(Connection& connection, int index, SchedulerOptions options,
            SchedulerCounters& counters);

  // Stops accepting and releasing.
  void Pause() { paused_ = true; }
  bool IsIdle() const { return calls_in_flight_ == 0; }

  const std::string& framework() const { return framework_; }
  // Maps each accepted and unreleased allocation to its agent.
  const absl::flat_hash_map<std::string, std::string>& allocations() const { return allocations_; }

 private:
  struct Batch {
    v1::AcceptRequest request;
    std::vector<std::string> agents;
  };

  void HandleEvents(const v1::OfferResponse& events);
  void AcceptBatch(Batch batch);
  void StartTasks(const Batch& batch, const v1::AcceptResponse& accepted);
  void DeclineBatch(const Batch& batch);
  void ReleaseAllocations(const v1::ReleaseRequest& request);

  Connection& connection_;
  const std::string framework_;
  const SchedulerOptions options_;
  SchedulerCounters& counters_;
  absl::flat_hash_map<std::string, std::string> allocations_;
  uint64_t task_count_ = 0;
  int calls_in_flight_ = 0;
  bool paused_ = false;
};

}  // namespace allot::load
