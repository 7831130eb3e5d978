#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/resources/devices.h"
#include "allot/core/resources/mesos_json.h"
#include "allot/core/resources/notation.h"
#include "allot/core/resources/tokens.h"

namespace allot {
namespace {

// Characters that end an entry, outside quotes and brackets.
constexpr absl::string_view kEntryDelimiters = ";\r\n";

enum class ParseMode : uint8_t { kAgent, kDefault };

// A recursive-descent parser for the text notation. Whitespace is allowed between any two tokens.
class NotationParser {
 public:
  explicit NotationParser(absl::string_view text, ParseMode mode = ParseMode::kDefault)
      : remaining_(text), mode_(mode) {}

  // Returns the entries in input order, unmerged, including empty ones.
  absl::StatusOr<std::vector<Resource>> ReadEntries() {
    std::vector<Resource> entries;
    while (true) {
      while (ConsumeToken(";")) {
      }
      if (remaining_.empty()) return entries;
      if (entries.size() == kMaxEntries) return MakeTooManyError("resource entries", kMaxEntries);
      const absl::string_view start = remaining_;
      if (const absl::Status status = ReadEntry(entries); !status.ok()) {
        const size_t end = start.find_first_of(kEntryDelimiters, start.size() - remaining_.size());
        return absl::InvalidArgumentError(
            absl::StrCat("in ", QuoteText(start.substr(0, end)), ": ", status.message()));
      }
    }
  }

 private:
  static absl::Status MakeTooManyError(absl::string_view field_name, size_t max_count) {
    return absl::InvalidArgumentError(
        absl::StrCat("too many ", field_name, "; the maximum is ", FormatWithCommas(max_count)));
  }

  absl::Status MakeSyntaxError(absl::string_view expected) const {
    const absl::string_view found =
        remaining_.substr(0, std::max<size_t>(GetBareTokenLength(remaining_), 1));
    return absl::InvalidArgumentError(absl::StrCat(
        "expected ", expected, ", found ", remaining_.empty() ? "end of input" : QuoteText(found)));
  }

  void SkipWhitespace() {
    while (const size_t space = GetLeadingSpaceLength(remaining_)) remaining_.remove_prefix(space);
  }

  bool ConsumeToken(absl::string_view token) {
    SkipWhitespace();
    return absl::ConsumePrefix(&remaining_, token);
  }

  bool ConsumeKeyword(absl::string_view keyword) {
    SkipWhitespace();
    return GetBareTokenLength(remaining_) == keyword.size() && ConsumeToken(keyword);
  }

  absl::Status ExpectToken(absl::string_view token) {
    return ConsumeToken(token) ? absl::OkStatus() : MakeSyntaxError(QuoteText(token));
  }

  absl::StatusOr<std::string> ReadToken(absl::string_view expected) {
    if (ConsumeToken("\"")) return ReadQuotedTokenBody();
    const size_t length = GetBareTokenLength(remaining_);
    if (length == 0) return MakeSyntaxError(expected);
    std::string token(remaining_.substr(0, length));
    remaining_.remove_prefix(length);
    return token;
  }

  absl::StatusOr<std::string> ReadQuotedTokenBody() {
    std::string token;
    while (!absl::ConsumePrefix(&remaining_, "\"")) {
      if (remaining_.empty()) return MakeSyntaxError("a closing quote");
      if (absl::StartsWith(remaining_, "\\\"") || absl::StartsWith(remaining_, "\\\\"))
        remaining_.remove_prefix(1);
      token += remaining_.front();
      remaining_.remove_prefix(1);
    }
    return token;
  }

  // Reads comma-separated items with `read_item`, up to and including the `close` token.
  absl::Status ReadList(absl::string_view close, absl::FunctionRef<absl::Status()> read_item) {
    while (!ConsumeToken(close)) {
      ALLOT_RETURN_IF_ERROR(read_item());
      if (ConsumeToken(close)) break;
      if (!ConsumeToken(",")) return MakeSyntaxError(absl::StrCat("',' or ", QuoteText(close)));
    }
    return absl::OkStatus();
  }

  absl::Status ReadEntry(std::vector<Resource>& entries) {
    KindSpec spec;
    ALLOT_ASSIGN_OR_RETURN(spec.name, ReadToken("a resource name"));
    if (ConsumeToken("(")) ALLOT_RETURN_IF_ERROR(ReadReservations(spec.reservations));
    bool is_device_count = false;
    if (ConsumeToken("[")) {
      is_device_count = spec.name != "disk" && ConsumeKeyword("DEVICES");
      ALLOT_RETURN_IF_ERROR(is_device_count ? ExpectToken("]") : ReadSource(spec));
    }
    spec.revocable = ConsumeToken("{REV}");
    spec.shared = ConsumeToken("<SHARED>");
    if (!ConsumeToken(":")) return MakeSyntaxError("':' and a value");
    ALLOT_ASSIGN_OR_RETURN(Value value, ReadValue(spec.name));
    spec.type = value.type();
    ALLOT_ASSIGN_OR_RETURN(Kind kind, Kind::FromSpec(std::move(spec)));
    while (!remaining_.empty() && !absl::StrContains(kEntryDelimiters, remaining_.front())) {
      const size_t space = GetLeadingSpaceLength(remaining_);
      if (space == 0) return MakeSyntaxError("';' between entries");
      remaining_.remove_prefix(space);
    }
    if (is_device_count && mode_ != ParseMode::kAgent) {
      return absl::InvalidArgumentError(
          "[DEVICES] is valid only in an agent's resources; specify a plain amount, or each device "
          "as [DEVICE:ID]");
    }
    if (is_device_count) return AddDevices(kind.spec(), value, entries);
    entries.push_back({std::move(kind), std::move(value)});
    return absl::OkStatus();
  }

  static absl::Status AddDevices(KindSpec spec, const Value& count,
                                 std::vector<Resource>& entries) {
    const int64_t device_count = count.GetAmount().whole_units();
    if (count != Value(Scalar::FromUnits(device_count))) {
      return absl::InvalidArgumentError(
          absl::StrCat("[DEVICES] requires an integer count, such as gpus[DEVICES]:8, but got ",
                       QuoteText(ToString(count))));
    }
    if (std::cmp_greater(device_count, kMaxEntries - entries.size()))
      return MakeTooManyError("resource entries", kMaxEntries);
    for (int64_t number = 0; number < device_count; ++number) {
      spec.device = absl::StrCat(number);
      ALLOT_ASSIGN_OR_RETURN(Kind kind, Kind::FromSpec(spec));
      entries.push_back({std::move(kind), kWholeDevice});
    }
    return absl::OkStatus();
  }

  absl::Status ReadSource(KindSpec& spec) {
    if (spec.name == "disk" || !ConsumeKeyword("DEVICE")) return ReadDiskMarks(spec);
    ALLOT_RETURN_IF_ERROR(ExpectToken(":"));
    ALLOT_ASSIGN_OR_RETURN(spec.device, ReadToken("a device id"));
    ALLOT_RETURN_IF_ERROR(ValidateName("device id", spec.device));
    return ExpectToken("]");
  }

  absl::Status ReadReservations(std::vector<Reservation>& stack) {
    do {
      if (stack.size() == kMaxRoleDepth) return MakeTooManyError("reservations", kMaxRoleDepth);
      ALLOT_RETURN_IF_ERROR(ReadReservation(stack.emplace_back()));
    } while (ConsumeToken(","));
    // `(*)` means unreserved.
    if (stack.size() == 1 && stack.front() == Reservation()) stack.clear();
    return ExpectToken(")");
  }

  absl::Status ReadReservation(Reservation& reservation) {
    ALLOT_ASSIGN_OR_RETURN(const std::string role, ReadToken("a role"));
    ALLOT_ASSIGN_OR_RETURN(reservation.role, RolePath::Parse(role));
    reservation.dynamic = ConsumeKeyword("dynamic");
    if (!reservation.dynamic) return absl::OkStatus();
    if (ConsumeToken("=")) {
      ALLOT_ASSIGN_OR_RETURN(reservation.principal, ReadToken("a principal"));
    }
    for (SkipWhitespace(); GetBareTokenLength(remaining_) > 0 || absl::StartsWith(remaining_, "\"");
         SkipWhitespace()) {
      ALLOT_RETURN_IF_ERROR(ReadLabel(reservation.labels));
    }
    return absl::OkStatus();
  }

  absl::Status ReadLabel(Labels& labels) {
    if (labels.size() == kMaxLabels) return MakeTooManyError("labels", kMaxLabels);
    ALLOT_ASSIGN_OR_RETURN(const std::string key, ReadToken("a label key"));
    ALLOT_RETURN_IF_ERROR(ExpectToken("="));
    ALLOT_ASSIGN_OR_RETURN(std::string value, ReadToken("a label value"));
    if (labels.emplace(key, std::move(value)).second) return absl::OkStatus();
    return absl::InvalidArgumentError(
        absl::StrCat("label ", QuoteText(key), " is specified more than once"));
  }

  absl::Status ReadDiskMarks(KindSpec& spec) {
    if (const bool mount = ConsumeKeyword("MOUNT"); mount || ConsumeKeyword("PATH")) {
      ALLOT_RETURN_IF_ERROR(ExpectToken(":"));
      ALLOT_ASSIGN_OR_RETURN(std::string root, ReadToken("a disk root path"));
      spec.source = {mount ? DiskSource::Type::kMount : DiskSource::Type::kPath, std::move(root)};
      if (!ConsumeToken(",")) return ExpectToken("]");
    }
    Volume& volume = spec.volume.emplace(Volume{});
    ALLOT_ASSIGN_OR_RETURN(volume.id, ReadToken(spec.name == "disk" ? "PATH, MOUNT or a volume id"
                                                                    : "DEVICE or DEVICES"));
    if (!ConsumeToken(":")) {
      return spec.name == "disk" ? MakeSyntaxError("':'")
                                 : absl::InvalidArgumentError("expected [DEVICE:ID] or [DEVICES]");
    }
    ALLOT_ASSIGN_OR_RETURN(volume.container_path, ReadToken("a container path"));
    return ExpectToken("]");
  }

  absl::StatusOr<Value> ReadValue(absl::string_view name) {
    if (ConsumeToken("[")) return ReadRanges();
    if (ConsumeToken("{")) return ReadItems();
    const absl::string_view amount =
        remaining_.substr(0, remaining_.find_first_of(kEntryDelimiters));
    remaining_.remove_prefix(amount.size());
    return ParseAmount(name, amount);
  }

  absl::StatusOr<uint64_t> ReadRangeBound() {
    SkipWhitespace();
    const absl::string_view digits =
        remaining_.substr(0, remaining_.find_first_not_of("0123456789"));
    uint64_t number = 0;
    if (!absl::SimpleAtoi(digits, &number)) return MakeSyntaxError("an integer from 0 to 2^64 - 1");
    remaining_.remove_prefix(digits.size());
    return number;
  }

  absl::StatusOr<Ranges> ReadRanges() {
    std::vector<Range> ranges;
    const auto read_range = [&]() -> absl::Status {
      if (ranges.size() == kMaxItems) return MakeTooManyError("ranges", kMaxItems);
      Range& range = ranges.emplace_back();
      ALLOT_ASSIGN_OR_RETURN(range.begin, ReadRangeBound());
      ALLOT_ASSIGN_OR_RETURN(range.end, ConsumeToken("-") ? ReadRangeBound() : range.begin);
      return absl::OkStatus();
    };
    ALLOT_RETURN_IF_ERROR(ReadList("]", read_range));
    return Ranges::FromRanges(std::move(ranges));
  }

  absl::StatusOr<ItemSet> ReadItems() {
    std::vector<std::string> items;
    const auto read_item = [&]() -> absl::Status {
      if (items.size() == kMaxItems) return MakeTooManyError("set items", kMaxItems);
      ALLOT_ASSIGN_OR_RETURN(items.emplace_back(), ReadToken("a set item"));
      return absl::OkStatus();
    };
    ALLOT_RETURN_IF_ERROR(ReadList("}", read_item));
    return ItemSet::FromItems(std::move(items));
  }

  absl::string_view remaining_;
  const ParseMode mode_;
};

template <typename Amounts>
absl::StatusOr<Amounts> ParsePlainAmounts(absl::string_view text) {
  ALLOT_ASSIGN_OR_RETURN(const std::vector<Resource> entries, NotationParser(text).ReadEntries());
  Amounts amounts;
  std::set<absl::string_view> seen;
  for (const Resource& entry : entries) {
    const std::string& name = entry.kind.name();
    if (!entry.value.is_scalar() || !entry.kind.marks().empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat("in ", QuoteText(ToString(entry)),
                       ": expected only a resource name and a scalar amount, such as cpus:4"));
    }
    if (!seen.insert(name).second) {
      return absl::InvalidArgumentError(
          absl::StrCat("resource ", QuoteText(name), " is specified more than once"));
    }
    amounts.Set(name, entry.value.scalar());
  }
  return amounts;
}

absl::StatusOr<Resources> ParseTextOrJson(absl::string_view text, ParseMode mode) {
  if (absl::StartsWith(text, "\xff\xfe") || absl::StartsWith(text, "\xfe\xff")) {
    return absl::InvalidArgumentError("resource text is encoded as UTF-16; convert it to UTF-8");
  }
  absl::string_view start = text;
  while (const size_t space = GetLeadingSpaceLength(start)) start.remove_prefix(space);
  if (absl::StartsWith(start, "[") || absl::StartsWith(start, "{")) return ParseMesosJson(text);
  ALLOT_ASSIGN_OR_RETURN(std::vector<Resource> entries, NotationParser(text, mode).ReadEntries());
  return Resources::FromEntries(std::move(entries));
}

}  // namespace

absl::StatusOr<Resources> ParseResources(absl::string_view text) {
  return ParseTextOrJson(text, ParseMode::kDefault);
}

absl::StatusOr<Resources> ParseAgentResources(absl::string_view text) {
  return ParseTextOrJson(text, ParseMode::kAgent);
}

absl::StatusOr<Quantities> ParseQuantities(absl::string_view text) {
  return ParsePlainAmounts<Quantities>(text);
}

absl::StatusOr<Limits> ParseLimits(absl::string_view text) {
  return ParsePlainAmounts<Limits>(text);
}

}  // namespace allot
