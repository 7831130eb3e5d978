#include "allot/core/scheduler/placement/available_resources.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "allot/core/resources/devices.h"

namespace allot::core {
namespace {

// The order in which a unit consumes entries, within each reservation bucket that its role can use.
enum class ResourceSourceOrder : uint8_t { kDivisible, kWhole, kRevocable };

ResourceSourceOrder GetSourceOrder(const InternedResourceKind& info) {
  if (info.revocable) return ResourceSourceOrder::kRevocable;
  return info.whole ? ResourceSourceOrder::kWhole : ResourceSourceOrder::kDivisible;
}

Value IntersectValues(Value value, const Value& other) {
  Value difference = value;
  difference.Remove(other);
  value.Remove(difference);
  return value;
}

// Selects the resources of one unit, slice by slice. Each method selects the available amount, even
// if the unit requires more.
class ResourceSelector {
 public:
  ResourceSelector(const ResourceKindRegistry& kind_registry, const UnitRequest& request,
                   const AvailableResources& available, SelectionOptions options,
                   ResourceSlices& slices)
      : kind_registry_(kind_registry),
        request_(request),
        available_(available),
        options_(options),
        slices_(slices) {}

  // Returns whether all of `resource` was available.
  bool SelectNamedResource(const Resource& resource) {
    if (resource.kind.marks().empty()) return SelectItems(resource);
    const AgentResourceEntry* entry = available_.agent().resources.Find(kind_registry_, resource);
    if (entry == nullptr || !entry->Contains(resource.value)) return false;
    Value selected = IntersectValues(resource.value, GetRemainingValue(*entry));
    const bool is_complete =
        selected == resource.value && selected.GetAmount() <= GetEntryHeadroom(*entry);
    if (!selected.empty()) slices_.push_back({entry, std::move(selected)});
    return is_complete;
  }

  // Returns the amount that could not be selected.
  Scalar SelectPlainAmount(NameId name, Scalar missing) {
    bool has_devices = false;
    ForEachSource([&](const AgentResourceEntry& entry) {
      if (entry.kind_info->name() != name) return true;
      has_devices = entry.kind_info->device;
      if (has_devices) return false;
      Value selected = SelectFromEntry(entry, missing);
      if (selected.empty()) return true;
      missing -= selected.GetAmount();
      slices_.push_back({&entry, std::move(selected)});
      return missing.is_positive();
    });
    return has_devices ? SelectDevices(name, missing) : std::max(missing, Scalar());
  }

 private:
  struct Device {
    // Among equally full devices, prefers one that is busy now, since a hold on that device leaves
    // fewer resources idle.
    auto GetSortKey() const { return std::tuple(bucket_index, remaining, entry->free.scalar()); }

    const AgentResourceEntry* entry = nullptr;
    Scalar remaining;
    int bucket_index = 0;  // Reservation bucket, numbered in ForEachSource() order.
  };

  // Returns the devices of `name` that have a remaining amount, in selection order.
  absl::InlinedVector<Device, 8> ListDevices(NameId name) const {
    absl::InlinedVector<Device, 8> devices;
    ForEachSource([&](const AgentResourceEntry& entry) {
      const Scalar remaining =
          entry.kind_info->name() == name ? GetRemainingValue(entry).scalar() : Scalar();
      if (remaining.is_zero()) return true;
      const InternedResourceKind& last =
          devices.empty() ? *entry.kind_info : *devices.back().entry->kind_info;
      const bool is_same_bucket = last.reserved_for == entry.kind_info->reserved_for &&
                                  last.revocable == entry.kind_info->revocable;
      const int bucket_index = devices.empty() ? 0 : devices.back().bucket_index;
      devices.push_back({&entry, remaining, is_same_bucket ? bucket_index : bucket_index + 1});
      return true;
    });
    std::ranges::sort(devices, [](const Device& a, const Device& b) {
      if (a.GetSortKey() != b.GetSortKey()) return a.GetSortKey() < b.GetSortKey();
      return IsLessInNaturalOrder(a.entry->kind_info->kind.spec().device,
                                  b.entry->kind_info->kind.spec().device);
    });
    return devices;
  }

  // Returns the amount that could not be selected. If that is positive, selects the remainder of
  // every device, because any of them may become free first.
  Scalar SelectDevices(NameId name, Scalar amount) {
    absl::InlinedVector<Device, 8> devices = ListDevices(name);
    const Scalar increment = std::min(amount, kWholeDevice);
    Scalar missing = amount;
    Scalar largest_fragment;
    for (Device& device : devices) {
      if (device.remaining < increment)
        largest_fragment = std::max(largest_fragment, device.remaining);
      if (!IsValidDeviceAmount(amount) ||
          std::min(device.remaining, GetEntryHeadroom(*device.entry)) < increment)
        continue;
      slices_.push_back({device.entry, increment});
      device.remaining -= increment;
      missing -= increment;
      if (missing.is_zero()) return missing;
    }
    for (const Device& device : devices) {
      if (device.remaining.is_positive()) slices_.push_back({device.entry, device.remaining});
    }
    return amount < kWholeDevice ? amount - largest_fragment : missing;
  }

  // Selects specific items without marks, which may come from any entry that the role can use.
  bool SelectItems(const Resource& resource) {
    Value missing = resource.value;
    ForEachSource([&](const AgentResourceEntry& entry) {
      if (!entry.kind_info->kind.HasSameName(resource.kind) || entry.total.type() != missing.type())
        return true;
      Value selected = IntersectValues(missing, GetRemainingValue(entry));
      if (selected.empty() || selected.GetAmount() > GetEntryHeadroom(entry)) return true;
      missing.Remove(selected);
      slices_.push_back({&entry, std::move(selected)});
      return !missing.empty();
    });
    return missing.empty();
  }

  // Calls `visit` for each usable entry, in selection order, until it returns false.
  void ForEachSource(auto visit) const {
    using enum ResourceSourceOrder;
    bool should_continue = true;
    for (const ResourceSourceOrder source : options_.pool_last
                                                ? std::array{kRevocable, kDivisible, kWhole}
                                                : std::array{kDivisible, kWhole, kRevocable}) {
      available_.agent().resources.ForEachEntryForRole(
          *request_.role, [&](const AgentResourceEntry& entry) {
            if (should_continue && GetSourceOrder(*entry.kind_info) == source &&
                request_.CanSelectFrom(entry))
              should_continue = visit(entry);
          });
      if (!should_continue) return;
    }
  }

  // Returns the smallest part of `entry` that covers `missing`, limited by the headroom. Items and
  // whole entries are indivisible.
  Value SelectFromEntry(const AgentResourceEntry& entry, Scalar missing) const {
    const Value remaining = GetRemainingValue(entry);
    const Scalar headroom = GetEntryHeadroom(entry);
    if (remaining.is_scalar() && !entry.kind_info->whole)
      return remaining.TruncateTo(std::min(missing, headroom));
    const Scalar increment =
        entry.kind_info->whole ? entry.GetIndivisibleSize() : Scalar::FromUnits(1);
    const int64_t required_count =
        (missing.thousandths() + increment.thousandths() - 1) / increment.thousandths();
    return remaining.TruncateTo(
        increment * std::min(required_count, headroom.thousandths() / increment.thousandths()));
  }

  Value GetRemainingValue(const AgentResourceEntry& entry) const {
    Value remaining = available_.GetValue(entry);
    for (const ResourceSlice& slice : slices_) {
      if (slice.entry == &entry) remaining.Remove(slice.value);
    }
    return remaining;
  }

  Scalar GetEntryHeadroom(const AgentResourceEntry& entry) const {
    Scalar min_headroom = Scalar::Unbounded();
    if (options_.headroom == nullptr || !entry.kind_info->pooled) return min_headroom;
    entry.ForEachName([&](NameId name) {
      if (const NamedAmount* headroom = options_.headroom->Find(name)) {
        min_headroom = std::min(min_headroom,
                                headroom->amount - SumPooledQuantities(slices_).Get(name).amount);
      }
    });
    return std::max(Scalar(), min_headroom);
  }

  const ResourceKindRegistry& kind_registry_;
  const UnitRequest& request_;
  const AvailableResources& available_;
  SelectionOptions options_;
  ResourceSlices& slices_;
};

}  // namespace

ResourceQuantities AvailableResources::GetAmounts() const {
  ResourceQuantities amounts;
  agent_->resources.ForEachEntry([&](const AgentResourceEntry& entry) {
    const Scalar amount = GetValue(entry).GetAmount();
    if (amount.is_positive()) amounts[entry.kind_info->name()].amount += amount;
  });
  return amounts;
}

Scalar AvailableResources::GetUsableAmount(const UnitRequest& request, NameId name) const {
  Scalar usable;
  agent_->resources.ForEachEntryForRole(*request.role, [&](const AgentResourceEntry& entry) {
    if (entry.IsCountedUnderName(name) && request.CanSelectFrom(entry))
      usable += GetValue(entry).GetAmount();
  });
  return usable;
}

bool AvailableResources::Contains(const ResourceSlices& slices) const {
  AvailableResources remaining = *this;
  return std::ranges::all_of(slices, [&](const ResourceSlice& slice) {
    const bool is_contained = remaining.GetValue(*slice.entry).Contains(slice.value);
    remaining.Subtract({slice});
    return is_contained;
  });
}

void AvailableResources::Subtract(const ResourceSlices& slices) {
  for (const ResourceSlice& slice : slices) {
    if (!slice.entry->kind_info->shared) GetMutableValue(*slice.entry).Remove(slice.value);
  }
}

void AvailableResources::Add(const ResourceSlices& slices) {
  for (const ResourceSlice& slice : slices) {
    if (!slice.entry->kind_info->shared) GetMutableValue(*slice.entry).Add(slice.value);
  }
}

void AvailableResources::ClampTo(const AvailableResources& surplus, const UnitRequest& request) {
  for (const auto& [entry, remaining] : surplus.modified_entries_) {
    const bool has_named_items =
        !remaining.is_scalar() &&
        std::ranges::any_of(request.unit.named, [&, entry = entry](const Resource& resource) {
          return resource.kind.HasSameName(entry->kind_info->kind);
        });
    Value& value = GetMutableValue(*entry);
    value = has_named_items ? IntersectValues(value, remaining)
                            : value.TruncateTo(remaining.GetAmount());
  }
}

Value& AvailableResources::GetMutableValue(const AgentResourceEntry& entry) {
  ResourceSlice* slice = std::ranges::find(modified_entries_, &entry, &ResourceSlice::entry);
  return slice != modified_entries_.end()
             ? slice->value
             : modified_entries_.emplace_back(&entry, entry.*base_).value;
}

SelectionResult SelectUnitResources(const ResourceKindRegistry& kind_registry,
                                    const UnitRequest& request, const AvailableResources& available,
                                    SelectionOptions options) {
  SelectionResult selection;
  ResourceSelector selector(kind_registry, request, available, options, selection.slices);
  for (const Resource& resource : request.unit.named) {
    if (selector.SelectNamedResource(resource)) continue;
    selection.missing_resource = &resource;
    return selection;
  }
  for (const auto& [name, amount] : request.unit.plain) {
    const Scalar missing = selector.SelectPlainAmount(name, amount);
    if (missing.is_zero()) continue;
    selection.missing_name = name;
    selection.available_amount = amount - missing;
    break;
  }
  return selection;
}

uint32_t CountFittingUnits(const ResourceKindRegistry& kind_registry, const UnitRequest& request,
                           AvailableResources available, uint32_t max_count) {
  uint32_t unit_count = 0;
  while (unit_count < max_count) {
    const SelectionResult selection = SelectUnitResources(kind_registry, request, available);
    if (!selection.IsComplete()) break;
    if (++unit_count < max_count) available.Subtract(selection.slices);
  }
  return unit_count;
}

void SubtractUnits(const ResourceKindRegistry& kind_registry, const UnitRequest& request,
                   uint32_t unit_count, AvailableResources& available) {
  for (; unit_count > 0; --unit_count) {
    ResourceSlices slices;
    ResourceSelector selector(kind_registry, request, available, {}, slices);
    for (const Resource& resource : request.unit.named) selector.SelectNamedResource(resource);
    for (const auto& [name, amount] : request.unit.plain) selector.SelectPlainAmount(name, amount);
    if (slices.empty()) return;
    available.Subtract(slices);
  }
}

bool IsResourceInsufficient(const ClusterState& state, const UnitRequest& request,
                            const AvailableResources& available, NameId name) {
  ResourceSlices slices;
  ResourceSelector selector(state.kind_registry(), request, available, {}, slices);
  for (const Resource& resource : request.unit.named) {
    if (resource.kind.name() == state.resource_names()[name].text &&
        !selector.SelectNamedResource(resource))
      return true;
  }
  const NamedAmount* plain = request.unit.plain.Find(name);
  return plain != nullptr && selector.SelectPlainAmount(name, plain->amount).is_positive();
}

}  // namespace allot::core
