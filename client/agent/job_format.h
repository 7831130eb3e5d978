#pragma once

// Job conventions that `allot submit` and the daemon share, in addition to the fields of
// v1::JobPayload.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

#include "allot/v1/jobs.pb.h"

namespace allot::agent {

// Maps between the run indexes of a job array (0, 1, ...) and its user-visible array indexes.
class ArrayIndexes {
 public:
  // Parses text such as "1-200", "0-10:2" or "1,5,7-9". Indexes must be strictly increasing.
  static absl::StatusOr<ArrayIndexes> Parse(absl::string_view text);

  uint32_t size() const { return size_; }
  std::optional<uint32_t> GetArrayIndex(uint32_t run_index) const;
  std::optional<uint32_t> GetRunIndex(uint32_t array_index) const;

 private:
  struct IndexRange {
    uint32_t first_run = 0;
    uint32_t first = 0;
    uint32_t last = 0;
    uint32_t step = 1;
  };

  std::vector<IndexRange> ranges_;
  uint32_t size_ = 0;
};

// Identifies one command of a job.
struct Task {
  std::string job_id;
  std::optional<uint32_t> array_index;  // Set only for a job array.
  uint32_t rank = 0;
};

// Returns the task's log file path, with %j, %a and %r expanded. The path is absolute if the
// payload's directory is.
absl::StatusOr<std::string> ResolveLogPath(const v1::JobPayload& payload, const Task& task);

}  // namespace allot::agent
