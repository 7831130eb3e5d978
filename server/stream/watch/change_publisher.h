#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/container/btree_map.h"

#include "allot/core/allocator.h"
#include "allot/server/base/clock.h"
#include "allot/server/stream/watch/watch_log.h"

namespace allot::server {

// Appends the changes of all watched object kinds to the WatchLog.
//
// The allocator reports the objects that each writer iteration changed, and these are logged
// immediately. A change can also indirectly alter the share of any role or framework and the
// pending reason of any demand. For those three kinds, the publisher therefore caches the last
// published view and periodically sweeps the cache for differences.
class ChangePublisher {
 public:
  template <typename View>
  struct PublishedObject {
    std::shared_ptr<const View> view;
    std::string owner;              // For a demand, the owner of its framework.
    uint64_t sweep_generation = 0;  // For a role, the last sweep that visited it.
  };
  using PublishedRoleMap = std::map<RolePath, PublishedObject<RoleView>>;

  ChangePublisher(Allocator& allocator, const Clock& clock, WatchLog& log)
      : allocator_(allocator), clock_(clock), log_(log) {}

  // Tracks `kinds` until at least `expiry_time`.
  void TrackKinds(ObjectKindSet kinds, Time expiry_time);
  // Returns whether the log has recorded every change to `kinds` since `entry_index`.
  bool IsTrackedSince(ObjectKindSet kinds, uint64_t entry_index) const;

  // Called after each writer iteration. `has_activity` is false if the iteration cannot have
  // changed any state.
  void PublishChanges(const Changes& changes, Revision revision, bool has_activity);
  // Returns when PublishChanges() should next be called to continue a sweep, if one is needed.
  std::optional<Time> GetNextSweepTime() const;
  bool IsSweepComplete() const { return !needs_sweep_ && !sweep_; }
  Revision revision() const { return revision_; }

  // Caches a view that is sent in a snapshot, so that all its later changes are logged.
  WatchedObject RegisterSnapshotObject(FrameworkView framework);
  WatchedObject RegisterSnapshotObject(DemandView demand);
  // Loads one page of roles per call. Returns null until all roles are loaded.
  const PublishedRoleMap* LoadRolesForSnapshot();

 private:
  struct TrackedKind {
    std::optional<Time> expiry_time;
    uint64_t since_entry = 0;
  };

  // Progress of the current sweep.
  struct SweepPosition {
    ObjectKind kind = ObjectKind::kRole;
    std::optional<RolePath> last_role;
    Uid last_uid{};
  };

  bool IsTracked(ObjectKind kind) const;
  bool IsAnyKindTracked() const;
  void UntrackExpiredKinds(Time now);
  void UpdateTrackingOptions();

  void PublishRemovals(ChangedObjects& changed_objects);
  void PublishUpdates(const ChangedObjects& changed_objects);
  void ContinueSweep();
  void SweepRolePage();
  // Checks the next object in `published` for changes. Returns false if there is none left.
  template <typename View>
  bool SweepNextObject(absl::btree_map<Uid, PublishedObject<View>>& published);

  // Each overload logs a change if the view differs from the cached one.
  void PublishView(RoleView role);
  void PublishView(FrameworkView framework);
  void PublishView(DemandView demand);
  template <typename View>
  void ReplaceIfChanged(PublishedObject<View>& published, View current_view);
  // Logs the removal of the entry at `removed` and erases it. Returns the next iterator.
  auto PublishRemoval(auto& published, auto removed);
  std::string GetFrameworkOwner(const FrameworkId& framework) const;

  Allocator& allocator_;
  const Clock& clock_;
  WatchLog& log_;
  Revision revision_ = 0;
  std::array<TrackedKind, kObjectKindCount> tracked_kinds_;

  PublishedRoleMap roles_;
  bool has_all_roles_ = false;
  std::optional<RolePath> last_role_read_;
  absl::btree_map<Uid, PublishedObject<FrameworkView>> frameworks_;
  absl::btree_map<Uid, PublishedObject<DemandView>> demands_;

  bool needs_sweep_ = false;  // A new sweep must start, even if one is in progress.
  std::optional<SweepPosition> sweep_;
  uint64_t sweep_generation_ = 0;
  Time next_sweep_time_;
};

}  // namespace allot::server
