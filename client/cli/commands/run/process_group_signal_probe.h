#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

#include "allot/client/process/unique_fd.h"

namespace allot::cli {

// Detects whether a signal was sent to this process alone or to its whole process group, which the
// signal itself does not indicate. The probe is an idle process in the same group that reports
// whether it also received the signal.
class ProcessGroupSignalProbe {
 public:
  // Calls fork(), so the process must be single-threaded. The signals to query must already be
  // blocked. The probe process exits when this object is destroyed.
  static absl::StatusOr<std::unique_ptr<ProcessGroupSignalProbe>> Start();

  explicit ProcessGroupSignalProbe(int socket) : socket_(socket) {}

  // `signal` must have just been received by this process. Returns false if the probe does not
  // respond.
  bool WasSentToGroup(int signal);

 private:
  const process::UniqueFd socket_;
  // The last group signal. timeout(1) signals its child and then the group, so one signal may
  // arrive twice.
  int last_signal_ = 0;
  absl::Time last_signal_time_;
};

}  // namespace allot::cli
