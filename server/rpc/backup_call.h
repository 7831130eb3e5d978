#pragma once

#include "absl/status/status.h"

namespace allot::server {

class Call;
class Engine;
class Store;

// Streams a backup of `store` with flow control, and returns the final status for `call`. Blocks.
absl::Status SendBackup(Call& call, Store& store, const Engine& engine);

}  // namespace allot::server
