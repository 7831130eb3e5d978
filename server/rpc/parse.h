#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

#include "allot/core/base/field_error.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/requests.h"
#include "allot/core/views.h"
#include "allot/protos/convert/resources.h"
#include "allot/protos/convert/time.h"
#include "allot/server/access/authorization_context.h"
#include "allot/v1/common.pb.h"

// Converts fields shared by many requests to allocator types. Errors have the path of the invalid
// field. Rules that the allocator enforces are not checked here.
namespace allot::server {

// Converts a field with explicit presence, given the results of its `has_` and value accessors.
template <typename T>
std::optional<T> GetIfPresent(bool is_present, const T& value) {
  return is_present ? std::optional(value) : std::nullopt;
}

template <typename IdType>
absl::StatusOr<IdType> ParseId(const std::string& text, absl::string_view field) {
  ALLOT_RETURN_IF_ERROR(ValidateNameField(field, text));
  return IdType(text);
}

// Like ParseId(), but accepts empty `text`, as used in filters.
template <typename IdType>
absl::StatusOr<IdType> ParseOptionalId(const std::string& text, absl::string_view field) {
  return text.empty() ? IdType() : ParseId<IdType>(text, field);
}

template <typename Request>
absl::StatusOr<Caller> ParseCaller(const Request& request,
                                   const AuthorizationContext& authorization) {
  ALLOT_ASSIGN_OR_RETURN(auto framework,
                         ParseId<FrameworkId>(request.framework_id(), "framework_id"));
  return Caller{.framework = std::move(framework),
                .epoch = request.epoch(),
                .principal = authorization.owner(),
                .is_operator = authorization.principal->is_operator};
}

absl::StatusOr<RolePath> ParseRole(const std::string& text, absl::string_view field);
// Returns nullopt if `text` is empty.
absl::StatusOr<std::optional<RolePath>> ParseOptionalRole(const std::string& text,
                                                          absl::string_view field);
absl::StatusOr<OfferId> ParseOfferId(const std::string& text, absl::string_view field);

absl::StatusOr<Labels> ParseLabels(const google::protobuf::Map<std::string, std::string>& labels,
                                   absl::string_view field);
absl::StatusOr<Constraints> ParseConstraints(const v1::Constraints& constraints,
                                             absl::string_view field);
absl::StatusOr<std::vector<Operation>> ParseOperations(
    const google::protobuf::RepeatedPtrField<v1::Operation>& operations);
ObjectVersion ParsePrecondition(const v1::Precondition& precondition);

// Returns kDefaultPageSize if `size` is 0, and otherwise `size` capped at kMaxPageSize.
size_t ParsePageSize(uint32_t size);
absl::StatusOr<PageRequest> ParsePage(uint32_t size, const std::string& token);
// Returns an empty string if there is no next page.
std::string FormatPageToken(const std::optional<PagePosition>& next);

// Fails if `item_count` exceeds kMaxBatchItems.
absl::Status CheckBatchSize(int item_count, absl::string_view field);

// Applies `parse`, which returns a StatusOr, to each item. `parse` names fields relative to the
// item.
template <typename Item, typename Parse>
auto ParseRepeatedField(const google::protobuf::RepeatedPtrField<Item>& items,
                        absl::string_view field, const Parse& parse)
    -> absl::StatusOr<std::vector<typename std::invoke_result_t<Parse, Item>::value_type>> {
  std::vector<typename std::invoke_result_t<Parse, Item>::value_type> parsed;
  for (const Item& item : items) {
    auto parsed_item = parse(item);
    if (!parsed_item.ok()) return NestUnderItem(parsed_item.status(), field, parsed.size());
    if (parsed.empty()) parsed.reserve(std::min(items.size(), 1'024));
    parsed.push_back(*std::move(parsed_item));
  }
  return parsed;
}

// Like ParseRepeatedField(), but fails if there are more than kMaxBatchItems items.
template <typename Item, typename Parse>
auto ParseBatch(const google::protobuf::RepeatedPtrField<Item>& items, absl::string_view field,
                const Parse& parse) -> decltype(ParseRepeatedField(items, field, parse)) {
  ALLOT_RETURN_IF_ERROR(CheckBatchSize(items.size(), field));
  return ParseRepeatedField(items, field, parse);
}

absl::StatusOr<std::vector<RolePath>> ParseRoles(
    const google::protobuf::RepeatedPtrField<std::string>& roles, absl::string_view field);

}  // namespace allot::server
