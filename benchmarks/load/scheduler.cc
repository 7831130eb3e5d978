#include "allot/benchmarks/load/scheduler.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "allot/benchmarks/load/cluster.h"

namespace allot::load {

void PollFeed(Connection& connection, const std::string& framework,
              std::function<void(const v1::OfferResponse&)> handler, const std::string& cursor) {
  v1::OfferRequest request;
  request.set_framework_id(framework);
  request.set_cursor(cursor);
  request.mutable_wait()->set_seconds(60);
  connection.StartCheckedCall<v1::OfferResponse>(
      request,
      [&connection, framework, handle = std::move(handler)](const v1::OfferResponse& reply) {
        handle(reply);
        PollFeed(connection, framework, handle, reply.cursor());
      });
}

Scheduler::Scheduler(Connection& connection, int index, SchedulerOptions options,
                     SchedulerCounters& counters)
    : connection_(connection),
      framework_(MakeFrameworkId(index)),
      options_(options),
      counters_(counters) {
  connection.Call<v1::AddFrameworkResponse>(MakeAddFrameworkRequest(index, options.demand > 0));
  if (options.demand > 0) {
    v1::SetDemandRequest request;
    request.set_framework_id(framework_);
    request.set_demand_id("tasks");
    request.mutable_spec()->set_count(options.demand);
    AddUnitResources(1, *request.mutable_spec()->mutable_unit());
    connection.Call<v1::SetDemandResponse>(request);
  }
  PollFeed(connection, framework_,
           [this](const v1::OfferResponse& events) { HandleEvents(events); });
}

void Scheduler::HandleEvents(const v1::OfferResponse& events) {
  if (paused_) return;
  Batch batch;
  for (const v1::Event& event : events.events()) {
    if (!event.has_offered()) continue;
    const v1::Offer& offer = event.offered();
    // The first entry is `cpus`.
    const int units =
        std::min(options_.batch, static_cast<int>(offer.resources().entries(0).scalar()));
    if (batch.request.allocations_size() + units > options_.batch)
      AcceptBatch(std::exchange(batch, {}));
    for (int i = 0; i < units; ++i) {
      v1::AcceptItem& item = *batch.request.add_allocations();
      item.set_allocation_id(absl::StrCat("t", ++task_count_));
      item.add_offer_ids(offer.id());
      if (options_.demand == 0) AddUnitResources(1, *item.mutable_resources());
      batch.agents.push_back(offer.agent_id());
    }
    batch.request.set_framework_id(framework_);
  }
  if (!batch.agents.empty()) AcceptBatch(std::move(batch));
}

void Scheduler::AcceptBatch(Batch batch) {
  ++calls_in_flight_;
  const auto sent = std::make_shared<const Batch>(std::move(batch));
  connection_.StartCall<v1::AcceptResponse>(
      sent->request, [this, sent, start = Clock::now()](const auto& reply) {
        --calls_in_flight_;
        counters_.accepts.RecordSince(start);
        if (reply.ok()) {
          StartTasks(*sent, **reply);
        } else if (absl::IsFailedPrecondition(reply.status()) || absl::IsNotFound(reply.status())) {
          ++counters_.rejected_calls;
          DeclineBatch(*sent);
        } else {
          throw std::runtime_error(absl::StrCat("Accept failed for framework ", framework_, ": ",
                                                reply.status().ToString()));
        }
      });
}

void Scheduler::StartTasks(const Batch& batch, const v1::AcceptResponse& accepted) {
  v1::ReleaseRequest release;
  release.set_framework_id(framework_);
  for (const v1::AcceptResult& result : accepted.results()) {
    allocations_.emplace(result.allocation_id(), batch.agents[release.allocations_size()]);
    v1::ReleaseItem& item = *release.add_allocations();
    item.set_allocation_id(result.allocation_id());
    item.mutable_precondition()->set_uid(result.uid());
    if (result.changed()) ++counters_.accepted;
  }
  if (options_.task_time == Clock::duration{}) {
    ReleaseAllocations(release);
  } else {
    connection_.ScheduleAfter(
        options_.task_time, [this, release = std::move(release)] { ReleaseAllocations(release); });
  }
}

void Scheduler::DeclineBatch(const Batch& batch) {
  v1::DeclineRequest decline;
  decline.set_framework_id(framework_);
  for (const v1::AcceptItem& item : batch.request.allocations()) {
    v1::DeclineItem& offer = *decline.add_offers();
    offer.set_offer_id(item.offer_ids(0));
    offer.mutable_refuse_for()->set_seconds(1);
  }
  connection_.StartCheckedCall<v1::DeclineResponse>(decline, [](const auto& /*reply*/) {});
}

void Scheduler::ReleaseAllocations(const v1::ReleaseRequest& request) {
  if (paused_) return;
  ++calls_in_flight_;
  connection_.StartCheckedCall<v1::ReleaseResponse>(request, [this, start = Clock::now()](
                                                                 const v1::ReleaseResponse& reply) {
    --calls_in_flight_;
    counters_.releases.RecordSince(start);
    for (const v1::ReleaseResult& result : reply.results()) {
      if (result.has_error()) {
        throw std::runtime_error(absl::StrCat("cannot release allocation ", result.allocation_id(),
                                              ": ", result.error().message()));
      }
      allocations_.erase(result.allocation_id());
      if (result.changed()) ++counters_.released;
    }
  });
}

}  // namespace allot::load
