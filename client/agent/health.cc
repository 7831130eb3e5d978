#include "allot/client/agent/health.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

#include "allot/client/agent/subprocess.h"
#include "allot/client/cpp/transport/retry.h"

namespace allot::agent {

HealthCheck::HealthCheck(HealthSettings settings, std::function<void()> on_change)
    : settings_(std::move(settings)) {
  if (settings_.command.empty()) return;
  problem_ = RunCheck({});
  thread_ = std::jthread([this, changed = std::move(on_change)](const std::stop_token& stop) {
    while (client::SleepUntil(absl::Now() + settings_.interval, stop)) {
      const std::string new_problem = RunCheck(stop);
      const std::lock_guard lock(mutex_);
      if (std::exchange(problem_, new_problem) != new_problem) changed();
    }
  });
}

std::string HealthCheck::problem() const {
  const std::lock_guard lock(mutex_);
  return problem_;
}

std::string HealthCheck::RunCheck(const std::stop_token& stop) const {
  const absl::StatusOr<SubprocessResult> result =
      RunSubprocess({"/bin/sh", "-c", settings_.command}, settings_.timeout, stop);
  if (!result.ok())
    return "the health check failed: " + ExtractFirstLine(result.status().message());
  if (result->exit_code == 0) return "";
  const std::string first_line = ExtractFirstLine(result->output);
  return first_line.empty() ? absl::StrCat("the health check exited with code ", result->exit_code)
                            : first_line;
}

}  // namespace allot::agent
