#pragma once

// Builds a tentative placement of a gang against a view of the cluster's capacity.

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"

#include "allot/core/base/cycle_budget.h"
#include "allot/core/fairness/quota_headroom.h"
#include "allot/core/scheduler/placement/agent_index.h"
#include "allot/core/scheduler/placement/available_resources.h"

namespace allot::core {

// Returns the amount in the pool that is neither offered nor allocated, given the root's entry.
inline Scalar GetUnconsumedAmount(const QuotaEntry& root_entry) {
  return root_entry.limit - root_entry.consumed;
}

// The agent resources and quota that are available to one request: now, on the empty cluster, at a
// later time, or after preemption.
class CapacityView {
 public:
  explicit CapacityView(AgentIndex& index) : index_(index) {}
  virtual ~CapacityView() = default;

  virtual AvailableResources GetAvailableResources(const Agent& agent) const = 0;
  virtual QuotaHeadroom GetAvailableQuota(NameId name) const = 0;
  // Returns an upper bound on the pooled amount of `name` over all agents.
  virtual Scalar GetPoolAmount(NameId name) const = 0;
  // The index may overestimate GetAvailableResources(), but never underestimates it.
  AgentIndex& index() const { return index_; }

  // IsAgentAllowed(): whether the agent may be used at all. IsRejectedByFilter(): whether a decline
  // filter blocks the given resources on it.
  virtual bool IsAgentAllowed(const Agent& /*agent*/) const { return true; }
  virtual bool IsRejectedByFilter(const Agent& /*agent*/, const ResourceSlices& /*slices*/) const {
    return false;
  }

 private:
  AgentIndex& index_;
};

// A view with unlimited quota, whose agents have the resources that `get_available` returns.
class UnlimitedQuotaView final : public CapacityView {
 public:
  UnlimitedQuotaView(AgentIndex& index,
                     absl::FunctionRef<AvailableResources(const Agent&)> get_available)
      : CapacityView(index), get_available_(get_available) {}

  AvailableResources GetAvailableResources(const Agent& agent) const override {
    return get_available_(agent);
  }
  QuotaHeadroom GetAvailableQuota(NameId /*name*/) const override { return {}; }
  Scalar GetPoolAmount(NameId /*name*/) const override { return Scalar::Unbounded(); }

 private:
  absl::FunctionRef<AvailableResources(const Agent&)> get_available_;
};

// The agent and resources of one unit.
struct UnitAssignment {
  Agent* agent = nullptr;
  ResourceSlices slices;
  uint32_t part = 0;
};

using GangAssignment = absl::InlinedVector<UnitAssignment, 1>;

// Subtracts the pooled amounts of `slices` from the names present in `headroom`. Returns false if
// any result is negative.
bool ChargeHeadroom(ResourceQuantities& headroom, const ResourceSlices& slices);

// Collects unit assignments for a request, part by part, in the order in which the caller tries
// agents. Does not modify the cluster state. The view may gain resources between calls.
class PlacementBuilder {
 public:
  using AgentVisitor = absl::FunctionRef<bool(Agent&)>;

  // Confines the gang to `domain`, and starts with all units of the request's first part.
  PlacementBuilder(const ClusterState& state, const GangRequest& request, const CapacityView& view,
                   CycleBudget& budget, std::optional<Domain> domain = std::nullopt);

  // Continues with `unit_count` units of `part`. Updates the view's index.
  void BeginPart(uint32_t part, uint32_t unit_count);

  // Declares a unit that the gang already has on `agent`, and that the view accounts for.
  void AddExistingUnit(const Agent& agent) { assigned_by_agent_.try_emplace(&agent); }

  const ClusterState& state() const { return state_; }
  const GangRequest& request() const { return request_; }
  uint32_t part_index() const { return part_index_; }
  const UnitRequest& part() const { return request_.parts[part_index_]; }
  AgentIndex& index() const { return view_.index(); }
  // remaining_unit_count() and IsPartComplete() refer to the current part.
  uint32_t remaining_unit_count() const { return remaining_unit_count_; }
  bool IsPartComplete() const { return remaining_unit_count_ == 0; }
  const GangAssignment& assignments() const { return assignments_; }
  GangAssignment TakeAssignments() { return std::move(assignments_); }
  // The remaining headroom, for the resource names that quota limits.
  const ResourceQuantities& headroom() const { return headroom_; }
  // Whether quota, or a decline filter, may have prevented an assignment.
  bool hit_quota() const { return hit_quota_; }
  bool hit_filter() const { return hit_filter_; }

  bool CanUseAgent(const Agent& agent) const {
    return part().MatchesAgent(agent) && (!domain_ || agent.topology_path.IsInDomain(*domain_)) &&
           !(part().one_per_agent && assigned_by_agent_.contains(&agent)) &&
           view_.IsAgentAllowed(agent);
  }
  // Returns the view's resources on `agent`, minus those already assigned.
  AvailableResources GetAvailableResources(const Agent& agent) const;
  bool CanPlaceUnitOn(const Agent& agent);
  // Assigns up to `max_count` units to `agent`. Returns the number assigned.
  uint32_t FillAgent(Agent& agent, uint32_t max_count);
  // Assigns as many units as fit. Returns true if units remain unassigned.
  bool FillAgent(Agent& agent) {
    FillAgent(agent, remaining_unit_count_);
    return !IsPartComplete();
  }

  // Together these lists contain every candidate agent. Agents with reservations come first.
  const auto& agent_lists() const { return agent_lists_; }
  // Each scan calls `visit` for the agents that may fit a unit, until `visit` returns false.
  // Returns true if the scan completed.
  bool ScanTier(const AgentList& list, PackingTier tier, bool fullest_first, AgentVisitor visit);
  bool ScanEmptiestAgentsFirst(const AgentList& list, bool scarce, AgentVisitor visit);
  // Visits in unspecified order, and may visit an agent twice.
  bool ForEachCandidate(AgentVisitor visit);

 private:
  void SelectAgentLists();
  bool TrySelectUnit(const AvailableResources& available, ResourceSlices& slices);

  const ClusterState& state_;
  const GangRequest& request_;
  const CapacityView& view_;
  CycleBudget& budget_;
  const std::optional<Domain> domain_;
  uint32_t part_index_ = 0;
  uint32_t remaining_unit_count_ = 0;
  Scalar unit_cpus_;
  Scalar unit_scarce_amount_;
  absl::InlinedVector<const AgentList*, 4> agent_lists_;

  ResourceQuantities headroom_;
  GangAssignment assignments_;
  absl::flat_hash_map<const Agent*, ResourceSlices> assigned_by_agent_;
  bool hit_quota_ = false;
  bool hit_filter_ = false;
};

}  // namespace allot::core
