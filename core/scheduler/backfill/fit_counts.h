#pragma once

#include <cstdint>
#include <utility>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"

#include "allot/core/scheduler/placement/gang_request.h"

namespace allot::core {

// The number of units of each part that fit in each domain, ignoring the other parts. A gang
// without a topology requirement has a single domain.
class FitCounts {
 public:
  explicit FitCounts(const GangRequest& request) : request_(request) {}

  void SetUnitCount(const Agent& agent, uint32_t part, uint32_t unit_count);

  // The domains that fit the required count of every part.
  const absl::btree_set<DomainId>& sufficient_domains() const { return sufficient_domains_; }
  // Whether those domains together fit more units than the gang requires.
  bool HasSurplus() const;

 private:
  const GangRequest& request_;
  absl::flat_hash_map<std::pair<const Agent*, uint32_t>, uint32_t> counts_by_agent_;
  absl::flat_hash_map<DomainId, absl::InlinedVector<uint64_t, 2>> counts_by_domain_;
  absl::btree_set<DomainId> sufficient_domains_;
};

}  // namespace allot::core
