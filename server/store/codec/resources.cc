#include "allot/server/store/codec/resources.h"

#include <cstddef>
#include <utility>
#include <vector>

#include "allot/core/base/status_macros.h"

namespace allot::server::codec {
namespace {

constexpr size_t kMaxCachedKinds = 4096;

absl::StatusOr<Kind> ParseKind(const std::string& bytes) {
  stored::Kind message;
  if (!message.ParseFromString(bytes)) return MakeMalformedRecordError();
  KindSpec spec{.name = message.name(),
                .revocable = message.revocable(),
                .shared = message.shared(),
                .device = message.device()};
  ALLOT_ASSIGN_OR_RETURN(spec.type, ReadEnum(message.type(), ValueType::kSet));
  for (const stored::Kind::Reservation& entry : message.reservations()) {
    ALLOT_ASSIGN_OR_RETURN(RolePath role, RolePath::Parse(entry.role()));
    spec.reservations.push_back(
        {std::move(role), entry.dynamic(), entry.principal(), ReadLabels(entry.labels())});
  }
  if (message.has_source()) {
    spec.source = {message.source().mount() ? DiskSource::Type::kMount : DiskSource::Type::kPath,
                   message.source().root()};
  }
  if (message.has_volume())
    spec.volume = {message.volume().id(), message.volume().container_path()};
  return Kind::FromSpec(std::move(spec));
}

}  // namespace

void EncodeField(const Labels& labels, RepeatedPtrField<stored::Label>* message) {
  for (const auto& [key, value] : labels) {
    stored::Label& label = *message->Add();
    label.set_key(key);
    label.set_value(value);
  }
}

std::string EncodeKind(const Kind& kind) {
  const KindSpec& spec = kind.spec();
  stored::Kind message;
  message.set_name(spec.name);
  message.set_type(static_cast<stored::Kind::Type>(spec.type));
  for (const Reservation& reservation : spec.reservations) {
    stored::Kind::Reservation& entry = *message.add_reservations();
    entry.set_role(reservation.role.str());
    entry.set_dynamic(reservation.dynamic);
    entry.set_principal(reservation.principal);
    EncodeField(reservation.labels, entry.mutable_labels());
  }
  if (spec.source) {
    message.mutable_source()->set_mount(spec.source->type == DiskSource::Type::kMount);
    message.mutable_source()->set_root(spec.source->root);
  }
  if (spec.volume) {
    message.mutable_volume()->set_id(spec.volume->id);
    message.mutable_volume()->set_container_path(spec.volume->container_path);
  }
  message.set_revocable(spec.revocable);
  message.set_shared(spec.shared);
  message.set_device(spec.device);
  return message.SerializeAsString();
}

void EncodeField(const Value& value, stored::Resource* message) {
  if (value.is_scalar()) {
    message->set_scalar(value.scalar().thousandths());
  } else if (value.type() == ValueType::kRanges) {
    for (const Range& range : value.ranges().ranges()) {
      message->add_bounds(range.begin);
      message->add_bounds(range.end);
    }
  } else {
    for (const std::string& item : value.items().items()) message->add_items(item);
  }
}

void EncodeField(const Resources& resources, RepeatedPtrField<stored::Resource>* message) {
  for (const Resource& resource : resources) {
    stored::Resource* entry = message->Add();
    entry->set_kind(EncodeKind(resource.kind));
    EncodeField(resource.value, entry);
  }
}

Labels ReadLabels(const RepeatedPtrField<stored::Label>& message) {
  Labels labels;
  for (const stored::Label& label : message) labels.emplace(label.key(), label.value());
  return labels;
}

absl::StatusOr<Value> ReadValue(ValueType type, const stored::Resource& message) {
  if (type == ValueType::kSet)
    return ItemSet::FromItems({message.items().begin(), message.items().end()});
  if (type == ValueType::kScalar) {
    if (message.scalar() < 0 || message.scalar() > kMaxTotal.thousandths())
      return MakeMalformedRecordError();
    return Scalar::FromThousandths(message.scalar());
  }
  if (message.bounds_size() % 2 != 0) return MakeMalformedRecordError();
  std::vector<Range> ranges;
  ranges.reserve(message.bounds_size() / 2);
  for (int i = 0; i < message.bounds_size(); i += 2)
    ranges.push_back({message.bounds(i), message.bounds(i + 1)});
  return Ranges::FromRanges(std::move(ranges));
}

absl::StatusOr<Resources> ResourceReader::ReadResources(
    const RepeatedPtrField<stored::Resource>& message) {
  std::vector<Resource> entries;
  entries.reserve(message.size());
  for (const stored::Resource& entry : message) {
    ALLOT_ASSIGN_OR_RETURN(Kind kind, ReadKind(entry.kind()));
    ALLOT_ASSIGN_OR_RETURN(Value value, ReadValue(kind.type(), entry));
    entries.push_back({std::move(kind), std::move(value)});
  }
  return Resources::FromValidEntries(std::move(entries));
}

absl::StatusOr<Kind> ResourceReader::ReadKind(const std::string& bytes) {
  if (const auto cached = kind_cache_.find(bytes); cached != kind_cache_.end())
    return cached->second;
  ALLOT_ASSIGN_OR_RETURN(Kind kind, ParseKind(bytes));
  if (kind_cache_.size() == kMaxCachedKinds) kind_cache_.clear();
  kind_cache_.emplace(bytes, kind);
  return kind;
}

}  // namespace allot::server::codec
