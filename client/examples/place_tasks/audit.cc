#include "allot/client/examples/place_tasks/audit.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/resources/devices.h"
#include "allot/protos/convert/resources.h"

namespace allot::examples {
namespace {

// Counts items, such as gpus:{0,1}, as numbers, because tasks specify only amounts.
Quantities SumAmountsByName(const Resources& resources) {
  Quantities amounts;
  for (const Resource& entry : resources) amounts.Add(entry.kind.name(), entry.value.GetAmount());
  return amounts;
}

// A fractional amount must be on one device, and an integer amount must use whole devices.
bool IsSplitAcrossDevices(const Resources& allocated) {
  const Quantities amounts = SumAmountsByName(allocated);
  return std::ranges::any_of(allocated, [&](const Resource& entry) {
    return entry.kind.is_device() &&
           entry.value.scalar() != std::min(amounts.Get(entry.kind.name()), kWholeDevice);
  });
}

}  // namespace

absl::Status VerifyPlacements(const Placements& placements,
                              const std::vector<v1::Allocation>& allocations,
                              const std::vector<v1::Agent>& agents) {
  std::map<std::string, Resources> unallocated;
  for (const v1::Agent& agent : agents) {
    ALLOT_ASSIGN_OR_RETURN(unallocated[agent.id()], FromMessage(agent.total(), "total"));
  }
  Placements unmatched = placements;
  std::set<const Task*> matched_tasks;
  for (const v1::Allocation& allocation : allocations) {
    const auto make_error = [&](absl::string_view problem) {
      return absl::InternalError(absl::StrCat("allocation ", QuoteText(allocation.id()),
                                              " on agent ", QuoteText(allocation.agent_id()), " ",
                                              problem));
    };
    const auto placement = unmatched[allocation.framework_id()].extract(allocation.id());
    if (!placement) return make_error("is unknown to its scheduler");
    const Task* task = placement.mapped();
    if (!matched_tasks.insert(task).second)
      return make_error("is a duplicate for task " + QuoteText(task->id));
    ALLOT_ASSIGN_OR_RETURN(const Resources allocated,
                           FromMessage(allocation.resources(), "resources"));
    if (SumAmountsByName(allocated) != SumAmountsByName(task->resources))
      return make_error("differs from the resources of task " + QuoteText(task->id));
    if (IsSplitAcrossDevices(allocated)) return make_error("is split across devices");
    if (!unallocated[allocation.agent_id()].Subtract(allocated).ok())
      return make_error("contains resources that are allocated twice");
  }
  for (const auto& [framework, missing] : unmatched) {
    if (missing.empty()) continue;
    return absl::InternalError(absl::StrCat("allocation ", QuoteText(missing.begin()->first),
                                            " does not exist on the server"));
  }
  return absl::OkStatus();
}

}  // namespace allot::examples
