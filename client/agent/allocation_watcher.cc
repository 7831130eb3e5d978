#include "allot/client/agent/allocation_watcher.h"

#include <utility>

#include "absl/time/clock.h"

#include "allot/client/agent/job_plan.h"
#include "allot/client/cpp/transport/retry.h"

namespace allot::agent {

AllocationWatcher::AllocationWatcher(client::Client client, const std::string& agent_id,
                                     const EventFd& wakeup_event)
    : wakeup_event_(wakeup_event) {
  v1::WatchRequest request;
  request.set_agent_id(agent_id);
  request.add_kinds(v1::OBJECT_KIND_ALLOCATION);
  thread_ = std::jthread([this, client = std::move(client), request](const std::stop_token& stop) {
    do {
      ReadStream(client.Watch(request), stop);
    } while (client::SleepUntil(absl::Now() + absl::Seconds(1), stop));
  });
}

AllocationsByUid AllocationWatcher::GetAllocations() const {
  const std::lock_guard lock(mutex_);
  return allocations_;
}

absl::Status AllocationWatcher::last_error() const {
  const std::lock_guard lock(mutex_);
  return last_error_;
}

void AllocationWatcher::ReadStream(client::WatchStream stream, const std::stop_token& stop) {
  const std::stop_callback cancel(stop, [&] { stream.Cancel(); });
  while (true) {
    const absl::StatusOr<v1::WatchResponse> response = stream.Next();
    const std::lock_guard lock(mutex_);
    last_error_ = response.status();
    if (!response.ok()) return;
    for (const v1::Change& change : response->changes()) {
      const Uid uid{change.allocation().uid()};
      if (change.type() == v1::Change::TYPE_SNAPSHOT_BEGIN) allocations_.clear();
      if (change.type() == v1::Change::TYPE_REMOVED) allocations_.erase(uid);
      if (change.type() == v1::Change::TYPE_SET && IsJob(change.allocation()))
        allocations_[uid] = std::make_shared<const v1::Allocation>(change.allocation());
    }
    if (!response->changes().empty()) wakeup_event_.Notify();
  }
}

}  // namespace allot::agent
