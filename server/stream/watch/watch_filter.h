#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "allot/server/stream/watch/watch_change.h"

namespace allot::server {

// Selects the objects that a watcher requested and is authorized to see. Each field applies only to
// the object kinds that have the corresponding property.
struct WatchFilter {
  // `framework_owner` is the owner of the object's framework, if the object has one.
  bool Matches(const WatchedObject& object, const std::string& framework_owner) const;
  // Returns the owner that allocations must have, or nullopt if any owner matches.
  std::optional<std::string> GetAllocationOwnerFilter() const {
    return has_agent_access ? std::nullopt : owner;
  }
  uint64_t ComputeFingerprint() const;

  ObjectKindSet kinds;
  FrameworkId framework;
  AgentId agent;
  std::optional<RolePath> role;
  // If set, only this principal's frameworks, demands and allocations match.
  std::optional<std::string> owner;
  bool has_agent_access = false;  // Allocations on `agent` match regardless of `owner`.
};

}  // namespace allot::server
