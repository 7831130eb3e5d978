#pragma once

#include <functional>
#include <string>

namespace allot::agent {

// Each callback logs one line. They are called only from the daemon's main thread.
struct Logger {
  std::function<void(const std::string&)> info;
  std::function<void(const std::string&)> warn;
};

}  // namespace allot::agent
