#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"

#include "allot/tests/support/wait.h"

namespace allot::testing {

struct ProcessOptions {
  // Added to this process's environment.
  std::map<std::string, std::string> environment;
  std::string directory;
  std::string input;
  // Limit on heap and thread stacks (RLIMIT_DATA), beyond which allocation fails. Zero means
  // unlimited. Ignored under AddressSanitizer, which maps terabytes.
  uint64_t max_memory_bytes = 0;
  // Limit on file size, beyond which writes fail as on a full disk. Zero means unlimited.
  uint64_t max_file_bytes = 0;
};

// A child process in its own process group, with captured output. The destructor kills the group,
// and the child is killed if the test program dies. Thread-safe.
class Process {
 public:
  // `command[0]` is a path, or a program name to look up in PATH.
  explicit Process(const std::vector<std::string>& command, const ProcessOptions& options = {});
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  pid_t pid() const;
  bool IsRunning() const;
  void SendSignal(int signal) const;

  // Returns the exit code, or 128 plus the terminating signal; nullopt if the process is still
  // running after `timeout`.
  std::optional<int> Wait(absl::Duration timeout = kTestTimeout) const;

  // The stdout and stderr captured so far.
  std::string out() const;
  std::string err() const;

  // Waits for `text` on stdout or stderr. Returns false if the process exits without printing it,
  // or after `timeout`.
  [[nodiscard]] bool WaitForOutput(absl::string_view text,
                                   absl::Duration timeout = kTestTimeout) const;

 private:
  class Child;

  std::unique_ptr<Child> child_;
};

struct ProcessResult {
  int exit_code = 0;
  std::string out;
  std::string err;
};

std::ostream& operator<<(std::ostream& stream, const ProcessResult& result);

// Runs `command` to completion. Throws, with the captured output, if it exceeds `timeout`.
ProcessResult RunProcess(const std::vector<std::string>& command,
                         const ProcessOptions& options = {}, absl::Duration timeout = kTestTimeout);

}  // namespace allot::testing
