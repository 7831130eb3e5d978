#pragma once

// Stores all holds, and computes the resources and quota that they leave to other demands.
// StarvationController, BackfillScheduler and Reclaimer decide which demands get a hold.

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"

#include "allot/core/containers/map_lookup.h"
#include "allot/core/offers/demand_scheduler_interface.h"
#include "allot/core/scheduler/demand/scheduling_class.h"
#include "allot/core/scheduler/holds/backfill_slack.h"
#include "allot/core/scheduler/holds/hold_plan.h"

namespace allot::core {

// Whether the gang with the planned start is assumed to stay on its held agents or to move to
// others.
enum class ReservationMobility : uint8_t { kFixed, kMovable };

class HoldTable final : public HeldCapacity {
 public:
  using Holders = absl::btree_map<ArrivalSequence, Demand*>;

  struct AgentHold {
    Demand* demand = nullptr;
    uint32_t unit_count = 0;
    uint32_t part = 0;
  };

  // `on_changed` is called after any change in a demand's hold.
  HoldTable(ClusterState& state, const EndTimeIndex& end_time_index, const BackfillSlack& slack,
            std::function<void(Demand&)> on_changed)
      : state_(state),
        end_time_index_(end_time_index),
        slack_(slack),
        on_changed_(std::move(on_changed)) {}

  // Increases whenever a hold changes.
  uint64_t version() const { return version_; }
  bool empty() const override { return size() == 0; }
  size_t size() const {
    return claims_.size() + starvation_holds_.size() + (planned_demand_ != nullptr ? 1 : 0);
  }
  // The only demand that has a planned start, or null.
  Demand* planned_demand() const { return planned_demand_; }
  // Requires a planned_demand().
  Time planned_start() const { return planned_start_; }
  // Returns the maximum span of a unit that ends by the planned start, or max() if there is no
  // planned start.
  Duration GetTimeUntilPlannedStart() const {
    return planned_demand_ != nullptr ? planned_start_ - state_.now() : Duration::max();
  }
  // Whether a unit of `requester` granted now would still run at another demand's planned start. A
  // null `requester` has no end time.
  bool WouldOverlapPlannedStart(const Demand* requester) const {
    return planned_demand_ != nullptr && requester != planned_demand_ &&
           (requester == nullptr ||
            requester->request().GetEndTimeIfGranted(state_.now()) > planned_start_);
  }
  bool CanMovePlannedGang() const { return slack_.can_move; }
  // Returns a label such as "demand `d` of `ml`". Requires that `demand` has a hold.
  const std::string& GetHolderLabel(const Demand& demand) const;
  // Claims reclaim a guarantee. Starvation holds belong to demands whose wait exceeds `hold_after`
  // (if bypassed) or `max_wait`.
  const Holders& claims() const { return claims_; }
  const Holders& starvation_holds() const { return starvation_holds_; }
  // Returns the holds on `agent` in order of precedence: claims first, then by arrival sequence.
  const std::vector<AgentHold>& GetHoldsOnAgent(const Agent& agent) const {
    return GetOrDefault(holds_by_agent_, &agent);
  }
  // Returns the starvation holds that withhold quota in the subtree of `role`.
  const Holders& GetHoldersUnderRole(const Role& role) const {
    return GetOrDefault(held_quota_by_role_, &role).holders;
  }

  // Replaces the hold of `demand`; a no-op if it is unchanged. The demand's scheduling class must
  // not change while it has a hold other than a planned start.
  void SetHold(Demand& demand, Hold hold);
  void DropHold(Demand& demand);
  // Removes `agent` from every hold.
  void RemoveAgent(Agent& agent);
  // Call when `demand` is granted `assignments`. Reduces its claim by `assignments.size()` units,
  // or drops its hold.
  void ConsumeHold(Demand& demand, const GangAssignment& assignments);

  // Returns the free resources of `agent` that holds leave to `requester`. A null `requester` has
  // no hold.
  AvailableResources GetUnheldResources(
      const Demand* requester, const Agent& agent,
      ReservationMobility mobility = ReservationMobility::kFixed) const;
  Scalar GetQuotaHeldFrom(const Demand* requester, const Role& role, NameId name) const;
  // Returns the quota that all starvation holds withhold in the subtree of `role`.
  Scalar GetQuotaHeldInSubtree(const Role& role, NameId name) const {
    return GetOrDefault(held_quota_by_role_, &role).sum.Get(name).amount;
  }
  // Returns the quota that starvation holds in the subtree of `role` withhold from a claim of
  // `claiming_role`. The claim yields only to holds under its own guarantee, because it could
  // preempt the other holders once they start; and only to holds before `arrival_sequence`, or the
  // two could displace each other indefinitely.
  Scalar GetQuotaHeldFromClaim(const Role& claiming_role, ArrivalSequence arrival_sequence,
                               const Role& role, NameId name) const;
  QuotaHeadroom GetHeadroomForDemand(const Demand* requester, const Role& role, NameId name) const;
  // Like GetHeadroomForDemand(), but ignores the planned start.
  QuotaHeadroom GetCurrentHeadroom(const Demand* requester, const Role& role, NameId name) const;

  const std::string* FindAgentHolder(const Agent& agent) const override;
  const std::string* TrimForPlannedStart(const Agent& agent, ResourceSlices& slices) const override;
  QuotaHeadroom GetRemainingHeadroom(const Role& role, NameId name) const override {
    return GetHeadroomForDemand(nullptr, role, name);
  }

 private:
  using AssignmentSpan = std::span<const Hold::AgentAssignment>;

  struct HeldQuota {
    Holders holders;
    ResourceQuantities sum;
  };

  void NotifyHoldChanged(Demand& demand) {
    ++version_;
    on_changed_(demand);
  }
  void UpdateHolderIndex(Demand& demand, const Hold& hold, bool is_held);
  void ReplaceHold(Demand& demand, std::unique_ptr<Hold> hold);
  void UpdateAgentHolds(Demand& demand, AssignmentSpan from, AssignmentSpan to);
  void SetAgentHold(Demand& demand, const Hold::AgentAssignment& agent_assignment);
  void UpdateHeldQuota(Demand& demand, const Hold& hold, int sign);
  // Adds `amounts` times `sign` to the quota that the claim of `demand` withholds.
  void UpdateUnowedQuota(Demand& demand, const ResourceQuantities& amounts, int sign);
  Scalar GetUnowedQuotaInSubtree(const Role& role, NameId name) const;

  ClusterState& state_;
  const EndTimeIndex& end_time_index_;
  const BackfillSlack& slack_;
  const std::function<void(Demand&)> on_changed_;
  Holders claims_;
  Holders starvation_holds_;
  Demand* planned_demand_ = nullptr;
  Time planned_start_;
  uint64_t version_ = 0;
  absl::flat_hash_map<const Agent*, std::vector<AgentHold>> holds_by_agent_;
  absl::flat_hash_map<const Role*, HeldQuota> held_quota_by_role_;
  absl::flat_hash_map<std::pair<const Role*, NameId>, Scalar> unowed_quota_;
  mutable absl::node_hash_map<const Demand*, std::string> labels_;  // Built lazily.
};

// Notifies the sorter that open frameworks that share a limit, or the cluster's headroom, with
// `role` may have more quota.
void NotifyHeadroomIncreased(ClusterState& state, Role& role);

// The resources and quota that are currently free for one demand. Ignores holds if `holds` is null.
// Allows only `only_agent` if it is not null.
class FreeCapacityView : public CapacityView {
 public:
  FreeCapacityView(const ClusterState& state, AgentIndex& index, const HoldTable* holds,
                   const Demand& demand, const Agent* only_agent = nullptr,
                   ReservationMobility mobility = ReservationMobility::kFixed)
      : CapacityView(index),
        state_(state),
        holds_(holds),
        demand_(demand),
        only_agent_(only_agent),
        mobility_(mobility) {}

  AvailableResources GetAvailableResources(const Agent& agent) const override;
  QuotaHeadroom GetAvailableQuota(NameId name) const override;
  Scalar GetPoolAmount(NameId name) const override;
  bool IsAgentAllowed(const Agent& agent) const override {
    return (only_agent_ == nullptr || only_agent_ == &agent) &&
           agent.CanRunUntil(demand_.request().GetEndTimeIfGranted(state_.now()));
  }
  bool IsRejectedByFilter(const Agent& agent, const ResourceSlices& slices) const override;

 private:
  const ClusterState& state_;
  const HoldTable* holds_;
  const Demand& demand_;
  const Agent* only_agent_;
  ReservationMobility mobility_;
};

}  // namespace allot::core
