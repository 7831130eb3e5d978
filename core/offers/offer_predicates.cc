#include "allot/core/offers/offer_predicates.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "allot/core/offers/explain_messages.h"
#include "allot/core/offers/filters.h"
#include "allot/core/resources/notation.h"

namespace allot::core {
namespace {

bool HasNonSharedResource(const ResourceSlices& grant) {
  return std::ranges::any_of(
      grant, [](const ResourceSlice& slice) { return !slice.entry->kind_info->shared; });
}

bool WasOfferedThisCycle(const OfferFilterContext& context, const InternedResourceKind& volume) {
  const auto it = context.agent.shared_volumes.find(&volume);
  return it != context.agent.shared_volumes.end() && it->second.offered_in_cycle == context.cycle;
}

// Trims `slice` to `headroom`. An indivisible resource is either included entirely or omitted.
Value TrimSlice(const ResourceSlice& slice, Scalar headroom) {
  if (!slice.entry->kind_info->whole) return slice.value.TruncateTo(headroom);
  const Scalar indivisible_size = slice.entry->GetIndivisibleSize();
  return std::min(slice.value.scalar(),
                  indivisible_size * (headroom.thousandths() / indivisible_size.thousandths()));
}

void TrimToHeadroom(OfferFilterContext& context, ResourceQuantities headroom) {
  std::ranges::sort(context.grant, {}, [](const ResourceSlice& slice) {
    return std::tie(slice.entry->kind_info->kind, slice.entry->size);
  });
  for (ResourceSlice& slice : context.grant) {
    const InternedResourceKind& kind_info = *slice.entry->kind_info;
    if (!kind_info.pooled) continue;
    slice.entry->ForEachName([&](NameId name) {
      const Scalar remaining = headroom[name].amount;
      if (slice.value.GetAmount() <= remaining) return;
      slice.value = TrimSlice(slice, remaining);
      // Once other frameworks take the included devices, the grant contains different devices.
      context.trimmed_indivisible = context.trimmed_indivisible || kind_info.device;
      if (!context.cause.name || remaining.is_zero()) context.cause.name = name;
    });
    context.trimmed_indivisible = context.trimmed_indivisible || kind_info.whole;
    slice.entry->AddTo(headroom, -slice.value.GetAmount());
  }
  const auto emptied = std::ranges::remove_if(context.grant, &Value::empty, &ResourceSlice::value);
  context.grant.erase(emptied.begin(), emptied.end());
}

const std::vector<MinOffer>& GetEffectiveMinOffer(const OfferFilterContext& context) {
  const std::vector<MinOffer>& framework_min_offer = context.framework_role.framework.min_offer;
  return framework_min_offer.empty() ? context.state.min_offer() : framework_min_offer;
}

// Sets the failure cause to a resource name that quota trimmed below the minimum offer, if there is
// one.
void SetMinOfferFailureCause(OfferFilterContext& context, const ResourceQuantities& requested,
                             const ResourceQuantities& headroom) {
  for (const MinOffer& min_offer : GetEffectiveMinOffer(context)) {
    for (const auto& [name, amount] : min_offer.amounts) {
      const NamedAmount* remaining = headroom.Find(name);
      if (remaining != nullptr &&
          remaining->amount < std::min(amount, requested.Get(name).amount)) {
        context.cause.name = name;
        return;
      }
    }
  }
}

QuotaHeadroom GetContextHeadroom(const OfferFilterContext& context, NameId name) {
  return context.held_capacity != nullptr
             ? context.held_capacity->GetRemainingHeadroom(*context.framework_role.role, name)
             : ComputeHeadroom(*context.framework_role.role, name, context.state.resource_names());
}

bool IsAgentActive(OfferFilterContext& context) {
  if (context.agent.IsOfferable() && context.agent.CanRunUntil(kNever)) return true;
  context.cause.subject = DescribeUnofferableAgent(context.agent);
  return false;
}

std::string DescribeInactiveAgent(const OfferFilterContext& context) {
  return DescribeUnofferableAgent(context.agent);
}

bool MatchesConstraints(OfferFilterContext& context) {
  context.cause.subject =
      context.framework_role.framework.selector.FindFirstFailedTest(*context.agent.profile);
  return context.cause.subject == nullptr;
}

std::string DescribeFailedConstraint(const OfferFilterContext& context) {
  return DescribeConstraintFailure(context.framework_role.framework.selector, context.agent);
}

bool PassesDeclineFilters(OfferFilterContext& context) {
  return !IsFiltered(context.framework_role, context.agent, context.grant);
}

std::string DescribeDeclineFilter(const OfferFilterContext& /*context*/) {
  return kFilteredDescription;
}

bool IsAgentUnheld(OfferFilterContext& context) {
  if (context.held_capacity == nullptr) return true;
  context.cause.subject = context.held_capacity->FindAgentHolder(context.agent);
  return context.cause.subject == nullptr;
}

std::string DescribeAgentHold(const OfferFilterContext& context) {
  return "are held for " + *context.held_capacity->FindAgentHolder(context.agent);
}

bool AcceptsScarceResources(OfferFilterContext& context) {
  if (context.state.options().scarce.empty()) return true;
  return std::ranges::all_of(context.agent.capacity, [&](const NamedAmount& capacity) {
    const ResourceNameTable::Entry& name = context.state.resource_names()[capacity.name];
    if (!name.scarce || context.framework_role.framework.spec.scarce.contains(name.text))
      return true;
    context.cause.name = capacity.name;
    return false;
  });
}

std::string DescribeScarceResource(const OfferFilterContext& context) {
  return absl::StrCat("have `", context.state.resource_names()[*context.cause.name].text,
                      "`, a scarce resource that the framework has not requested");
}

bool CollectUsableResources(OfferFilterContext& context) {
  const FrameworkSpec& spec = context.framework_role.framework.spec;
  context.agent.resources.ForEachEntryForRole(
      *context.framework_role.role, [&](const AgentResourceEntry& entry) {
        if (!entry.IsAvailable() || (entry.kind_info->revocable && !spec.revocable)) return;
        if (entry.kind_info->device && !spec.devices) return;
        if (entry.kind_info->shared &&
            (!spec.shared || WasOfferedThisCycle(context, *entry.kind_info)))
          return;
        context.grant.emplace_back(&entry, entry.free);
      });
  if (HasNonSharedResource(context.grant)) return true;
  context.cause.subject =
      context.agent.resources.HasFreeResources() ? &context.framework_role : nullptr;
  return false;
}

std::string DescribeUnusableResources(const OfferFilterContext& context) {
  if (!context.agent.resources.HasFreeResources()) return "have no free resources";
  return "have only free resources that the framework cannot use: other roles' reservations, "
         "revocable resources or devices that it has not enabled, or only shared volumes";
}

bool CoversMinOffer(OfferFilterContext& context) {
  const std::vector<MinOffer>& alternatives = GetEffectiveMinOffer(context);
  if (alternatives.empty()) return true;
  ResourceQuantities amounts;
  for (const ResourceSlice& slice : context.grant)
    slice.entry->AddTo(amounts, slice.value.GetAmount());
  return SatisfiesMinOffer(alternatives, amounts);
}

std::string DescribeMinOfferFailure(const OfferFilterContext& context) {
  const std::vector<Quantities>& framework_min_offer =
      context.framework_role.framework.spec.min_offer;
  const auto append_min_offer = [](std::string* out, const Quantities& min_offer) {
    absl::StrAppend(out, "`", ToString(min_offer), "`");
  };
  return absl::StrCat("have fewer free resources than the ",
                      framework_min_offer.empty() ? "server's" : "framework's", " minimum offer, ",
                      absl::StrJoin(framework_min_offer.empty() ? context.state.options().min_offer
                                                                : framework_min_offer,
                                    " or ", append_min_offer));
}

bool TrimGrantForPlannedStart(OfferFilterContext& context) {
  if (context.held_capacity == nullptr) return true;
  const std::string* holder =
      context.held_capacity->TrimForPlannedStart(context.agent, context.grant);
  if (holder == nullptr || (HasNonSharedResource(context.grant) && CoversMinOffer(context)))
    return true;
  context.cause.subject = holder;
  return false;
}

std::string DescribePlannedStartFailure(const OfferFilterContext& context) {
  return DescribePlannedStartConflict(*static_cast<const std::string*>(context.cause.subject));
}

bool TrimGrantToQuota(OfferFilterContext& context) {
  if (!IsSubjectToQuota(*context.framework_role.role)) return true;
  const ResourceQuantities requested = SumPooledQuantities(context.grant);
  ResourceQuantities headroom = requested;
  bool fits = true;
  for (auto& [name, amount] : headroom) {
    const Scalar remaining = GetContextHeadroom(context, name).amount;
    fits = fits && amount <= remaining;
    amount = remaining;
  }
  if (fits) return true;

  TrimToHeadroom(context, headroom);
  if (HasNonSharedResource(context.grant) && CoversMinOffer(context)) {
    context.cause = {};
    return true;
  }
  SetMinOfferFailureCause(context, requested, headroom);
  return false;
}

std::string DescribeQuotaFailure(const OfferFilterContext& context) {
  const NameId name = *context.cause.name;
  return "are blocked by " +
         DescribeQuotaLimit(context.state, *GetContextHeadroom(context, name).limiting_role, name);
}

bool ServesUnmetGuarantee(OfferFilterContext& context) {
  const auto has_unmet_guarantee = [&](NameId name) {
    return ComputeHeadroom(*context.framework_role.role, name, context.state.resource_names())
        .unmet_guarantee.is_positive();
  };
  return context.pass != AllocationPass::kGuarantees ||
         std::ranges::any_of(context.grant, [&](const ResourceSlice& slice) {
           const AgentResourceEntry& entry = *slice.entry;
           return entry.kind_info->pooled && (has_unmet_guarantee(entry.kind_info->name()) ||
                                              (entry.model && has_unmet_guarantee(*entry.model)));
         });
}

std::string DescribeGuaranteeFailure(const OfferFilterContext& /*context*/) {
  return "have no free resources that count toward the role's unmet guarantee";
}

struct OfferPredicate {
  const char* name;
  bool (*evaluate)(OfferFilterContext&);  // May add to or trim the context's `grant`.
  std::string (*describe)(const OfferFilterContext&);
};

// In order of evaluation.
constexpr auto kOfferPredicates = std::to_array<OfferPredicate>({
    {"active", IsAgentActive, DescribeInactiveAgent},
    {"constraints", MatchesConstraints, DescribeFailedConstraint},
    {"scarce", AcceptsScarceResources, DescribeScarceResource},
    {"hold", IsAgentUnheld, DescribeAgentHold},
    {"usable", CollectUsableResources, DescribeUnusableResources},
    {"hold", TrimGrantForPlannedStart, DescribePlannedStartFailure},
    {"min_offer", CoversMinOffer, DescribeMinOfferFailure},
    {QuotaPredicate::kName, TrimGrantToQuota, DescribeQuotaFailure},
    {"guarantee", ServesUnmetGuarantee, DescribeGuaranteeFailure},
    {"filter", PassesDeclineFilters, DescribeDeclineFilter},
});

// A fold rather than a loop, so that the compiler can inline each predicate.
template <size_t... kIndexes>
bool EvaluatePredicates(OfferFilterContext& context, std::index_sequence<kIndexes...> /*indexes*/) {
  return (kOfferPredicates[kIndexes].evaluate(context) && ...);
}

}  // namespace

bool OfferPredicates::EvaluateAllPredicates(OfferFilterContext& context) {
  return EvaluatePredicates(context, std::make_index_sequence<kOfferPredicates.size()>());
}

std::optional<PredicateFailure> OfferPredicates::FindFirstFailure(OfferFilterContext& context) {
  for (const OfferPredicate& predicate : kOfferPredicates) {
    if (!predicate.evaluate(context)) return PredicateFailure{predicate.name, predicate.describe};
  }
  return std::nullopt;
}

bool SatisfiesMinOffer(const std::vector<MinOffer>& alternatives,
                       const ResourceQuantities& amounts) {
  return alternatives.empty() || std::ranges::any_of(alternatives, [&](const MinOffer& min_offer) {
           return std::ranges::all_of(min_offer.amounts, [&](const NamedAmount& needed) {
             return amounts.Get(needed.name).amount >= needed.amount;
           });
         });
}

}  // namespace allot::core
