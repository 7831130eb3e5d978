#include <algorithm>
#include <span>

#include "allot/tests/core/properties/checks.h"
#include "allot/tests/core/properties/snapshot.h"
#include "allot/tests/core/reference/state_comparison.h"

namespace allot::reference {
namespace {

using Victim = std::vector<const Grant*>;

bool HasGuaranteeNotice(const Grant& grant) {
  return grant.notice && grant.notice->cause == Notice::Cause::kGuarantee;
}

bool IsNoticeOverdue(const ModelState& state, const Grant& grant) {
  return grant.notice && grant.notice->deadline <= state.now;
}

Scalar GetGuarantee(const ModelState& state, const RolePath& role, const std::string& name) {
  return state.configs.contains(role) ? state.configs.at(role).guarantee.Get(name) : Scalar();
}

// Groups the grants into victims. A gang's minimum size and each of its growth steps are separate
// victims.
std::vector<Victim> ListVictims(const ModelState& state) {
  std::vector<Victim> victims;
  for (const Grant& grant : state.grants) {
    const auto existing = std::ranges::find_if(victims, [&](const Victim& victim) {
      return grant.gang != Uid{} && victim[0]->gang == grant.gang &&
             victim[0]->growth_step == grant.growth_step;
    });
    (existing != victims.end() ? *existing : victims.emplace_back()).push_back(&grant);
  }
  return victims;
}

// Returns all grants that must be preempted with `victim`: preempting a gang's minimum also
// preempts its growth steps.
Victim IncludeGrowthSteps(const ModelState& state, Victim victim) {
  const Grant& first = *victim[0];
  for (const Grant& grant : state.grants) {
    if (first.growth_step == 0 && grant.growth_step > 0 && grant.gang == first.gang)
      victim.push_back(&grant);
  }
  return victim;
}

Quantities SumVictimPooledResources(const ModelState& state, const Victim& victim) {
  Quantities pooled;
  for (const Grant* member : victim)
    pooled += SumPooledResources(state, member->agent, member->resources);
  return pooled;
}

// Returns `state` without the grants in `removed`, which point into `current`. `state` must have
// the grants of `current` at the same indexes.
ModelState RemoveGrants(ModelState state, const ModelState& current,
                        const std::set<const Grant*>& removed) {
  for (size_t i = current.grants.size(); i-- > 0;) {
    if (removed.contains(&current.grants[i]))
      state.grants.erase(state.grants.begin() + static_cast<ptrdiff_t>(i));
  }
  return state;
}

std::set<const Grant*> CollectNoticedGrants(const ModelState& state, bool include_overdue) {
  std::set<const Grant*> noticed;
  for (const Grant& grant : state.grants) {
    if (grant.notice && (include_overdue || !IsNoticeOverdue(state, grant))) noticed.insert(&grant);
  }
  return noticed;
}

// Grants each claim its units on its held agents and returns those grants. Returns nullopt unless
// all fit within quota.
std::optional<std::vector<Grant>> GrantClaims(ModelState state) {
  const auto initial_grant_count = static_cast<ptrdiff_t>(state.grants.size());
  for (const Demand& demand : state.demands) {
    if (demand.claimed_names.empty()) continue;
    const Limits headroom = ComputeHeadroomExcludingHolds(state, demand);
    Quantities pooled;
    for (const auto& [agent, part] : *demand.held_assignments) {
      const std::optional<Resources> unit =
          SelectWholeUnit(state, demand.spec, part, ComputeFreeResources(state, agent));
      if (!unit) return std::nullopt;
      pooled += SumPooledResources(state, agent, *unit);
      state.grants.push_back({{demand.spec.role, demand.framework}, agent, *unit});
    }
    for (const auto& [name, amount] : pooled) {
      if (amount > headroom.Get(name)) return std::nullopt;
    }
  }
  return std::vector(state.grants.begin() + initial_grant_count, state.grants.end());
}

// Brute-force search for a set of permitted victims that frees enough resources for one more gang.
class ReclaimOracle {
 public:
  // `claimed` is `current` with its lent quota resolved and with the units of all claims added to
  // its grants.
  ReclaimOracle(const ModelState& current, const ModelState& claimed, const Demand& demand)
      : current_(current), claimed_(claimed), demand_(demand) {
    demand_.request_override = ComputePendingRequest(current, demand);
    required_ = ComputeRequiredQuota(current, demand.spec, demand_.request_override->parts);
  }

  bool CanClaim() {
    if (!FindUnmetGuarantees()) return false;
    std::vector<Victim> victims = ListVictims(current_);
    for (Victim& victim : victims) victim = IncludeGrowthSteps(current_, victim);
    std::erase_if(victims, [&](const Victim& victim) {
      return std::ranges::any_of(victim,
                                 [](const Grant* member) { return member->notice.has_value(); }) ||
             !AreBorrowed({victim});
    });
    return SearchVictimSets({}, victims);
  }

 private:
  bool FindUnmetGuarantees() {
    for (const auto& [name, amount] : required_) {
      bool guaranteed = false;
      const Scalar total_unmet =
          ComputeQuotaHeadroom(claimed_, demand_.spec.role, name).unmet_guarantee;
      for (std::optional<RolePath> role = demand_.spec.role; role; role = role->GetParent()) {
        guaranteed = guaranteed || GetGuarantee(current_, *role, name).is_positive();
        const Scalar ancestor_unmet =
            role->GetParent()
                ? ComputeQuotaHeadroom(claimed_, *role->GetParent(), name).unmet_guarantee
                : Scalar();
        if (total_unmet - ancestor_unmet < amount) continue;
        unmet_guarantees_[name] = *role;
        if (!claimant_role_ || role->IsWithin(*claimant_role_)) claimant_role_ = role;
        break;
      }
      if (guaranteed && !unmet_guarantees_.contains(name)) free_only_names_.insert(name);
    }
    return claimant_role_.has_value();
  }

  bool SearchVictimSets(std::vector<Victim> chosen, std::span<const Victim> candidates) const {
    std::vector<Victim> all_victims = chosen;
    all_victims.insert(all_victims.end(), candidates.begin(), candidates.end());
    if (!CanFitWithoutVictims(all_victims)) return false;
    if (AreBorrowed(all_victims)) return true;
    if (candidates.empty()) return false;
    if (SearchVictimSets(chosen, candidates.subspan(1))) return true;
    chosen.push_back(candidates.front());
    return AreBorrowed(chosen) && SearchVictimSets(chosen, candidates.subspan(1));
  }

  static std::set<const Grant*> AddVictimGrants(std::set<const Grant*> removed,
                                                const std::vector<Victim>& victims) {
    for (const Victim& victim : victims) removed.insert(victim.begin(), victim.end());
    return removed;
  }

  bool CanFitWithoutVictims(const std::vector<Victim>& victims) const {
    const ModelState future_state = RemoveGrants(
        claimed_, current_, AddVictimGrants(CollectNoticedGrants(current_, false), victims));
    const auto is_free_only = [&](const Resource& entry) {
      return std::ranges::any_of(free_only_names_, [&](const std::string& name) {
        return GetBaseResourceName(current_.options, name) == entry.kind.name();
      });
    };
    FreeByAgent free = ComputeFreeByAgent(future_state);
    for (auto& [agent, resources] : free) {
      resources = resources.FilterEntries(std::not_fn(is_free_only));
      resources.Add(ComputeFreeResources(claimed_, agent).FilterEntries(is_free_only));
    }
    for (const Demand& other : current_.demands) {
      if (FormatDemandName(other) == FormatDemandName(demand_) || !other.held_assignments ||
          !other.claimed_names.empty())
        continue;
      if (free_only_names_.empty() && !other.spec.role.IsWithin(*claimant_role_)) continue;
      for (const AgentAssignment& assignment : *other.held_assignments)
        free.erase(assignment.agent);
    }
    if (!CanFit(future_state, demand_, *demand_.request_override, free, {})) return false;
    Limits headroom = ComputeHeadroomExcludingHolds(future_state, demand_);
    for (const std::string& name : free_only_names_) {
      headroom.Set(name, std::min(headroom.Get(name),
                                  ComputeHeadroomExcludingHolds(claimed_, demand_).Get(name)));
    }
    return CanFit(future_state, demand_, *demand_.request_override, free, headroom);
  }

  bool AreBorrowed(const std::vector<Victim>& victims) const {
    const ModelState after = RemoveGrants(
        current_, current_, AddVictimGrants(CollectNoticedGrants(current_, true), victims));
    return std::ranges::all_of(victims, [&](const Victim& victim) {
      std::optional<RolePath> role = victim[0]->framework_role.role;
      if (role->IsWithin(*claimant_role_) || IsAllReserved(victim)) return false;
      for (; role && !claimant_role_->IsWithin(*role); role = role->GetParent()) {
        if (!CanPreemptFromRole(after, *role, victim)) return false;
      }
      return true;
    });
  }

  static bool IsAllReserved(const Victim& victim) {
    return std::ranges::all_of(victim, [](const Grant* member) {
      return std::ranges::all_of(member->resources,
                                 [](const Resource& entry) { return entry.kind.reserved(); });
    });
  }

  bool CanPreemptFromRole(const ModelState& after, const RolePath& role,
                          const Victim& victim) const {
    const Quantities pooled = SumVictimPooledResources(current_, victim);
    const auto compute_surplus = [&](const std::string& name) {
      const Scalar guarantee = GetGuarantee(current_, role, name);
      return guarantee.is_zero() ? kMaxTotal : ComputeConsumedQuota(after, role, name) - guarantee;
    };
    for (const Grant* member : victim) {
      for (const std::string& name : member->claimed_resource_names) {
        if (compute_surplus(name) + pooled.Get(name) <= Scalar()) return false;
      }
    }
    const auto retains_own_guarantee = [&](const auto& unmet_guarantee) {
      const std::string& name = unmet_guarantee.first;
      return pooled.Get(name).is_positive() && !role.IsWithin(unmet_guarantee.second) &&
             GetGuarantee(current_, role, name).is_positive() &&
             compute_surplus(name) >= Scalar() && IsClaimantShortOf(name, victim);
    };
    return std::ranges::all_of(
               pooled,
               [&](const auto& entry) { return compute_surplus(entry.first) >= Scalar(); }) ||
           std::ranges::any_of(unmet_guarantees_, retains_own_guarantee);
  }

  bool IsClaimantShortOf(const std::string& name, const Victim& victim) const {
    const Scalar required = required_.Get(name);
    std::set<const Grant*> offers;
    Scalar offered;
    for (const Grant& grant : current_.grants) {
      if (grant.allocated || grant.framework_role.role.IsWithin(*claimant_role_)) continue;
      offers.insert(&grant);
      offered += SumPooledResources(current_, grant.agent, grant.resources).Get(name);
    }
    const ModelState rescinded = RemoveGrants(current_, current_, offers);
    const auto lacks_free_resources = [&](const Grant* member) {
      return SumAmounts(ComputeFreeResources(rescinded, member->agent))
                 .Get(GetBaseResourceName(current_.options, name)) < required;
    };
    ModelState revoked_state = claimed_;
    revoked_state.grants = current_.grants;
    return ComputeQuotaHeadroom(revoked_state, demand_.spec.role, name).headroom + offered <
               required ||
           std::ranges::any_of(victim, lacks_free_resources);
  }

  const ModelState& current_;
  const ModelState& claimed_;
  Demand demand_;
  Quantities required_;
  // Maps a resource name to the lowest role whose unmet guarantee covers the gang.
  std::map<std::string, RolePath> unmet_guarantees_;
  std::optional<RolePath> claimant_role_;
  std::set<std::string> free_only_names_;
};

// Returns whether preempting `victim` takes none of its roles below a guarantee. A role is exempt
// if it still meets its guarantee of another resource, or if it contains a claimant in a different
// role.
bool IsBorrowed(const ModelState& state, const Victim& victim) {
  const ModelState after = RemoveGrants(state, state, CollectNoticedGrants(state, true));
  for (std::optional<RolePath> role = victim[0]->framework_role.role; role;
       role = role->GetParent()) {
    bool falls_below_guarantee = false;
    bool meets_guarantee = false;
    for (const auto& [name, amount] : SumVictimPooledResources(state, victim)) {
      const Scalar guarantee = GetGuarantee(state, *role, name);
      if (guarantee.is_positive()) {
        (ComputeConsumedQuota(after, *role, name) < guarantee ? falls_below_guarantee
                                                              : meets_guarantee) = true;
      }
    }
    const auto has_claim_within_role = [&](const Demand& demand) {
      return !demand.claimed_names.empty() && demand.spec.role.IsWithin(*role) &&
             demand.spec.role != victim[0]->framework_role.role;
    };
    if (falls_below_guarantee && !meets_guarantee &&
        std::ranges::none_of(state.demands, has_claim_within_role))
      return false;
  }
  return true;
}

bool IsGrowthOfPreemptedGang(const ModelState& state, const Victim& victim) {
  return victim[0]->growth_step > 0 && std::ranges::any_of(state.grants, [&](const Grant& grant) {
           return grant.gang == victim[0]->gang && grant.growth_step == 0 &&
                  HasGuaranteeNotice(grant);
         });
}

// Returns whether the claims fit on their held agents without preempting `victim`, or the only hold
// fits on any agents without it.
bool IsUnnecessaryVictim(const ModelState& state, const Victim& victim) {
  std::set<const Grant*> removed = CollectNoticedGrants(state, false);
  for (const Grant* member : victim) {
    if (HasGuaranteeNotice(*member)) removed.erase(member);
  }
  const ModelState future_state = RemoveGrants(ResolveLentQuota(state), state, removed);
  if (GrantClaims(future_state)) return true;
  const auto has_hold = [](const Demand& demand) { return demand.held_assignments.has_value(); };
  if (std::ranges::count_if(future_state.demands, has_hold) != 1) return false;
  Demand demand = *std::ranges::find_if(future_state.demands, has_hold);
  // A claim neither moves to another domain nor reorders its parts.
  if (!demand.spec.parts.empty() || !demand.spec.within.empty()) return false;
  demand.request_override = {.parts = std::vector<uint32_t>(demand.held_assignments->size())};
  for (const auto& [name, amount] : ComputeRequiredQuota(state, demand.spec, {0})) {
    for (std::optional<RolePath> role = demand.spec.role; role; role = role->GetParent()) {
      // The claim may use only free resources of this name, which this check cannot distinguish.
      if (GetGuarantee(state, *role, name).is_positive() &&
          std::ranges::count(demand.claimed_names, name) == 0)
        return false;
    }
  }
  return CanFit(future_state, demand, *demand.request_override, ComputeFreeByAgent(future_state),
                ComputeDemandHeadroom(future_state, demand));
}

}  // namespace

std::vector<std::string> FindMissedClaims(const ModelState& state) {
  if (std::ranges::all_of(state.configs,
                          [](const auto& entry) { return entry.second.guarantee.empty(); }))
    return {};
  const auto units =
      GrantClaims(RemoveGrants(ResolveLentQuota(state), state, CollectNoticedGrants(state, false)));
  if (!units) return {};  // A claim depends on overdue allocations, or shares headroom with a hold.
  std::vector<std::string> missed;
  for (const Demand& demand : state.demands) {
    const PendingRequest request = ComputePendingRequest(state, demand);
    const size_t claimed_units = demand.claimed_names.empty() ? 0 : demand.held_assignments->size();
    if (!demand.feasible || claimed_units >= size_t{request.count} * request.size() ||
        !CanReceiveGrants(state, demand) || !HasGuaranteeInAncestry(state, demand.spec.role)) {
      continue;
    }
    ModelState revoked_state = state;
    ++revoked_state.demands[&demand - state.demands.data()].max_revoking_gangs;
    ModelState claimed = ResolveLentQuota(revoked_state);
    claimed.grants.insert(claimed.grants.end(), units->begin(), units->end());
    if (ReclaimOracle(state, claimed, demand).CanClaim())
      missed.push_back(FormatDemandName(demand));
  }
  return missed;
}

void RequireMinimalAtomicReclaim(const ModelState& state) {
  for (const Victim& victim : ListVictims(state)) {
    if (std::ranges::none_of(victim,
                             [](const Grant* member) { return HasGuaranteeNotice(*member); }))
      continue;
    const std::string prefix = "property 3: " + victim[0]->id;
    RequireTrue(std::ranges::all_of(IncludeGrowthSteps(state, victim),
                                    [](const Grant* member) { return member->notice.has_value(); }),
                prefix + " has a notice, but other members of its gang do not");
    if (std::ranges::any_of(victim,
                            [&](const Grant* member) {
                              return member->is_notice_irrevocable ||
                                     IsNoticeOverdue(state, *member);
                            }) ||
        IsGrowthOfPreemptedGang(state, victim)) {
      continue;
    }
    RequireTrue(!IsUnnecessaryVictim(state, victim), prefix + " is a victim that no claim needs");
    RequireTrue(IsBorrowed(state, victim),
                prefix + " is a victim, but its resources are not borrowed");
  }
}

}  // namespace allot::reference
