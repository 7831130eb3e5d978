#pragma once

// The capacity that a claim can use, and the rules for which grants it may preempt.

#include "allot/core/scheduler/reclaim/reclaim_snapshot.h"

namespace allot::core {

// The resources available to a claim once the victims selected so far are evicted. Headroom is
// unlimited, since further victims may increase the headroom, except for models that the request
// does not name.
class PostReclaimView : public CapacityView {
 public:
  PostReclaimView(const ClusterState& state, const HoldTable& holds, ReclaimSnapshot& snapshot,
                  const Demand& demand, const Entitlement& entitlement)
      : CapacityView(snapshot.index()),
        state_(state),
        holds_(holds),
        snapshot_(snapshot),
        demand_(demand),
        entitlement_(entitlement) {}

  AvailableResources GetAvailableResources(const Agent& agent) const override;
  QuotaHeadroom GetAvailableQuota(NameId name) const override {
    return demand_.request().poolable.Find(name) != nullptr
               ? QuotaHeadroom()
               : snapshot_.GetMaxHeadroom(demand_, *entitlement_.claimant, name);
  }
  Scalar GetPoolAmount(NameId /*name*/) const override { return kMaxTotal; }
  // Excludes agents that the framework has declined, and agents held under the same guarantee.
  bool IsAgentAllowed(const Agent& agent) const override;

  // Whether `victim` uses borrowed resources that this claim may preempt. `victim` may already be
  // marked. `target_agent`, if not null, is the agent on which `victim` must free capacity for a
  // unit that is not yet assigned.
  bool CanPreemptVictim(const Victim& victim, const Agent* target_agent = nullptr) const;

 protected:
  ReclaimSnapshot& snapshot() const { return snapshot_; }
  const Demand& demand() const { return demand_; }

 private:
  // Returns another demand that has a hold other than a claim on `agent`, or null.
  const Demand* FindNonClaimHolder(const Agent& agent) const;
  bool IsClaimResourceInsufficient(NameId name, const Victim& victim,
                                   const Agent* target_agent) const;
  AvailableResources GetFreeOrOfferedResources(const Agent& agent) const;
  bool IsProtectedByEarlierClaim(const ResourceGrant& member,
                                 const ResourceQuantities& at_risk) const;

  const ClusterState& state_;
  const HoldTable& holds_;
  ReclaimSnapshot& snapshot_;
  const Demand& demand_;
  const Entitlement& entitlement_;
};

}  // namespace allot::core
