#include "allot/server/rpc/message_truncation.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"

#include "allot/core/base/text.h"
#include "allot/core/errors.h"
#include "allot/v1/resources.pb.h"

namespace allot::server {
namespace {

void CollectResourceMessages(google::protobuf::Message& message,
                             std::vector<v1::Resources*>& resource_messages) {
  if (auto* resources = google::protobuf::DynamicCastToGenerated<v1::Resources>(&message)) {
    resource_messages.push_back(resources);
    return;
  }
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const auto* field : fields) {
    if (field->message_type() == nullptr || field->is_map()) continue;
    if (!field->is_repeated()) {
      CollectResourceMessages(*reflection.MutableMessage(&message, field), resource_messages);
      continue;
    }
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      CollectResourceMessages(*reflection.MutableRepeatedMessage(&message, field, i),
                              resource_messages);
    }
  }
}

// Retains the leading entries that fit in `max_bytes`, and returns their size.
size_t TruncateEntries(v1::Resources& resources, size_t max_bytes) {
  constexpr size_t kFramingBytes = 5;
  size_t bytes = 0;
  int retained_count = 0;
  for (const v1::Resource& entry : resources.entries()) {
    if (bytes + entry.GetCachedSize() + kFramingBytes > max_bytes) break;
    bytes += entry.GetCachedSize() + kFramingBytes;
    ++retained_count;
  }
  const int omitted_count = resources.entries_size() - retained_count;
  resources.mutable_entries()->DeleteSubrange(retained_count, omitted_count);
  resources.set_omitted_entries(omitted_count);
  return bytes;
}

// Divides the bytes not used by the rest of the reply among `resource_messages`, smallest first, so
// that small ones are not truncated.
void OmitEntries(std::vector<v1::Resources*> resource_messages, size_t reply_bytes,
                 size_t max_bytes) {
  constexpr size_t kCountBytes = 4;
  size_t fixed_bytes = reply_bytes;
  for (const v1::Resources* resources : resource_messages)
    fixed_bytes = fixed_bytes + kCountBytes - resources->GetCachedSize();
  size_t remaining_bytes = max_bytes - std::min(fixed_bytes, max_bytes);
  std::ranges::sort(resource_messages, {}, &v1::Resources::GetCachedSize);
  for (size_t i = 0; i < resource_messages.size(); ++i) {
    remaining_bytes -=
        TruncateEntries(*resource_messages[i], remaining_bytes / (resource_messages.size() - i));
  }
}

}  // namespace

absl::StatusOr<size_t> TruncateMessageToFit(google::protobuf::Message& reply, size_t max_bytes) {
  size_t bytes = reply.ByteSizeLong();
  if (bytes <= max_bytes) return bytes;

  std::vector<v1::Resources*> resource_messages;
  CollectResourceMessages(reply, resource_messages);
  for (v1::Resources* resources : resource_messages) resources->clear_text();
  bytes = reply.ByteSizeLong();
  if (bytes <= max_bytes) return bytes;

  OmitEntries(std::move(resource_messages), bytes, max_bytes);
  bytes = reply.ByteSizeLong();
  if (bytes <= max_bytes) return bytes;
  return MakeError(
      Reason::kLimitExceeded,
      absl::StrCat("the response would be ", FormatWithCommas(bytes),
                   " bytes, which exceeds the limit of ", FormatWithCommas(max_bytes), " bytes"));
}

}  // namespace allot::server
