#include <algorithm>

#include "allot/tests/core/reference/model.h"

namespace allot::reference {
namespace {

// Returns the non-revocable entries of `name` in consumption order: reservations of `role`,
// reservations of its ancestors, then unreserved resources. Each group is sorted by ascending
// amount.
std::vector<Resource> ListSources(const std::string& name, const RolePath& role,
                                  const Resources& free) {
  std::vector<Resource> sources;
  for (std::optional<RolePath> reserved_role = role;; reserved_role = reserved_role->GetParent()) {
    const auto group_offset = std::ssize(sources);
    for (const Resource& entry : free) {
      const Kind& kind = entry.kind;
      const bool is_in_group =
          kind.reserved() ? kind.reserved_for() == reserved_role : !reserved_role;
      if (!is_in_group || kind.revocable() || kind.name() != name) continue;
      const auto get_amount = [](const Resource& source) { return source.value.GetAmount(); };
      sources.insert(std::ranges::upper_bound(sources.begin() + group_offset, sources.end(),
                                              entry.value.GetAmount(), {}, get_amount),
                     entry);
    }
    if (!reserved_role) return sources;
  }
}

// Each Select*() function adds to `selected` and returns whether it found the full requested
// amount.

bool SelectDevices(const std::vector<Resource>& devices, Scalar requested, Resources& selected) {
  const Scalar amount_per_device = std::min(requested, Scalar::FromUnits(1));
  Resources picked;
  for (const auto& [kind, value] : devices) {
    if (requested < amount_per_device || value.scalar() < amount_per_device) continue;
    picked.Add({kind, amount_per_device});
    requested -= amount_per_device;
  }
  selected.Add(requested.is_zero() ? picked : Resources::FromValidEntries(devices));
  return requested.is_zero();
}

bool SelectValue(const std::vector<Resource>& sources, Value remaining, Resources& selected) {
  for (const auto& [kind, value] : sources) {
    Value part = remaining.is_scalar() ? value.TruncateTo(remaining.scalar()) : remaining;
    if (remaining.is_scalar()) {
      remaining.Remove(part.GetAmount());
    } else {
      remaining.Remove(value);
      part.Remove(remaining);
    }
    selected.Add({kind, part});
  }
  return remaining.empty();
}

bool SelectUnitResources(const ModelState& state, const DemandSpec& spec, uint32_t part,
                         const Resources& free, bool pool_last, Resources& selected) {
  bool is_complete = true;
  for (const auto& [kind, value] : GetUnitResources(spec, part)) {
    const std::string name = GetBaseResourceName(state.options, kind.name());
    std::vector<Resource> sources = ListSources(name, spec.role, free);
    for (const Resource& entry : free) {
      if (spec.revocable && entry.kind.revocable() && entry.kind.name() == name)
        sources.insert(pool_last ? sources.begin() : sources.end(), entry);
    }
    is_complete &= !sources.empty() && sources[0].kind.is_device()
                       ? SelectDevices(sources, value.scalar(), selected)
                       : SelectValue(sources, value, selected);
  }
  return is_complete;
}

}  // namespace

Quantities SumAmounts(const Resources& resources) {
  Quantities amounts;
  for (const Resource& entry : resources) amounts.Add(entry.kind.name(), entry.value.GetAmount());
  return amounts;
}

std::string GetBaseResourceName(const Options& options, const std::string& name) {
  const size_t slash = name.find('/');
  if (slash == std::string::npos) return name;
  const std::string before_slash = name.substr(0, slash);
  return options.count_by.contains(before_slash) ? before_slash : name;
}

std::vector<std::string> GetQuotaNames(const ModelState& state, const AgentId& agent,
                                       const Kind& kind) {
  const auto model_attribute = state.options.count_by.find(kind.name());
  if (model_attribute == state.options.count_by.end()) return {kind.name()};
  const Labels& attributes = state.agents.at(agent).attributes;
  if (!attributes.contains(model_attribute->second)) return {kind.name()};
  return {kind.name(), kind.name() + "/" + attributes.at(model_attribute->second)};
}

Quantities SumPooledResources(const ModelState& state, const AgentId& agent,
                              const Resources& resources) {
  Quantities pooled;
  for (const Resource& entry : resources) {
    if (!IsPooled(entry)) continue;
    for (const std::string& name : GetQuotaNames(state, agent, entry.kind))
      pooled.Add(name, entry.value.scalar());
  }
  return pooled;
}

const Resources& GetUnitResources(const DemandSpec& spec, uint32_t part) {
  return spec.parts.empty() ? spec.unit : spec.parts.at(part).unit;
}

Quantities ComputeRequiredQuota(const ModelState& state, const DemandSpec& spec,
                                const std::vector<uint32_t>& parts) {
  Quantities required;
  for (const uint32_t part : parts) {
    for (const Resource& entry : GetUnitResources(spec, part)) {
      const std::string& name = entry.kind.name();
      if (!IsPooled(entry) || name == "ports") continue;
      required.Add(name, entry.value.scalar());
      if (const std::string resource = GetBaseResourceName(state.options, name); resource != name)
        required.Add(resource, entry.value.scalar());
    }
  }
  return required;
}

Resources SelectPartialUnit(const ModelState& state, const DemandSpec& spec, uint32_t part,
                            const Resources& free) {
  Resources selected;
  SelectUnitResources(state, spec, part, free, /*pool_last=*/false, selected);
  return selected;
}

std::optional<Resources> SelectWholeUnit(const ModelState& state, const DemandSpec& spec,
                                         uint32_t part, const Resources& free,
                                         bool prefer_revocable) {
  Resources selected;
  return SelectUnitResources(state, spec, part, free, prefer_revocable, selected)
             ? std::optional(selected)
             : std::nullopt;
}

}  // namespace allot::reference
