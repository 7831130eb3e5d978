#pragma once

#include <optional>

#include "allot/core/scheduler/holds/end_time_index.h"

namespace allot::core {

// The quota and placement slack available to grants that end after the planned start. Written by
// BackfillScheduler and read by HoldTable.
struct BackfillSlack {
  // Quota usage at the planned start, including the gang. Absent if no quota applies to the gang.
  std::optional<ProjectedQuota> quota;
  // Whether the gang would also fit on agents other than those held for it.
  bool can_move = false;
};

}  // namespace allot::core
