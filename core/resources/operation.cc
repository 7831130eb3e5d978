#include "allot/core/resources/operation.h"

#include <array>
#include <set>
#include <utility>

#include "absl/numeric/int128.h"
#include "absl/strings/str_cat.h"

#include "allot/core/base/field_error.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/resources/notation.h"

namespace allot {
namespace {

absl::Status MakeOperandError(const Resource& entry, absl::string_view reason) {
  return absl::InvalidArgumentError(
      absl::StrCat("resource ", QuoteText(ToString(entry)), " ", reason));
}

absl::StatusOr<Kind> PopLastReservation(const Resource& entry) {
  KindSpec spec = entry.kind.spec();
  if (spec.reservations.empty()) {
    return MakeOperandError(
        entry, "has no reservation; specify the reserved form, such as cpus(ROLE dynamic)");
  }
  if (spec.volume) {
    return MakeOperandError(
        entry, "is a volume, so its reservation cannot be changed; destroy the volume first");
  }
  if (!spec.reservations.back().dynamic) {
    return MakeOperandError(
        entry,
        "has a static reservation, which can be changed only in the agent's declared resources");
  }
  if (spec.revocable) return MakeOperandError(entry, "is revocable, and cannot be reserved");
  spec.reservations.pop_back();
  return Kind::FromSpec(std::move(spec));
}

absl::StatusOr<Kind> StripVolume(const Resource& entry) {
  KindSpec spec = entry.kind.spec();
  if (!spec.volume)
    return MakeOperandError(entry, "is not a volume; specify one as disk(ROLE)[ID:PATH]:SIZE");
  spec.volume.reset();
  spec.shared = false;
  return Kind::FromSpec(std::move(spec));
}

absl::uint128 CountAllItems(const Resources& resources) {
  absl::uint128 count = 0;
  for (const auto& [kind, value] : resources) {
    if (kind.type() == ValueType::kSet) count += value.items().CountItems();
    if (kind.type() != ValueType::kRanges) continue;
    for (const Range& range : value.ranges().ranges()) {
      count += absl::uint128(range.end - range.begin) + 1;
    }
  }
  return count;
}

absl::Status ValidateDistinctVolumes(const Resources& volumes) {
  std::set<std::pair<absl::string_view, absl::string_view>> seen;
  for (const Resource& entry : volumes) {
    const std::optional<Volume>& volume = entry.kind.spec().volume;
    if (volume && !seen.emplace(entry.kind.reserved_for().str(), volume->id).second) {
      return MakeOperandError(entry,
                              "has the same role and volume id as another volume in the operation; "
                              "use distinct volume ids");
    }
  }
  return absl::OkStatus();
}

// Returns the conversion that produces `produced`. `get_source_kind` maps each entry to the kind
// that it is converted from.
absl::StatusOr<Conversion> MakeConversionTo(
    const Resources& produced, absl::StatusOr<Kind> (*get_source_kind)(const Resource&)) {
  Resources::Builder consumed;
  for (const Resource& entry : produced) {
    ALLOT_ASSIGN_OR_RETURN(const Kind kind, get_source_kind(entry));
    consumed.Add(kind, entry.value);
  }
  ALLOT_RETURN_IF_ERROR(ValidateDistinctVolumes(produced));
  Conversion conversion{.consumed = std::move(consumed).Build(), .produced = produced};
  if (conversion.consumed.size() < produced.size() &&
      CountAllItems(conversion.consumed) != CountAllItems(produced)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "resources ", FormatAbbreviated(produced),
        " contain the same item under two reservations; list each item under one reservation"));
  }
  return conversion;
}

absl::StatusOr<Conversion> ReverseConversion(absl::StatusOr<Conversion> conversion) {
  if (conversion.ok()) std::swap(conversion->consumed, conversion->produced);
  return conversion;
}

absl::StatusOr<Conversion> MakeResizeConversion(const Operation& operation) {
  if (operation.resources.size() != 1) {
    return absl::InvalidArgumentError(
        absl::StrCat(ToString(operation.type), " requires exactly one volume, but got ",
                     operation.resources.size(), " resource entries"));
  }
  const Resource& volume = *operation.resources.begin();
  ALLOT_ASSIGN_OR_RETURN(Kind plain, StripVolume(volume));
  if (plain.indivisible())
    return MakeOperandError(volume, "is on a mount disk, and cannot be resized");
  if (volume.kind.shared()) return MakeOperandError(volume, "is shared, and cannot be resized");
  if (!operation.amount.is_positive() || operation.amount > kMaxScalar) {
    return MakeOperandError(volume,
                            absl::StrCat("cannot be resized by ", operation.amount.ToString(),
                                         "; the amount must be greater than 0 and at most 10^12"));
  }
  const bool grow = operation.type == Operation::Type::kGrowVolume;
  const Scalar size = volume.value.scalar() + (grow ? operation.amount : -operation.amount);
  if (!size.is_positive()) {
    return MakeOperandError(
        volume, absl::StrCat("cannot shrink by ", operation.amount.ToString(),
                             ", because its size must stay positive; destroy the volume instead"));
  }
  if (size > kMaxScalar) {
    return MakeOperandError(volume, absl::StrCat("cannot grow by ", operation.amount.ToString(),
                                                 "; the maximum size is 10^12"));
  }
  Conversion conversion{operation.resources, Resources::FromValidEntries({{volume.kind, size}})};
  (grow ? conversion.consumed : conversion.produced).Add({std::move(plain), operation.amount});
  return conversion;
}

}  // namespace

const char* ToString(Operation::Type type) {
  constexpr std::array kNames = {"reserve",        "unreserve",   "create_volume",
                                 "destroy_volume", "grow_volume", "shrink_volume"};
  const auto index = static_cast<size_t>(type);
  return index < kNames.size() ? kNames[index] : "unknown";
}

absl::StatusOr<Conversion> ToConversion(const Operation& operation) {
  if (operation.resources.empty()) {
    return MakeFieldError(ToString(operation.type), "must contain at least one resource");
  }
  switch (operation.type) {
    case Operation::Type::kReserve:
      return MakeConversionTo(operation.resources, PopLastReservation);
    case Operation::Type::kUnreserve:
      return ReverseConversion(MakeConversionTo(operation.resources, PopLastReservation));
    case Operation::Type::kCreateVolume:
      return MakeConversionTo(operation.resources, StripVolume);
    case Operation::Type::kDestroyVolume:
      return ReverseConversion(MakeConversionTo(operation.resources, StripVolume));
    case Operation::Type::kGrowVolume:
    case Operation::Type::kShrinkVolume:
      return MakeResizeConversion(operation);
  }
  return absl::InvalidArgumentError(
      absl::StrCat("unknown operation type ", static_cast<int>(operation.type)));
}

}  // namespace allot
