#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "allot/client/agent/event_fd.h"
#include "allot/client/client.h"
#include "allot/core/ids.h"

namespace allot::agent {

using AllocationsByUid = std::map<Uid, std::shared_ptr<const v1::Allocation>>;

// Watches the job allocations of one agent on a background thread. The data may be stale, so only a
// heartbeat response may start or kill a job.
class AllocationWatcher {
 public:
  AllocationWatcher(client::Client client, const std::string& agent_id,
                    const EventFd& wakeup_event);

  AllocationsByUid GetAllocations() const;
  // The error that ended the last watch stream. OK again after the next successful read.
  absl::Status last_error() const;

 private:
  void ReadStream(client::WatchStream stream, const std::stop_token& stop);

  const EventFd& wakeup_event_;
  mutable std::mutex mutex_;
  AllocationsByUid allocations_;
  absl::Status last_error_;
  std::jthread thread_;
};

}  // namespace allot::agent
