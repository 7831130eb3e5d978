#include "allot/server/rpc/watch_call.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"

#include "allot/core/base/field_error.h"
#include "allot/core/base/status_macros.h"
#include "allot/server/rpc/call.h"
#include "allot/server/rpc/change_encoder.h"
#include "allot/server/rpc/parse.h"
#include "allot/server/rpc/render.h"
#include "allot/server/rpc/subscriber_call.h"

namespace allot::server {
namespace {

// The proto enum has the same order as ObjectKind, offset by 1 for UNSPECIFIED.
static_assert(static_cast<int>(ObjectKind::kAllocation) + 1 == v1::OBJECT_KIND_ALLOCATION);

absl::StatusOr<WatchFilter> ParseWatchFilter(const v1::WatchRequest& request,
                                             const AuthorizationContext& authorization) {
  WatchFilter filter{.owner = authorization.GetOwnerFilter(),
                     .has_agent_access = authorization.deferred.has_agent_access};
  for (const int kind : request.kinds()) {
    if (kind == v1::OBJECT_KIND_UNSPECIFIED || !v1::ObjectKind_IsValid(kind)) {
      return MakeFieldError("kinds",
                            absl::StrCat(kind,
                                         " is not a valid ObjectKind; use a value other than "
                                         "OBJECT_KIND_UNSPECIFIED, such as OBJECT_KIND_AGENT"));
    }
    filter.kinds.Insert(static_cast<ObjectKind>(kind - 1));
  }
  for (size_t kind = 0; request.kinds().empty() && kind < kObjectKindCount; ++kind)
    filter.kinds.Insert(static_cast<ObjectKind>(kind));
  ALLOT_ASSIGN_OR_RETURN(filter.framework,
                         ParseOptionalId<FrameworkId>(request.framework_id(), "framework_id"));
  ALLOT_ASSIGN_OR_RETURN(filter.agent, ParseOptionalId<AgentId>(request.agent_id(), "agent_id"));
  ALLOT_ASSIGN_OR_RETURN(filter.role, ParseOptionalRole(request.role(), "role"));
  return filter;
}

class WatchCall final : public SubscriberCall<Watcher> {
 public:
  WatchCall(std::shared_ptr<Call> call, WatchFilter filter, Duration heartbeat_interval,
            Engine& engine, WorkerPool& workers, ChangeEncoder& encoder)
      : SubscriberCall(std::move(call), std::move(filter), SubscriberMode::kStream,
                       heartbeat_interval, engine, workers),
        encoder_(encoder) {}

 private:
  // One change fans out to many watchers, so batches are always rendered on a worker thread.
  bool CanRenderInline(const WatchBatch& /*batch*/) const override { return false; }

  void SendBatch(const WatchBatch& batch) override {
    google::protobuf::Arena arena;
    auto& response = *google::protobuf::Arena::CreateMessage<v1::WatchResponse>(&arena);
    response.set_revision(batch.revision);
    // Snapshot batches differ between watchers, so they bypass the encoder's cache.
    const std::string encoded =
        batch.cursor.stage == WatchCursor::kFollowing ? encoder_.EncodeChanges(batch.changes) : "";
    if (encoded.empty()) RenderMessages(batch.changes, *response.mutable_changes());
    response.set_cursor(batch.cursor.ToString());
    response.set_consistent(batch.consistent);
    response.set_settled(batch.settled);
    SendAndContinue(response, batch.cursor, encoded);
  }

  ChangeEncoder& encoder_;
};

}  // namespace

absl::Status StartWatch(const std::shared_ptr<Call>& call, const v1::WatchRequest& request,
                        Duration heartbeat_interval, Engine& engine, WorkerPool& workers,
                        ChangeEncoder& encoder) {
  ALLOT_ASSIGN_OR_RETURN(WatchFilter filter, ParseWatchFilter(request, call->authorization()));
  ALLOT_ASSIGN_OR_RETURN(const WatchCursor cursor, WatchCursor::Parse(request.cursor()));
  std::make_shared<WatchCall>(call, std::move(filter), heartbeat_interval, engine, workers, encoder)
      ->Start(cursor);
  return absl::OkStatus();
}

}  // namespace allot::server
