#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/numeric/int128.h"
#include "absl/strings/string_view.h"

#include "allot/core/config/options.h"
#include "allot/core/resources/value.h"

namespace allot::core {

// An interned resource name. Ids are dense, and are reused after their name is released.
enum class NameId : uint32_t {};

// An unordered map of rows keyed by their `name` field. It is almost always small, so lookup is a
// linear search.
template <typename Row, size_t kInlineCapacity = 4>
class ResourceNameMap {
 public:
  bool empty() const { return rows_.empty(); }
  auto begin() const { return rows_.begin(); }
  auto end() const { return rows_.end(); }
  auto begin() { return rows_.begin(); }
  auto end() { return rows_.end(); }
  size_t size() const { return rows_.size(); }
  void clear() { rows_.clear(); }

  const Row* Find(NameId name) const {
    for (const Row& row : rows_) {
      if (row.name == name) return &row;
    }
    return nullptr;
  }

  // Returns a default-initialized row if `name` is absent.
  Row Get(NameId name) const {
    const Row* row = Find(name);
    return row != nullptr ? *row : Row{name};
  }

  Row& operator[](NameId name) {
    for (Row& row : rows_) {
      if (row.name == name) return row;
    }
    return rows_.emplace_back(Row{name});
  }

  void Erase(Row& row) {
    row = rows_.back();
    rows_.pop_back();
  }
  void EraseIf(auto predicate) {
    rows_.erase(std::remove_if(rows_.begin(), rows_.end(), predicate), rows_.end());
  }

 private:
  absl::InlinedVector<Row, kInlineCapacity> rows_;
};

struct NamedAmount {
  NameId name{};
  Scalar amount;
};

// Quantities over interned names.
using ResourceQuantities = ResourceNameMap<NamedAmount>;

// Adds `amount` to `sums[key]`, and erases the entry if the result is zero.
template <typename Map>
void AddToSum(Map& sums, const typename Map::key_type& key, Scalar amount) {
  const auto sum = sums.try_emplace(key).first;
  sum->second += amount;
  if (sum->second.is_zero()) sums.erase(sum);
}

// Returns `amount` times `factor`, saturating just above kMaxTotal.
inline Scalar MultiplySaturating(Scalar amount, uint64_t factor) {
  const absl::int128 product = absl::int128(amount.thousandths()) * factor;
  return product > kMaxTotal.thousandths() ? kMaxTotal + Scalar::FromUnits(1)
                                           : Scalar::FromThousandths(static_cast<int64_t>(product));
}

// The components of a model name such as `gpus/A100`.
struct ModelName {
  std::string resource;
  std::string attribute;
  std::string model;
};

std::optional<ModelName> ParseModelName(const Options& options, absl::string_view name);

class ResourceNameTable;

// An RAII reference that keeps a resource name interned.
class NameRef {
 public:
  NameRef(ResourceNameTable& names, absl::string_view text);
  NameRef(NameRef&& other) noexcept
      : names_(std::exchange(other.names_, nullptr)), id_(other.id_) {}
  NameRef& operator=(NameRef&& other) noexcept {
    std::swap(names_, other.names_);
    std::swap(id_, other.id_);
    return *this;
  }
  ~NameRef();

  NameId id() const { return id_; }

 private:
  ResourceNameTable* names_;
  NameId id_;
};

// Interns the resource names in use, and stores the cluster total of each.
class ResourceNameTable {
 public:
  struct Entry {
    Scalar GetTotal() const { return regular + revocable; }
    // Returns the quota limit of the root role.
    Scalar GetGrantable() const { return regular - drained; }
    // Returns whether the resource counts in shares and quota.
    bool IsCounted() const { return kind_count == 0 || type == ValueType::kScalar || counts_items; }

    Scalar regular;
    Scalar revocable;
    Scalar drained;  // The pooled part of `regular` that is free on drained agents.
    // The largest amount that any agent has ever had. A headroom of at least this amount trims no
    // grant.
    Scalar max_per_agent;
    bool counts_for_fairness = true;
    bool scarce = false;
    bool counts_items = false;
    // The two resource names that placement treats specially.
    bool is_cpus = false;
    bool is_gpus = false;
    // The value type; valid while `kind_count` is positive.
    ValueType type = ValueType::kScalar;
    size_t kind_count = 0;
    size_t quota_count = 0;  // The number of guarantees and limits on this name.
    size_t reference_count = 0;
    std::string text;
    // For a model name such as `gpus/A100`, the id of `gpus`. See Options::count_by.
    std::optional<NameId> base_resource;
    std::vector<NameId> models;
  };

  explicit ResourceNameTable(const Options& options) : options_(options) {}

  size_t size() const { return ids_.size(); }
  Entry& operator[](NameId id) { return entries_[static_cast<size_t>(id)]; }
  const Entry& operator[](NameId id) const { return entries_[static_cast<size_t>(id)]; }
  const Entry* Find(absl::string_view text) const;
  // Maps each name to its id; unordered.
  const absl::flat_hash_map<std::string, NameId>& ids() const { return ids_; }

 private:
  friend class NameRef;

  NameId Acquire(absl::string_view text);
  void Release(NameId id);

  const Options& options_;
  std::vector<Entry> entries_;
  absl::flat_hash_map<std::string, NameId> ids_;
  // The lowest id is reused first, because only low ids have their own bit in SubtreeFlags.
  std::set<NameId> free_ids_;
};

}  // namespace allot::core
