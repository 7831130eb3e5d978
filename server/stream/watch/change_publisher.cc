#include "allot/server/stream/watch/change_publisher.h"

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

namespace allot::server {
namespace {

// A sweep runs for kSweepTimeSlice and then idles for kSweepIdleRatio times as long, so it uses at
// most 10% of the writer's time.
constexpr Duration kSweepTimeSlice = std::chrono::milliseconds(1);
constexpr int kSweepIdleRatio = 9;

constexpr size_t kRolesPerStep = 32;
constexpr size_t kRolesPerPage = 512;

template <typename View>
std::shared_ptr<const View> MakeSharedView(View view) {
  return std::make_shared<const View>(std::move(view));
}

bool HaveDifferentFilterFields(const RoleView& /*a*/, const RoleView& /*b*/) { return false; }
bool HaveDifferentFilterFields(const FrameworkView& a, const FrameworkView& b) {
  return a.spec.roles != b.spec.roles || a.owner != b.owner;
}
bool HaveDifferentFilterFields(const DemandView& a, const DemandView& b) {
  return a.spec.role != b.spec.role;
}

}  // namespace

template <typename View>
void ChangePublisher::ReplaceIfChanged(PublishedObject<View>& published, View current_view) {
  if (published.view != nullptr && *published.view == current_view) return;
  WatchLogEntry entry{.revision = revision_, .owner = published.owner};
  if (published.view != nullptr && HaveDifferentFilterFields(*published.view, current_view))
    entry.before = published.view;
  entry.after = published.view = MakeSharedView(std::move(current_view));
  log_.Append(std::move(entry));
}

auto ChangePublisher::PublishRemoval(auto& published, auto removed) {
  log_.Append(
      {.revision = revision_, .before = removed->second.view, .owner = removed->second.owner});
  return published.erase(removed);
}

void ChangePublisher::TrackKinds(ObjectKindSet kinds, Time expiry_time) {
  for (size_t kind = 0; kind < kObjectKindCount; ++kind) {
    if (!kinds.Contains(static_cast<ObjectKind>(kind))) continue;
    TrackedKind& tracked_kind = tracked_kinds_.at(kind);
    const bool is_newly_tracked = !tracked_kind.expiry_time;
    tracked_kind.expiry_time =
        std::max(tracked_kind.expiry_time.value_or(expiry_time), expiry_time);
    if (!is_newly_tracked) continue;
    // An empty entry marks the gap in tracking, so that every earlier cursor is before
    // `since_entry` and becomes invalid.
    log_.Append({});
    tracked_kind.since_entry = log_.GetEndIndex();
    UpdateTrackingOptions();
  }
}

bool ChangePublisher::IsTrackedSince(ObjectKindSet kinds, uint64_t entry_index) const {
  for (size_t kind = 0; kind < kObjectKindCount; ++kind) {
    if (kinds.Contains(static_cast<ObjectKind>(kind)) &&
        entry_index < tracked_kinds_.at(kind).since_entry)
      return false;
  }
  return true;
}

void ChangePublisher::PublishChanges(const Changes& changes, Revision revision, bool has_activity) {
  revision_ = revision;
  if (!IsAnyKindTracked()) return;
  const Time now = clock_.Now();
  UntrackExpiredKinds(now);
  if (!IsAnyKindTracked()) return;
  ChangedObjects changed_objects = allocator_.TakeChangedObjects(changes);
  if (changed_objects.has_new_owner) log_.Append({.revision = revision_, .has_new_owner = true});
  PublishRemovals(changed_objects);
  if (changed_objects.has_new_owner) {
    for (auto& [uid, demand] : demands_) demand.owner = GetFrameworkOwner(demand.view->framework);
  }
  PublishUpdates(changed_objects);
  needs_sweep_ |= has_activity || !changed_objects.frameworks.empty();
  if (IsSweepComplete() || now < next_sweep_time_) return;
  const Time start = clock_.Now();
  Time end = start;
  for (; !IsSweepComplete() && end < start + kSweepTimeSlice; end = clock_.Now()) ContinueSweep();
  next_sweep_time_ = end + (kSweepIdleRatio * (end - start));
}

std::optional<Time> ChangePublisher::GetNextSweepTime() const {
  return IsSweepComplete() ? std::nullopt : std::optional(next_sweep_time_);
}

WatchedObject ChangePublisher::RegisterSnapshotObject(FrameworkView framework) {
  PublishedObject<FrameworkView>& published = frameworks_[framework.object_version.uid];
  if (published.view == nullptr) return published.view = MakeSharedView(std::move(framework));
  ReplaceIfChanged(published, std::move(framework));
  return published.view;
}

WatchedObject ChangePublisher::RegisterSnapshotObject(DemandView demand) {
  PublishedObject<DemandView>& published = demands_[demand.object_version.uid];
  published.owner = GetFrameworkOwner(demand.framework);
  if (published.view == nullptr) return published.view = MakeSharedView(std::move(demand));
  ReplaceIfChanged(published, std::move(demand));
  return published.view;
}

const ChangePublisher::PublishedRoleMap* ChangePublisher::LoadRolesForSnapshot() {
  if (has_all_roles_) return &roles_;
  // No role has been sent to a watcher yet, so there is nothing to log.
  needs_sweep_ |= last_role_read_.has_value();
  std::vector<RoleView> page = allocator_.ListRoles(std::nullopt, last_role_read_, kRolesPerPage);
  has_all_roles_ = page.size() < kRolesPerPage;
  for (RoleView& role : page) {
    last_role_read_ = role.role;
    roles_[*last_role_read_] = {.view = MakeSharedView(std::move(role)),
                                .sweep_generation = sweep_generation_};
  }
  return has_all_roles_ ? &roles_ : nullptr;
}

bool ChangePublisher::IsTracked(ObjectKind kind) const {
  return tracked_kinds_.at(static_cast<size_t>(kind)).expiry_time.has_value();
}

bool ChangePublisher::IsAnyKindTracked() const {
  return std::ranges::any_of(tracked_kinds_, [](const TrackedKind& tracked_kind) {
    return tracked_kind.expiry_time.has_value();
  });
}

void ChangePublisher::UntrackExpiredKinds(Time now) {
  const auto is_expired = [&](const TrackedKind& tracked_kind) {
    return tracked_kind.expiry_time && *tracked_kind.expiry_time < now;
  };
  if (std::ranges::none_of(tracked_kinds_, is_expired)) return;
  std::ranges::replace_if(tracked_kinds_, is_expired, TrackedKind());
  UpdateTrackingOptions();
  if (!IsTracked(ObjectKind::kRole)) {
    roles_.clear();
    has_all_roles_ = false;
    last_role_read_.reset();
  }
  if (!IsTracked(ObjectKind::kFramework)) frameworks_.clear();
  if (!IsTracked(ObjectKind::kDemand)) demands_.clear();
  if (IsAnyKindTracked()) return;
  log_.TrimToSize(0);
  needs_sweep_ = false;
  sweep_.reset();
}

void ChangePublisher::UpdateTrackingOptions() {
  using enum ObjectKind;
  const ChangeTrackingOptions options{IsTracked(kAgent), IsTracked(kDemand),
                                      IsTracked(kAllocation)};
  allocator_.SetChangeTracking(IsAnyKindTracked() ? std::optional(options) : std::nullopt);
}

// Removals are published first, because an object with the same id may have been created in the
// same iteration.
void ChangePublisher::PublishRemovals(ChangedObjects& changed_objects) {
  for (auto& [view, owner] : changed_objects.ended_allocations) {
    log_.Append({.revision = revision_,
                 .before = MakeSharedView(std::move(view)),
                 .owner = std::move(owner)});
  }
  for (const Uid uid : changed_objects.removed_demands) {
    if (const auto removed = demands_.find(uid); removed != demands_.end())
      PublishRemoval(demands_, removed);
  }
  for (const Uid uid : changed_objects.removed_frameworks) {
    if (const auto removed = frameworks_.find(uid); removed != frameworks_.end())
      PublishRemoval(frameworks_, removed);
  }
  for (AgentView& agent : changed_objects.removed_agents)
    log_.Append({.revision = revision_, .before = MakeSharedView(std::move(agent))});
}

void ChangePublisher::PublishUpdates(const ChangedObjects& changed_objects) {
  for (const Uid uid : changed_objects.agents) {
    if (std::optional<AgentView> agent = allocator_.FindAgent(uid))
      log_.Append({.revision = revision_, .after = MakeSharedView(*std::move(agent))});
  }
  for (const RolePath& path :
       IsTracked(ObjectKind::kRole) ? changed_objects.roles : std::vector<RolePath>()) {
    std::vector<RoleView> found = allocator_.ListRoles(path, std::nullopt, 1);
    if (!found.empty()) {
      PublishView(std::move(found.front()));
    } else if (const auto removed = roles_.find(path); removed != roles_.end()) {
      PublishRemoval(roles_, removed);
    }
  }
  for (const Uid uid :
       IsTracked(ObjectKind::kFramework) ? changed_objects.frameworks : std::vector<Uid>()) {
    if (std::optional<FrameworkView> framework = allocator_.FindFramework(uid))
      PublishView(*std::move(framework));
  }
  for (const Uid uid : changed_objects.demands) {
    if (std::optional<DemandView> demand = allocator_.FindDemand(uid))
      PublishView(*std::move(demand));
  }
  for (const Uid uid : changed_objects.allocations) {
    std::optional<AllocationView> allocation = allocator_.FindAllocation(uid);
    if (!allocation) continue;
    std::string owner = GetFrameworkOwner(allocation->framework);
    log_.Append({.revision = revision_,
                 .after = MakeSharedView(*std::move(allocation)),
                 .owner = std::move(owner)});
  }
}

template <typename View>
bool ChangePublisher::SweepNextObject(absl::btree_map<Uid, PublishedObject<View>>& published) {
  const auto next = published.upper_bound(sweep_->last_uid);
  sweep_->last_uid = next != published.end() ? next->first : Uid{};
  if (next == published.end()) return false;
  if constexpr (std::is_same_v<View, FrameworkView>) {
    ReplaceIfChanged(next->second, allocator_.FindFramework(next->first).value());
  } else if (next->second.view->waiting > 0) {
    PublishView(allocator_.FindDemand(next->first).value());
  }
  return true;
}

void ChangePublisher::ContinueSweep() {
  if (!sweep_) {
    sweep_ = SweepPosition();
    ++sweep_generation_;
    needs_sweep_ = false;
  }
  if (sweep_->kind == ObjectKind::kRole) {
    SweepRolePage();
  } else if (sweep_->kind == ObjectKind::kFramework) {
    if (!SweepNextObject(frameworks_)) sweep_->kind = ObjectKind::kDemand;
  } else if (!SweepNextObject(demands_)) {
    sweep_.reset();
  }
}

void ChangePublisher::SweepRolePage() {
  std::vector<RoleView> page;
  if (has_all_roles_) page = allocator_.ListRoles(std::nullopt, sweep_->last_role, kRolesPerStep);
  if (page.size() == kRolesPerStep) {
    sweep_->last_role = page.back().role;
  } else {
    sweep_->kind = ObjectKind::kFramework;
  }
  for (RoleView& role : page) PublishView(std::move(role));
  if (!has_all_roles_ || sweep_->kind == ObjectKind::kRole) return;
  for (auto it = roles_.begin(); it != roles_.end();) {
    it = it->second.sweep_generation == sweep_generation_ ? std::next(it)
                                                          : PublishRemoval(roles_, it);
  }
}

void ChangePublisher::PublishView(RoleView role) {
  PublishedObject<RoleView>& published = roles_[role.role];
  published.sweep_generation = sweep_generation_;
  ReplaceIfChanged(published, std::move(role));
}

void ChangePublisher::PublishView(FrameworkView framework) {
  PublishedObject<FrameworkView>& published = frameworks_[framework.object_version.uid];
  ReplaceIfChanged(published, std::move(framework));
}

void ChangePublisher::PublishView(DemandView demand) {
  PublishedObject<DemandView>& published = demands_[demand.object_version.uid];
  published.owner = GetFrameworkOwner(demand.framework);
  ReplaceIfChanged(published, std::move(demand));
}

std::string ChangePublisher::GetFrameworkOwner(const FrameworkId& framework) const {
  return allocator_.FindFrameworkIdentity(framework).value().owner;
}

}  // namespace allot::server
