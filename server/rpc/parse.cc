#include "allot/server/rpc/parse.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

#include "allot/core/base/field_error.h"
#include "allot/core/base/text.h"
#include "allot/core/errors.h"
#include "allot/server/rpc/limits.h"

namespace allot::server {
namespace {

absl::StatusOr<AttributeTest> ParseAttributeTest(const v1::AttributeTest& test) {
  if (test.op() <= v1::AttributeTest::OP_UNSPECIFIED ||
      test.op() > v1::AttributeTest::OP_NOT_MATCHES) {
    return MakeFieldError(
        "op", absl::StrCat("the test of attribute ", QuoteText(test.attribute()),
                           " has an unspecified or unknown operator (", test.op(),
                           "); use an AttributeTest.Op value other than OP_UNSPECIFIED"));
  }
  // The inverse of ToWireEnum().
  return AttributeTest{test.attribute(), static_cast<AttributeTest::Op>(test.op() - 1),
                       test.value()};
}

}  // namespace

absl::StatusOr<RolePath> ParseRole(const std::string& text, absl::string_view field) {
  return NestUnderField(RolePath::Parse(text), field);
}

absl::StatusOr<std::optional<RolePath>> ParseOptionalRole(const std::string& text,
                                                          absl::string_view field) {
  if (text.empty()) return std::optional<RolePath>();
  ALLOT_ASSIGN_OR_RETURN(RolePath role, ParseRole(text, field));
  return std::optional(std::move(role));
}

absl::StatusOr<std::vector<RolePath>> ParseRoles(
    const google::protobuf::RepeatedPtrField<std::string>& roles, absl::string_view field) {
  return ParseBatch(roles, field, [](const std::string& role) { return ParseRole(role, ""); });
}

absl::StatusOr<OfferId> ParseOfferId(const std::string& text, absl::string_view field) {
  return NestUnderField(OfferId::Parse(text), field);
}

absl::StatusOr<Labels> ParseLabels(const google::protobuf::Map<std::string, std::string>& labels,
                                   absl::string_view field) {
  if (labels.size() > kMaxLabels) {
    return MakeFieldError(field, absl::StrCat(FormatWithCommas(labels.size()),
                                              " entries exceed the limit of ", kMaxLabels));
  }
  return Labels(labels.begin(), labels.end());
}

absl::StatusOr<Constraints> ParseConstraints(const v1::Constraints& constraints,
                                             absl::string_view field) {
  return ParseBatch(constraints.groups(), absl::StrCat(field, ".groups"),
                    [](const v1::ConstraintGroup& group) {
                      return ParseBatch(group.tests(), "tests", ParseAttributeTest);
                    });
}

absl::StatusOr<std::vector<Operation>> ParseOperations(
    const google::protobuf::RepeatedPtrField<v1::Operation>& operations) {
  return ParseBatch(operations, "operations",
                    [](const v1::Operation& operation) { return FromMessage(operation, ""); });
}

ObjectVersion ParsePrecondition(const v1::Precondition& precondition) {
  return {.uid = Uid{precondition.uid()}, .version = precondition.version()};
}

size_t ParsePageSize(uint32_t size) {
  return size == 0 ? kDefaultPageSize : std::min<size_t>(size, kMaxPageSize);
}

absl::StatusOr<PageRequest> ParsePage(uint32_t size, const std::string& token) {
  PageRequest page{.size = ParsePageSize(size)};
  if (token.empty()) return page;
  if (absl::SimpleAtoi(token, &page.after.item)) return page;
  return MakeFieldError(
      "page_token",
      absl::StrCat(QuoteText(token),
                   " is not a valid page token; use the next_page_token of the previous response"));
}

std::string FormatPageToken(const std::optional<PagePosition>& next) {
  return next ? absl::StrCat(next->item) : "";
}

absl::Status CheckBatchSize(int item_count, absl::string_view field) {
  if (std::cmp_less_equal(item_count, kMaxBatchItems)) return absl::OkStatus();
  return MakeFieldError(
      Reason::kLimitExceeded, field,
      absl::StrCat(FormatWithCommas(item_count), " items exceed the limit of ",
                   FormatWithCommas(kMaxBatchItems), " per call; send fewer items in each call"));
}

}  // namespace allot::server
