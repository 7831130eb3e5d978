#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"

#include "allot/core/resources/resources.h"
#include "allot/core/state/resource_kind_registry.h"

namespace allot::core {

// The total and free amounts of one resource kind on an agent.
struct AgentResourceEntry {
  // Indivisible resources are summed into one scalar; returns the size of each one.
  Scalar GetIndivisibleSize() const { return size.is_zero() ? total.scalar() : size; }
  // Returns whether any of this entry can be granted now.
  bool IsAvailable() const { return !free.empty() && deficit == nullptr; }
  // Returns whether the total contains `value`, interpreted as a resource of this kind.
  bool Contains(const Value& value) const {
    return total.Contains(value) && (!kind_info->whole || value.scalar() == GetIndivisibleSize());
  }
  bool HasFree(const Value& value) const { return Contains(value) && free.Contains(value); }
  // Appends `value`, which must be part of this entry, to `builder` as one or more resources.
  void AppendTo(Resources::Builder& builder, const Value& value) const {
    if (size.is_zero()) {
      builder.Add(kind_info->kind, value);
      return;
    }
    for (Scalar remaining = value.scalar(); remaining >= size; remaining -= size)
      builder.Add(kind_info->kind, size);
  }
  // Calls `visit` with each name that the entry is accounted under: its resource name and its model
  // name, if any.
  void ForEachName(auto visit) const {
    visit(kind_info->name());
    if (model) visit(*model);
  }
  bool IsCountedUnderName(NameId name) const { return kind_info->name() == name || model == name; }
  void AddTo(ResourceQuantities& sum, Scalar amount) const {
    ForEachName([&](NameId name) { sum[name].amount += amount; });
  }

  InternedResourceKind* kind_info = nullptr;
  // Mount disks of one kind have one entry per size. Zero for all other resources, including
  // volumes and dynamically reserved disks, of which an agent has only one per kind.
  Scalar size;
  Value total;
  Value free;  // A shared volume stays free while it is granted.
  // The granted amount that exceeds the total. Only revocable kinds can have a deficit.
  std::unique_ptr<Value> deficit;
  std::optional<NameId> model;
};

// The unordered entries that are reserved for one role, or that are unreserved.
class ReservationBucket {
 public:
  bool empty() const { return entries_.empty(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

  const AgentResourceEntry* Find(const InternedResourceKind& kind_info, Scalar size) const;
  AgentResourceEntry& Add(InternedResourceKind& kind_info, Scalar size);
  void Erase(const AgentResourceEntry& entry);

 private:
  using Key = std::pair<const InternedResourceKind*, int64_t>;
  static Key MakeKey(const AgentResourceEntry& entry) {
    return {entry.kind_info, entry.size.thousandths()};
  }

  absl::InlinedVector<AgentResourceEntry, 4> entries_;
  std::unique_ptr<absl::flat_hash_map<Key, size_t>> index_;  // Null for a small bucket.
};

// The resources of one agent. Finding, adding and removing an entry are O(1). Entry pointers are
// invalidated by a change of the total and by EraseEmptyEntries().
class AgentResources {
 public:
  using ReservedBuckets = absl::flat_hash_map<Role*, ReservationBucket>;

  const ReservationBucket& unreserved() const { return unreserved_; }
  const ReservedBuckets& reserved() const { return reserved_; }
  size_t entry_count() const { return entry_count_; }
  bool HasFreeResources() const { return free_entry_count_ > 0; }
  bool HasDeficit() const { return deficit_count_ > 0; }
  bool HasVolumes() const { return volume_counts_ != nullptr && !volume_counts_->empty(); }
  bool HasVolume(const RolePath& role, const std::string& id) const;

  // A name such as `gpus/A100`, and the resource that it is a model of.
  struct Model {
    NameId resource{};
    NameRef name;
  };
  const std::vector<Model>& models() const { return models_; }
  std::optional<NameId> FindModel(NameId resource) const {
    const auto it = std::ranges::find(models_, resource, &Model::resource);
    return it == models_.end() ? std::nullopt : std::optional(it->name.id());
  }
  // Returns the previous models.
  std::vector<Model> SetModels(std::vector<Model> models);

  // Returns the entry that `resource` would belong to, or null.
  const AgentResourceEntry* Find(const ResourceKindRegistry& kind_registry,
                                 const Resource& resource) const;

  void ForEachEntry(auto visit) const {
    for (const AgentResourceEntry& entry : unreserved_) visit(entry);
    for (const auto& [role, bucket] : reserved_) {
      for (const AgentResourceEntry& entry : bucket) visit(entry);
    }
  }
  // Visits the entries that `role` can use: its own reservations, then its ancestors', then
  // unreserved entries.
  void ForEachEntryForRole(const Role& role, auto visit) const {
    for (const Role* ancestor = &role; !reserved_.empty() && ancestor != nullptr;
         ancestor = ancestor->parent_role()) {
      const auto bucket = reserved_.find(ancestor);
      if (bucket == reserved_.end()) continue;
      for (const AgentResourceEntry& entry : bucket->second) visit(entry);
    }
    for (const AgentResourceEntry& entry : unreserved_) visit(entry);
  }

  // Returns whether `resources` equals the agent's free resources. Fast check; may return false
  // negatives.
  bool IsEqualToFree(const Resources& resources) const;

  Resources GetTotal() const;
  Resources GetFree() const;
  Resources GetDeficit() const;

  // Adds `resource` to the total and free amounts. Returns its interned kind.
  InternedResourceKind& AddToTotal(ResourceKindRegistry& kind_registry, const Resource& resource);
  // Subtracts `value` from the total. Any part that is not free becomes a deficit.
  void SubtractFromTotal(ResourceKindRegistry& kind_registry, const AgentResourceEntry& entry,
                         const Value& value);

  // Move `value` from free to granted, and back. Both are no-ops for a shared volume. Acquiring a
  // revocable resource that is not free, as when allocations are loaded, creates a deficit.
  void AcquireFreeValue(const AgentResourceEntry& entry, const Value& value);
  void ReleaseValue(const AgentResourceEntry& entry, const Value& value);
  // Erases the entries that have a zero total and whose deficit has been returned.
  void EraseEmptyEntries(ResourceKindRegistry& kind_registry);

 private:
  using VolumeKey = std::pair<RolePath, std::string>;

  // Entries are exposed as const, so that only this class modifies them.
  static AgentResourceEntry& ToMutable(const AgentResourceEntry& entry) {
    return const_cast<AgentResourceEntry&>(entry);
  }
  const ReservationBucket* FindBucket(const InternedResourceKind& kind_info) const;
  void AddFreeValue(AgentResourceEntry& entry, const Value& value);
  void RemoveFreeValue(AgentResourceEntry& entry, const Value& value);
  void EraseEntryIfUnused(ResourceKindRegistry& kind_registry, const AgentResourceEntry& entry);
  void UpdateVolumeCount(const Kind& kind, int delta);

  ReservationBucket unreserved_;
  uint32_t free_entry_count_ = 0;
  uint32_t entry_count_ = 0;
  uint32_t deficit_count_ = 0;
  ReservedBuckets reserved_;
  std::unique_ptr<absl::flat_hash_map<VolumeKey, int>> volume_counts_;
  std::vector<Model> models_;
};

}  // namespace allot::core
