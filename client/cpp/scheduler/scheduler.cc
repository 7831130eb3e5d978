#include "allot/client/scheduler.h"

#include <algorithm>
#include <stop_token>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

#include "allot/client/cpp/scheduler/allocation_tracker.h"
#include "allot/client/cpp/scheduler/demand_tracker.h"
#include "allot/client/cpp/scheduler/release_sender.h"
#include "allot/client/cpp/transport/retry.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/protos/convert/time.h"

namespace allot::client {
namespace {

// How often the event loop checks whether it has lost contact with the server.
constexpr absl::Duration kDisconnectCheckInterval = absl::Milliseconds(100);
constexpr absl::Duration kTickInterval = absl::Seconds(1);

v1::UpdateFrameworkRequest BuildUpdateFrameworkRequest(const v1::FrameworkSpec& spec,
                                                       v1::UpdateFrameworkRequest update) {
  *update.mutable_roles()->mutable_values() = spec.roles();
  update.set_revocable(spec.revocable());
  update.set_shared(spec.shared());
  *update.mutable_scarce()->mutable_values() = spec.scarce();
  *update.mutable_min_offer() = spec.min_offer();
  *update.mutable_constraints() = spec.constraints();
  update.set_max_offers(spec.max_offers());
  *update.mutable_release_after() = spec.release_after();
  *update.mutable_labels()->mutable_values() = spec.labels();
  update.set_only_calls_count(spec.only_calls_count());
  update.set_devices(spec.devices());
  return update;
}

std::string ToOutcomeMessage(absl::string_view message) {
  std::string text = EscapeUnprintable(message.substr(0, kMaxNameBytes + 4));
  text.resize(std::min(text.size(), kMaxNameBytes));
  while (!ValidateText("message", text).ok()) text.pop_back();  // Drop a truncated UTF-8 sequence.
  return text;
}

v1::ReleaseItem MakeReleaseItem(const v1::Allocation& allocation) {
  v1::ReleaseItem item;
  item.set_allocation_id(allocation.id());
  item.mutable_precondition()->set_uid(allocation.uid());
  return item;
}

}  // namespace

struct Scheduler::Impl {
  // Waits until `deadline` or a stop request for one message, and invokes the callbacks for it.
  absl::Status ProcessNextMessage(Subscription& events, absl::Time deadline,
                                  const SchedulerCalls& callbacks) {
    const std::stop_callback cancel(stop.get_token(), [&] { events.Cancel(); });
    ALLOT_ASSIGN_OR_RETURN(const v1::SubscribeResponse message,
                           events.Next(deadline - absl::Now()));
    for (const v1::Event& event : message.events()) {
      allocation_tracker.ApplyEvent(event, callbacks);
      if (event.has_offered() && callbacks.offered) callbacks.offered(event.offered());
      demand_tracker.ApplyEvent(event, callbacks);
    }
    return absl::OkStatus();
  }

  void LoseAllAllocations(Loss loss, const SchedulerCalls& callbacks) {
    for (const v1::Allocation& allocation : allocation_tracker.MarkAllReleased()) {
      if (callbacks.lost) callbacks.lost(allocation, loss);
      if (loss == Loss::kCutOff) release_sender->Enqueue(MakeReleaseItem(allocation));
    }
  }

  std::stop_source stop;
  AllocationTracker allocation_tracker;
  DemandTracker demand_tracker;
  std::optional<ReleaseSender> release_sender;
};

absl::StatusOr<std::unique_ptr<Scheduler>> Scheduler::Start(Client client, std::string framework_id,
                                                            const v1::FrameworkSpec& spec,
                                                            const CallOptions& options) {
  ALLOT_ASSIGN_OR_RETURN(const auto release_after,
                         FromMessage(spec.release_after(), "release_after"));
  v1::GetFrameworkRequest query;
  query.set_framework_id(framework_id);
  query.set_page_size(1);
  const absl::StatusOr<v1::GetFrameworkResponse> existing = client.GetFramework(query, options);
  if (!existing.ok() && !absl::IsNotFound(existing.status())) return existing.status();
  if (existing.ok() && existing->framework().spec().on_demand() != spec.on_demand()) {
    return absl::FailedPreconditionError(
        absl::StrCat("framework ", QuoteText(framework_id),
                     " already exists with a different `on_demand`, which cannot be changed; "
                     "remove the framework, or use another id"));
  }
  // The epoch is the current time, raised above the stored epoch in case of clock skew.
  const uint64_t epoch = std::max<uint64_t>(absl::ToUnixNanos(absl::Now()),
                                            existing.ok() ? existing->framework().epoch() + 1 : 0);
  std::unique_ptr<Scheduler> scheduler(
      new Scheduler(std::move(client), std::move(framework_id), epoch));
  const Client& rpc_client = scheduler->client_;
  const ReleaseSender::Clock::time_point sent_at = ReleaseSender::Clock::now();
  auto add_request = scheduler->New<v1::AddFrameworkRequest>();
  *add_request.mutable_spec() = spec;
  const auto update_request =
      BuildUpdateFrameworkRequest(spec, scheduler->New<v1::UpdateFrameworkRequest>());
  ALLOT_RETURN_IF_ERROR(existing.ok() ? rpc_client.UpdateFramework(update_request, options).status()
                                      : rpc_client.AddFramework(add_request, options).status());
  scheduler->impl_->release_sender.emplace(rpc_client, scheduler->New<v1::ReleaseRequest>(),
                                           release_after, sent_at);
  return scheduler;
}

Scheduler::Scheduler(Client client, std::string framework_id, uint64_t epoch)
    : client_(std::move(client)),
      framework_id_(std::move(framework_id)),
      epoch_(epoch),
      impl_(std::make_unique<Impl>()) {}

Scheduler::~Scheduler() = default;

absl::Status Scheduler::Run(const SchedulerCalls& callbacks, OutagePolicy outage_policy) {
  absl::Status status = RunEventLoop(callbacks, outage_policy);
  if (!status.ok()) impl_->LoseAllAllocations(Loss::kShutOut, callbacks);
  return status;
}

absl::Status Scheduler::RunEventLoop(const SchedulerCalls& callbacks, OutagePolicy outage_policy) {
  auto request = New<v1::SubscribeRequest>();
  request.set_all_events(true);
  Subscription events = client_.Subscribe(request);
  const bool stops_work = outage_policy == OutagePolicy::kStopWork;
  const std::stop_token stop = impl_->stop.get_token();
  for (absl::Time next_tick_time = absl::Now() + kTickInterval; !stop.stop_requested();) {
    ALLOT_RETURN_IF_ERROR(impl_->release_sender->permanent_error());
    // Process no events, and so start no work, until an RPC succeeds again.
    if (stops_work && impl_->release_sender->HasLostContact()) {
      impl_->LoseAllAllocations(Loss::kCutOff, callbacks);
      SleepUntil(absl::Now() + kDisconnectCheckInterval, stop);
      continue;
    }
    const absl::Time deadline =
        stops_work ? absl::Now() + kDisconnectCheckInterval : next_tick_time;
    const absl::Status status = impl_->ProcessNextMessage(events, deadline, callbacks);
    const bool has_failed = !status.ok() && !stop.stop_requested();
    // Without events, a scheduler would miss notices and losses while its keep-alives succeed.
    if (has_failed && (stops_work || IsPermanentError(status))) return status;
    if (has_failed) SleepUntil(deadline, stop);
    if (stop.stop_requested() || absl::Now() < next_tick_time) continue;
    if (callbacks.tick) callbacks.tick(events.connection());
    if (has_failed) events = client_.Subscribe(request);
    next_tick_time = absl::Now() + kTickInterval;
  }
  return absl::OkStatus();
}

void Scheduler::Stop() { impl_->stop.request_stop(); }

absl::Status Scheduler::Close(const CallOptions& options) {
  Stop();
  return impl_->release_sender->Close(options);
}

absl::StatusOr<v1::Demand> Scheduler::SetDemand(const std::string& id, v1::DemandSpec spec,
                                                std::optional<std::string> payload,
                                                const CallOptions& options) const {
  auto request = New<v1::SetDemandRequest>();
  request.set_demand_id(id);
  spec.set_auto_accept(true);
  *request.mutable_spec() = std::move(spec);
  if (payload) request.set_payload(*std::move(payload));
  ALLOT_ASSIGN_OR_RETURN(const v1::SetDemandResponse reply, client_.SetDemand(request, options));
  return reply.demand();
}

void Scheduler::Finish(const v1::Allocation& allocation, int32_t exit_code,
                       absl::string_view message) {
  if (!impl_->allocation_tracker.MarkReleased(allocation.uid())) return;
  v1::ReleaseItem item = MakeReleaseItem(allocation);
  item.mutable_outcome()->set_exit_code(exit_code);
  item.mutable_outcome()->set_message(ToOutcomeMessage(message));
  impl_->release_sender->Enqueue(std::move(item));
}

void Scheduler::Release(const v1::Allocation& allocation) {
  if (impl_->allocation_tracker.MarkReleased(allocation.uid()))
    impl_->release_sender->Enqueue(MakeReleaseItem(allocation));
}

}  // namespace allot::client
