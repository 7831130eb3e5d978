#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"

#include "allot/core/state/objects.h"

namespace allot::core {

// Indexes offers and allocations by gang. A gang exists while it has a member.
class GangTable {
 public:
  const auto& by_uid() const { return by_uid_; }
  bool Contains(Uid gang) const { return by_uid_.contains(gang); }

  // Returns the members in no particular order, or none if `gang` does not exist. The result is
  // invalidated by the next change to the table.
  std::span<ResourceGrant* const> GetMembers(Uid gang) const {
    const auto it = by_uid_.find(gang);
    return it == by_uid_.end() ? std::span<ResourceGrant* const>() : it->second;
  }

  // Both are no-ops if `unit` is not in a gang.
  void AddMember(ResourceGrant& unit) {
    if (unit.GetGangMember().gang != Uid{}) by_uid_[unit.GetGangMember().gang].push_back(&unit);
  }
  void RemoveMember(const ResourceGrant& unit) {
    if (unit.GetGangMember().gang == Uid{}) return;
    const auto gang = by_uid_.find(unit.GetGangMember().gang);
    std::vector<ResourceGrant*>& members = gang->second;
    *std::ranges::find(members, &unit) = members.back();
    members.pop_back();
    if (members.empty()) by_uid_.erase(gang);
  }

 private:
  absl::flat_hash_map<Uid, std::vector<ResourceGrant*>> by_uid_;
};

}  // namespace allot::core
