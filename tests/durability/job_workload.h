#pragma once

#include <deque>
#include <string>

#include "absl/status/status.h"

#include "allot/client/client.h"

namespace allot::testing {

// Runs one user's jobs, each a single-rack gang with a time limit, on a dedicated agent that has
// devices and sends heartbeats. The server needs --topology=rack.
class JobWorkload {
 public:
  JobWorkload(const client::Client& client, const client::CallOptions& options, std::string name)
      : client_(client), options_(options), name_(std::move(name)) {}

  absl::Status RegisterAgentAndFramework();
  // Submits a job, waits for it to start, releases it with an outcome, and removes the oldest job
  // beyond kRetainedJobCount.
  absl::Status RunJob();
  // Verifies that each retained job exists exactly once, with its payload, outcome and history.
  absl::Status VerifyJobs() const;

 private:
  struct Job {
    std::string id;
    std::string marker;  // Used as the payload and as the outcome's message.
  };

  const client::Client& client_;
  const client::CallOptions& options_;
  const std::string name_;
  int submitted_count_ = 0;
  std::deque<Job> retained_jobs_;
};

}  // namespace allot::testing
