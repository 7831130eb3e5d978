#pragma once

#include <cstdint>

namespace allot::server {

// Counter of durable changes. It keeps increasing across restarts.
using Revision = uint64_t;

// Identifies the client that a task runs for. Clients get equal shares of the writer's time.
enum class ClientId : uint64_t {};

}  // namespace allot::server
