#include "allot/core/scheduler/placement/gang_request.h"

#include <utility>

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/errors.h"
#include "allot/core/fairness/self_and_ancestors.h"
#include "allot/core/scheduler/placement/agent_list.h"

namespace allot::core {
namespace {

// Replaces a model name by its base resource name, and appends a selector for agents of that model
// to `selectors`.
CompiledUnit CompileUnit(ClusterState& state, const Resources& resources,
                         std::vector<AgentSelector>& selectors) {
  CompiledUnit unit;
  for (const Resource& entry : resources) {
    NameId name = unit.names.emplace_back(state.resource_names(), entry.kind.name()).id();
    const bool is_plain = entry.kind.marks().empty() && entry.value.is_scalar();
    const auto count_under_name = [&](NameId counted) {
      unit.total[counted].amount += entry.value.GetAmount();
      if (!entry.kind.reserved() && !entry.kind.revocable())
        unit.poolable[counted].amount += entry.value.GetAmount();
    };
    if (is_plain && state.resource_names()[name].base_resource) {
      const ModelName model = *ParseModelName(state.options(), entry.kind.name());
      selectors.push_back(*AgentSelector::Compile(
          {{{model.attribute, AttributeTest::Op::kEquals, model.model}}}, ObjectLimits()));
      count_under_name(std::exchange(name, *state.resource_names()[name].base_resource));
    }
    count_under_name(name);
    if (is_plain) {
      unit.plain[name].amount += entry.value.scalar();
    } else {
      unit.named.push_back(entry);
    }
  }
  ResourceQuantities amounts_without_models = unit.total;
  amounts_without_models.EraseIf([&](const NamedAmount& named_amount) {
    return state.resource_names()[named_amount.name].base_resource;
  });
  unit.summary = ResourceVectorSummary(amounts_without_models);
  return unit;
}

void AddUnits(const ResourceQuantities& unit, uint32_t count, ResourceQuantities& sum) {
  for (const auto& [name, amount] : unit) {
    Scalar& total = sum[name].amount;
    total = std::min(total + MultiplySaturating(amount, count), kMaxTotal + Scalar::FromUnits(1));
  }
}

void ComputeRequestTotals(const ResourceNameTable& names, GangRequest& request) {
  request.min_unit_summary = ResourceVectorSummary::MakeMax();
  for (uint32_t index = 0; index < request.parts.size(); ++index) {
    const UnitRequest& part = request.parts[index];
    if (part.count == 0) continue;
    request.order.push_back(index);
    request.size += part.count;
    request.min_unit_summary &= part.unit.summary;
    AddUnits(part.unit.plain, part.count, request.plain);
    AddUnits(part.unit.total, part.count, request.total);
    AddUnits(part.unit.poolable, part.count, request.poolable);
  }
  if (!request.HasMultipleParts()) return;
  std::ranges::stable_sort(request.order, std::greater(), [&](uint32_t index) {
    const ResourceQuantities& unit = request.parts[index].unit.total;
    return std::pair(SumPackingAmount(names, unit, /*scarce=*/true),
                     SumPackingAmount(names, unit, /*scarce=*/false));
  });
}

Duration ComputeSpan(const Options& options, const DemandSpec& spec, Duration duration) {
  if (spec.auto_accept || duration == Duration::zero()) return duration;
  return options.offer_timeout == Duration::zero() ? Duration::zero()
                                                   : options.offer_timeout + duration;
}

}  // namespace

absl::StatusOr<DemandSelectors> CompileSelectors(const DemandSpec& spec,
                                                 const ObjectLimits& limits) {
  DemandSelectors selectors;
  ALLOT_ASSIGN_OR_RETURN(selectors.common, AgentSelector::Compile(spec.constraints, limits));
  for (const PartSpec& part : spec.parts) {
    absl::StatusOr<AgentSelector> selector = AgentSelector::Compile(part.constraints, limits);
    if (!selector.ok()) return AddErrorContext(selector.status(), "part " + QuoteText(part.name));
    selectors.by_part.push_back(*std::move(selector));
  }
  return selectors;
}

GangRequest MakeGangRequest(ClusterState& state, const FrameworkRole& framework_role,
                            const DemandSpec& spec, const DemandSelectors& selectors,
                            const NextRequest& next_request) {
  GangRequest request{.role = framework_role.role,
                      .is_growth = next_request.kind == NextRequest::Kind::kGrowth,
                      .duration = ComputeEffectiveDuration(*framework_role.role, spec.duration)};
  request.span = ComputeSpan(state.options(), spec, request.duration);
  const std::optional<TopologyLevel> within =
      ResolveTopologyLevel(state.options().topology, spec.within);
  if (!next_request.gang_location && spec.agent.empty()) request.within = within;

  for (uint32_t index = 0; index < std::max<size_t>(spec.parts.size(), 1); ++index) {
    UnitRequest& part = request.parts.emplace_back(
        UnitRequest{.role = framework_role.role,
                    .revocable = spec.revocable,
                    .only_agent = spec.agent,
                    .one_per_agent = spec.one_per_agent && spec.gang > 1});
    const auto add_selector = [&](const AgentSelector& selector) {
      if (!selector.MatchesAllAgents()) part.selectors.push_back(selector);
    };
    add_selector(framework_role.framework.selector);
    add_selector(selectors.common);
    if (!spec.parts.empty()) add_selector(selectors.by_part[index]);
    part.unit =
        CompileUnit(state, spec.parts.empty() ? spec.unit : spec.parts[index].unit, part.selectors);
    if (within && next_request.gang_location)
      part.domain = next_request.gang_location->GetDomain(*within);
    if (next_request.kind == NextRequest::Kind::kGang && !spec.parts.empty()) {
      part.count = spec.parts[index].count;
    } else if (index == next_request.part) {
      part.count = next_request.size;
    }
  }
  ComputeRequestTotals(state.resource_names(), request);
  return request;
}

bool HasSharedLimit(const GangRequest& a, const GangRequest& b, const ResourceNameTable& names) {
  bool is_shared = false;
  for (const Role* role : SelfAndAncestors(*a.role)) {
    if (role->IsRoot() || !role->has_quota || !b.role->IsWithin(*role)) continue;
    ForEachQuotaName(a, names, [&](NameId name) {
      is_shared = is_shared ||
                  (role->quota.Get(name).limit != Scalar::Unbounded() &&
                   b.GetPoolableAmount(names[name].base_resource.value_or(name)).is_positive());
    });
  }
  return is_shared;
}

Scalar GetMaxNonPoolAmount(const GangRequest& request, NameId name,
                           const ResourceNameTable& names) {
  Scalar max_amount = request.GetFirstPart().revocable ? names[name].revocable : Scalar();
  for (const Role* role : SelfAndAncestors(*request.role)) {
    if (const QuotaEntry* row = role->quota.Find(name)) max_amount += row->own_reserved;
  }
  return max_amount;
}

}  // namespace allot::core
