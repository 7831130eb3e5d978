#include "allot/server/rpc/idempotency_guard.h"

#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"

#include "allot/core/base/fingerprint.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::server {
namespace {

// Serializes map entries in sorted order, because the sender's order may vary between retries.
std::string SerializeDeterministically(const google::protobuf::Message& message) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream sink(&bytes);
    google::protobuf::io::CodedOutputStream stream(&sink);
    stream.SetSerializationDeterministic(true);
    message.SerializeToCodedStream(&stream);
  }
  return bytes;
}

}  // namespace

absl::StatusOr<IdempotencyGuard> IdempotencyGuard::FromRequest(
    const google::protobuf::Message& request, const std::string& request_id,
    const std::string& principal) {
  IdempotencyGuard guard;
  if (request_id.empty()) return guard;
  ALLOT_RETURN_IF_ERROR(ValidateNameField("request_id", request_id));
  guard.key_ = {Fingerprint().Add(principal).value(), Fingerprint().Add(request_id).value(),
                Fingerprint()
                    .Add(request.GetDescriptor()->name())
                    .Add(SerializeDeterministically(request))
                    .value()};
  return guard;
}

absl::StatusOr<MutationResult> IdempotencyGuard::RunMutation(
    Allocator& allocator, absl::FunctionRef<absl::StatusOr<MutationResult>()> mutate) const {
  if (!key_) return mutate();
  ALLOT_ASSIGN_OR_RETURN(const std::optional<ObjectVersion> recorded_version,
                         allocator.FindIdempotencyRecord(*key_));
  if (recorded_version)
    return MutationResult{.changed = false, .object_version = *recorded_version};
  absl::StatusOr<MutationResult> result = mutate();
  if (result.ok()) allocator.AddIdempotencyRecord(*key_, result->object_version);
  return result;
}

}  // namespace allot::server
