#include "allot/core/state/offers.h"

#include <utility>

#include "absl/strings/str_cat.h"

#include "allot/core/errors.h"
#include "allot/core/state/framework_role.h"

namespace allot::core {

Offer& CreateOffer(ClusterState& state, FrameworkRole& framework_role, Agent& agent,
                   const ResourceSlices& slices, DemandId demand,
                   std::unique_ptr<TaskMetadata> unit_metadata, Time end) {
  Offer& offer =
      state.offers().Insert({GrantState::kOffered, &framework_role, &agent, ToResources(slices),
                             std::move(demand), std::move(unit_metadata), end},
                            state.now());
  Framework& framework = framework_role.framework;
  UpdateGrantUsage(state, offer, slices, 1);
  if (!offer.demand.empty()) {
    state.gangs().AddMember(offer);
    state.NotifyObservers(&ClusterStateObserver::OnUnitOffered, offer);
  }
  if (framework.offers.size() == framework.offer_limit) UpdateEligibility(state, framework);
  ++state.counters().offers_made;
  return offer;
}

size_t SendOffer(ClusterState& state, const Offer& offer) {
  return state.EmitEvent(offer.framework_role->framework, Offered{ToView(state, offer)});
}

OfferView ToView(const ClusterState& state, const Offer& offer) {
  const Duration timeout = state.options().offer_timeout;
  return {
      .id = state.GetOfferId(offer),
      .framework = offer.framework_role->framework.id,
      .role = offer.framework_role->role->path,
      .agent = offer.agent->profile,
      .resources = offer.resources,
      .expires = timeout > Duration::zero() ? std::optional(offer.created + timeout) : std::nullopt,
      .demand = offer.demand,
      .gang = offer.gang_size > 0
                  ? std::optional(OfferId{state.offers().term(), offer.gang_first_serial})
                  : std::nullopt,
      .gang_size = offer.gang_size,
      .member = offer.GetGangMember(),
      .member_details = offer.GetMemberDetails(),
      .run = offer.GetRunTry()};
}

Offer* FindOffer(const ClusterState& state, const Framework& framework, OfferId id) {
  Offer* offer = id.term == state.offers().term() ? state.offers().Find(id.serial) : nullptr;
  return offer != nullptr && &offer->framework_role->framework == &framework ? offer : nullptr;
}

void PrefetchOffer(const ClusterState& state, OfferId id) {
  const Offer* offer = state.offers().Find(id.serial);
  if (offer == nullptr) return;
  offer->agent->Prefetch();
  offer->framework_role->Prefetch();
  PrefetchLine(offer->framework_link.next);
  for (const Resource& resource : offer->resources) resource.value.Prefetch();
}

absl::Status MakeMissingOfferError(const ClusterState& state, OfferId id) {
  const auto make_error = [&](Reason reason, absl::string_view detail) {
    return MakeError(reason, absl::StrCat("offer ", id.ToString(), " ", detail));
  };
  if (id.term != state.offers().term()) {
    return make_error(Reason::kOfferRescinded,
                      "was rescinded by a server restart or failover; wait for a new offer");
  }
  const std::optional<OfferEndReason> end_reason = state.offers().FindEndReason(id.serial);
  if (end_reason == OfferEndReason::kExpired)
    return make_error(Reason::kOfferExpired, "has expired; wait for a new offer");
  if (end_reason == OfferEndReason::kRescinded)
    return make_error(Reason::kOfferRescinded, "was rescinded; wait for a new offer");
  return make_error(Reason::kOfferNotFound,
                    "was already accepted or declined, or was not made to this framework; "
                    "check the offer id, or wait for a new offer");
}

Resources EndOffer(ClusterState& state, Offer& offer, OfferEndReason reason) {
  ReleaseGrantResources(state, offer, offer.resources);
  return state.offers().Erase(offer, reason, [&] {
    if (!offer.demand.empty()) {
      state.gangs().RemoveMember(offer);
      state.NotifyObservers(&ClusterStateObserver::OnUnitOfferEnded, offer, reason);
    }
    // A gang may need several free slots under the offer limit.
    Framework& framework = offer.framework_role->framework;
    if (framework.offers.size() + 1 == framework.offer_limit ||
        (framework.spec.on_demand && framework.offer_limit != kNoOfferLimit)) {
      UpdateEligibility(state, framework);
    }
  });
}

void RescindOffer(ClusterState& state, Offer& offer, Rescinded::Cause cause) {
  const uint64_t target_serial = offer.serial;
  ForEachGangOffer(state, offer, [&](Offer& member) {
    state.EmitEvent(
        member.framework_role->framework,
        Rescinded{state.GetOfferId(member),
                  member.serial == target_serial ? cause : Rescinded::Cause::kGangEnded});
    ++state.counters().offers_rescinded;
    EndOffer(state, member, OfferEndReason::kRescinded);
  });
}

void RescindOffers(ClusterState& state, Agent& agent, Rescinded::Cause cause) {
  while (!agent.offers.empty()) RescindOffer(state, *agent.offers.back(), cause);
}

void RescindOffers(ClusterState& state, Framework& framework, Rescinded::Cause cause,
                   absl::FunctionRef<bool(const Offer&)> should_rescind) {
  ForEachOfferNewestFirst(state, framework.offers, [&](Offer& offer) {
    if (should_rescind(offer)) RescindOffer(state, offer, cause);
  });
}

Time GetNextOfferExpiry(const ClusterState& state) {
  const Offer* oldest = state.offers().by_age().front();
  if (oldest == nullptr || state.options().offer_timeout == Duration::zero()) return kNever;
  return oldest->created + state.options().offer_timeout;
}

}  // namespace allot::core
