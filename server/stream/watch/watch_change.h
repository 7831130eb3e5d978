#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <variant>

#include "allot/core/views.h"
#include "allot/server/base/size_estimate.h"
#include "allot/server/base/types.h"

namespace allot::server {

// The order matches both the snapshot order and the alternatives of WatchedObject.
enum class ObjectKind : uint8_t { kAgent, kRole, kFramework, kDemand, kAllocation };
inline constexpr size_t kObjectKindCount = 5;

class ObjectKindSet {
 public:
  bool Contains(ObjectKind kind) const { return bits_.test(static_cast<size_t>(kind)); }
  void Insert(ObjectKind kind) { bits_.set(static_cast<size_t>(kind)); }
  uint64_t ToBitmask() const { return bits_.to_ullong(); }

 private:
  std::bitset<kObjectKindCount> bits_;
};

// An immutable view, shared by the log and all watchers.
using WatchedObject =
    std::variant<std::shared_ptr<const AgentView>, std::shared_ptr<const RoleView>,
                 std::shared_ptr<const FrameworkView>, std::shared_ptr<const DemandView>,
                 std::shared_ptr<const AllocationView>>;

inline ObjectKind GetObjectKind(const WatchedObject& object) {
  return static_cast<ObjectKind>(object.index());
}

inline size_t EstimateSize(const WatchedObject& object) {
  return std::visit([](const auto& view) { return EstimateSize(*view); }, object);
}

// One event of a watch stream.
struct WatchChange {
  enum class Type : uint8_t { kSnapshotBegin, kSnapshotEnd, kSet, kRemoved };

  Type type = Type::kSet;
  Revision revision = 0;
  WatchedObject object;  // Set only for kSet and kRemoved.
};

}  // namespace allot::server
