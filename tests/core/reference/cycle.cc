#include <algorithm>
#include <stdexcept>
#include <tuple>

#include "absl/strings/str_cat.h"

#include "allot/core/resources/notation.h"
#include "allot/tests/core/reference/model.h"

namespace allot::reference {
namespace {

bool HasOptedInToScarceResources(const ModelState& state, const Agent& agent,
                                 const FrameworkSpec& spec) {
  return std::ranges::none_of(agent.total, [&](const Resource& entry) {
    const std::string& name = entry.kind.name();
    return state.options.scarce.contains(name) && !spec.scarce.contains(name);
  });
}

bool IsAllocatableTo(const Kind& kind, const RolePath& role) {
  return !kind.reserved() || role.IsWithin(kind.reserved_for());
}

Resources TrimToHeadroom(const ModelState& state, const RolePath& role, const AgentId& agent,
                         const Resources& resources) {
  Resources trimmed;
  for (Resource entry : resources) {
    if (IsPooled(entry)) {
      const Quantities taken = SumPooledResources(state, agent, trimmed);
      Scalar headroom = Scalar::Unbounded();
      for (const std::string& name : GetQuotaNames(state, agent, entry.kind)) {
        headroom =
            std::min(headroom, ComputeQuotaHeadroom(state, role, name).headroom - taken.Get(name));
      }
      if (entry.kind.indivisible() && entry.value.scalar() > headroom) continue;
      entry.value = std::min(entry.value.scalar(), headroom);
    }
    trimmed.Add(entry);
  }
  return trimmed;
}

bool IsEligibleInPass(const ModelState& state, Pass pass, const RolePath& role,
                      const Quantities& pooled) {
  return pass == Pass::kEveryone || std::ranges::any_of(pooled, [&](const auto& entry) {
           return ComputeQuotaHeadroom(state, role, entry.first).unmet_guarantee.is_positive();
         });
}

bool IsMinOfferMet(const ModelState& state, const FrameworkSpec& spec, const Resources& grant) {
  if (std::ranges::all_of(grant, [](const Resource& entry) { return entry.kind.shared(); })) {
    return false;
  }
  const auto& alternatives = spec.min_offer.empty() ? state.options.min_offer : spec.min_offer;
  return alternatives.empty() || std::ranges::any_of(alternatives, [&](const Quantities& minimum) {
           return SumAmounts(grant).Covers(minimum);
         });
}

bool IsFiltered(const ModelState& state, const FrameworkRole& framework_role, const AgentId& agent,
                const Resources& grant) {
  return std::ranges::any_of(state.filters, [&](const Filter& filter) {
    return filter.framework_role == framework_role && filter.agent == agent &&
           filter.until > state.now && filter.resources.Contains(grant);
  });
}

// Returns the part of `free` that may be offered to `framework_role`, or nothing if a check fails.
Resources ComputeOfferResources(const ModelState& state, Pass pass,
                                const FrameworkRole& framework_role, const AgentId& id,
                                const Resources& free) {
  const FrameworkSpec& spec = state.frameworks.at(framework_role.framework).spec;
  const Agent& agent = state.agents.at(id);
  if (!agent.IsInService(state.now) || !IsConstraintSatisfied(agent, spec.constraints)) return {};
  if (!HasOptedInToScarceResources(state, agent, spec)) return {};
  const Resources usable = free.FilterEntries([&](const Resource& entry) {
    return IsAllocatableTo(entry.kind, framework_role.role) &&
           (spec.revocable || !entry.kind.revocable()) && (spec.shared || !entry.kind.shared()) &&
           (spec.devices || !entry.kind.is_device());
  });
  Resources grant = TrimToHeadroom(state, framework_role.role, id, usable);
  if (!IsEligibleInPass(state, pass, framework_role.role, SumPooledResources(state, id, grant)) ||
      !IsMinOfferMet(state, spec, grant))
    return {};
  if (IsFiltered(state, framework_role, id, grant)) return {};
  return grant;
}

// Returns the index of the first demand of `framework_role` that fits, ordered by replacements
// first, then priority, then age.
std::optional<size_t> FindNextDemand(const ModelState& state, Pass pass,
                                     const FrameworkRole& framework_role) {
  std::map<std::tuple<bool, int, size_t>, size_t> sorted_demands;
  for (size_t i = 0; i < state.demands.size(); ++i) {
    const Demand& demand = state.demands[i];
    if (demand.framework != framework_role.framework || demand.spec.role != framework_role.role)
      continue;
    const PendingRequest request = ComputePendingRequest(state, demand);
    if (request.count == 0) continue;
    sorted_demands[{!request.is_replacement, -demand.spec.priority, i}] = i;
  }
  for (const auto& [order, i] : sorted_demands) {
    const Demand& demand = state.demands[i];
    const PendingRequest request = ComputePendingRequest(state, demand);
    if (IsEligibleInPass(state, pass, framework_role.role,
                         ComputeRequiredQuota(state, demand.spec, request.parts)) &&
        CanFit(state, demand, request, ComputeFreeByAgent(state),
               ComputeDemandHeadroom(state, demand))) {
      return i;
    }
  }
  return std::nullopt;
}

bool HasWaitingUnits(const ModelState& state, const FrameworkRole& framework_role) {
  return std::ranges::any_of(state.demands, [&](const Demand& demand) {
    return FrameworkRole{demand.spec.role, demand.framework} == framework_role &&
           ComputePendingRequest(state, demand).count > 0;
  });
}

// Returns each role's headroom and unmet guarantee for every resource name that the generator uses.
// Empty if no role lends.
std::vector<Scalar> ComputeAllHeadrooms(const ModelState& state) {
  std::vector<Scalar> headrooms;
  if (std::ranges::none_of(state.configs, [](const auto& entry) { return entry.second.lend; }))
    return {};
  const std::set<RolePath> roles = ListExistingRoles(state);
  for (const std::string name : {"cpus", "mem", "gpus", "disk", "gpus/A"}) {
    const QuotaTable table(state, name);
    for (const RolePath& role : roles) {
      const QuotaHeadroom quota = table.ComputeHeadroom(role);
      headrooms.insert(headrooms.end(), {quota.headroom, quota.unmet_guarantee});
    }
  }
  return headrooms;
}

// Returns the remaining amount of each device after subtracting `taken`, ignoring device ids.
std::multiset<Scalar> ComputeRemainingDevices(const Resources& free, const Resources& taken) {
  std::multiset<Scalar> remaining;
  for (const auto& [kind, value] : free.Difference(taken)) {
    if (kind.is_device()) remaining.insert(value.scalar());
  }
  return remaining;
}

std::string FormatPlacement(const Grant& unit) {
  return absl::StrCat(unit.framework_role.framework.str(), "/", unit.demand.str(), " on ",
                      unit.agent.str(), " with ", ToString(unit.resources));
}

// Returns whether `unit` belongs to a demand that equals `expected`, has waited longer, and is in a
// framework with the same share. Property 5 favors that demand, even if a third demand's wait
// breaks the tie in the ranking against it.
bool IsForEarlierEqualDemand(const ModelState& state, const Grant& unit, const Demand& expected) {
  const DemandSpec& spec = expected.spec;
  const auto is_earlier_equal = [&](const Demand& other) {
    return other.framework == unit.framework_role.framework && other.id == unit.demand &&
           other.framework != expected.framework &&
           other.arrival_sequence < expected.arrival_sequence && other.spec.role == spec.role &&
           other.spec.unit == spec.unit && other.spec.parts == spec.parts &&
           other.spec.gang == spec.gang;
  };
  return HaveEqualShares(state, unit.framework_role, {spec.role, expected.framework}) &&
         std::ranges::any_of(state.demands, is_earlier_equal);
}

class ModelCycle {
 public:
  ModelCycle(ModelState& state, std::deque<Grant> placements, bool& is_ambiguous)
      : state_(state), placements_(std::move(placements)), is_ambiguous_(is_ambiguous) {}

  void Run() {
    if (!state_.demands.empty()) headrooms_ = ComputeAllHeadrooms(state_);
    const bool has_open_framework = std::ranges::any_of(
        state_.frameworks, [](const auto& entry) { return !entry.second.spec.on_demand; });
    for (const Pass pass : {Pass::kGuarantees, Pass::kEveryone}) {
      failed_in_pass_.clear();
      for (const auto& [id, agent] : state_.agents) {
        while (has_open_framework && OfferAgent(pass, id)) {
        }
      }
      PlaceGangs(pass, std::nullopt);
    }
    state_.unschedulable.clear();
    if (!placements_.empty()) {
      throw std::runtime_error("the model does not place " + FormatPlacement(placements_.front()));
    }
  }

 private:
  // Offers `agent` to the open frameworks in ranking order. Returns true if a higher-ranked demand
  // placed units, in which case the caller must offer the agent again.
  bool OfferAgent(Pass pass, const AgentId& agent) {
    bool has_demands_ahead = false;
    bool granted = false;
    for (const FrameworkRole& framework_role : ComputeRanking(state_)) {
      if (state_.frameworks.at(framework_role.framework).spec.on_demand) {
        has_demands_ahead = has_demands_ahead || (HasWaitingUnits(state_, framework_role) &&
                                                  !failed_in_pass_.contains(framework_role));
        continue;
      }
      const Resources free = ComputeUnofferedResources(agent);
      const Resources grant = ComputeOfferResources(state_, pass, framework_role, agent, free);
      if (grant.empty()) continue;
      // The rules do not specify whether the ranking is recomputed after trying the higher-ranked
      // demands.
      is_ambiguous_ |=
          (granted && has_demands_ahead) || agents_with_demands_tried_.contains({pass, agent});
      if (has_demands_ahead && PlaceGangs(pass, framework_role)) return true;
      if (std::exchange(has_demands_ahead, false)) agents_with_demands_tried_.insert({pass, agent});
      offered_shared_volumes_[agent].Add(
          grant.FilterEntries([](const Resource& entry) { return entry.kind.shared(); }));
      FindOrAddOffer(framework_role, agent).resources.Add(grant);
      CountGrant(state_, framework_role);
      DetectHeadroomGrowth();
      granted = true;
      if (state_.demands.empty()) continue;
      const Resources free_after = ComputeUnofferedResources(agent);
      // A lender's headroom does not shrink with a grant of resources that its waiting gangs do not
      // request.
      is_ambiguous_ |=
          !ComputeOfferResources(state_, pass, framework_role, agent, free_after).empty();
      // The grant may make the filter of an already visited framework role stop matching, if both
      // compete for devices.
      is_ambiguous_ |= IsAnyFilterLifted(pass, agent, free, free_after);
    }
    return false;
  }

  // Returns the free resources of `agent`, without the shared volumes offered in this cycle.
  Resources ComputeUnofferedResources(const AgentId& agent) {
    return ComputeFreeResources(state_, agent).Difference(offered_shared_volumes_[agent]);
  }

  // Returns whether a framework role with a filter on `agent` could be offered nothing from
  // `free_before`, but can be offered something from `free_after`.
  bool IsAnyFilterLifted(Pass pass, const AgentId& agent, const Resources& free_before,
                         const Resources& free_after) {
    return std::ranges::any_of(state_.filters, [&](const Filter& filter) {
      if (filter.agent != agent || filter.until <= state_.now) return false;
      return !ComputeOfferResources(state_, pass, filter.framework_role, agent, free_after)
                  .empty() &&
             ComputeOfferResources(state_, pass, filter.framework_role, agent, free_before).empty();
    });
  }

  void DetectHeadroomGrowth() {
    if (state_.demands.empty()) return;
    const std::vector<Scalar> previous_headrooms =
        std::exchange(headrooms_, ComputeAllHeadrooms(state_));
    is_ambiguous_ |= !std::ranges::equal(headrooms_, previous_headrooms, std::less_equal());
  }

  Grant& FindOrAddOffer(const FrameworkRole& framework_role, const AgentId& agent) {
    for (Grant& grant : state_.grants) {
      if (grant.id.empty() && grant.framework_role == framework_role && grant.agent == agent)
        return grant;
    }
    return state_.grants.emplace_back(Grant{framework_role, agent});
  }

  // Places gangs for the framework roles ranked ahead of `stop_at`, or for all if it is nullopt.
  // Returns whether any gang was placed.
  bool PlaceGangs(Pass pass, const std::optional<FrameworkRole>& stop_at) {
    const auto is_pending = [&](const Demand& demand) {
      return !failed_in_pass_.contains({demand.spec.role, demand.framework}) &&
             !IsSuppressed(state_, demand) && ComputePendingRequest(state_, demand).count > 0;
    };
    for (bool placed = false;;) {
      if (std::ranges::none_of(state_.demands, is_pending)) return placed;
      const std::vector<FrameworkRole> ranking = ComputeRanking(state_);
      const auto framework_role =
          std::ranges::find_if(ranking, [&](const FrameworkRole& candidate) {
            return candidate == stop_at ||
                   (HasWaitingUnits(state_, candidate) && !failed_in_pass_.contains(candidate));
          });
      if (framework_role == ranking.end() || *framework_role == stop_at) return placed;
      if (const std::optional<size_t> demand = FindNextDemand(state_, pass, *framework_role)) {
        PlaceGang(state_.demands[*demand]);
        placed = true;
      } else {
        failed_in_pass_.insert(*framework_role);
        if (pass == Pass::kEveryone) state_.unschedulable.insert(*framework_role);
      }
    }
  }

  void PlaceGang(Demand& demand) {
    const PendingRequest request = ComputePendingRequest(state_, demand);
    const Limits headroom = ComputeDemandHeadroom(state_, demand);
    Quantities pooled;
    std::set<std::string> domains;
    if (request.anchor_agent)
      domains.insert(GetDomainKey(state_, demand.spec.within, *request.anchor_agent));
    for (const uint32_t part : request.parts) {
      ApplyNextPlacement(demand, part);
      const Grant& unit = state_.grants.back();
      pooled += SumPooledResources(state_, unit.agent, unit.resources);
      domains.insert(GetDomainKey(state_, demand.spec.within, unit.agent));
    }
    if (domains.size() > 1) throw std::runtime_error("a gang spans two domains");
    for (const auto& [name, amount] : pooled) {
      if (amount > headroom.Get(name))
        throw std::runtime_error("a gang exceeded its quota headroom for " + name);
    }
    const PendingRequest next = ComputePendingRequest(state_, demand);
    if (next.count > 0) RestartWait(state_, demand);
    is_ambiguous_ |= next.count > 0 &&
                     (next.parts != request.parts || next.is_growth != request.is_growth ||
                      (next.anchor_agent != request.anchor_agent && !demand.spec.within.empty()));
    DetectHeadroomGrowth();
  }

  void ApplyNextPlacement(const Demand& demand, uint32_t part) {
    const std::string name = absl::StrCat(demand.framework.str(), "/", demand.id.str());
    const auto next = std::ranges::find(placements_, demand.spec.auto_accept, &Grant::allocated);
    if (next == placements_.end())
      throw std::runtime_error(name + " is waiting although its gang fits");
    Grant unit = std::move(*next);
    placements_.erase(next);
    if (unit.framework_role != FrameworkRole{demand.spec.role, demand.framework} ||
        unit.demand != demand.id) {
      is_ambiguous_ |= IsForEarlierEqualDemand(state_, unit, demand);
      throw std::runtime_error(name + " is next in the model, but the allocator placed " +
                               FormatPlacement(unit));
    }
    // The rules do not specify which part of a gang takes an agent's reservations and devices
    // first.
    const Resources free = ComputeFreeResources(state_, unit.agent);
    const Resources expected = SelectWholeUnit(state_, demand.spec, part,
                                               demand.spec.parts.empty() ? free : unit.resources)
                                   .value_or(Resources());
    if (!IsAgentEligible(state_, demand, part, unit.agent) || !free.Contains(unit.resources) ||
        SumAmounts(expected) != SumAmounts(unit.resources) ||
        SumAmounts(expected.FilterEntries(IsPooled)) !=
            SumAmounts(unit.resources.FilterEntries(IsPooled)) ||
        ComputeRemainingDevices(free, expected) != ComputeRemainingDevices(free, unit.resources)) {
      throw std::runtime_error(
          absl::StrCat("the model selects '", ToString(expected), "' for ", FormatPlacement(unit)));
    }
    CountGrant(state_, unit.framework_role);
    state_.grants.push_back(std::move(unit));
  }

  ModelState& state_;
  std::deque<Grant> placements_;
  bool& is_ambiguous_;
  std::map<AgentId, Resources> offered_shared_volumes_;
  std::set<FrameworkRole> failed_in_pass_;
  std::set<std::pair<Pass, AgentId>> agents_with_demands_tried_;
  std::vector<Scalar> headrooms_;
};

}  // namespace

Resources ComputeFreeResources(const ModelState& state, const AgentId& agent) {
  Resources free = state.agents.at(agent).total;
  for (const Grant& grant : state.grants) {
    if (grant.agent != agent) continue;
    const auto is_exclusive = [](const Resource& entry) { return !entry.kind.shared(); };
    free = free.Difference(std::ranges::all_of(grant.resources, is_exclusive)
                               ? grant.resources
                               : grant.resources.FilterEntries(is_exclusive));
  }
  return free;
}

bool CanGrant(const ModelState& state, const FrameworkRole& framework_role) {
  const Framework& framework = state.frameworks.at(framework_role.framework);
  if (framework.suppressed.contains(framework_role.role)) return false;
  if (framework.spec.on_demand)
    return FindNextDemand(state, Pass::kEveryone, framework_role).has_value();
  return std::ranges::any_of(state.agents, [&](const auto& agent) {
    return !ComputeOfferResources(state, Pass::kEveryone, framework_role, agent.first,
                                  ComputeFreeResources(state, agent.first))
                .empty();
  });
}

void RunCycle(ModelState& state, std::deque<Grant> placements, bool& is_ambiguous) {
  ModelCycle(state, std::move(placements), is_ambiguous).Run();
}

}  // namespace allot::reference
