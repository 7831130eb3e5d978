#include "allot/core/state/agent_resources.h"

namespace allot::core {
namespace {

constexpr size_t kMaxLinearSearchEntries = 16;

Scalar GetEntrySize(const InternedResourceKind& kind_info, const Value& value) {
  return kind_info.whole && !kind_info.kind.converted() ? value.scalar() : Scalar();
}

Resources CollectEntryValues(const AgentResources& agent_resources, auto get_value) {
  Resources::Builder builder;
  agent_resources.ForEachEntry([&](const AgentResourceEntry& entry) {
    if (const Value* value = get_value(entry)) entry.AppendTo(builder, *value);
  });
  return std::move(builder).Build();
}

}  // namespace

const AgentResourceEntry* ReservationBucket::Find(const InternedResourceKind& kind_info,
                                                  Scalar size) const {
  if (index_ != nullptr) {
    const auto it = index_->find(Key(&kind_info, size.thousandths()));
    return it == index_->end() ? nullptr : &entries_[it->second];
  }
  for (const AgentResourceEntry& entry : entries_) {
    if (entry.kind_info == &kind_info && entry.size == size) return &entry;
  }
  return nullptr;
}

AgentResourceEntry& ReservationBucket::Add(InternedResourceKind& kind_info, Scalar size) {
  const Value empty_value = Value::MakeEmpty(kind_info.kind.type());
  AgentResourceEntry& entry = entries_.emplace_back(&kind_info, size, empty_value, empty_value);
  if (index_ != nullptr) {
    index_->emplace(MakeKey(entry), entries_.size() - 1);
  } else if (entries_.size() > kMaxLinearSearchEntries) {
    index_ = std::make_unique<absl::flat_hash_map<Key, size_t>>();
    for (size_t i = 0; i < entries_.size(); ++i) index_->emplace(MakeKey(entries_[i]), i);
  }
  return entry;
}

void ReservationBucket::Erase(const AgentResourceEntry& entry) {
  const auto erased_index = static_cast<size_t>(&entry - entries_.data());
  if (index_ != nullptr) {
    (*index_)[MakeKey(entries_.back())] = erased_index;
    index_->erase(MakeKey(entry));
  }
  if (erased_index + 1 < entries_.size()) entries_[erased_index] = std::move(entries_.back());
  entries_.pop_back();
}

bool AgentResources::HasVolume(const RolePath& role, const std::string& id) const {
  return volume_counts_ != nullptr && volume_counts_->contains(VolumeKey(role, id));
}

std::vector<AgentResources::Model> AgentResources::SetModels(std::vector<Model> models) {
  models_.swap(models);
  ForEachEntry([&](const AgentResourceEntry& entry) {
    ToMutable(entry).model = FindModel(entry.kind_info->name());
  });
  return models;
}

const ReservationBucket* AgentResources::FindBucket(const InternedResourceKind& kind_info) const {
  if (kind_info.reserved_for == nullptr) return &unreserved_;
  const auto it = reserved_.find(kind_info.reserved_for);
  return it == reserved_.end() ? nullptr : &it->second;
}

const AgentResourceEntry* AgentResources::Find(const ResourceKindRegistry& kind_registry,
                                               const Resource& resource) const {
  const InternedResourceKind* kind_info = kind_registry.Find(resource.kind);
  const ReservationBucket* bucket = kind_info == nullptr ? nullptr : FindBucket(*kind_info);
  return bucket == nullptr ? nullptr
                           : bucket->Find(*kind_info, GetEntrySize(*kind_info, resource.value));
}

bool AgentResources::IsEqualToFree(const Resources& resources) const {
  if (free_entry_count_ != resources.size() || HasDeficit()) return false;
  const Resource* resource = resources.begin();
  for (const AgentResourceEntry& entry : unreserved_) {
    if (entry.free.empty()) continue;
    if (entry.kind_info->kind != resource->kind || entry.free != resource->value) return false;
    ++resource;
  }
  return resource == resources.end();
}

Resources AgentResources::GetTotal() const {
  return CollectEntryValues(*this, [](const AgentResourceEntry& entry) { return &entry.total; });
}

Resources AgentResources::GetFree() const {
  return CollectEntryValues(*this, [](const AgentResourceEntry& entry) { return &entry.free; });
}

Resources AgentResources::GetDeficit() const {
  if (!HasDeficit()) return {};
  return CollectEntryValues(*this,
                            [](const AgentResourceEntry& entry) { return entry.deficit.get(); });
}

InternedResourceKind& AgentResources::AddToTotal(ResourceKindRegistry& kind_registry,
                                                 const Resource& resource) {
  InternedResourceKind& kind_info = kind_registry.Acquire(resource.kind);
  ReservationBucket& bucket =
      kind_info.reserved_for == nullptr ? unreserved_ : reserved_[kind_info.reserved_for];
  const Scalar size = GetEntrySize(kind_info, resource.value);
  const AgentResourceEntry* entry = bucket.Find(kind_info, size);
  if (entry == nullptr) {
    entry = &bucket.Add(kind_info, size);
    ToMutable(*entry).model = FindModel(kind_info.name());
    ++entry_count_;
    UpdateVolumeCount(kind_info.kind, 1);
  } else {
    kind_registry.Release(kind_info);
  }
  ToMutable(*entry).total.Add(resource.value);
  AddFreeValue(ToMutable(*entry), resource.value);
  return kind_info;
}

void AgentResources::SubtractFromTotal(ResourceKindRegistry& kind_registry,
                                       const AgentResourceEntry& entry, const Value& value) {
  RemoveFreeValue(ToMutable(entry), value);
  ToMutable(entry).total.Remove(value);
  EraseEntryIfUnused(kind_registry, entry);
}

void AgentResources::AcquireFreeValue(const AgentResourceEntry& entry, const Value& value) {
  if (!entry.kind_info->shared) RemoveFreeValue(ToMutable(entry), value);
}

void AgentResources::ReleaseValue(const AgentResourceEntry& entry, const Value& value) {
  if (!entry.kind_info->shared) AddFreeValue(ToMutable(entry), value);
}

void AgentResources::EraseEmptyEntries(ResourceKindRegistry& kind_registry) {
  std::vector<Resource> empty_entries;
  ForEachEntry([&](const AgentResourceEntry& entry) {
    if (entry.total.empty() && entry.deficit == nullptr)
      empty_entries.push_back({entry.kind_info->kind, entry.size});
  });
  for (const Resource& key : empty_entries)
    EraseEntryIfUnused(kind_registry, *Find(kind_registry, key));
}

void AgentResources::RemoveFreeValue(AgentResourceEntry& entry, const Value& value) {
  if (entry.kind_info->revocable && !entry.free.Contains(value)) {
    Value missing = value;
    missing.Remove(entry.free);
    if (entry.deficit == nullptr) {
      entry.deficit = std::make_unique<Value>(std::move(missing));
      ++deficit_count_;
    } else {
      entry.deficit->Add(missing);
    }
  }
  if (entry.free.empty()) return;
  entry.free.Remove(value);
  if (entry.free.empty()) --free_entry_count_;
}

// `value` first reduces the deficit; only the surplus becomes free.
void AgentResources::AddFreeValue(AgentResourceEntry& entry, const Value& value) {
  const bool had_free = !entry.free.empty();
  if (entry.deficit == nullptr) {
    entry.free.Add(value);
  } else {
    Value surplus = value;
    surplus.Remove(*entry.deficit);
    entry.free.Add(surplus);
    entry.deficit->Remove(value);
    if (entry.deficit->empty()) {
      entry.deficit.reset();
      --deficit_count_;
    }
  }
  if (!had_free && !entry.free.empty()) ++free_entry_count_;
}

void AgentResources::EraseEntryIfUnused(ResourceKindRegistry& kind_registry,
                                        const AgentResourceEntry& entry) {
  if (!entry.total.empty() || entry.deficit != nullptr) return;
  InternedResourceKind& kind_info = *entry.kind_info;
  if (kind_info.reserved_for == nullptr) {
    unreserved_.Erase(entry);
  } else {
    const auto bucket = reserved_.find(kind_info.reserved_for);
    bucket->second.Erase(entry);
    if (bucket->second.empty()) reserved_.erase(bucket);
  }
  --entry_count_;
  UpdateVolumeCount(kind_info.kind, -1);
  kind_registry.Release(kind_info);
}

// A count is needed because a conversion adds a volume's new form before it removes the old one.
void AgentResources::UpdateVolumeCount(const Kind& kind, int delta) {
  if (!kind.converted() || !kind.spec().volume) return;
  if (volume_counts_ == nullptr)
    volume_counts_ = std::make_unique<absl::flat_hash_map<VolumeKey, int>>();
  const VolumeKey key(kind.reserved_for(), kind.spec().volume->id);
  int& count = (*volume_counts_)[key];
  count += delta;
  if (count == 0) volume_counts_->erase(key);
}

}  // namespace allot::core
