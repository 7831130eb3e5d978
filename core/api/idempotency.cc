// Detects retries of applied requests by their request id.

#include "allot/core/api/idempotency.h"

#include <optional>

#include "allot/core/allocator.h"
#include "allot/core/api/allocator_impl.h"
#include "allot/core/base/fingerprint.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/errors.h"

namespace allot::core {
namespace {

IdempotencyKey MakeIdempotencyKey(const RequestKey& request) {
  return IdempotencyKey{
      Fingerprint().Add("request").Add(request.principal_fingerprint).Add(request.id).value()};
}

// Returns the stored result of the request with `key`, or nullopt if it was not applied.
absl::StatusOr<std::optional<ObjectVersion>> FindResult(const ClusterState& state,
                                                        IdempotencyKey key, uint64_t content_hash) {
  const IdempotencyRecord* record = state.idempotency_cache().Find(key, state.now());
  if (record == nullptr) return std::optional<ObjectVersion>();
  if (record->value == content_hash) return std::optional(record->object_version);
  return MakeFieldError(Reason::kRequestIdReused, "request_id",
                        "this request id was already used for a different request; use a new id");
}

}  // namespace

absl::StatusOr<bool> IsDuplicateRequest(const ClusterState& state, Uid object,
                                        const std::string& request_id, uint64_t content_hash) {
  if (request_id.empty()) return false;
  ALLOT_RETURN_IF_ERROR(ValidateNameField("request_id", request_id));
  const IdempotencyKey key = MakeObjectRequestKey(object, Fingerprint().Add(request_id).value());
  ALLOT_ASSIGN_OR_RETURN(const auto result, FindResult(state, key, content_hash));
  return result.has_value();
}

void RecordRequest(ClusterState& state, Uid object, const std::string& request_id,
                   uint64_t content_hash, const std::string& principal) {
  if (request_id.empty()) return;
  state.idempotency_cache().Put(
      {MakeObjectRequestKey(object, Fingerprint().Add(request_id).value()),
       Fingerprint().Add(principal).value(), state.now() + kRequestIdRetention, content_hash});
}

}  // namespace allot::core

namespace allot {

absl::StatusOr<std::optional<ObjectVersion>> Allocator::FindIdempotencyRecord(
    const RequestKey& request) const {
  return core::FindResult(impl_->state, core::MakeIdempotencyKey(request), request.content);
}

Uid Allocator::last_uid() const { return impl_->state.last_uid(); }

void Allocator::AddIdempotencyRecord(const RequestKey& request, ObjectVersion result) {
  core::ClusterState& state = impl_->state;
  state.idempotency_cache().Put({core::MakeIdempotencyKey(request), request.principal_fingerprint,
                                 state.now() + kRequestIdRetention, request.content, result});
}

}  // namespace allot
