#pragma once

#include <utility>

#include "absl/container/flat_hash_map.h"

#include "allot/core/state/cluster_state.h"

namespace allot::core {

// Quota accounting with hypothetical changes in consumption applied on top of the cluster state.
class QuotaOverlay {
 public:
  // Whether a lending role's effective guarantee is fixed at its current value, or tracks its
  // hypothetical consumption.
  enum class LendingMode : uint8_t { kFixed, kTracksConsumption };

  explicit QuotaOverlay(const ClusterState& state, LendingMode lending = LendingMode::kFixed)
      : state_(&state), lending_(lending) {}

  // `role` must not be destroyed while the amounts added for it have a nonzero sum.
  void Add(const Role& role, NameId name, Scalar amount);
  void Add(const Role& role, const ResourceQuantities& amounts, int sign) {
    for (const auto& [name, amount] : amounts) Add(role, name, amount * sign);
  }
  // Call between any change in the cluster state and the next GetRow().
  void Rebase();

  QuotaEntry GetRow(const Role& role, NameId name) const;

 private:
  using Key = std::pair<const Role*, NameId>;
  struct Difference {
    Scalar consumed;
    Scalar used;
  };

  void PropagateToAncestors(const Role& role, NameId name, Scalar amount);

  QuotaEntry ApplyDifference(const Role& role, QuotaEntry row, const Difference& difference) const;

  const ClusterState* state_;
  LendingMode lending_;
  absl::flat_hash_map<Key, Scalar> own_amounts_;
  absl::flat_hash_map<Key, Difference> differences_;
};

}  // namespace allot::core
