#pragma once

#include <chrono>
#include <cstddef>

// The fixed limits of the API. docs/limits.md lists them.
namespace allot::server {

// Maximum size of a request or reply. Matches the default receive limit of gRPC clients.
inline constexpr size_t kMaxMessageBytes = 4 << 20;
// Maximum number of items in one Accept, Decline, Release or SetRoles, and of operations in one
// call.
inline constexpr size_t kMaxBatchItems = 10'000;

inline constexpr size_t kDefaultPageSize = 1'000;
inline constexpr size_t kMaxPageSize = 10'000;

inline constexpr std::chrono::minutes kMaxPollWait{5};

inline constexpr size_t kMaxQueuedWhatIfs = 16;

inline constexpr size_t kMaxConcurrentBackups = 2;
// A backup pins the store's history, so the call is cancelled if a write blocks for this long.
inline constexpr std::chrono::minutes kBackupStallTimeout{1};

}  // namespace allot::server
