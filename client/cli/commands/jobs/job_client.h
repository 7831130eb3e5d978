#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

#include "allot/client/cli/command.h"
#include "allot/client/cli/invocation.h"
#include "allot/client/client.h"
#include "allot/v1/jobs.pb.h"

namespace allot::cli {

// The job that an id such as "12" refers to, or "12_5" for one array index.
struct ResolvedJob {
  v1::Demand demand;
  std::optional<uint32_t> array_index;
  uint32_t run_index = 0;  // The run that corresponds to `array_index`.
};

// --user, --role and --name.
struct JobFilterOptions {
  void RegisterOptions(Command& command);

  std::optional<std::string> user;
  std::optional<std::string> role;
  std::optional<std::string> name;
};

// Looks up the jobs that the caller is permitted to view.
class JobClient {
 public:
  // If `retry_on_outage` is true, then after one successful RPC an unreachable server is assumed to
  // be restarting, and calls are retried for --timeout (default 24 hours).
  static absl::StatusOr<JobClient> Create(Invocation& invocation, bool retry_on_outage = false);

  const client::Client& client() const { return client_; }
  // If the server has no access file, the caller is an operator named after the local user.
  const v1::Principal& caller() const { return caller_; }
  std::string GetCallerFrameworkId() const;

  absl::StatusOr<ResolvedJob> FindJob(const std::string& id) const;
  absl::StatusOr<v1::JobPayload> FetchPayload(const v1::Demand& job) const;
  absl::StatusOr<std::vector<v1::Run>> FetchRuns(const v1::Demand& job) const;
  // Returns jobs oldest first. If `user` is empty, returns those of all users that the caller may
  // view.
  absl::StatusOr<std::vector<v1::Demand>> ListJobs(const std::string& user,
                                                   const std::string& role) const;

 private:
  JobClient(client::Client client, v1::Principal caller)
      : client_(std::move(client)), caller_(std::move(caller)) {}

  client::Client client_;
  v1::Principal caller_;
};

}  // namespace allot::cli
