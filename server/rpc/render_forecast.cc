#include "allot/server/rpc/render_forecast.h"

#include <algorithm>
#include <cstddef>
#include <vector>

#include "absl/strings/str_cat.h"

#include "allot/core/base/text.h"
#include "allot/core/job_names.h"
#include "allot/protos/convert/resources.h"
#include "allot/protos/convert/time.h"
#include "allot/server/rpc/render.h"

namespace allot::server {
namespace {

using simulation::Obstacle;
using simulation::WhatIfResult;

constexpr int kMaxWhatIfListSize = 1'000;

static_assert(ToWireEnum<v1::ExpectedStart::Obstacle>(Obstacle::kTooFar) ==
              v1::ExpectedStart::OBSTACLE_TOO_FAR);

bool IsOwnerVisible(const std::optional<std::string>& owner_filter, const std::string& owner) {
  return !owner_filter || *owner_filter == owner;
}

void RenderAllocationBrief(const simulation::OwnedAllocation& allocation,
                           const std::optional<std::string>& owner_filter,
                           v1::AllocationBrief& message) {
  const AllocationView& view = allocation.view;
  message.set_role(view.role.str());
  if (!IsOwnerVisible(owner_filter, allocation.owner)) return;
  message.set_framework_id(view.framework.str());
  message.set_allocation_id(view.id.str());
  message.set_demand_id(view.demand.str());
  message.set_agent_id(view.agent->id.str());
  ToMessage(view.resources.ToQuantities(), message.mutable_quantities());
}

std::string FormatBlockerExample(const v1::ExpectedStart& start) {
  if (start.in_the_way().empty()) return "";
  const v1::AllocationBrief& blocker = start.in_the_way(0);
  if (blocker.framework_id().empty())
    return ", such as an allocation in role " + QuoteText(blocker.role());
  return absl::StrCat(
      ", such as ",
      blocker.framework_id().starts_with(kJobsFrameworkPrefix) && !blocker.demand_id().empty()
          ? "job " + blocker.demand_id()
          : absl::StrCat(QuoteText(blocker.allocation_id()), " of ",
                         QuoteText(blocker.framework_id())),
      " on ", QuoteText(blocker.agent_id()));
}

std::string FormatUnknownStartReason(const simulation::ExpectedStart& start,
                                     const v1::ExpectedStart& message) {
  switch (start.obstacle) {
    case Obstacle::kWorkWithNoEnd:
      return "waiting for work that has no end time" + FormatBlockerExample(message);
    case Obstacle::kQuota:
      return message.in_the_way().empty()
                 ? "blocked by quota"
                 : "blocked by quota that is used by work with no end time" +
                       FormatBlockerExample(message);
    case Obstacle::kInfeasible:
      return "the active agents or the quota would be insufficient even on an idle cluster";
    case Obstacle::kFramework:
      return "the framework is suppressed, inactive or not listening";
    case Obstacle::kDependency:
      return absl::StrCat("waiting for ",
                          start.awaited_dependencies.empty()
                              ? "a dependency"
                              : "dependency " + QuoteText(start.awaited_dependencies.front().str()),
                          ", whose completion cannot be predicted");
    case Obstacle::kTooFar:
      break;
  }
  return "the forecast reached its limit before finding a start time";
}

void RenderRoleShare(const WhatIfResult::RoleDiff& role_diff, v1::RoleShare& message) {
  const auto& [before, after] = role_diff;
  message.set_role((before ? before : after)->role.str());
  if (before) {
    message.set_share_before(before->dominant_share);
    ToMessage(before->allocated.regular, before->allocated.revocable,
              message.mutable_allocated_before());
  }
  if (after) {
    message.set_share_after(after->dominant_share);
    ToMessage(after->allocated.regular, after->allocated.revocable,
              message.mutable_allocated_after());
  }
}

void RenderRoleShares(const std::vector<WhatIfResult::RoleDiff>& roles,
                      v1::WhatIfResponse& response) {
  std::vector<const WhatIfResult::RoleDiff*> listed_roles;
  listed_roles.reserve(roles.size());
  for (const WhatIfResult::RoleDiff& role : roles) listed_roles.push_back(&role);
  if (listed_roles.size() > kMaxWhatIfListSize) {
    std::ranges::stable_partition(listed_roles, [](const auto* role) {
      return !role->before || !role->after || role->before->allocated != role->after->allocated;
    });
    listed_roles.resize(kMaxWhatIfListSize);
  }
  for (const auto* role : listed_roles) RenderRoleShare(*role, *response.add_roles());
  response.set_role_count(roles.size());
}

}  // namespace

void RenderExpectedStart(const simulation::ExpectedStart& start,
                         const std::optional<std::string>& owner_filter,
                         v1::ExpectedStart& message) {
  message.set_framework_id(start.framework.str());
  message.set_demand_id(start.demand.str());
  message.set_demand_uid(static_cast<uint64_t>(start.uid));
  message.set_role(start.role.str());
  if (start.time) return ToMessage(*start.time, message.mutable_expected_start_time());
  message.set_obstacle(ToWireEnum<v1::ExpectedStart::Obstacle>(start.obstacle));
  if (start.blocking_allocations != nullptr) {
    for (const simulation::OwnedAllocation& blocker : *start.blocking_allocations)
      RenderAllocationBrief(blocker, owner_filter, *message.add_in_the_way());
  }
  message.set_reason(FormatUnknownStartReason(start, message));
}

void RenderWhatIfResult(const WhatIfResult& result, const std::optional<std::string>& owner_filter,
                        v1::WhatIfResponse& response) {
  for (const auto& [allocation, notice] : result.ended_early) {
    response.set_asked_back_count(response.asked_back_count() + 1);
    if (response.asked_back_size() == kMaxWhatIfListSize) continue;
    v1::AskedBack& entry = *response.add_asked_back();
    RenderAllocationBrief(allocation, owner_filter, *entry.mutable_allocation());
    if (notice) RenderMessage(*notice, *entry.mutable_notice());
  }
  for (const auto& [before, after] : result.moved_starts) {
    if (!IsOwnerVisible(owner_filter, (before ? before : after)->owner)) continue;
    response.set_moved_start_count(response.moved_start_count() + 1);
    if (response.moved_starts_size() == kMaxWhatIfListSize) continue;
    v1::MovedStart& entry = *response.add_moved_starts();
    if (before) RenderExpectedStart(*before, owner_filter, *entry.mutable_before());
    if (after) RenderExpectedStart(*after, owner_filter, *entry.mutable_after());
  }
  RenderRoleShares(result.roles, response);
  ToMessage(result.shortfall, response.mutable_shortfall());
  response.set_truncated(!result.complete);
}

}  // namespace allot::server
