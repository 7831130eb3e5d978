#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace allot::agent {

struct SubprocessResult {
  int exit_code = 0;   // Shell convention: 128 + N for signal N.
  std::string output;  // Combined stdout and stderr, truncated if long.
};

// Runs a helper program of the daemon, and then kills its process group. Returns NotFound if the
// program does not exist, and DeadlineExceeded if `timeout` expires or `stop` is requested.
absl::StatusOr<SubprocessResult> RunSubprocess(std::vector<std::string> command,
                                               absl::Duration timeout,
                                               const std::stop_token& stop = {});

// Returns the first non-blank line of `text`, made printable and truncated to 200 bytes so that the
// server accepts it.
std::string ExtractFirstLine(absl::string_view text);

}  // namespace allot::agent
