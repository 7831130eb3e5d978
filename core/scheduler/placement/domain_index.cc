#include "allot/core/scheduler/placement/domain_index.h"

#include <utility>

namespace allot::core {
namespace {

// Erases models and uncounted names. The items of uncounted names could overflow a Scalar when
// summed.
void RetainCountedNames(const ResourceNameTable& names, ResourceQuantities& amounts) {
  amounts.EraseIf([&](const NamedAmount& named_amount) {
    return !names[named_amount.name].IsCounted() || names[named_amount.name].base_resource;
  });
}

}  // namespace

void DomainIndex::Add(const AgentKey& key, ResourceQuantities free) {
  const DomainId id = key.agent->topology_path.GetDomain(level_).id;
  domains_[id].agents.Insert({key, ResourceVectorSummary(free)});
  RetainCountedNames(names_, free);
  if (key.slot >= members_.size()) members_.resize(key.slot + 1);
  UpdateDomainTotals(members_[key.slot].emplace(Member{id, key, std::move(free)}), 1);
}

void DomainIndex::Remove(uint32_t slot) {
  if (slot >= members_.size() || !members_[slot]) return;
  const Member member = *std::exchange(members_[slot], std::nullopt);
  domains_.at(member.domain).agents.Erase(member.key);
  UpdateDomainTotals(member, -1);
}

void DomainIndex::UpdateDomainTotals(const Member& member, int sign) {
  IndexedDomain& domain = domains_.at(member.domain);
  const bool is_new = sign > 0 && domain.agents.size() == 1;
  if (!is_new) sorted_domains_.Erase(domain.key);
  if (domain.agents.empty()) {
    domains_.erase(member.domain);
    return;
  }
  for (const auto& [name, amount] : member.free) domain.free[name].amount += amount * sign;
  const bool scarce = SumPackingAmount(names_, domain.free, /*scarce=*/true).is_positive();
  domain.key = {scarce, SumPackingAmount(names_, domain.free, scarce), member.domain};
  sorted_domains_.Insert({domain.key, ResourceVectorSummary(domain.free)});
}

bool DomainIndex::Scan(ResourceQuantities required, bool tightest_first,
                       absl::FunctionRef<bool(Domain)> visit) const {
  RetainCountedNames(names_, required);
  const ResourceVectorSummary summary(required);
  const auto may_fit_request = [&](const ResourceVectorSummary& free) {
    return free.IsAtLeast(summary);
  };
  const auto visit_entry = [&](const auto& entry) { return visit({level_, entry.key.id}); };
  const auto scan_domains = [&](bool scarce) {
    const Key from{scarce, SumPackingAmount(names_, required, scarce)};
    const Key to{scarce, Scalar::Unbounded()};
    return tightest_first ? sorted_domains_.ScanAscending(from, to, may_fit_request, visit_entry)
                          : sorted_domains_.ScanDescending(from, to, may_fit_request, visit_entry);
  };
  return scan_domains(/*scarce=*/false) && scan_domains(/*scarce=*/true);
}

}  // namespace allot::core
