// Formatting of the resource notation. Parsing is in parser.cc, amount.cc and mesos_json.cc.

#include "allot/core/resources/notation.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "allot/core/resources/tokens.h"

namespace allot {
namespace {

constexpr size_t kMaxAbbreviatedBytes = 200;

std::string FormatAmounts(const auto& amounts) {
  return absl::StrJoin(amounts, ";", [](std::string* out, const auto& amount) {
    AppendToken(amount.first, *out);
    absl::StrAppend(out, ":", amount.second.ToString());
  });
}

}  // namespace

std::string ToString(const Value& value) {
  if (value.is_scalar()) return value.scalar().ToString();
  if (value.type() == ValueType::kRanges) {
    const auto append_range = [](std::string* out, const Range& range) {
      absl::StrAppend(out, range.begin, "-", range.end);
    };
    return absl::StrCat("[", absl::StrJoin(value.ranges().ranges(), ",", append_range), "]");
  }
  const auto append_item = [](std::string* out, const std::string& item) {
    AppendToken(item, *out);
  };
  return absl::StrCat("{", absl::StrJoin(value.items().items(), ",", append_item), "}");
}

std::string ToString(const Resource& entry) {
  return absl::StrCat(ToString(entry.kind), ":", ToString(entry.value));
}

std::string ToString(const Resources& resources) {
  return absl::StrJoin(resources, ";",
                       [](std::string* out, const Resource& entry) { *out += ToString(entry); });
}

std::string ToString(const Quantities& quantities) { return FormatAmounts(quantities); }

std::string ToString(const Limits& limits) { return FormatAmounts(limits); }

std::string FormatAbbreviated(const Resources& resources) {
  std::string text;
  for (const Resource& entry : resources) {
    absl::StrAppend(&text, text.empty() ? "" : ";", ToString(entry));
    if (text.size() > kMaxAbbreviatedBytes) {
      size_t length = kMaxAbbreviatedBytes;
      // Skips UTF-8 continuation bytes.
      while ((static_cast<unsigned char>(text[length]) & 0xc0U) == 0x80) --length;
      return text.substr(0, length) + "...";
    }
  }
  return text;
}

// Defined here because its error message uses the notation.
absl::Status Resources::Subtract(const Resources& other) {
  if (!Contains(other)) {
    return absl::FailedPreconditionError(absl::StrCat("insufficient resources: missing ",
                                                      FormatAbbreviated(other.Difference(*this))));
  }
  Remove(other);
  return absl::OkStatus();
}

}  // namespace allot
