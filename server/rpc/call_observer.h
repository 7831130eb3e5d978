#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"

#include "allot/core/ids.h"

namespace allot::server {

// Returns the names of the service's methods, such as "AddAgent".
std::vector<std::string> GetMethodNames();

class CallObserver {
 public:
  virtual ~CallObserver() = default;

  // `method_index` is an index into GetMethodNames(). Called on any thread; must return quickly.
  virtual void OnCallFinished(int method_index, absl::StatusCode code, Duration elapsed) = 0;
};

}  // namespace allot::server
