#pragma once

#include "absl/status/status.h"

#include "allot/server/allotd/settings.h"

namespace allot::server {

// Builds the server and runs it until SIGTERM, SIGINT or a fatal error. Must be called before any
// other thread is started.
absl::Status RunDaemon(const Settings& settings);

// Loads the backup `settings.restore` into the store.
absl::Status RunRestore(const Settings& settings);

}  // namespace allot::server
