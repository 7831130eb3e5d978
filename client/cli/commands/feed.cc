#include "allot/client/cli/commands/feed.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

#include "allot/client/cli/commands/common_options.h"
#include "allot/client/cli/commands/demands/run_once.h"
#include "allot/client/cli/commands/rpc_helpers.h"
#include "allot/client/cli/commands/stream_helpers.h"
#include "allot/client/frontend/format.h"

namespace allot::cli {
namespace {

// The outstanding offers, according to the feed events received so far.
struct OutstandingOffers {
  void ApplyEvent(const v1::Event& event) {
    if (event.has_snapshot_begin()) *this = {};
    if (event.has_snapshot_end()) snapshot_complete = true;
    if (event.has_rescinded()) offers.erase(event.rescinded().offer_id());
    if (event.has_offered()) offers[event.offered().id()] = event.offered();
  }

  std::vector<v1::Offer> ListOffersByAgent() const {
    std::vector<v1::Offer> sorted_offers;
    sorted_offers.reserve(offers.size());
    for (const auto& [id, offer] : offers) sorted_offers.push_back(offer);
    std::ranges::stable_sort(sorted_offers, {}, &v1::Offer::agent_id);
    return sorted_offers;
  }

  // A gang's offers are created together, but the response size limit may split them across
  // responses.
  bool HasOnlyCompleteGangs() const {
    std::map<std::string, uint32_t> missing_counts;
    for (const auto& [id, offer] : offers) {
      if (!offer.gang_id().empty())
        --missing_counts.emplace(offer.gang_id(), offer.gang_size()).first->second;
    }
    return std::ranges::all_of(missing_counts, [](const auto& gang) { return gang.second == 0; });
  }

  std::map<std::string, v1::Offer> offers;
  bool snapshot_complete = false;
};

template <typename Grant>
std::string FormatGrant(const Grant& grant) {
  return absl::StrCat(grant.id(), " on ", grant.agent_id(), " for ", grant.role(), ": ",
                      frontend::FormatResources(grant.resources()));
}

std::string FormatFeedEvent(const v1::Event& event) {
  switch (event.event_case()) {
    case v1::Event::kSnapshotBegin:
      return "snapshot begins";
    case v1::Event::kSnapshotEnd:
      return "snapshot ends";
    case v1::Event::kOffered:
      return "offered " + FormatGrant(event.offered());
    case v1::Event::kRescinded:
      return absl::StrCat(
          "rescinded ", event.rescinded().offer_id(), ": ",
          frontend::FormatEnumName(v1::Rescinded::Reason_Name(event.rescinded().reason())));
    case v1::Event::kAllocated:
      return "allocated " + FormatGrant(event.allocated());
    case v1::Event::kLost:
      return absl::StrCat("lost ", event.lost().allocation_id(), ": ",
                          frontend::FormatEnumName(v1::Lost::Reason_Name(event.lost().reason())));
    case v1::Event::kReclaim:
      return absl::StrCat("reclaim ", event.reclaim().allocation_id(), ": ",
                          frontend::FormatNotice(event.reclaim().notice()));
    case v1::Event::kWithdrawn:
      return "withdrawn " + event.withdrawn().allocation_id();
    case v1::Event::kAllocationChanged:
      return "changed " + FormatGrant(event.allocation_changed());
    case v1::Event::kDemandChanged:
      return absl::StrCat("demand ", event.demand_changed().id(), ": ",
                          FormatDemandStatus(event.demand_changed()));
    case v1::Event::kDemandRemoved:
      return "removed demand " + event.demand_removed().demand_id();
    case v1::Event::EVENT_NOT_SET:
      break;
  }
  return "unknown event type; upgrade allot to display it";
}

}  // namespace

absl::StatusOr<std::vector<v1::Offer>> WaitForOffers(Invocation& invocation,
                                                     v1::OfferRequest request,
                                                     absl::Duration timeout) {
  constexpr absl::Duration kMaxPollTimeout = absl::Minutes(1);
  const absl::Time deadline = absl::Now() + timeout;
  OutstandingOffers outstanding;
  while (true) {
    ALLOT_ASSIGN_OR_RETURN(const v1::OfferResponse reply,
                           CallRpc(invocation, &Client::Offer, request));
    for (const v1::Event& event : reply.events()) outstanding.ApplyEvent(event);
    const absl::Duration poll_timeout =
        std::clamp(deadline - absl::Now(), absl::ZeroDuration(), kMaxPollTimeout);
    const bool has_offers = !outstanding.offers.empty() && outstanding.HasOnlyCompleteGangs();
    if (outstanding.snapshot_complete && (has_offers || poll_timeout == absl::ZeroDuration()))
      return outstanding.ListOffersByAgent();
    request.set_cursor(reply.cursor());
    *request.mutable_wait() = ToDurationMessage(poll_timeout);
    invocation.console().ShowProgress("waiting for an offer");
  }
}

absl::Status WatchFeed(Invocation& invocation, const v1::SubscribeRequest& request,
                       absl::Duration duration) {
  return FollowStream(invocation, &Client::Subscribe, request, duration,
                      [&](const v1::SubscribeResponse& message) {
                        for (const v1::Event& event : message.events())
                          PrintStreamItem(invocation, event, FormatFeedEvent);
                        return true;
                      });
}

}  // namespace allot::cli
