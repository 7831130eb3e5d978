#include "allot/server/stream/watch/watch_snapshot.h"

#include <utility>

#include "allot/server/base/paging.h"

namespace allot::server {
namespace {

constexpr size_t kWatchPageSize = 1'000;

template <typename View>
Page<View> MakeSingleItemPage(absl::StatusOr<View> found) {
  Page<View> page;
  if (found.ok()) page.items.push_back(*std::move(found));
  return page;
}

class SnapshotPageBuilder {
 public:
  SnapshotPageBuilder(const Allocator& allocator, ChangePublisher& publisher,
                      const WatchFilter& filter, WatchBatch& batch)
      : allocator_(allocator), publisher_(publisher), filter_(filter), batch_(batch) {}

  // Each of these methods adds one page, and returns whether it was the last.

  bool AddAgents() {
    if (!filter_.agent.empty())
      return AddPageItems(MakeSingleItemPage(allocator_.GetAgent(filter_.agent)));
    return AddNextPage(
        [&](PageRequest page_request) { return allocator_.ListAgents({}, page_request); });
  }

  bool AddRoles() {
    const ChangePublisher::PublishedRoleMap* roles = publisher_.LoadRolesForSnapshot();
    if (roles == nullptr) return false;
    std::optional<RolePath>& last_role = batch_.cursor.last_role;
    auto it = last_role ? roles->upper_bound(*last_role) : roles->begin();
    for (size_t visited_count = 0; it != roles->end(); ++it, ++visited_count) {
      if (visited_count == kWatchPageSize || batch_.bytes > kMaxPageBytes) return false;
      last_role = it->first;
      AddIfMatching(it->second.view);
    }
    last_role.reset();
    return true;
  }

  bool AddFrameworks() {
    if (!filter_.framework.empty())
      return AddPageItems(MakeSingleItemPage(allocator_.GetFramework(filter_.framework)));
    const FrameworkFilter list_filter{filter_.role, filter_.owner};
    return AddNextPage([&](PageRequest page_request) {
      return allocator_.ListFrameworks(list_filter, page_request);
    });
  }

  bool AddDemands() {
    const DemandFilter list_filter{
        .framework = filter_.framework, .role = filter_.role, .owner = filter_.owner};
    return AddNextPage([&](PageRequest page_request) {
      return allocator_.ListDemands(list_filter, page_request);
    });
  }

  bool AddAllocations() {
    const AllocationFilter list_filter{.framework = filter_.framework,
                                       .agent = filter_.agent,
                                       .role = filter_.role,
                                       .owner = filter_.GetAllocationOwnerFilter()};
    return AddNextPage([&](PageRequest page_request) {
      return allocator_.ListAllocations(list_filter, page_request);
    });
  }

 private:
  bool AddNextPage(const auto& list_page) {
    return AddPageItems(FillPage({{batch_.cursor.position}, kWatchPageSize}, list_page));
  }

  template <typename View>
  bool AddPageItems(Page<View> page) {
    for (View& view : page.items) {
      if constexpr (requires { publisher_.RegisterSnapshotObject(view); }) {
        AddIfMatching(publisher_.RegisterSnapshotObject(std::move(view)));
      } else {
        AddIfMatching(std::make_shared<const View>(std::move(view)));
      }
    }
    batch_.cursor.position = page.next.value_or(PagePosition()).item;
    return !page.next;
  }

  // The listings of demands and allocations are already filtered by owner.
  void AddIfMatching(WatchedObject object) {
    if (filter_.Matches(object, filter_.owner.value_or("")))
      batch_.AddChange({WatchChange::Type::kSet, publisher_.revision(), std::move(object)});
  }

  const Allocator& allocator_;
  ChangePublisher& publisher_;
  const WatchFilter& filter_;
  WatchBatch& batch_;
};

}  // namespace

void AppendWatchSnapshotPage(const Allocator& allocator, ChangePublisher& publisher,
                             const WatchFilter& filter, WatchBatch& batch) {
  static constexpr std::array<bool (SnapshotPageBuilder::*)(), kObjectKindCount> kListMethods = {
      &SnapshotPageBuilder::AddAgents, &SnapshotPageBuilder::AddRoles,
      &SnapshotPageBuilder::AddFrameworks, &SnapshotPageBuilder::AddDemands,
      &SnapshotPageBuilder::AddAllocations};
  SnapshotPageBuilder builder(allocator, publisher, filter, batch);
  uint64_t& stage = batch.cursor.stage;
  if (!filter.kinds.Contains(static_cast<ObjectKind>(stage)) || (builder.*kListMethods.at(stage))())
    ++stage;
}

}  // namespace allot::server
