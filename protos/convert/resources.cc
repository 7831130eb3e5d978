#include "allot/protos/convert/resources.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

#include "allot/core/base/field_error.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/resources/notation.h"

namespace allot {
namespace {

using AmountMap = google::protobuf::Map<std::string, double>;

absl::Status CheckFieldSize(absl::string_view field, size_t count, size_t limit) {
  if (count <= limit) return absl::OkStatus();
  return MakeFieldError(field, absl::StrCat(FormatCount(count, "element"), " exceed the limit of ",
                                            FormatWithCommas(limit)));
}

absl::StatusOr<Value> ReadValue(const v1::Resource& entry) {
  switch (entry.value_case()) {
    case v1::Resource::kScalar:
      return NestUnderField(Scalar::FromDouble(entry.scalar()), "scalar");
    case v1::Resource::kRanges: {
      ALLOT_RETURN_IF_ERROR(CheckFieldSize("ranges", entry.ranges().ranges_size(), kMaxItems));
      std::vector<Range> ranges;
      ranges.reserve(entry.ranges().ranges_size());
      for (const v1::Range& range : entry.ranges().ranges()) {
        ranges.push_back({range.begin(), range.end()});
      }
      return NestUnderField(Ranges::FromRanges(std::move(ranges)), "ranges");
    }
    case v1::Resource::kSet: {
      const auto& items = entry.set().items();
      ALLOT_RETURN_IF_ERROR(CheckFieldSize("set", items.size(), kMaxItems));
      return NestUnderField(ItemSet::FromItems({items.begin(), items.end()}), "set");
    }
    case v1::Resource::VALUE_NOT_SET:
      break;
  }
  return absl::InvalidArgumentError(
      absl::StrCat("resource ", QuoteText(entry.name()),
                   " has no value; set one of `scalar`, `ranges` and `set`"));
}

absl::StatusOr<Reservation> ReadReservation(const v1::Reservation& message) {
  ALLOT_ASSIGN_OR_RETURN(RolePath role, NestUnderField(RolePath::Parse(message.role()), "role"));
  ALLOT_RETURN_IF_ERROR(CheckFieldSize("labels", message.labels().size(), kMaxLabels));
  return Reservation{.role = std::move(role),
                     .dynamic = message.dynamic(),
                     .principal = message.principal(),
                     .labels = {message.labels().begin(), message.labels().end()}};
}

absl::StatusOr<DiskSource> ReadSource(const v1::DiskSource& message) {
  switch (message.type()) {
    case v1::DiskSource::TYPE_PATH:
      return DiskSource{DiskSource::Type::kPath, message.root()};
    case v1::DiskSource::TYPE_MOUNT:
      return DiskSource{DiskSource::Type::kMount, message.root()};
    default:
      return MakeFieldError("source.type",
                            absl::StrCat("disk source type ", message.type(),
                                         " is invalid; use TYPE_PATH or TYPE_MOUNT"));
  }
}

absl::StatusOr<Resource> ReadEntry(const v1::Resource& entry) {
  ALLOT_ASSIGN_OR_RETURN(Value value, ReadValue(entry));
  KindSpec spec{.name = entry.name(),
                .type = value.type(),
                .revocable = entry.revocable(),
                .shared = entry.shared(),
                .device = entry.device()};
  ALLOT_RETURN_IF_ERROR(CheckFieldSize("reservations", entry.reservations_size(), kMaxRoleDepth));
  for (int i = 0; i < entry.reservations_size(); ++i) {
    absl::StatusOr<Reservation> reservation = ReadReservation(entry.reservations(i));
    if (!reservation.ok()) return NestUnderItem(reservation.status(), "reservations", i);
    spec.reservations.push_back(*std::move(reservation));
  }
  if (entry.has_source()) {
    ALLOT_ASSIGN_OR_RETURN(spec.source, ReadSource(entry.source()));
  }
  if (entry.has_volume()) {
    spec.volume = Volume{entry.volume().id(), entry.volume().container_path()};
  }
  ALLOT_ASSIGN_OR_RETURN(Kind kind, Kind::FromSpec(std::move(spec)));
  return Resource{std::move(kind), std::move(value)};
}

absl::StatusOr<Resources> ReadEntries(const v1::Resources& message) {
  ALLOT_RETURN_IF_ERROR(CheckFieldSize("entries", message.entries_size(), kMaxEntries));
  std::vector<Resource> entries;
  entries.reserve(message.entries_size());
  for (int i = 0; i < message.entries_size(); ++i) {
    absl::StatusOr<Resource> entry = ReadEntry(message.entries(i));
    if (!entry.ok()) return NestUnderItem(entry.status(), "entries", i);
    entries.push_back(*std::move(entry));
  }
  return NestUnderField(Resources::FromEntries(std::move(entries)), "entries");
}

template <typename Totals>
absl::StatusOr<Totals> ReadAmounts(const AmountMap& amounts) {
  ALLOT_RETURN_IF_ERROR(CheckFieldSize("amounts", amounts.size(), kMaxEntries));
  Totals totals;
  for (const auto& [name, number] : amounts) {
    ALLOT_RETURN_IF_ERROR(NestUnderField(Kind::FromSpec({.name = name}).status(), "amounts"));
    const absl::StatusOr<Scalar> amount = Scalar::FromDouble(number);
    if (!amount.ok())
      return NestUnderField(amount.status(), absl::StrCat("amounts[", QuoteText(name), "]"));
    totals.Set(name, *amount);
  }
  return totals;
}

// Returns `structured` if `text` is empty, and otherwise the parsed `text`. Fails if both forms are
// present and differ.
template <typename T>
absl::StatusOr<T> ReconcileWithText(absl::StatusOr<T> structured, bool has_structured,
                                    absl::string_view text,
                                    absl::StatusOr<T> (*parse)(absl::string_view),
                                    absl::string_view field) {
  if (!structured.ok()) return NestUnderField(structured.status(), field);
  if (text.empty()) return structured;
  absl::StatusOr<T> parsed = parse(text);
  if (!parsed.ok()) return NestUnderField(NestUnderField(parsed.status(), "text"), field);
  if (has_structured && *parsed != *structured) {
    return MakeFieldError(
        field, absl::StrCat("the text form ", QuoteText(text), " differs from the structured form ",
                            QuoteText(ToString(*structured)), "; set only one of them"));
  }
  return parsed;
}

absl::StatusOr<Operation> ReadOperands(Operation::Type type, const v1::Resources& message) {
  ALLOT_ASSIGN_OR_RETURN(Resources resources, FromMessage(message, ""));
  return Operation{.type = type, .resources = std::move(resources)};
}

absl::StatusOr<Operation> ReadOperands(Operation::Type type, const v1::VolumeResize& message) {
  ALLOT_ASSIGN_OR_RETURN(Resources volume, FromMessage(message.volume(), "volume"));
  ALLOT_ASSIGN_OR_RETURN(const Scalar amount,
                         NestUnderField(Scalar::FromDouble(message.amount()), "amount"));
  return Operation{.type = type, .resources = std::move(volume), .amount = amount};
}

void WriteValue(const Value& value, v1::Resource* entry) {
  switch (value.type()) {
    case ValueType::kScalar:
      entry->set_scalar(value.scalar().ToDouble());
      break;
    case ValueType::kRanges:
      for (const Range& range : value.ranges().ranges()) {
        v1::Range* message = entry->mutable_ranges()->add_ranges();
        message->set_begin(range.begin);
        message->set_end(range.end);
      }
      break;
    case ValueType::kSet:
      for (const std::string& item : value.items().items()) entry->mutable_set()->add_items(item);
      break;
  }
}

void WriteKind(const KindSpec& spec, v1::Resource* entry) {
  entry->set_name(spec.name);
  for (const Reservation& reservation : spec.reservations) {
    v1::Reservation* message = entry->add_reservations();
    message->set_role(reservation.role.str());
    message->set_dynamic(reservation.dynamic);
    message->set_principal(reservation.principal);
    for (const auto& [key, value] : reservation.labels) (*message->mutable_labels())[key] = value;
  }
  if (spec.source) {
    const bool mount = spec.source->type == DiskSource::Type::kMount;
    entry->mutable_source()->set_type(mount ? v1::DiskSource::TYPE_MOUNT
                                            : v1::DiskSource::TYPE_PATH);
    entry->mutable_source()->set_root(spec.source->root);
  }
  if (spec.volume) {
    entry->mutable_volume()->set_id(spec.volume->id);
    entry->mutable_volume()->set_container_path(spec.volume->container_path);
  }
  entry->set_revocable(spec.revocable);
  entry->set_shared(spec.shared);
  if (!spec.device.empty()) entry->set_device(spec.device);
}

template <typename Totals>
void WriteAmounts(const Totals& totals, AmountMap* amounts) {
  for (const auto& [name, amount] : totals) (*amounts)[name] = amount.ToDouble();
}

void WriteResize(const Operation& operation, v1::VolumeResize* message) {
  ToMessage(operation.resources, message->mutable_volume());
  message->set_amount(operation.amount.ToDouble());
}

}  // namespace

absl::StatusOr<Resources> FromMessage(const v1::Resources& message, absl::string_view field) {
  return ReconcileWithText(ReadEntries(message), !message.entries().empty(), message.text(),
                           ParseResources, field);
}

absl::StatusOr<Resources> ParseAgentResourcesMessage(const v1::Resources& message,
                                                     absl::string_view field) {
  return ReconcileWithText(ReadEntries(message), !message.entries().empty(), message.text(),
                           ParseAgentResources, field);
}

absl::StatusOr<Quantities> FromMessage(const v1::Quantities& message, absl::string_view field) {
  return ReconcileWithText(ReadAmounts<Quantities>(message.amounts()), !message.amounts().empty(),
                           message.text(), ParseQuantities, field);
}

absl::StatusOr<Limits> FromMessage(const v1::Limits& message, absl::string_view field) {
  return ReconcileWithText(ReadAmounts<Limits>(message.amounts()), !message.amounts().empty(),
                           message.text(), ParseLimits, field);
}

absl::StatusOr<Operation> FromMessage(const v1::Operation& message, absl::string_view field) {
  const auto read_operation = [&](Operation::Type type, const auto& operands) {
    return NestUnderField(NestUnderField(ReadOperands(type, operands), ToString(type)), field);
  };
  switch (message.operation_case()) {
    case v1::Operation::kReserve:
      return read_operation(Operation::Type::kReserve, message.reserve());
    case v1::Operation::kUnreserve:
      return read_operation(Operation::Type::kUnreserve, message.unreserve());
    case v1::Operation::kCreateVolume:
      return read_operation(Operation::Type::kCreateVolume, message.create_volume());
    case v1::Operation::kDestroyVolume:
      return read_operation(Operation::Type::kDestroyVolume, message.destroy_volume());
    case v1::Operation::kGrowVolume:
      return read_operation(Operation::Type::kGrowVolume, message.grow_volume());
    case v1::Operation::kShrinkVolume:
      return read_operation(Operation::Type::kShrinkVolume, message.shrink_volume());
    case v1::Operation::OPERATION_NOT_SET:
      break;
  }
  return MakeFieldError(field,
                        "the operation is empty; set one of `reserve`, `unreserve`, "
                        "`create_volume`, `destroy_volume`, `grow_volume` and `shrink_volume`");
}

void ToMessageWithoutText(const Resources& resources, v1::Resources* message) {
  message->mutable_entries()->Reserve(static_cast<int>(resources.size()));
  for (const Resource& resource : resources) {
    v1::Resource* entry = message->add_entries();
    WriteKind(resource.kind.spec(), entry);
    WriteValue(resource.value, entry);
  }
}

void ToMessage(const Resources& resources, v1::Resources* message) {
  ToMessageWithoutText(resources, message);
  message->set_text(ToString(resources));
}

void ToMessage(const Quantities& quantities, v1::Quantities* message) {
  WriteAmounts(quantities, message->mutable_amounts());
}

void ToMessage(const Limits& limits, v1::Limits* message) {
  WriteAmounts(limits, message->mutable_amounts());
}

void ToMessage(const Quantities& regular, const Quantities& revocable, v1::Amounts* message) {
  WriteAmounts(regular, message->mutable_regular());
  WriteAmounts(revocable, message->mutable_revocable());
}

void ToMessage(const Operation& operation, v1::Operation* message) {
  switch (operation.type) {
    case Operation::Type::kReserve:
      return ToMessage(operation.resources, message->mutable_reserve());
    case Operation::Type::kUnreserve:
      return ToMessage(operation.resources, message->mutable_unreserve());
    case Operation::Type::kCreateVolume:
      return ToMessage(operation.resources, message->mutable_create_volume());
    case Operation::Type::kDestroyVolume:
      return ToMessage(operation.resources, message->mutable_destroy_volume());
    case Operation::Type::kGrowVolume:
      return WriteResize(operation, message->mutable_grow_volume());
    case Operation::Type::kShrinkVolume:
      return WriteResize(operation, message->mutable_shrink_volume());
  }
}

}  // namespace allot
