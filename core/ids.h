#pragma once

#include <chrono>
#include <compare>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

#include "allot/core/base/durations.h"

namespace allot {

// The core reads no clock; the caller passes the time in. Deadlines are persisted, so this is time
// since the Unix epoch, but it must be monotonic within one process.
using Time = std::chrono::sys_time<Duration>;

// A caller-chosen identifier. The allocator validates it when it creates the object.
template <typename Tag>
class Id {
 public:
  Id() = default;
  explicit Id(std::string text) : text_(std::move(text)) {}

  const std::string& str() const { return text_; }
  bool empty() const { return text_.empty(); }

  friend auto operator<=>(const Id&, const Id&) = default;
  template <typename H>
  friend H AbslHashValue(H state, const Id& id) {
    return H::combine(std::move(state), id.text_);
  }

 private:
  std::string text_;
};

using AgentId = Id<struct AgentTag>;
using FrameworkId = Id<struct FrameworkTag>;
using AllocationId = Id<struct AllocationTag>;  // Unique within a framework.
using DemandId = Id<struct DemandTag>;          // Unique within a framework.

// Assigned to each object at creation, in increasing order, and never reused. Zero means none.
enum class Uid : uint64_t {};

// A sequence number in arrival order; lower is earlier. Zero means none.
enum class ArrivalSequence : uint64_t {};

// Identifies a unit's gang and its index in that gang. `gang` is zero for a unit outside any gang.
struct GangMember {
  Uid gang{};
  uint32_t index = 0;

  friend auto operator<=>(const GangMember&, const GangMember&) = default;
};

// Never reused: `term` is unique to each server run, and `serial` counts from 1 within a term.
struct OfferId {
  uint64_t term = 0;
  uint64_t serial = 0;

  // "TERM-SERIAL".
  std::string ToString() const;
  static absl::StatusOr<OfferId> Parse(absl::string_view text);

  friend auto operator<=>(const OfferId&, const OfferId&) = default;
};

// An object's uid and version. `version` starts at 1 and increases when a caller modifies the
// object. In a precondition, a zero field matches any value.
struct ObjectVersion {
  Uid uid{};
  uint64_t version = 0;

  friend bool operator==(const ObjectVersion&, const ObjectVersion&) = default;
};

}  // namespace allot
