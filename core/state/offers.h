#pragma once

// The offer lifecycle.

#include <memory>
#include <ranges>
#include <vector>

#include "absl/functional/function_ref.h"

#include "allot/core/state/cluster_state.h"
#include "allot/core/state/grant_accounting.h"

namespace allot::core {

// Creates an offer from `slices`, which must already be subtracted from the agent's free resources.
// The caller must then call SendOffer().
Offer& CreateOffer(ClusterState& state, FrameworkRole& framework_role, Agent& agent,
                   const ResourceSlices& slices, DemandId demand = {},
                   std::unique_ptr<TaskMetadata> unit_metadata = nullptr, Time end = kNever);
// Emits the Offered event. Returns its index for ClusterState::GetQueuedEvent().
size_t SendOffer(ClusterState& state, const Offer& offer);
OfferView ToView(const ClusterState& state, const Offer& offer);

// Returns null unless offer `id` is outstanding and belongs to `framework`.
Offer* FindOffer(const ClusterState& state, const Framework& framework, OfferId id);
// Prefetches the data that an accept or decline of offer `id` modifies, if the offer is
// outstanding.
void PrefetchOffer(const ClusterState& state, OfferId id);
// Returns the error for an offer that FindOffer() did not find.
absl::Status MakeMissingOfferError(const ClusterState& state, OfferId id);

// Ends only `offer`, even if it is in a gang, and frees and returns its resources. Emits no event.
Resources EndOffer(ClusterState& state, Offer& offer, OfferEndReason reason);

// Calls `end_offer` for each outstanding offer in the gang of `offer`, or for `offer` alone if it
// has no gang.
void ForEachGangOffer(ClusterState& state, Offer& offer, auto end_offer) {
  if (offer.gang_size == 0) {
    end_offer(offer);
    return;
  }
  const uint64_t end_serial = offer.gang_first_serial + offer.gang_size;
  for (uint64_t serial = offer.gang_first_serial; serial < end_serial; ++serial) {
    if (Offer* member = state.offers().Find(serial)) end_offer(*member);
  }
}

// Also rescinds the other offers of the gang.
void RescindOffer(ClusterState& state, Offer& offer, Rescinded::Cause cause);

// Calls `visit` for each element of `offers` that is still outstanding when it is reached. `visit`
// may end offers.
void ForEachOfferNewestFirst(ClusterState& state, const auto& offers, auto visit) {
  std::vector<uint64_t> serials;
  serials.reserve(offers.size());
  for (const Offer& offer : offers) serials.push_back(offer.serial);
  for (const uint64_t serial : std::views::reverse(serials)) {
    if (Offer* offer = state.offers().Find(serial)) visit(*offer);
  }
}

void RescindOffers(ClusterState& state, Agent& agent, Rescinded::Cause cause);
// Rescinds the framework's offers for which `should_rescind` is true, evaluated newest first.
void RescindOffers(ClusterState& state, Framework& framework, Rescinded::Cause cause,
                   absl::FunctionRef<bool(const Offer&)> should_rescind);

Time GetNextOfferExpiry(const ClusterState& state);

}  // namespace allot::core
