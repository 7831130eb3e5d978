#pragma once

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <vector>

#include "absl/time/time.h"

#include "allot/client/process/unique_fd.h"

namespace allot::agent {

// An eventfd that wakes the daemon's main thread.
class EventFd {
 public:
  // Thread-safe.
  void Notify() const { eventfd_write(fd_.get(), 1); }

  // Blocks until Notify() is called, one of `pipes` loses its reader, or `timeout` expires.
  void Wait(const std::vector<int>& pipes, absl::Duration timeout) const {
    std::vector<pollfd> poll_fds = {{fd_.get(), POLLIN}};
    for (const int pipe : pipes) poll_fds.push_back({pipe});
    const timespec timeout_spec = absl::ToTimespec(std::max(timeout, absl::ZeroDuration()));
    ppoll(poll_fds.data(), poll_fds.size(), &timeout_spec, nullptr);
    eventfd_t notification_count = 0;
    eventfd_read(fd_.get(), &notification_count);
  }

 private:
  process::UniqueFd fd_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
};

}  // namespace allot::agent
