#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace allot::testing {

// Concurrent, retrying clients that mutate a cluster continuously. Each tracks the state that the
// server has acknowledged, and verifies that state before reverting any change. This detects lost,
// duplicated or partial changes, and ports or uids that are assigned twice.
class Workload {
 public:
  // Returns `extra_flags` followed by the server flags that this workload requires.
  static std::vector<std::string> BuildServerFlags(std::vector<std::string> extra_flags = {});

  // The cluster must be empty.
  explicit Workload(const std::vector<std::string>& addresses);
  ~Workload();
  Workload(const Workload&) = delete;
  Workload& operator=(const Workload&) = delete;

  // Waits until every client has verified everything acknowledged before this call, and one has
  // since accepted an offer. Returns the first error that any client has found.
  absl::Status WaitForVerification();

  // The number of acknowledged mutations, excluding those of jobs.
  uint64_t mutation_count() const;

 private:
  class SharedState;
  class Worker;

  std::unique_ptr<SharedState> shared_state_;
  std::vector<std::unique_ptr<Worker>> workers_;
};

// Returns the integer in the environment variable `name`, or `default_count` if it is unset.
int GetRoundCountFromEnv(const char* name, int default_count);

}  // namespace allot::testing
