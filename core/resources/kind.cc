#include "allot/core/resources/kind.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"

#include "allot/core/base/fingerprint.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/resources/tokens.h"

namespace allot {
namespace {

absl::Status ValidateReservation(const Reservation& reservation, const Reservation* outer) {
  const auto make_error = [&](absl::string_view reason) {
    return absl::InvalidArgumentError(
        absl::StrCat("reservation for role ", QuoteText(reservation.role.str()), " ", reason));
  };
  if (reservation.role.is_star())
    return make_error("is not allowed; '*' denotes unreserved resources");
  if (outer != nullptr) {
    if (reservation.role == outer->role || !reservation.role.IsWithin(outer->role)) {
      return make_error(absl::StrCat("must be for a descendant of ", QuoteText(outer->role.str()),
                                     ", the role of the preceding reservation"));
    }
    if (!reservation.dynamic)
      return make_error("must be dynamic; only the first reservation can be static");
  }
  if (!reservation.dynamic && (!reservation.principal.empty() || !reservation.labels.empty())) {
    return make_error(
        "is static, and cannot have a principal or labels; make it dynamic, or omit them");
  }
  ALLOT_RETURN_IF_ERROR(ValidateText("principal", reservation.principal));
  return ValidateLabels("label", reservation.labels);
}

absl::Status ValidateDiskPath(absl::string_view field_name, absl::string_view path) {
  return path.empty() ? ValidateName(field_name, path)
                      : ValidateText(field_name, path, kMaxPathBytes);
}

absl::Status ValidateDiskMarks(const KindSpec& spec) {
  if (spec.shared && !spec.volume) {
    return absl::InvalidArgumentError(absl::StrCat(
        "resource ", QuoteText(spec.name), " cannot be shared, because it is not a volume"));
  }
  if (!spec.source && !spec.volume) return absl::OkStatus();
  if (spec.name != "disk" || spec.type != ValueType::kScalar) {
    return absl::InvalidArgumentError(absl::StrCat(
        "resource ", QuoteText(spec.name),
        " cannot have a disk source or a volume; only the scalar resource 'disk' can"));
  }
  if (spec.source) ALLOT_RETURN_IF_ERROR(ValidateDiskPath("disk root", spec.source->root));
  if (!spec.volume) return absl::OkStatus();
  ALLOT_RETURN_IF_ERROR(ValidateName("volume id", spec.volume->id));
  if (spec.reservations.empty() || spec.revocable) {
    return absl::InvalidArgumentError(absl::StrCat(
        "volume ", QuoteText(spec.volume->id),
        spec.revocable ? " cannot be revocable" : " must be on a reserved disk resource"));
  }
  return ValidateDiskPath("container path", spec.volume->container_path);
}

absl::Status ValidateDevice(const KindSpec& spec) {
  if (spec.device.empty()) return absl::OkStatus();
  if (spec.name == "disk" || spec.type != ValueType::kScalar) {
    return absl::InvalidArgumentError(
        absl::StrCat("resource ", QuoteText(spec.name),
                     " cannot be a device; only scalar resources other than 'disk' can"));
  }
  return ValidateName("device id", spec.device);
}

void AppendReservation(const Reservation& reservation, std::string& out) {
  AppendToken(reservation.role.str(), out);
  if (reservation.dynamic) out += " dynamic";
  if (!reservation.principal.empty()) AppendToken(reservation.principal, out += '=');
  for (const auto& [key, value] : reservation.labels) {
    AppendToken(key, out += ' ');
    AppendToken(value, out += '=');
  }
}

void AppendDiskMarks(const KindSpec& spec, std::string& out) {
  out += '[';
  if (spec.source) {
    out += spec.source->type == DiskSource::Type::kMount ? "MOUNT:" : "PATH:";
    AppendToken(spec.source->root, out);
    if (spec.volume) out += ',';
  }
  if (spec.volume) {
    const std::string& id = spec.volume->id;
    if (id == "PATH" || id == "MOUNT") {
      absl::StrAppend(&out, "\"", id, "\"");
    } else {
      AppendToken(id, out);
    }
    AppendToken(spec.volume->container_path, out += ':');
  }
  out += ']';
}

std::string FormatMarks(const KindSpec& spec) {
  std::string marks;
  for (const Reservation& reservation : spec.reservations) {
    marks += marks.empty() ? '(' : ',';
    AppendReservation(reservation, marks);
  }
  if (!marks.empty()) marks += ')';
  if (spec.source || spec.volume) AppendDiskMarks(spec, marks);
  if (!spec.device.empty()) {
    AppendToken(spec.device, marks += "[DEVICE:");
    marks += ']';
  }
  if (spec.revocable) marks += "{REV}";
  if (spec.shared) marks += "<SHARED>";
  return marks;
}

}  // namespace

absl::Status ValidateLabels(absl::string_view field_name, const Labels& labels) {
  if (labels.size() > kMaxLabels) {
    return absl::InvalidArgumentError(absl::StrCat("too many ", field_name, "s (",
                                                   FormatWithCommas(labels.size()),
                                                   "); the maximum is ", kMaxLabels));
  }
  for (const auto& [key, value] : labels) {
    absl::Status status = ValidateName("key", key);
    if (status.ok()) status = ValidateText("value", value);
    if (!status.ok())
      return absl::InvalidArgumentError(absl::StrCat(field_name, " ", status.message()));
  }
  return absl::OkStatus();
}

// Nearly every request uses these kinds, so they are preallocated and shared.
const Kind* Kind::FindCommonKind(const KindSpec& spec) {
  const auto make_static_kind = [](const char* name, ValueType type = ValueType::kScalar) {
    Kind kind({.name = name, .type = type});
    kind.data_.MakeImmortal();
    return kind;
  };
  static const std::array common_kinds = {make_static_kind("cpus"), make_static_kind("mem"),
                                          make_static_kind("disk"), make_static_kind("gpus"),
                                          make_static_kind("ports", ValueType::kRanges)};
  const Kind* found = std::ranges::find(common_kinds, spec, &Kind::spec);
  return found == common_kinds.end() ? nullptr : found;
}

absl::StatusOr<Kind> Kind::FromSpec(KindSpec spec) {
  if (const Kind* common_kind = FindCommonKind(spec)) return *common_kind;
  ALLOT_RETURN_IF_ERROR(ValidateName("resource name", spec.name));
  const Reservation* outer = nullptr;
  for (const Reservation& reservation : spec.reservations) {
    ALLOT_RETURN_IF_ERROR(ValidateReservation(reservation, outer));
    outer = &reservation;
  }
  ALLOT_RETURN_IF_ERROR(ValidateDiskMarks(spec));
  ALLOT_RETURN_IF_ERROR(ValidateDevice(spec));
  return Kind(std::move(spec));
}

Kind::Kind(KindSpec&& valid_spec) {
  std::string marks = FormatMarks(valid_spec);
  const bool reserved = !valid_spec.reservations.empty();
  data_ = RefPtr(Data{
      .fingerprint = Fingerprint()
                         .Add(valid_spec.name)
                         .Add(marks)
                         .Add(static_cast<uint64_t>(valid_spec.type))
                         .value(),
      .name_prefix = ComputeSortPrefix(valid_spec.name),
      .is_short_name = marks.empty() && valid_spec.name.size() <= sizeof(Data::name_prefix),
      .reserved = reserved,
      .indivisible = valid_spec.volume ||
                     (valid_spec.source && valid_spec.source->type == DiskSource::Type::kMount),
      .converted = valid_spec.volume || (reserved && valid_spec.reservations.back().dynamic),
      .spec = std::move(valid_spec),
      .marks = std::move(marks)});
}

Kind Kind::ToDeclared() const {
  if (!converted()) return *this;
  KindSpec declared{.name = name(),
                    .type = type(),
                    .source = spec().source,
                    .revocable = revocable(),
                    .device = spec().device};
  if (const Reservation& first = spec().reservations.front(); !first.dynamic) {
    declared.reservations.push_back(first);
  }
  return Kind(std::move(declared));
}

int Kind::Compare(const Kind& a, const Kind& b) {
  if (const int order = a.name().compare(b.name()); order != 0) return order;
  if (const int order = a.marks().compare(b.marks()); order != 0) return order;
  return static_cast<int>(a.type()) - static_cast<int>(b.type());
}

std::string ToString(const Kind& kind) {
  std::string text;
  AppendToken(kind.name(), text);
  text += kind.marks();
  return text;
}

}  // namespace allot
