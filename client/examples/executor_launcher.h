#pragma once

#include <cstdint>
#include <map>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"

#include "allot/client/client.h"
#include "allot/client/matcher.h"

namespace allot::examples {

struct LauncherOptions {
  std::string framework;
  std::string role;
  // The resources of one executor, and the constraints on its agent.
  std::vector<client::Criterion> criteria;
  // The resource names that executors use. They are declared in `scarce`, in case the server offers
  // agents with such resources only to frameworks that request them.
  std::vector<std::string> resource_names;
  absl::Duration executor_lifetime = absl::InfiniteDuration();
};

// A Spark-style scheduler that runs as many identical executors as its criteria allow. It only logs
// where a real scheduler would start and stop them.
class ExecutorLauncher {
 public:
  ExecutorLauncher(client::Client client, LauncherOptions options);

  // Runs until `deadline` or a stop request, and then removes the framework, which releases all its
  // allocations.
  absl::Status Run(absl::Time deadline, const std::stop_token& stop);

 private:
  struct Executor {
    uint64_t uid = 0;
    double cpus = 0;
    absl::Time end_time;
    uint64_t accept_revision = 0;
    bool is_confirmed = true;  // False from the start of a snapshot until it lists the executor.
  };

  absl::Status RegisterFramework();
  void OnEvent(const v1::Event& event, uint64_t revision);
  void AdoptAllocation(const v1::Allocation& allocation);
  absl::Status ProcessPendingWork();
  absl::Status HandleOffer(const v1::Offer& offer);
  absl::Status LaunchExecutor(const v1::Offer& offer, const v1::Resources& resources);
  absl::Status ReleaseFinishedExecutors();
  absl::Time GetEarliestEndTime() const;

  // Returns a request with this framework's id and epoch set.
  template <typename Request>
  Request MakeRequest() const {
    Request request;
    request.set_framework_id(options_.framework);
    request.set_epoch(epoch_);
    return request;
  }

  const client::Client client_;
  const LauncherOptions options_;
  const uint64_t epoch_;
  std::map<std::string, Executor> executors_;
  std::map<std::string, v1::Offer> offers_;  // Not yet accepted or declined.
  bool in_snapshot_ = false;
  // Whether an executor has ended since the last revive.
  bool should_revive_ = false;
};

}  // namespace allot::examples
