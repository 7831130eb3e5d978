#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "allot/core/resources/resources.h"

namespace allot::examples {

struct Task {
  std::string id;
  std::string role;
  Resources resources;
  // Equal for tasks with equal resources, and less than the number of tasks.
  size_t shape = 0;
};

// Reads one JSON object per line: {"id": "t1", "role": "eng", "resources": "cpus:2;mem:4G"}. Other
// fields and blank lines are ignored. Parse errors include the line number.
absl::StatusOr<std::vector<Task>> ReadTasks(const std::string& path);

}  // namespace allot::examples
