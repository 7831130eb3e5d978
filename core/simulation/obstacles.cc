#include "allot/core/simulation/obstacles.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

namespace allot::simulation {
namespace {

constexpr size_t kMaxBlockingAllocations = 3;
// Limited because explaining a demand scans every agent.
constexpr size_t kMaxExplainedDemands = 64;

using BlockingAllocations = std::vector<OwnedAllocation>;

bool HaveSameFitRequirements(const DemandSpec& a, const DemandSpec& b) {
  return a.role == b.role && a.unit == b.unit && a.parts == b.parts && a.gang == b.gang &&
         a.constraints == b.constraints && a.agent == b.agent && a.within == b.within;
}

bool HasCommonResourceName(const Resources& unit, const Resources& allocated) {
  return std::ranges::any_of(unit, [&](const Resource& requested) {
    return std::ranges::any_of(allocated, [&](const Resource& entry) {
      return entry.kind.name() == requested.kind.name();
    });
  });
}

bool IsBlockingAllocation(const DemandSpec& spec, const AllocationView& allocation) {
  return !allocation.end && (HasCommonResourceName(spec.unit, allocation.resources) ||
                             std::ranges::any_of(spec.parts, [&](const PartSpec& part) {
                               return HasCommonResourceName(part.unit, allocation.resources);
                             }));
}

// Returns filters for the allocations that may block `demand`: those under its role limits, or on
// agents that would be eligible with more free resources.
std::vector<AllocationFilter> MakeBlockerFilters(const Allocator& allocator,
                                                 const DemandView& demand) {
  if (demand.waiting == 0) return {{.framework = demand.framework, .demand = demand.id}};
  std::vector<AllocationFilter> filters;
  if (demand.state == DemandState::kWaitingForQuota) {
    for (std::optional<RolePath> role = demand.spec.role; role; role = role->GetParent()) {
      if (!allocator.ListRoles(role, {}, 1).front().config.limit.empty())
        filters.push_back({.role = role});
    }
    if (!filters.empty()) return filters;
  }
  const auto explanation = allocator.Explain({.framework = demand.framework, .demand = demand.id});
  if (!explanation.ok()) return filters;
  const Finding& finding = explanation->findings.front();
  for (const FailedCheck& failed : finding.failures) {
    if (failed.check == "active" || failed.check == "constraints") continue;
    for (const AgentId& agent : failed.example_agent_ids) filters.push_back({.agent = agent});
  }
  for (const Holder& holder : finding.holders) filters.push_back({.role = holder.role});
  return filters;
}

BlockingAllocations FindBlockingAllocations(const Allocator& allocator, const DemandView& demand) {
  constexpr size_t kMaxAllocationsPerFilter = 64;
  BlockingAllocations found;
  for (const AllocationFilter& filter : MakeBlockerFilters(allocator, demand)) {
    for (AllocationView& allocation :
         allocator.ListAllocations(filter, {.size = kMaxAllocationsPerFilter}).items) {
      const auto is_same = [&](const OwnedAllocation& entry) {
        return entry.view.object_version == allocation.object_version;
      };
      if (!IsBlockingAllocation(demand.spec, allocation) || std::ranges::any_of(found, is_same))
        continue;
      std::string owner = allocator.FindFrameworkIdentity(allocation.framework)->owner;
      found.push_back({std::move(allocation), std::move(owner)});
      if (found.size() == kMaxBlockingAllocations) return found;
    }
    if (!found.empty() && filter.role) break;
  }
  return found;
}

Obstacle GetObstacle(const DemandView& demand) {
  switch (demand.state) {
    case DemandState::kInfeasible:
      return Obstacle::kInfeasible;
    case DemandState::kWaitingForFramework:
      return Obstacle::kFramework;
    case DemandState::kWaitingForQuota:
      return Obstacle::kQuota;
    case DemandState::kWaitingForDependency:
    case DemandState::kFailed:
      return Obstacle::kDependency;
    default:
      return Obstacle::kWorkWithNoEnd;
  }
}

}  // namespace

void SetObstacles(Allocator& allocator, std::span<ExpectedStart> starts,
                  const std::function<bool()>& should_continue) {
  std::vector<std::pair<DemandView, std::shared_ptr<const BlockingAllocations>>> explained;
  for (ExpectedStart& start : starts) {
    if (start.time) continue;
    const DemandView demand = *allocator.FindDemand(start.uid);
    start.obstacle = GetObstacle(demand);
    if (start.obstacle == Obstacle::kDependency && demand.progress) {
      start.awaited_dependencies = demand.progress->awaited_dependencies;
      if (start.awaited_dependencies.empty())
        start.awaited_dependencies = {demand.progress->failed_dependency};
    }
    if (start.obstacle != Obstacle::kWorkWithNoEnd && start.obstacle != Obstacle::kQuota) continue;

    const auto equivalent = std::ranges::find_if(explained, [&](const auto& entry) {
      return demand.waiting > 0 && entry.first.waiting > 0 &&
             HaveSameFitRequirements(entry.first.spec, demand.spec);
    });
    if (equivalent != explained.end()) {
      start.blocking_allocations = equivalent->second;
    } else if (explained.size() < kMaxExplainedDemands && should_continue()) {
      start.blocking_allocations =
          std::make_shared<const BlockingAllocations>(FindBlockingAllocations(allocator, demand));
      explained.emplace_back(demand, start.blocking_allocations);
    }
  }
}

void SetPermanentObstacles(const Allocator& allocator, std::span<ExpectedStart> starts) {
  for (ExpectedStart& start : starts) {
    if (start.time) continue;
    const Obstacle obstacle = GetObstacle(*allocator.FindDemand(start.uid));
    if (obstacle == Obstacle::kInfeasible || obstacle == Obstacle::kFramework)
      start.obstacle = obstacle;
  }
}

}  // namespace allot::simulation
