#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "allot/core/scheduler/placement/gang_request.h"
#include "allot/core/scheduler/placement/quota_overlay.h"

namespace allot::core {

// The resources that a gang may claim under the guarantees of its role and its ancestors.
struct Entitlement {
  struct UnmetGuarantee {
    NameId name{};
    // The lowest role whose unmet guarantee, plus those below it on the gang's path, covers the
    // gang's whole amount of `name`.
    const Role* role = nullptr;

    friend bool operator==(const UnmetGuarantee&, const UnmetGuarantee&) = default;
  };

  std::vector<NameId> ListOwedNames() const;

  std::vector<UnmetGuarantee> unmet_guarantees;  // Never empty.
  // The lowest role in `unmet_guarantees`. Grants in its subtree are never victims.
  const Role* claimant = nullptr;
  // Names that are guaranteed but not owed in full. The gang may use their free amounts, but not
  // preempt for them.
  std::vector<NameId> free_only;

  friend bool operator==(const Entitlement&, const Entitlement&) = default;
};

// Returns the rows of `quota` for a headroom computation, as they would be if the lending roles on
// the requester's path recalled their loans for `gang_count` gangs that each require `gang_amount`.
// Call operator() once for each role, from the requester's role to the root.
class RecalledQuotaRows {
 public:
  RecalledQuotaRows(const QuotaOverlay& quota, NameId name, Scalar gang_amount,
                    uint32_t gang_count = 1)
      : quota_(quota), name_(name), gang_amount_(gang_amount), gang_count_(gang_count) {}

  QuotaEntry operator()(const Role& role);

 private:
  const QuotaOverlay& quota_;
  NameId name_;
  Scalar gang_amount_;
  uint32_t gang_count_;
  Scalar committed_increase_;  // At the previously visited role.
};

// Returns the entitlement of `gang_count` gangs together under the usage in `claimed_quota`, or
// nullopt if they are owed no resource in full.
std::optional<Entitlement> ComputeEntitlement(const GangRequest& request, uint32_t gang_count,
                                              const QuotaOverlay& claimed_quota);

}  // namespace allot::core
