#pragma once

#include <cstdint>
#include <filesystem>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

#include "allot/server/store/store.h"

namespace allot::server {

// Passes the bytes of a backup file to `sink` in chunks of at most 1 MiB, and stops at the first
// error. Commits may run concurrently. Blocks.
absl::Status WriteBackup(Store& store, absl::FunctionRef<absl::Status(absl::string_view)> sink);

// Validates all of `file`, then acquires leadership of `store` and commits the records atomically.
// Fails if the store is not empty or has a leader. Returns the number of records.
absl::StatusOr<uint64_t> RestoreBackup(const std::filesystem::path& file, Store& store);

}  // namespace allot::server
