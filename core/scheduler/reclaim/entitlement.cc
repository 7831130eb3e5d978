#include "allot/core/scheduler/reclaim/entitlement.h"

#include <algorithm>

namespace allot::core {

std::vector<NameId> Entitlement::ListOwedNames() const {
  std::vector<NameId> names;
  names.reserve(unmet_guarantees.size());
  for (const UnmetGuarantee& guarantee : unmet_guarantees) names.push_back(guarantee.name);
  return names;
}

QuotaEntry RecalledQuotaRows::operator()(const Role& role) {
  QuotaEntry row = quota_.GetRow(role, name_);
  const Scalar committed_before = row.committed;
  row.used += committed_increase_;
  if (role.config.lend && gang_amount_.is_zero()) {
    // The amount of this name that the lending role's victims free is not recalled for the gang.
    const QuotaEntry current_row = role.quota.Get(name_);
    row.effective_guarantee = std::min(
        row.effective_guarantee,
        row.consumed + std::max(Scalar(), current_row.effective_guarantee - current_row.consumed));
  } else if (role.config.lend && row.consumed + gang_amount_ <= row.guarantee) {
    const Scalar recalled =
        std::min(row.guarantee, row.consumed + MultiplySaturating(gang_amount_, gang_count_));
    row.effective_guarantee = std::max(row.effective_guarantee, recalled);
  }
  row.committed = std::max(row.effective_guarantee, row.used);
  committed_increase_ = row.committed - committed_before;
  return row;
}

std::optional<Entitlement> ComputeEntitlement(const GangRequest& request, uint32_t gang_count,
                                              const QuotaOverlay& claimed_quota) {
  Entitlement entitlement;
  for (const NamedAmount& required : request.poolable) {
    Scalar uncovered = MultiplySaturating(required.amount, gang_count);
    RecalledQuotaRows get_row(claimed_quota, required.name, required.amount, gang_count);
    bool is_guaranteed = false;
    const Role* role = request.role;
    for (; role != nullptr; role = role->parent_role()) {
      if (!role->has_quota) continue;
      const QuotaEntry row = get_row(*role);
      is_guaranteed = is_guaranteed || row.guarantee.is_positive();
      uncovered -= row.GetUnmetGuarantee();
      if (!uncovered.is_positive()) break;
    }
    if (role != nullptr) {
      entitlement.unmet_guarantees.push_back({required.name, role});
      const Role*& claimant = entitlement.claimant;
      if (claimant == nullptr || role->IsWithin(*claimant)) claimant = role;
    } else if (is_guaranteed) {
      entitlement.free_only.push_back(required.name);
    }
  }
  if (entitlement.unmet_guarantees.empty()) return std::nullopt;
  return entitlement;
}

}  // namespace allot::core
