#include "allot/core/offers/open_offers.h"

#include <algorithm>

#include "allot/core/state/frameworks.h"
#include "allot/core/state/offers.h"

namespace allot::core {

void OpenOffers::DeclineOffer(Offer& offer, std::optional<Duration> refuse_for,
                              const std::string& reason) {
  if (refuse_for) refuse_for = std::max(*refuse_for, state_.options().min_refusal);
  filters_.RecordDecline(*offer.framework_role, *offer.agent, reason);
  const uint64_t target_serial = offer.serial;
  ForEachGangOffer(state_, offer, [&](Offer& member) {
    if (member.serial != target_serial) {
      state_.EmitEvent(member.framework_role->framework,
                       Rescinded{state_.GetOfferId(member), Rescinded::Cause::kGangEnded});
    }
    ++state_.counters().offers_declined;
    EndOfferWithFilter(member, OfferEndReason::kDeclined, refuse_for);
  });
}

void OpenOffers::RunTimers() {
  filters_.RunTimers();
  // The offers of a gang have the same creation time, so they expire together.
  while (GetNextOfferExpiry(state_) <= state_.now()) {
    Offer& offer = *state_.offers().by_age().front();
    Framework& framework = offer.framework_role->framework;
    state_.EmitEvent(framework, Rescinded{state_.GetOfferId(offer), Rescinded::Cause::kExpired});
    ++state_.counters().offers_expired;
    filters_.RecordDecline(*offer.framework_role, *offer.agent, "");
    EndOfferWithFilter(offer, OfferEndReason::kExpired, std::nullopt);
    DeactivateUnresponsiveFramework(state_, framework);
  }
}

Time OpenOffers::GetNextTimerDeadline() const {
  return std::min(filters_.GetNextTimerDeadline(), GetNextOfferExpiry(state_));
}

void OpenOffers::EndOfferWithFilter(Offer& offer, OfferEndReason reason,
                                    std::optional<Duration> refuse_for) {
  FrameworkRole& framework_role = *offer.framework_role;
  Agent& agent = *offer.agent;
  filters_.AddFilter(framework_role, agent, EndOffer(state_, offer, reason), refuse_for);
}

}  // namespace allot::core
