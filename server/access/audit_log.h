#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

namespace allot::server {

// Returns a string such as "call=SetRoles peer=ipv4:10.0.0.7:40312". With `include_request`,
// appends the request text, truncated to 2,000 bytes.
std::string FormatCallDescription(const google::protobuf::Message& request, absl::string_view peer,
                                  bool include_request);

// Writes the "audit:" lines of the server's log. Thread-safe.
class AuditLog {
 public:
  static void LogAction(absl::string_view principal, absl::string_view call,
                        const absl::Status& result);

  // Rate-limited to 10 lines per second, because any caller can trigger it. The number of
  // suppressed lines is logged with the next line.
  void LogRejection(absl::string_view call, const absl::Status& cause);

 private:
  std::mutex mutex_;
  std::chrono::steady_clock::time_point window_end_;
  int window_line_count_ = 0;
  uint64_t suppressed_count_ = 0;
};

}  // namespace allot::server
