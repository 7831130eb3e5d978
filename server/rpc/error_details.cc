#include "allot/server/rpc/error_details.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

#include "allot/core/base/field_error.h"
#include "allot/core/base/status_payload.h"
#include "allot/core/base/text.h"
#include "allot/core/errors.h"
#include "allot/server/engine/errors.h"
#include "allot/v1/errors.pb.h"

namespace allot::server {
namespace {

// The trailer has the message three times: in `grpc-message`, and in the details as the message and
// as the description. With the reasons of 32 failed items and base64 encoding of the details, the
// worst case is about 7,800 bytes.
constexpr size_t kMaxEncodedMessageBytes = 1'500;

// Returns the length of the prefix of `text` that fits in the trailer, where percent-encoding
// expands '%', newlines and non-ASCII bytes to three bytes each.
size_t CountBytesFittingTrailer(absl::string_view text) {
  size_t encoded_size = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    encoded_size += absl::ascii_isprint(text[i]) && text[i] != '%' ? 1 : 3;
    if (encoded_size > kMaxEncodedMessageBytes) return i;
  }
  return text.size();
}

// Returns the path within `type` that corresponds to the allocator's `path`, which omits "spec."
// before the fields of a spec. Returns an empty string if `type` has no such field, as when
// AdjustDemand fails on a field of the stored spec.
std::string ResolveFieldPath(absl::string_view path, const google::protobuf::Descriptor* type) {
  if (path.empty() || type == nullptr) return "";
  const google::protobuf::FieldDescriptor* field =
      type->FindFieldByName(std::string(path.substr(0, path.find_first_of(".["))));
  if (field == nullptr) {
    return type->FindFieldByName("spec") == nullptr
               ? ""
               : ResolveFieldPath(absl::StrCat("spec.", path), type);
  }
  const size_t dot = path.find('.');
  // A map key may contain dots.
  if (dot == absl::string_view::npos || field->is_map()) return std::string(path);
  const std::string subpath = ResolveFieldPath(path.substr(dot + 1), field->message_type());
  return subpath.empty() ? "" : absl::StrCat(path.substr(0, dot + 1), subpath);
}

// Returns the message of `status` with the path `field`, escaped and truncated to fit the trailer.
std::string FormatWireMessage(const absl::Status& status, absl::string_view field) {
  std::string message = field.empty()
                            ? std::string(status.message())
                            : absl::StrCat(field, kFieldPathSeparator, GetErrorDescription(status));
  // A batch error is already escaped, and has newlines between its items.
  if (GetFailedItems(status).empty())
    message = EscapeUnprintable(message.substr(0, 2 * kMaxEncodedMessageBytes));
  return TruncateUtf8(message, CountBytesFittingTrailer(message));
}

}  // namespace

WireError ToWireError(const absl::Status& status, const google::protobuf::Descriptor& request) {
  const std::string field = ResolveFieldPath(GetErrorField(status), &request);
  v1::ErrorStatus details;
  details.set_code(static_cast<int>(status.code()));
  details.set_message(FormatWireMessage(status, field));

  v1::ErrorInfo info;
  info.set_reason(GetServerErrorReason(status));
  info.set_domain("allot");
  auto& metadata = *info.mutable_metadata();
  if (const auto leader = GetLeaderAddress(status)) metadata["leader"] = EscapeUnprintable(*leader);
  for (const auto& [index, reason] : GetFailedItems(status))
    metadata[absl::StrCat("allocations_", index)] = reason;
  for (const auto& [key, value] : GetErrorDetails(status)) metadata[key] = value;
  if (!field.empty()) {
    metadata["field"] = field;
    metadata["description"] = std::string(
        absl::ClippedSubstr(details.message(), field.size() + kFieldPathSeparator.size()));
  }
  google::protobuf::Any& detail = *details.add_details();
  detail.set_type_url("type.googleapis.com/google.rpc.ErrorInfo");
  detail.set_value(info.SerializeAsString());
  return {details.message(), details.SerializeAsString()};
}

std::string TruncateUtf8(absl::string_view text, size_t max_bytes) {
  if (text.size() <= max_bytes) return std::string(text);
  size_t end = max_bytes;
  while (end > 0 && (static_cast<unsigned char>(text[end]) & 0xc0U) == 0x80U) --end;
  return absl::StrCat(text.substr(0, end), "...");
}

}  // namespace allot::server
