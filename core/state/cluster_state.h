#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <type_traits>
#include <utility>
#include <vector>

#include "allot/core/config/options.h"
#include "allot/core/events.h"
#include "allot/core/fairness/role_tree.h"
#include "allot/core/state/agent_table.h"
#include "allot/core/state/allocation_table.h"
#include "allot/core/state/cluster_state_observer.h"
#include "allot/core/state/dirty_keys.h"
#include "allot/core/state/framework_table.h"
#include "allot/core/state/gang_table.h"
#include "allot/core/state/heartbeat_tracker.h"
#include "allot/core/state/idempotency_cache.h"
#include "allot/core/state/notice_table.h"
#include "allot/core/state/offer_table.h"
#include "allot/core/state/resource_kind_registry.h"

namespace allot::core {

// The agents, frameworks, roles, offers and allocations of the cluster, as tables that each
// maintain their own indexes, counts and timers. The functions in this directory perform the
// changes that span several tables, and notify the observers.
class ClusterState {
 public:
  ClusterState(Options options, Time now);

  const Options& options() const { return options_; }
  const std::vector<MinOffer>& min_offer() const { return min_offer_; }
  Time now() const { return now_; }
  // The clock is monotonic: an earlier `now` is ignored.
  void AdvanceClock(Time now) { now_ = std::max(now_, now); }

  Uid last_uid() const { return last_uid_; }
  Uid GenerateUid() { return last_uid_ = Uid{static_cast<uint64_t>(last_uid_) + 1}; }
  // Ensures that GenerateUid() returns only values above `uid`.
  void ReserveUidsUpTo(Uid uid) { last_uid_ = std::max(last_uid_, uid); }

  const AgentTable& agents() const { return agents_; }
  AgentTable& agents() { return agents_; }
  const FrameworkTable& frameworks() const { return frameworks_; }
  FrameworkTable& frameworks() { return frameworks_; }
  const AllocationTable& allocations() const { return allocations_; }
  AllocationTable& allocations() { return allocations_; }
  const OfferTable& offers() const { return offers_; }
  OfferTable& offers() { return offers_; }
  const GangTable& gangs() const { return gangs_; }
  GangTable& gangs() { return gangs_; }
  const NoticeTable& notices() const { return notices_; }
  NoticeTable& notices() { return notices_; }
  const HeartbeatTracker& heartbeats() const { return heartbeats_; }
  HeartbeatTracker& heartbeats() { return heartbeats_; }
  const ResourceNameTable& resource_names() const { return resource_names_; }
  ResourceNameTable& resource_names() { return resource_names_; }
  const ResourceKindRegistry& kind_registry() const { return kind_registry_; }
  ResourceKindRegistry& kind_registry() { return kind_registry_; }
  const RoleTree& role_tree() const { return role_tree_; }
  RoleTree& role_tree() { return role_tree_; }
  Sorter& sorter() { return role_tree_.sorter(); }
  const PrincipalUsageTable& principal_usage() const { return principal_usage_; }
  PrincipalUsageTable& principal_usage() { return principal_usage_; }
  const IdempotencyCache& idempotency_cache() const { return idempotency_cache_; }
  IdempotencyCache& idempotency_cache() { return idempotency_cache_; }
  const AllocatorCounters& counters() const { return counters_; }
  AllocatorCounters& counters() { return counters_; }

  // The roles that have a non-default configuration, by uid.
  const std::map<Uid, RolePath>& configured_roles() const { return configured_roles_; }
  // Sets the role's weight, quota and durations. A default configuration deletes its record.
  void ConfigureRole(const RoleRecord& record);

  OfferId GetOfferId(const Offer& offer) const { return {offers_.term(), offer.serial}; }
  // Returns whether the object limits allow `framework` to have `added_count` more allocations.
  bool CanAddAllocations(const Framework& framework, size_t added_count) const {
    const size_t count = allocations_.size() + added_count;
    const size_t max_count = options_.object_limits.max_allocations;
    return framework.principal_usage == nullptr
               ? count <= max_count
               : IsWithinPrincipalLimit(count, max_count, [&] {
                   return framework.principal_usage->allocation_count + added_count;
                 });
  }

  // Queues an event for `framework`. Returns its index, which is valid until TakeEvents().
  template <typename Payload>
  size_t EmitEvent(const Framework& framework, Payload&& payload) {
    events_.emplace_back(framework.object_version.uid, std::forward<Payload>(payload));
    return events_.size() - 1;
  }
  Event& GetQueuedEvent(size_t index) { return events_[index]; }
  EventList TakeEvents() { return std::exchange(events_, {}); }

  // Schedules the record with `key` to be stored, such as MarkDirty(&DirtyKeys::agents, uid).
  template <typename Key>
  void MarkDirty(std::vector<Key> DirtyKeys::* keys, std::type_identity_t<Key> key) {
    (dirty_keys_.*keys).push_back(std::move(key));
  }
  DirtyKeys TakeDirtyKeys() { return std::exchange(dirty_keys_, {}); }
  void ClearDirtyKeys() { dirty_keys_.clear(); }

  // No-op if `observer` is already registered. It must remain valid while the state changes.
  void AddObserver(ClusterStateObserver* observer) {
    if (std::ranges::count(observers_, observer) == 0) observers_.push_back(observer);
  }
  // Calls `method` on each observer, in order of registration.
  template <typename... Parameters, typename... Arguments>
  void NotifyObservers(void (ClusterStateObserver::*method)(Parameters...),
                       Arguments&&... arguments) {
    for (ClusterStateObserver* observer : observers_) (observer->*method)(arguments...);
  }

 private:
  const Options options_;
  Time now_;
  Uid last_uid_{};

  // Each table refers to those above it, so the order of destruction matters.
  ResourceNameTable resource_names_;
  RoleTree role_tree_;
  ResourceKindRegistry kind_registry_;
  const std::vector<MinOffer> min_offer_;
  std::map<Uid, RolePath> configured_roles_;
  PrincipalUsageTable principal_usage_;
  IdempotencyCache idempotency_cache_{options_.object_limits.max_idempotency_records};
  AgentTable agents_;
  FrameworkTable frameworks_;
  AllocationTable allocations_;
  OfferTable offers_;
  GangTable gangs_;
  NoticeTable notices_;
  HeartbeatTracker heartbeats_;

  AllocatorCounters counters_;
  EventList events_;
  DirtyKeys dirty_keys_;
  std::vector<ClusterStateObserver*> observers_;
};

// Interns the resource names of each alternative.
std::vector<MinOffer> CompileMinOffer(ResourceNameTable& names,
                                      const std::vector<Quantities>& alternatives);

}  // namespace allot::core
