#pragma once

#include <functional>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>

#include "absl/time/time.h"

namespace allot::agent {

struct HealthSettings {
  std::string command;  // A shell command. Empty disables the check.
  absl::Duration interval;
  absl::Duration timeout;
};

// Runs the health check once in the constructor, and then periodically on a background thread.
class HealthCheck {
 public:
  HealthCheck(HealthSettings settings, std::function<void()> on_change);

  // The failure message of the last check, or empty if it passed.
  std::string problem() const;

 private:
  std::string RunCheck(const std::stop_token& stop) const;

  const HealthSettings settings_;
  mutable std::mutex mutex_;
  std::string problem_;
  std::jthread thread_;
};

}  // namespace allot::agent
