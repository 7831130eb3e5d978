#include "allot/tests/core/properties/progress_checks.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"

#include "allot/tests/core/harness/audited_allocator.h"
#include "allot/tests/core/harness/literals.h"
#include "allot/tests/core/properties/checks.h"
#include "allot/tests/core/reference/state_comparison.h"

namespace allot::reference {
namespace {

using DemandKey = std::pair<FrameworkId, DemandId>;

std::map<DemandKey, uint32_t> CountGrantedUnits(const EventList& events) {
  std::map<DemandKey, uint32_t> counts;
  for (const Event& event : events) {
    if (const auto* offered = std::get_if<Offered>(&event.payload))
      ++counts[{offered->offer.framework, offered->offer.demand}];
    if (const auto* allocated = std::get_if<Allocated>(&event.payload))
      ++counts[{allocated->allocation.framework, allocated->allocation.demand}];
  }
  return counts;
}

// By property 5, an equal demand starts instead of the claimant if it has waited longer. The
// claimant's wait restarts with each grant.
bool CanTakeClaimOf(const DemandView& other, const DemandView& claimant) {
  return other.spec.role == claimant.spec.role && other.spec.unit == claimant.spec.unit &&
         other.spec.parts == claimant.spec.parts;
}

std::string FormatGrantEvents(const EventList& events) {
  std::string text;
  for (const Event& event : events) {
    if (const auto* offered = std::get_if<Offered>(&event.payload))
      absl::StrAppend(&text, "\n", FormatGrant(ToGrant(offered->offer)));
    if (const auto* allocated = std::get_if<Allocated>(&event.payload))
      absl::StrAppend(&text, "\n", FormatGrant(ToGrant(allocated->allocation)));
  }
  return text;
}

}  // namespace

int RequireClaimantsStart(Allocator& allocator, Time now,
                          absl::FunctionRef<EventList()> run_until_idle) {
  const std::vector<DemandView> demands = testing::ListAllDemands(allocator);
  const std::vector<AllocationView> noticed =
      testing::ListAllAllocations(allocator, {.noticed_only = true});
  for (const AllocationView& allocation : noticed)
    testing::RequireOk(allocator.Release({allocation.framework}, {.id = allocation.id}));
  const EventList events = run_until_idle();
  std::map<DemandKey, uint32_t> granted_units = CountGrantedUnits(events);

  // Claims assume that an overdue allocation on a draining agent keeps running. Releasing that
  // allocation increases its role's unmet guarantee, which reduces the other roles' headroom.
  const auto is_overdue_in_drain = [&](const AllocationView& allocation) {
    return allocation.notice->cause == Notice::Cause::kDrain && allocation.notice->deadline <= now;
  };
  if (std::ranges::any_of(noticed, is_overdue_in_drain)) return 0;

  int checked_count = 0;
  for (const DemandView& claimant : demands) {
    const auto belongs_to_claimant = [&](const AllocationView& allocation) {
      return allocation.framework == claimant.framework && allocation.demand == claimant.id;
    };
    // A claimant that loses a gang member then requests different units from those it claimed.
    const bool has_changed = (claimant.spec.gang > 1 || claimant.spec.IsElastic()) &&
                             std::ranges::any_of(noticed, belongs_to_claimant);
    if (!claimant.hold || !claimant.hold->for_guarantee || has_changed) continue;
    uint32_t unit_count = 0;
    for (const DemandView& other : demands) {
      if (CanTakeClaimOf(other, claimant)) unit_count += granted_units[{other.framework, other.id}];
    }
    RequireTrue(
        unit_count >= claimant.hold->units,
        absl::StrCat("property 3: the victims have been released, but ", claimant.framework.str(),
                     "/", claimant.id.str(), " was granted ", unit_count, " of its ",
                     claimant.hold->units, " claimed units. Grants:", FormatGrantEvents(events)));
    ++checked_count;
  }
  return checked_count;
}

bool HasImmediatePreemption(const EventList& events, Uid last_existing_uid) {
  return std::ranges::any_of(events, [&](const Event& event) {
    const auto* reclaim = std::get_if<Reclaim>(&event.payload);
    return reclaim != nullptr && reclaim->notice.cause == Notice::Cause::kGuarantee &&
           reclaim->uid > last_existing_uid;
  });
}

}  // namespace allot::reference
