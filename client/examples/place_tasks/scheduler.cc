#include "allot/client/examples/place_tasks/scheduler.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

#include "allot/client/paging.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/resources/devices.h"
#include "allot/protos/convert/resources.h"

namespace allot::examples {
namespace {

// The idle interval after which a scheduler checks whether any unplaced task can still fit.
constexpr absl::Duration kIdleCheckInterval = absl::Milliseconds(500);
// A small limit lets the fair-share order change between offers.
constexpr uint32_t kMaxOutstandingOffers = 8;
constexpr int kTasksPerAccept = 1000;
// Nothing is released during a run, so a task that does not fit now never will.
constexpr int64_t kRefuseForSeconds = 3600;

// Returns the subset of `free` that satisfies `required`, or an empty set if it does not fit.
Resources SelectTaskResources(const Resources& free, const Resources& required) {
  Resources selected;
  for (const Resource& required_entry : required) {
    std::vector<Resource> devices;
    std::ranges::copy_if(free, std::back_inserter(devices), [&](const Resource& entry) {
      return entry.kind.is_device() && entry.kind.HasSameName(required_entry.kind);
    });
    const Resources selected_part =
        devices.empty() ? Resources::FromValidEntries({required_entry})
                        : SelectDevices(std::move(devices), required_entry.value.scalar());
    if (selected_part.empty() || !free.Contains(selected_part)) return {};
    selected.Add(selected_part);
  }
  return selected;
}

}  // namespace

TaskScheduler::TaskScheduler(client::Client client, std::string id, std::string role,
                             std::vector<const Task*> tasks, PlacementMode mode)
    : client_(std::move(client)),
      id_(std::move(id)),
      role_(std::move(role)),
      tasks_(std::move(tasks)),
      mode_(mode),
      is_placed_(tasks_.size()) {
  for (size_t i = 0; i < tasks_.size(); ++i) index_by_id_[tasks_[i]->id] = i;
}

absl::Status TaskScheduler::RegisterFramework() {
  absl::Status lookup_status =
      client_.GetFramework(MakeRequest<v1::GetFrameworkRequest>()).status();
  if (lookup_status.ok()) {
    return absl::AlreadyExistsError(
        absl::StrCat("framework ", QuoteText(id_),
                     " already exists; remove it, or use a different --framework"));
  }
  if (!absl::IsNotFound(lookup_status) && !absl::IsPermissionDenied(lookup_status))
    return lookup_status;

  std::set<std::string> names;
  for (const Task* task : tasks_) {
    for (const Resource& entry : task->resources) names.insert(entry.kind.name());
  }
  auto request = MakeRequest<v1::AddFrameworkRequest>();
  request.mutable_spec()->add_roles(role_);
  request.mutable_spec()->mutable_scarce()->Add(names.begin(), names.end());
  if (mode_ == PlacementMode::kDemands) {
    request.mutable_spec()->set_on_demand(true);
  } else {
    request.mutable_spec()->set_max_offers(kMaxOutstandingOffers);
    request.mutable_spec()->set_devices(true);
  }
  ALLOT_RETURN_IF_ERROR(client_.AddFramework(request).status());
  registered_ = true;
  ALLOT_RETURN_IF_ERROR(client_.Suppress(MakeRequest<v1::SuppressRequest>()).status());
  return mode_ == PlacementMode::kDemands ? CreateDemands() : absl::OkStatus();
}

absl::Status TaskScheduler::PlaceTasks(absl::Duration idle_timeout) {
  const absl::Time start = absl::Now();
  client::Subscription events = client_.Subscribe(MakeRequest<v1::SubscribeRequest>());
  ALLOT_RETURN_IF_ERROR(client_.Revive(MakeRequest<v1::ReviveRequest>()).status());
  while (placed_.size() < tasks_.size()) {
    ALLOT_ASSIGN_OR_RETURN(const v1::SubscribeResponse message, events.Next(kIdleCheckInterval));
    ALLOT_RETURN_IF_ERROR(OnEvents(message));
    if (!message.events().empty()) continue;
    ALLOT_ASSIGN_OR_RETURN(const bool can_fit, CanAnyTaskFit());
    if (!can_fit || absl::Now() > std::max(start, last_placement_time_) + idle_timeout) break;
  }
  return SuppressAndDrainEvents();
}

absl::Status TaskScheduler::RemoveFramework() const {
  if (!registered_) return absl::OkStatus();
  return client_.RemoveFramework(MakeRequest<v1::RemoveFrameworkRequest>()).status();
}

std::vector<const Task*> TaskScheduler::ListUnplacedTasks() const {
  std::vector<const Task*> unplaced;
  for (size_t i = 0; i < tasks_.size(); ++i) {
    if (!is_placed_[i]) unplaced.push_back(tasks_[i]);
  }
  return unplaced;
}

void TaskScheduler::RecordPlacement(const std::string& allocation_id, const std::string& task_id) {
  const auto index = index_by_id_.find(task_id);
  if (index == index_by_id_.end()) return;
  is_placed_[index->second] = true;
  if (placed_.emplace(allocation_id, tasks_[index->second]).second)
    last_placement_time_ = absl::Now();
}

absl::StatusOr<bool> TaskScheduler::CanAnyTaskFit() const {
  std::map<size_t, const Resources*> shapes;
  for (const Task* task : ListUnplacedTasks()) shapes[task->shape] = &task->resources;
  ALLOT_ASSIGN_OR_RETURN(const auto agents, client::ListAll(client_, v1::ListAgentsRequest()));
  for (const v1::Agent& agent : agents) {
    ALLOT_ASSIGN_OR_RETURN(Resources available, FromMessage(agent.free(), "free"));
    ALLOT_ASSIGN_OR_RETURN(const Resources offered, FromMessage(agent.offered(), "offered"));
    available.Add(offered);
    if (std::ranges::any_of(shapes, [&](auto& shape) {
          return !SelectTaskResources(available, *shape.second).empty();
        })) {
      return true;
    }
  }
  return false;
}

// Suppresses further grants, and then reads a snapshot to process the grants that were in flight.
absl::Status TaskScheduler::SuppressAndDrainEvents() {
  ALLOT_RETURN_IF_ERROR(client_.Suppress(MakeRequest<v1::SuppressRequest>()).status());
  client::Subscription snapshot = client_.Subscribe(MakeRequest<v1::SubscribeRequest>());
  while (true) {
    ALLOT_ASSIGN_OR_RETURN(const v1::SubscribeResponse message, snapshot.Next());
    ALLOT_RETURN_IF_ERROR(OnEvents(message));
    if (std::ranges::any_of(message.events(), &v1::Event::has_snapshot_end))
      return absl::OkStatus();
  }
}

absl::Status TaskScheduler::OnEvents(const v1::SubscribeResponse& message) {
  for (const v1::Event& event : message.events()) {
    if (event.has_offered()) ALLOT_RETURN_IF_ERROR(HandleOffer(event.offered()));
    if (event.has_allocated() && mode_ == PlacementMode::kDemands)
      RecordPlacement(event.allocated().id(), event.allocated().demand_id());
  }
  return absl::OkStatus();
}

absl::Status TaskScheduler::HandleOffer(const v1::Offer& offer) {
  ALLOT_ASSIGN_OR_RETURN(Resources remaining, FromMessage(offer.resources(), "offer.resources"));
  auto request = MakeRequest<v1::AcceptRequest>();
  std::vector<bool> too_large;  // Indexed by Task::shape.
  for (const Task* task : ListUnplacedTasks()) {
    if (task->shape >= too_large.size()) too_large.resize(task->shape + 1);
    if (too_large[task->shape]) continue;
    const Resources selected = SelectTaskResources(remaining, task->resources);
    if (selected.empty()) {
      too_large[task->shape] = true;
      continue;
    }
    remaining = remaining.Difference(selected);
    v1::AcceptItem& item = *request.add_allocations();
    item.set_allocation_id(task->id);
    item.add_offer_ids(offer.id());
    ToMessageWithoutText(selected, item.mutable_resources());
    if (request.allocations_size() == kTasksPerAccept) break;
  }
  if (request.allocations().empty()) request.add_declined_offer_ids(offer.id());
  if (request.allocations_size() < kTasksPerAccept) {
    request.mutable_refuse_for()->set_seconds(kRefuseForSeconds);
  }
  absl::Status status = client_.Accept(request).status();
  // The offer expired or was rescinded. Its tasks wait for another offer.
  if (client::ReasonOf(status).starts_with("OFFER_")) return absl::OkStatus();
  if (!status.ok()) return status;
  for (const v1::AcceptItem& item : request.allocations()) {
    RecordPlacement(item.allocation_id(), item.allocation_id());
  }
  return absl::OkStatus();
}

absl::Status TaskScheduler::CreateDemands() const {
  for (const Task* task : tasks_) {
    auto request = MakeRequest<v1::SetDemandRequest>();
    request.set_demand_id(task->id);
    request.mutable_spec()->set_auto_accept(true);
    ToMessageWithoutText(task->resources, request.mutable_spec()->mutable_unit());
    ALLOT_RETURN_IF_ERROR(client_.SetDemand(request).status());
  }
  return absl::OkStatus();
}

}  // namespace allot::examples
