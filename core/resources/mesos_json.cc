#include "allot/core/resources/mesos_json.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/resources/notation.h"

namespace allot {
namespace {

using Json = nlohmann::json;

constexpr int kMaxJsonDepth = 16;
constexpr size_t kMaxJsonErrorBytes = 200;

// Unknown fields are rejected, since a misspelled one would silently change the resource.
constexpr std::array<absl::string_view, 13> kResourceFields = {
    "allocation_info", "disk", "name",   "provider_id", "ranges", "reservation", "reservations",
    "revocable",       "role", "scalar", "set",         "shared", "type"};

absl::Status MakeJsonFieldError(absl::string_view field, absl::string_view expected,
                                const Json& actual) {
  return absl::InvalidArgumentError(absl::StrCat("field ", QuoteText(field), " must be ", expected,
                                                 ", but is ", QuoteText(actual.dump())));
}

// Returns JSON null if `key` is absent.
const Json& GetField(const Json& object, const char* key) {
  static const Json absent;
  const auto found = object.find(key);
  return found == object.end() ? absent : *found;
}

// Returns "" if `key` is absent.
absl::StatusOr<std::string> ReadStringField(const Json& object, const char* key) {
  const Json& field = GetField(object, key);
  if (field.is_null()) return std::string();
  if (!field.is_string()) return MakeJsonFieldError(key, "a string", field);
  return field.get<std::string>();
}

absl::StatusOr<std::span<const Json>> ToJsonList(const Json& list, absl::string_view field_name) {
  if (list.is_array()) return std::span<const Json>(list.get_ref<const Json::array_t&>());
  if (list.empty()) return std::span<const Json>();
  return MakeJsonFieldError(field_name, "a JSON array", list);
}

// Mesos wraps a list in an object, as in "set": {"item": [...]}.
absl::StatusOr<std::span<const Json>> ReadWrappedList(const Json& object, const char* outer,
                                                      const char* inner) {
  const Json& wrapper = GetField(object, outer);
  if (!wrapper.empty() && !wrapper.contains(inner)) {
    return MakeJsonFieldError(
        outer, absl::StrCat("an object with an array field ", QuoteText(inner)), wrapper);
  }
  return ToJsonList(GetField(wrapper, inner), inner);
}

// Reads a flag that is true if `key` holds an object, and false if it is absent.
absl::StatusOr<bool> ReadMarkerField(const Json& object, const char* key) {
  const Json& field = GetField(object, key);
  if (!field.is_null() && !field.is_object()) return MakeJsonFieldError(key, "{} or absent", field);
  return field.is_object();
}

absl::StatusOr<uint64_t> ReadRangeBoundField(const Json& range, const char* key) {
  const Json& field = GetField(range, key);
  if (field.is_number_unsigned()) return field.get<uint64_t>();
  if (field.is_number_float()) {  // Such as 80.0. Above 2^53 the value may have been rounded.
    const double real = field.get<double>();
    if (real >= 0 && real < 0x1p53 && std::trunc(real) == real) return static_cast<uint64_t>(real);
  }
  uint64_t number = 0;
  if (field.is_string() && absl::SimpleAtoi(field.get<std::string>(), &number)) return number;
  return MakeJsonFieldError(key, "an integer from 0 to 2^64 - 1", field);
}

absl::StatusOr<Ranges> ParseJsonRanges(const Json& entry) {
  ALLOT_ASSIGN_OR_RETURN(const auto list, ReadWrappedList(entry, "ranges", "range"));
  std::vector<Range> ranges;
  for (const Json& json : list) {
    Range& range = ranges.emplace_back();
    ALLOT_ASSIGN_OR_RETURN(range.begin, ReadRangeBoundField(json, "begin"));
    ALLOT_ASSIGN_OR_RETURN(range.end, ReadRangeBoundField(json, "end"));
  }
  return Ranges::FromRanges(std::move(ranges));
}

absl::StatusOr<ItemSet> ParseJsonItems(const Json& entry) {
  ALLOT_ASSIGN_OR_RETURN(const auto list, ReadWrappedList(entry, "set", "item"));
  std::vector<std::string> items;
  for (const Json& item : list) {
    if (!item.is_string())
      return MakeJsonFieldError(absl::StrCat("item[", items.size(), "]"), "a string", item);
    items.push_back(item.get<std::string>());
    ALLOT_RETURN_IF_ERROR(ValidateJsonName("item", items.back()));
  }
  return ItemSet::FromItems(std::move(items));
}

absl::StatusOr<Scalar> ParseJsonScalar(const Json& entry) {
  const Json& value = GetField(GetField(entry, "scalar"), "value");
  if (value.is_string()) return ParseAmount("", value.get<std::string>());
  if (!value.is_number()) return MakeJsonFieldError("scalar.value", "a number", value);
  return ParseAmount("", value.dump());
}

absl::StatusOr<Value> ParseJsonValue(const Json& entry) {
  ALLOT_ASSIGN_OR_RETURN(const std::string type, ReadStringField(entry, "type"));
  const auto has_only = [&](const char* field) {
    return entry.contains(field) &&
           entry.count("scalar") + entry.count("ranges") + entry.count("set") == 1;
  };
  if (type == "SCALAR" && has_only("scalar")) return ParseJsonScalar(entry);
  if (type == "RANGES" && has_only("ranges")) return ParseJsonRanges(entry);
  if (type == "SET" && has_only("set")) return ParseJsonItems(entry);
  return MakeJsonFieldError(
      "type",
      "SCALAR, RANGES or SET, and match the entry's only value field ('scalar', "
      "'ranges' or 'set')",
      GetField(entry, "type"));
}

// Reads the role from `role_object`, and the principal and labels from `details`.
absl::StatusOr<Reservation> ParseJsonReservation(const Json& role_object, const Json& details,
                                                 bool dynamic) {
  Reservation reservation{.dynamic = dynamic};
  if (!GetField(role_object, "role").is_null()) {
    ALLOT_ASSIGN_OR_RETURN(const std::string role, ReadStringField(role_object, "role"));
    ALLOT_ASSIGN_OR_RETURN(reservation.role, RolePath::Parse(role));
  }
  ALLOT_ASSIGN_OR_RETURN(reservation.principal, ReadStringField(details, "principal"));
  ALLOT_ASSIGN_OR_RETURN(const auto labels, ReadWrappedList(details, "labels", "labels"));
  for (const Json& label : labels) {
    ALLOT_ASSIGN_OR_RETURN(const std::string key, ReadStringField(label, "key"));
    ALLOT_ASSIGN_OR_RETURN(std::string value, ReadStringField(label, "value"));
    if (!reservation.labels.emplace(key, std::move(value)).second) {
      return absl::InvalidArgumentError(
          absl::StrCat("label ", QuoteText(key), " is specified more than once"));
    }
  }
  return reservation;
}

// Mesos endpoints write both reservation formats. The `reservations` stack is more complete, so it
// takes precedence.
absl::Status ReadJsonReservations(const Json& entry, std::vector<Reservation>& stack) {
  ALLOT_ASSIGN_OR_RETURN(const auto list,
                         ToJsonList(GetField(entry, "reservations"), "reservations"));
  for (const Json& json : list) {
    ALLOT_ASSIGN_OR_RETURN(const std::string type, ReadStringField(json, "type"));
    if (type != "STATIC" && type != "DYNAMIC") {
      return MakeJsonFieldError("reservations.type", "STATIC or DYNAMIC", GetField(json, "type"));
    }
    ALLOT_ASSIGN_OR_RETURN(stack.emplace_back(),
                           ParseJsonReservation(json, json, type == "DYNAMIC"));
  }
  if (!stack.empty()) return absl::OkStatus();
  ALLOT_ASSIGN_OR_RETURN(const bool dynamic, ReadMarkerField(entry, "reservation"));
  ALLOT_ASSIGN_OR_RETURN(Reservation legacy_reservation,
                         ParseJsonReservation(entry, GetField(entry, "reservation"), dynamic));
  if (legacy_reservation != Reservation()) stack.push_back(std::move(legacy_reservation));
  return absl::OkStatus();
}

absl::Status ReadJsonDisk(const Json& disk, KindSpec& spec) {
  if (!disk.is_null() && !disk.is_object()) return MakeJsonFieldError("disk", "an object", disk);
  if (const Json& source = GetField(disk, "source"); !source.is_null()) {
    ALLOT_ASSIGN_OR_RETURN(const std::string type, ReadStringField(source, "type"));
    const bool mount = type == "MOUNT";
    if (!mount && type != "PATH")
      return MakeJsonFieldError("disk.source.type", "PATH or MOUNT", GetField(source, "type"));
    ALLOT_ASSIGN_OR_RETURN(std::string root,
                           ReadStringField(GetField(source, mount ? "mount" : "path"), "root"));
    spec.source = {mount ? DiskSource::Type::kMount : DiskSource::Type::kPath, std::move(root)};
  }
  if (disk.contains("persistence") || disk.contains("volume")) {
    Volume& volume = spec.volume.emplace(Volume{});
    ALLOT_ASSIGN_OR_RETURN(volume.id, ReadStringField(GetField(disk, "persistence"), "id"));
    ALLOT_ASSIGN_OR_RETURN(volume.container_path,
                           ReadStringField(GetField(disk, "volume"), "container_path"));
  }
  return absl::OkStatus();
}

absl::StatusOr<Resource> ParseJsonEntry(const Json& entry) {
  if (!entry.is_object()) {
    return absl::InvalidArgumentError(
        absl::StrCat("expected a JSON object, found ", entry.type_name()));
  }
  for (const auto& field : entry.get_ref<const Json::object_t&>()) {
    if (std::ranges::find(kResourceFields, field.first) == kResourceFields.end()) {
      return absl::InvalidArgumentError(absl::StrCat("unknown field ", QuoteText(field.first),
                                                     "; the fields are ",
                                                     absl::StrJoin(kResourceFields, ", ")));
    }
  }
  KindSpec spec;
  ALLOT_ASSIGN_OR_RETURN(spec.name, ReadStringField(entry, "name"));
  ALLOT_RETURN_IF_ERROR(ValidateJsonName("resource name", spec.name));
  ALLOT_ASSIGN_OR_RETURN(Value value, ParseJsonValue(entry));
  spec.type = value.type();
  ALLOT_RETURN_IF_ERROR(ReadJsonReservations(entry, spec.reservations));
  ALLOT_RETURN_IF_ERROR(ReadJsonDisk(GetField(entry, "disk"), spec));
  ALLOT_ASSIGN_OR_RETURN(spec.revocable, ReadMarkerField(entry, "revocable"));
  ALLOT_ASSIGN_OR_RETURN(spec.shared, ReadMarkerField(entry, "shared"));
  ALLOT_ASSIGN_OR_RETURN(Kind kind, Kind::FromSpec(std::move(spec)));
  return Resource{std::move(kind), std::move(value)};
}

// Checked before parsing, since each level of nesting costs far more memory than its one byte.
bool IsNestedTooDeeply(absl::string_view json) {
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < json.size() && depth <= kMaxJsonDepth; ++i) {
    const char c = json[i];
    if (c == '"') in_string = !in_string;
    if (in_string && c == '\\') ++i;
    if (!in_string && (c == '[' || c == '{')) ++depth;
    if (!in_string && (c == ']' || c == '}')) --depth;
  }
  return depth > kMaxJsonDepth;
}

absl::StatusOr<Json> ParseBoundedJson(absl::string_view json) {
  if (json.size() > kMaxResourceJsonBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("resource JSON has ", FormatWithCommas(json.size()), " bytes; the maximum is ",
                     FormatWithCommas(kMaxResourceJsonBytes)));
  }
  if (IsNestedTooDeeply(json)) {
    return absl::InvalidArgumentError(
        absl::StrCat("resource JSON exceeds the maximum nesting depth of ", kMaxJsonDepth));
  }
  try {
    return Json::parse(json.begin(), json.end());
  } catch (const Json::exception& error) {
    absl::string_view reason = error.what();
    reason = reason.substr(reason.find(' ') + 1, kMaxJsonErrorBytes);  // Skips the exception id.
    return absl::InvalidArgumentError(absl::StrCat("invalid JSON: ", EscapeUnprintable(reason)));
  }
}

}  // namespace

absl::Status ValidateJsonName(absl::string_view field_name, absl::string_view name) {
  ALLOT_RETURN_IF_ERROR(ValidateName(field_name, name));
  size_t last = name.size() - 1;
  while (last > 0 && (static_cast<unsigned char>(name[last]) & 0xc0U) == 0x80U) --last;
  if (GetLeadingSpaceLength(name) == 0 && GetLeadingSpaceLength(name.substr(last)) == 0)
    return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(field_name, " ", QuoteText(name), " must not start or end with whitespace"));
}

absl::StatusOr<Resources> ParseMesosJson(absl::string_view json) {
  ALLOT_ASSIGN_OR_RETURN(const Json document, ParseBoundedJson(json));
  ALLOT_ASSIGN_OR_RETURN(const auto list, ToJsonList(document, "resources"));
  std::vector<Resource> entries;
  for (const Json& item : list) {
    absl::StatusOr<Resource> entry = ParseJsonEntry(item);
    if (!entry.ok()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "in JSON entry ", entries.size() + 1, ", ",
          QuoteText(ReadStringField(item, "name").value_or("")), ": ", entry.status().message()));
    }
    entries.push_back(*std::move(entry));
  }
  return Resources::FromEntries(std::move(entries));
}

}  // namespace allot
