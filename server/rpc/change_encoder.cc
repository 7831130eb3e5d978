#include "allot/server/rpc/change_encoder.h"

#include "allot/server/rpc/render.h"
#include "allot/v1/watch.pb.h"

namespace allot::server {
namespace {

constexpr size_t kMaxEncoderCacheBytes = size_t{16} << 20;
constexpr size_t kMaxEncodedChangesBytes = size_t{3} << 20;

}  // namespace

const std::string& ChangeEncoder::GetOrEncodeChange(const WatchChange& change,
                                                    google::protobuf::Arena& arena) {
  const void* address =
      std::visit([](const auto& view) -> const void* { return view.get(); }, change.object);
  const auto [found, is_new] = cache_.try_emplace({address, change.type, change.revision});
  if (is_new) {
    auto* message = google::protobuf::Arena::CreateMessage<v1::WatchResponse>(&arena);
    RenderMessage(change, *message->add_changes());
    found->second = {change.object, message->SerializeAsString()};
    cache_bytes_ += sizeof(*found) + found->second.bytes.size() +
                    (address == nullptr ? 0 : EstimateSize(change.object));
  }
  return found->second.bytes;
}

std::string ChangeEncoder::EncodeChanges(std::span<const WatchChange> changes) {
  google::protobuf::Arena arena;
  const std::scoped_lock lock(mutex_);
  if (cache_bytes_ > kMaxEncoderCacheBytes) {
    cache_.clear();
    cache_bytes_ = 0;
  }
  std::string encoded;
  for (const WatchChange& change : changes) {
    encoded += GetOrEncodeChange(change, arena);
    if (encoded.size() > kMaxEncodedChangesBytes) return "";
  }
  return encoded;
}

}  // namespace allot::server
