#include "allot/server/stream/feed/event_backlog.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "allot/server/base/paging.h"
#include "allot/server/base/size_estimate.h"

namespace allot::server {

void EventBacklog::Append(Event event, Time now) {
  while (first_index() < first_unread_index_ &&
         now - (*this)[first_index()].append_time >= std::chrono::minutes(1)) {
    EvictOldest();
  }
  const size_t bytes = EstimateSize(event);
  AppendEntry({std::make_shared<const Event>(std::move(event)), bytes, now});
}

std::vector<std::shared_ptr<const Event>> EventBacklog::ReadEvents(uint64_t next_index) {
  std::vector<std::shared_ptr<const Event>> events;
  size_t bytes = 0;
  for (; next_index < GetEndIndex(); ++next_index) {
    const BacklogEntry& entry = (*this)[next_index];
    bytes += entry.bytes;
    if (bytes > kMaxPageBytes && !events.empty()) break;
    events.push_back(entry.event);
  }
  first_unread_index_ = std::max(first_unread_index_, next_index);
  return events;
}

}  // namespace allot::server
