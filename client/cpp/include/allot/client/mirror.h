#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "allot/v1/watch.pb.h"

namespace allot::client {

// A local cache of the objects in a watch stream.
struct Mirror {
  using FrameworkAndId = std::pair<std::string, std::string>;

  // Call with every message of one watch stream, in order.
  void Apply(const v1::WatchResponse& message);

  std::map<std::string, v1::Agent> agents;
  std::map<std::string, v1::Role> roles;
  std::map<std::string, v1::Framework> frameworks;
  std::map<FrameworkAndId, v1::Demand> demands;
  std::map<FrameworkAndId, v1::Allocation> allocations;

  // Copied from the last WatchResponse received from a server.
  uint64_t revision = 0;
  bool consistent = false;
  bool settled = false;
};

}  // namespace allot::client
