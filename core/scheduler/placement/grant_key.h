#pragma once

#include <compare>
#include <cstdint>

#include "allot/core/state/cluster_state.h"

namespace allot::core {

// A stable reference to an offer or allocation, which may have ended by the time of the lookup.
struct GrantKey {
  static GrantKey FromGrant(const ResourceGrant& grant) {
    return {grant.grant_state,
            grant.grant_state == GrantState::kOffered
                ? static_cast<const Offer&>(grant).serial
                : static_cast<uint64_t>(static_cast<const Allocation&>(grant).object_version.uid)};
  }

  // Returns null if the grant has ended.
  ResourceGrant* FindGrant(const ClusterState& state) const {
    if (grant_state == GrantState::kOffered) return state.offers().Find(number);
    return state.allocations().Find(Uid{number});
  }

  GrantState grant_state = GrantState::kOffered;
  uint64_t number = 0;  // An offer serial or an allocation uid.

  friend auto operator<=>(const GrantKey&, const GrantKey&) = default;
};

}  // namespace allot::core
