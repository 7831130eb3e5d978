#include "allot/server/rpc/feed_call.h"

#include <utility>

#include "allot/core/base/status_macros.h"
#include "allot/protos/convert/time.h"
#include "allot/server/rpc/call.h"
#include "allot/server/rpc/limits.h"
#include "allot/server/rpc/parse.h"
#include "allot/server/rpc/render.h"
#include "allot/server/rpc/subscriber_call.h"

namespace allot::server {
namespace {

// Batches of at least this many items take hundreds of microseconds to render, so they are rendered
// on a worker thread.
constexpr size_t kBulkEventThreshold = 256;

template <typename Response>
Response& RenderBatch(const FeedBatch& batch, google::protobuf::Arena& arena) {
  Response& response = *google::protobuf::Arena::CreateMessage<Response>(&arena);
  response.set_revision(batch.revision);
  response.set_cursor(batch.cursor.ToString());
  if (batch.begins_snapshot) response.add_events()->mutable_snapshot_begin();
  for (const OfferView& offer : batch.offers)
    RenderMessage(offer, *response.add_events()->mutable_offered());
  for (const AllocationView& allocation : batch.allocations) {
    RenderMessage(allocation, *response.add_events()->mutable_allocated());
  }
  for (const DemandView& demand : batch.demands)
    RenderMessage(demand, *response.add_events()->mutable_demand_changed());
  if (batch.ends_snapshot) response.add_events()->mutable_snapshot_end();
  for (const auto& event : batch.events) RenderMessage(*event, *response.add_events());
  return response;
}

class FeedCall final : public SubscriberCall<EventSubscriber> {
 public:
  using SubscriberCall::SubscriberCall;

 private:
  bool CanRenderInline(const FeedBatch& batch) const override {
    return batch.size() < kBulkEventThreshold;
  }

  void SendBatch(const FeedBatch& batch) override {
    google::protobuf::Arena arena;
    if (mode() == SubscriberMode::kPoll) {
      call().SendReply(RenderBatch<v1::OfferResponse>(batch, arena));
    } else {
      SendAndContinue(RenderBatch<v1::SubscribeResponse>(batch, arena), batch.cursor);
    }
  }
};

}  // namespace

absl::Status StartPoll(const std::shared_ptr<Call>& call, const v1::OfferRequest& request,
                       Engine& engine, WorkerPool& bulk_workers) {
  ALLOT_ASSIGN_OR_RETURN(Caller caller, ParseCaller(request, call->authorization()));
  ALLOT_ASSIGN_OR_RETURN(const FeedCursor cursor, FeedCursor::Parse(request.cursor()));
  ALLOT_ASSIGN_OR_RETURN(const Duration timeout, FromMessage(request.wait(), "wait", kMaxPollWait));
  std::make_shared<FeedCall>(call, FeedFilter{std::move(caller), request.all_events()},
                             SubscriberMode::kPoll, Duration{}, engine, bulk_workers)
      ->Start(cursor, timeout);
  return absl::OkStatus();
}

absl::Status StartStream(const std::shared_ptr<Call>& call, const v1::SubscribeRequest& request,
                         Duration heartbeat_interval, Engine& engine, WorkerPool& bulk_workers) {
  ALLOT_ASSIGN_OR_RETURN(Caller caller, ParseCaller(request, call->authorization()));
  ALLOT_ASSIGN_OR_RETURN(const FeedCursor cursor, FeedCursor::Parse(request.cursor()));
  std::make_shared<FeedCall>(call, FeedFilter{std::move(caller), request.all_events()},
                             SubscriberMode::kStream, heartbeat_interval, engine, bulk_workers)
      ->Start(cursor);
  return absl::OkStatus();
}

}  // namespace allot::server
