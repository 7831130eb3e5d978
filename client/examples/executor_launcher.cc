#include "allot/client/examples/executor_launcher.h"

#include <algorithm>
#include <iostream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::examples {
namespace {

constexpr int kReleasesPerCall = 1000;

double SumCpus(const v1::Resources& resources) {
  double cpus = 0;
  for (const v1::Resource& entry : resources.entries()) {
    if (entry.name() == "cpus") cpus += entry.scalar();
  }
  return cpus;
}

template <typename... Parts>
void LogLine(const Parts&... parts) {
  std::cout << EscapeUnprintable(absl::StrCat(parts...)) << std::endl;
}

}  // namespace

ExecutorLauncher::ExecutorLauncher(client::Client client, LauncherOptions options)
    : client_(std::move(client)),
      options_(std::move(options)),
      epoch_(absl::ToUnixMicros(absl::Now())) {}

absl::Status ExecutorLauncher::Run(absl::Time deadline, const std::stop_token& stop) {
  ALLOT_RETURN_IF_ERROR(RegisterFramework());
  client::Subscription events = client_.Subscribe(MakeRequest<v1::SubscribeRequest>());
  const std::stop_callback cancel(stop, [&] { events.Cancel(); });
  while (absl::Now() < deadline) {
    const auto response = events.Next(std::min(deadline, GetEarliestEndTime()) - absl::Now());
    if (stop.stop_requested()) break;
    ALLOT_RETURN_IF_ERROR(response.status());
    for (const v1::Event& event : response->events()) OnEvent(event, response->revision());
    ALLOT_RETURN_IF_ERROR(ProcessPendingWork());
  }
  LogLine(options_.framework, ": exiting with ", executors_.size(),
          executors_.size() == 1 ? " executor" : " executors");
  return client_.RemoveFramework(MakeRequest<v1::RemoveFrameworkRequest>()).status();
}

// Takes over the framework if a previous instance did not remove it. The new epoch fences off that
// instance.
absl::Status ExecutorLauncher::RegisterFramework() {
  auto request = MakeRequest<v1::AddFrameworkRequest>();
  v1::FrameworkSpec& spec = *request.mutable_spec();
  spec.add_roles(options_.role);
  spec.mutable_scarce()->Add(options_.resource_names.begin(), options_.resource_names.end());
  spec.set_max_offers(1);
  spec.mutable_release_after()->set_seconds(600);
  ALLOT_RETURN_IF_ERROR(client_.AddFramework(request).status());
  should_revive_ = true;
  LogLine(options_.framework, ": registered in role ", options_.role);
  return absl::OkStatus();
}

void ExecutorLauncher::OnEvent(const v1::Event& event, uint64_t revision) {
  switch (event.event_case()) {
    case v1::Event::kSnapshotBegin:
      // A snapshot taken before an Accept need not list the accepted executor.
      for (auto& [id, executor] : executors_)
        executor.is_confirmed = executor.accept_revision > revision;
      offers_.clear();
      in_snapshot_ = true;
      break;
    case v1::Event::kSnapshotEnd:
      in_snapshot_ = false;
      should_revive_ |=
          std::erase_if(executors_, [](auto& entry) { return !entry.second.is_confirmed; }) > 0;
      break;
    case v1::Event::kOffered:
      offers_.emplace(event.offered().id(), event.offered());
      break;
    case v1::Event::kRescinded:
      offers_.erase(event.rescinded().offer_id());
      break;
    case v1::Event::kAllocated:
      AdoptAllocation(event.allocated());
      break;
    case v1::Event::kLost:
      if (executors_.erase(event.lost().allocation_id()) > 0) {
        LogLine(options_.framework, ": lost ", event.lost().allocation_id());
        should_revive_ = true;
      }
      break;
    case v1::Event::kReclaim:
      if (const auto found = executors_.find(event.reclaim().allocation_id());
          found != executors_.end()) {
        found->second.end_time = absl::InfinitePast();
      }
      break;
    default:
      break;
  }
}

absl::Status ExecutorLauncher::ProcessPendingWork() {
  ALLOT_RETURN_IF_ERROR(ReleaseFinishedExecutors());
  // The limits cannot be checked until the snapshot has listed every executor.
  if (in_snapshot_) return absl::OkStatus();
  // Revive, so that resources that were declined because of a limit are offered again.
  if (std::exchange(should_revive_, false)) {
    ALLOT_RETURN_IF_ERROR(client_.Revive(MakeRequest<v1::ReviveRequest>()).status());
  }
  for (const auto& [id, offer] : std::exchange(offers_, {}))
    ALLOT_RETURN_IF_ERROR(HandleOffer(offer));
  return absl::OkStatus();
}

absl::Status ExecutorLauncher::HandleOffer(const v1::Offer& offer) {
  client::Running running{.executors = executors_.size()};
  for (const auto& [id, executor] : executors_) running.cpus += executor.cpus;
  ALLOT_ASSIGN_OR_RETURN(const client::Match match,
                         client::MatchOffer(offer, options_.criteria, running));
  if (!match.executors.empty()) return LaunchExecutor(offer, match.executors.front());

  auto request = MakeRequest<v1::DeclineRequest>();
  *request.add_offers() = client::ToDecline(offer, match);
  ALLOT_RETURN_IF_ERROR(client_.Decline(request).status());
  LogLine(options_.framework, ": declined ", offer.agent_id(), ": ", request.offers(0).reason());
  return absl::OkStatus();
}

// Launching one executor per offer lets the fair-share order change between offers, which keeps
// shares even.
absl::Status ExecutorLauncher::LaunchExecutor(const v1::Offer& offer,
                                              const v1::Resources& resources) {
  const std::string id = absl::StrCat("executor-", offer.id());
  auto request = MakeRequest<v1::AcceptRequest>();
  v1::AcceptItem& item = *request.add_allocations();
  item.set_allocation_id(id);
  item.add_offer_ids(offer.id());
  *item.mutable_resources() = resources;
  const absl::StatusOr<v1::AcceptResponse> reply = client_.Accept(request);
  // An offer can expire or be rescinded at any time. Wait for the next one.
  if (client::ReasonOf(reply.status()).starts_with("OFFER_")) return absl::OkStatus();
  ALLOT_RETURN_IF_ERROR(reply.status());
  executors_[id] = {.uid = reply->results(0).uid(),
                    .cpus = SumCpus(resources),
                    .end_time = absl::Now() + options_.executor_lifetime,
                    .accept_revision = reply->revision()};
  LogLine(options_.framework, ": launched ", id, " on ", offer.agent_id(), " with ",
          resources.text());
  return absl::OkStatus();
}

void ExecutorLauncher::AdoptAllocation(const v1::Allocation& allocation) {
  const Executor adopted{.uid = allocation.uid(),
                         .cpus = SumCpus(allocation.resources()),
                         .end_time = absl::Now() + options_.executor_lifetime};
  Executor& executor = executors_.try_emplace(allocation.id(), adopted).first->second;
  executor.is_confirmed = true;
  if (allocation.has_notice()) executor.end_time = absl::InfinitePast();
}

absl::Status ExecutorLauncher::ReleaseFinishedExecutors() {
  auto request = MakeRequest<v1::ReleaseRequest>();
  for (const auto& [id, executor] : executors_) {
    if (executor.end_time > absl::Now() || request.allocations_size() == kReleasesPerCall) continue;
    v1::ReleaseItem& item = *request.add_allocations();
    item.set_allocation_id(id);
    item.mutable_precondition()->set_uid(executor.uid);
  }
  if (request.allocations().empty()) return absl::OkStatus();
  ALLOT_RETURN_IF_ERROR(client_.Release(request).status());
  for (const v1::ReleaseItem& item : request.allocations()) {
    executors_.erase(item.allocation_id());
    LogLine(options_.framework, ": released ", item.allocation_id());
  }
  should_revive_ = true;
  return absl::OkStatus();
}

absl::Time ExecutorLauncher::GetEarliestEndTime() const {
  absl::Time earliest = absl::InfiniteFuture();
  for (const auto& [id, executor] : executors_) earliest = std::min(earliest, executor.end_time);
  return earliest;
}

}  // namespace allot::examples
