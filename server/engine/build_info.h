#pragma once

namespace allot::server {

// Returns the release version, such as "0.1.0".
const char* GetVersion();

}  // namespace allot::server
