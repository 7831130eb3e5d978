#include "allot/client/cli/input/value_parsers.h"

#include <array>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

#include "allot/client/cli/input/user_input.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/resources/notation.h"

namespace allot::cli {
namespace {

using TestOp = v1::AttributeTest;

// Each symbol precedes any symbol that is a prefix of it. The last symbol for an operator is the
// one that is printed.
constexpr std::array<std::pair<absl::string_view, TestOp::Op>, 6> kTestOperators = {{
    {"==", TestOp::OP_EQUALS},
    {"=~", TestOp::OP_MATCHES},
    {"!=", TestOp::OP_NOT_EQUALS},
    {"!~", TestOp::OP_NOT_MATCHES},
    {"=", TestOp::OP_EQUALS},
    {"~", TestOp::OP_MATCHES},
}};

// Text pasted from a web page may contain a no-break space after ':' or '='.
absl::string_view TrimUnicodeWhitespace(absl::string_view text) {
  while (const size_t space_length = GetLeadingSpaceLength(text)) text.remove_prefix(space_length);
  return absl::StripTrailingAsciiWhitespace(text);
}

template <typename T>
absl::StatusOr<T> ParseInlineOrFile(const std::string& value,
                                    absl::StatusOr<T> (*parse)(absl::string_view)) {
  absl::string_view remaining = value;
  if (!absl::ConsumePrefix(&remaining, "file://")) return parse(value);
  const std::string path(remaining);
  ALLOT_ASSIGN_OR_RETURN(const std::string content, ReadInput(path, 8));
  return PrefixError(FormatInputName(path), parse(content));
}

absl::StatusOr<Labels> SplitPairs(absl::string_view pair_kind,
                                  const std::vector<std::string>& pairs, char separator) {
  Labels labels;
  for (const absl::string_view pair : pairs) {
    const size_t separator_index = pair.find(separator);
    if (separator_index == absl::string_view::npos) {
      return absl::InvalidArgumentError(absl::StrCat("expected KEY", std::string(1, separator),
                                                     "VALUE for each ", pair_kind, ", but got ",
                                                     QuoteText(pair)));
    }
    const absl::string_view key = TrimUnicodeWhitespace(pair.substr(0, separator_index));
    if (!labels.emplace(key, TrimUnicodeWhitespace(pair.substr(separator_index + 1))).second) {
      return absl::InvalidArgumentError(
          absl::StrCat(pair_kind, " ", QuoteText(key),
                       " is specified more than once; remove one of the values"));
    }
  }
  ALLOT_RETURN_IF_ERROR(ValidateLabels(pair_kind, labels));
  return labels;
}

absl::Status ParseComparison(absl::string_view remaining, v1::AttributeTest& test) {
  for (const auto& [symbol, op] : kTestOperators) {
    if (!absl::ConsumePrefix(&remaining, symbol)) continue;
    const bool is_regex = op == TestOp::OP_MATCHES || op == TestOp::OP_NOT_MATCHES;
    if (!is_regex &&
        remaining.find_first_of("=~", remaining.find_first_of(",;")) != remaining.npos) {
      return absl::InvalidArgumentError(
          "the value contains another test; use a separate --constraint for each test");
    }
    test.set_op(op);
    test.set_value(std::string(TrimUnicodeWhitespace(remaining)));
    return ValidateText("attribute value", test.value(), test.value().size());
  }
  return absl::InvalidArgumentError("expected =, !=, ~ or !~ after the attribute name, but got " +
                                    QuoteText(remaining));
}

absl::StatusOr<v1::AttributeTest> ParseAttributeTest(absl::string_view text) {
  text = TrimUnicodeWhitespace(text);
  v1::AttributeTest test;
  const bool absent = absl::ConsumePrefix(&text, "!");
  const absl::string_view name = text.substr(0, text.find_first_of("=!~<>"));
  test.set_attribute(std::string(TrimUnicodeWhitespace(name)));
  ALLOT_RETURN_IF_ERROR(ValidateName("attribute name", test.attribute()));
  if (name.size() < text.size()) {
    if (absent) {
      return absl::InvalidArgumentError(
          "'!' cannot prefix a comparison; use NAME!=VALUE or NAME!~REGEX");
    }
    ALLOT_RETURN_IF_ERROR(ParseComparison(text.substr(name.size()), test));
  } else if (absl::StrContains(name, ':')) {
    return absl::InvalidArgumentError("expected NAME=VALUE instead of NAME:VALUE");
  } else {
    test.set_op(absent ? TestOp::OP_ABSENT : TestOp::OP_EXISTS);
  }
  return test;
}

void AppendAttributeTest(std::string* out, const v1::AttributeTest& test) {
  absl::string_view operator_symbol;
  for (const auto& [symbol, op] : kTestOperators) {
    if (op == test.op()) operator_symbol = symbol;
  }
  absl::StrAppend(out, test.op() == TestOp::OP_ABSENT ? "!" : "", test.attribute(), operator_symbol,
                  test.value());
}

}  // namespace

absl::StatusOr<Resources> ReadResources(const std::string& value) {
  return ParseInlineOrFile(value, ParseResources);
}

absl::StatusOr<Resources> ReadAgentResources(const std::string& value) {
  return ParseInlineOrFile(value, ParseAgentResources);
}

std::vector<std::string> LintResources(const Resources& resources) {
  const auto matches_range_syntax = [](absl::string_view item) {
    const std::pair<absl::string_view, absl::string_view> bounds =
        absl::StrSplit(item, absl::MaxSplits('-', 1));
    uint64_t first = 0;
    uint64_t last = 0;
    return absl::SimpleAtoi(bounds.first, &first) && absl::SimpleAtoi(bounds.second, &last) &&
           first < last;
  };
  std::vector<std::string> warnings;
  for (const auto& [kind, value] : resources) {
    if (matches_range_syntax(kind.spec().device)) {
      warnings.push_back(
          absl::StrCat("resource ", QuoteText(kind.name()), " has a single device named ",
                       QuoteText(kind.spec().device),
                       "; to declare several devices, use a count, as in [DEVICES]:8"));
    }
    if (kind.type() != ValueType::kSet) continue;
    const auto items = value.items().items();
    if (const auto item = std::ranges::find_if(items, matches_range_syntax); item != items.end()) {
      warnings.push_back(absl::StrCat("resource ", QuoteText(kind.name()),
                                      " has a single item named ", QuoteText(*item),
                                      "; to declare several items, list each, as in {0,1,2}"));
    }
  }
  return warnings;
}

absl::StatusOr<Labels> ParseAttributes(absl::string_view text) {
  return SplitPairs(
      "attribute",
      absl::StrSplit(StripByteOrderMark(text), absl::ByAnyChar(";\r\n"), absl::SkipWhitespace()),
      ':');
}

absl::StatusOr<Labels> ReadAttributes(const std::string& value) {
  return ParseInlineOrFile(value, ParseAttributes);
}

absl::StatusOr<Labels> ParsePairs(absl::string_view pair_kind,
                                  const std::vector<std::string>& pairs) {
  return SplitPairs(pair_kind, pairs, '=');
}

absl::StatusOr<v1::Constraints> ParseConstraints(const std::vector<std::string>& tests) {
  v1::Constraints constraints;
  if (tests.empty()) return constraints;
  v1::ConstraintGroup& group = *constraints.add_groups();
  for (const std::string& text : tests) {
    ALLOT_ASSIGN_OR_RETURN(*group.add_tests(),
                           PrefixError("constraint " + QuoteText(text), ParseAttributeTest(text)));
  }
  return constraints;
}

std::string FormatConstraintGroups(const v1::Constraints& constraints) {
  return absl::StrJoin(constraints.groups(), ", or ",
                       [](std::string* out, const v1::ConstraintGroup& group) {
                         *out += absl::StrJoin(group.tests(), " and ", AppendAttributeTest);
                       });
}

}  // namespace allot::cli
