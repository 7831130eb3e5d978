#include <algorithm>
#include <ranges>

#include "allot/tests/core/reference/model.h"

namespace allot::reference {
namespace {

// Calls `add(role, amount)` for each amount of `name` that is charged directly to a role: its
// reservations and its granted pooled resources.
void ForEachOwnAmount(const ModelState& state, const std::string& name, const auto& add) {
  const std::string resource = GetBaseResourceName(state.options, name);
  const bool is_model = resource != name;
  const auto is_counted = [&](const AgentId& agent, const Resource& entry) {
    return entry.value.is_scalar() && entry.kind.name() == resource &&
           (!is_model || GetQuotaNames(state, agent, entry.kind).back() == name);
  };
  for (const auto& [id, agent] : state.agents) {
    for (const Resource& entry : agent.total) {
      if (entry.kind.reserved() && is_counted(id, entry))
        add(entry.kind.reserved_for(), entry.value.scalar());
    }
  }
  for (const Grant& grant : state.grants) {
    for (const Resource& entry : grant.resources) {
      if (IsPooled(entry) && is_counted(grant.agent, entry))
        add(grant.framework_role.role, entry.value.scalar());
    }
  }
}

// Returns the cluster's non-revocable total of `name`, minus the free pooled resources on drained
// agents.
Scalar ComputeRootLimit(const ModelState& state, const std::string& name) {
  const std::string resource = GetBaseResourceName(state.options, name);
  const bool is_model = resource != name;
  Scalar limit;
  for (const auto& [id, agent] : state.agents) {
    const auto sum_amounts = [&](const Resources& resources, bool pooled_only) {
      Scalar amount;
      for (const Resource& entry : resources) {
        if (entry.value.is_scalar() && entry.kind.name() == resource && !entry.kind.revocable() &&
            (!pooled_only || IsPooled(entry)) &&
            (!is_model || GetQuotaNames(state, id, entry.kind).back() == name)) {
          amount += entry.value.scalar();
        }
      }
      return amount;
    };
    limit += sum_amounts(agent.total, /*pooled_only=*/false);
    if (agent.drained) limit -= sum_amounts(ComputeFreeResources(state, id), /*pooled_only=*/true);
  }
  return limit;
}

// Returns the effective part of a lent `guarantee`: the consumed quota of `role` plus the lent
// quota that its waiting gangs revoke.
Scalar ComputeEffectiveLentGuarantee(const ModelState& state, const RolePath& role,
                                     const std::string& name, Scalar guarantee, Scalar consumed) {
  Scalar revoked_quota;
  for (const Demand& demand : state.demands) {
    if (!demand.revokes_lent_quota || demand.max_revoking_gangs == 0 ||
        !demand.spec.role.IsWithin(role))
      continue;
    const PendingRequest request = ComputePendingRequest(state, demand);
    const Scalar required = ComputeRequiredQuota(state, demand.spec, request.parts).Get(name);
    if (consumed + required <= guarantee)
      revoked_quota += required * std::min(request.count, demand.max_revoking_gangs);
  }
  return std::min(guarantee, consumed + revoked_quota);
}

// Returns the sum of the guarantees of `name` over the nearest descendants of `role` that have one.
Scalar SumDescendantGuarantees(const std::map<RolePath, RoleConfig>& configs, const RolePath& role,
                               const std::string& name) {
  const auto get_guarantee = [&](const RolePath& path) {
    return configs.contains(path) ? configs.at(path).guarantee.Get(name) : Scalar();
  };
  Scalar sum;
  for (const auto& [descendant, config] : configs) {
    std::optional<RolePath> ancestor = descendant.GetParent();
    while (ancestor && ancestor != role && get_guarantee(*ancestor).is_zero())
      ancestor = ancestor->GetParent();
    if (ancestor == role) sum += get_guarantee(descendant);
  }
  return sum;
}

}  // namespace

bool IsPooled(const Resource& entry) {
  return entry.value.is_scalar() && !entry.kind.reserved() && !entry.kind.revocable();
}

Scalar ComputeConsumedQuota(const ModelState& state, const RolePath& role,
                            const std::string& name) {
  Scalar consumed;
  ForEachOwnAmount(state, name, [&](const RolePath& owner, Scalar amount) {
    if (owner.IsWithin(role)) consumed += amount;
  });
  return consumed;
}

QuotaTable::QuotaTable(const ModelState& state, const std::string& name) {
  rows_.reserve(state.configs.size() + 1);
  rows_.push_back({.limit = ComputeRootLimit(state, name)});
  for (const auto& [role, config] : state.configs) {
    const RoleQuota row{.role = &role,
                        .guarantee = config.guarantee.Get(name),
                        .limit = config.limit.Get(name),
                        .is_lent = config.lend};
    if (row.guarantee.is_zero() && row.limit == Scalar::Unbounded()) continue;
    const size_t parent = FindNearestRow(role);
    rows_.emplace_back(row).parent = parent;
  }
  ForEachOwnAmount(state, name, [&](const RolePath& owner, Scalar amount) {
    RoleQuota& row = rows_[FindNearestRow(owner)];
    row.consumed += amount;
    row.used += amount;
  });
  for (RoleQuota& row : rows_ | std::views::drop(1) | std::views::reverse) {
    if (row.is_lent && row.guarantee.is_positive()) {
      row.guarantee =
          ComputeEffectiveLentGuarantee(state, *row.role, name, row.guarantee, row.consumed);
    }
    rows_[row.parent].consumed += row.consumed;
    rows_[row.parent].used += row.GetCommitted();
  }
}

size_t QuotaTable::FindNearestRow(const RolePath& role) const {
  size_t index = rows_.size() - 1;
  while (index > 0 && !role.IsWithin(*rows_[index].role)) --index;
  return index;
}

Scalar QuotaTable::GetEffectiveGuarantee(const RolePath& role) const {
  return rows_[FindNearestRow(role)].guarantee;
}

QuotaHeadroom QuotaTable::ComputeHeadroom(const RolePath& role) const {
  QuotaHeadroom quota;
  for (size_t index = FindNearestRow(role);; index = rows_[index].parent) {
    const RoleQuota& row = rows_[index];
    quota.unmet_guarantee += row.GetCommitted() - row.used;
    if (row.limit != Scalar::Unbounded()) {
      quota.headroom =
          std::min({quota.headroom,
                    quota.unmet_guarantee + std::max(Scalar(), row.limit - row.GetCommitted()),
                    std::max(Scalar(), row.limit - row.consumed)});
    }
    if (index == 0) return quota;
  }
}

QuotaHeadroom ComputeQuotaHeadroom(const ModelState& state, const RolePath& role,
                                   const std::string& name) {
  return QuotaTable(state, name).ComputeHeadroom(role);
}

ModelState ResolveLentQuota(const ModelState& state) {
  ModelState resolved = state;
  for (auto& [role, config] : resolved.configs) {
    if (!std::exchange(config.lend, false)) continue;
    for (const auto& [name, amount] : state.configs.at(role).guarantee) {
      config.guarantee.Set(name, QuotaTable(state, name).GetEffectiveGuarantee(role));
    }
  }
  return resolved;
}

bool IsValidQuota(const std::map<RolePath, RoleConfig>& configs) {
  Quantities names;
  for (const auto& [role, config] : configs) names += config.guarantee;
  for (const auto& [role, config] : configs) {
    for (const auto& [name, unused] : names) {
      const Scalar own_guarantee = config.guarantee.Get(name);
      const Scalar descendant_sum = SumDescendantGuarantees(configs, role, name);
      if (own_guarantee.is_positive() && own_guarantee < descendant_sum) return false;
      if (std::max(own_guarantee, descendant_sum) > config.limit.Get(name)) return false;
    }
  }
  return true;
}

}  // namespace allot::reference
