#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "allot/core/events.h"
#include "allot/server/stream/indexed_log.h"

namespace allot::server {

struct BacklogEntry {
  std::shared_ptr<const Event> event;
  size_t bytes;
  Time append_time;
};

// The most recent events of one framework.
class EventBacklog : public IndexedLog<BacklogEntry> {
 public:
  // Appends `event`. Also evicts events that were already read and are at least one minute old,
  // which exceeds the retry window of a poll.
  void Append(Event event, Time now);
  // Returns one page of events starting at `next_index`. Requires CanResumeAt(next_index).
  std::vector<std::shared_ptr<const Event>> ReadEvents(uint64_t next_index);

 private:
  uint64_t first_unread_index_ = 0;
};

}  // namespace allot::server
