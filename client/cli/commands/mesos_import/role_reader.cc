#include "allot/client/cli/commands/mesos_import/role_reader.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

#include "allot/client/cli/input/user_input.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/resources/mesos_json.h"

namespace allot::cli::mesos {
namespace {

// Parses a list of Resource messages, or an object that maps resource names to amounts.
template <typename Amounts>
absl::StatusOr<Amounts> ParseAmountsField(const Json& quota, const char* field) {
  const Json& amounts_json = GetField(quota, field);
  if (!amounts_json.is_structured() && !amounts_json.is_null())
    return PrefixError(field, MakeJsonTypeError("an array or an object", amounts_json));
  AmountsByName sums;
  for (const auto& item : amounts_json.items()) {
    const bool is_array = amounts_json.is_array();
    ALLOT_ASSIGN_OR_RETURN(
        const std::string name,
        is_array ? PrefixError(field, GetStringField(item.value(), "name")) : item.key());
    ALLOT_RETURN_IF_ERROR(PrefixError(field, ValidateJsonName("resource name", name)));
    ALLOT_ASSIGN_OR_RETURN(
        const Scalar amount,
        PrefixError(std::string(field) + " " + QuoteText(name),
                    ParseJsonAmount(is_array ? GetField(item.value(), "scalar") : item.value())));
    if (!sums.emplace(name, amount).second) {
      return MakeInputError(
          field, "duplicate resource " + QuoteText(name) + "; remove one of the entries");
    }
  }
  Amounts amounts;
  for (const auto& [name, amount] : sums) amounts.Set(name, amount);
  return amounts;
}

absl::Status ReadQuota(const Json& quota, RoleEntry& role, ImportAccumulator& accumulator) {
  for (const auto& item : quota.items()) {
    if (item.key() == "principal") {
      accumulator.AddWarning("quota field 'principal' is unsupported and was not imported",
                             role.name);
    }
    if ((item.key() == "guarantee" || item.key() == "limit") && quota.contains(item.key() + "s")) {
      accumulator.AddWarning(
          absl::StrCat("quota field ", QuoteText(item.key()), " was not imported because ",
                       QuoteText(item.key() + "s"), " takes precedence"),
          role.name);
    }
  }
  if (quota.contains("guarantees") || quota.contains("limits") || quota.contains("limit")) {
    ALLOT_ASSIGN_OR_RETURN(role.guarantee,
                           ParseAmountsField<Quantities>(
                               quota, quota.contains("guarantees") ? "guarantees" : "guarantee"));
    ALLOT_ASSIGN_OR_RETURN(role.limit, ParseAmountsField<Limits>(
                                           quota, quota.contains("limits") ? "limits" : "limit"));
  } else if (quota.contains("guarantee")) {
    ALLOT_ASSIGN_OR_RETURN(role.guarantee, ParseAmountsField<Quantities>(quota, "guarantee"));
    // Only non-zero guarantees become limits, because /roles pads the older quota format with
    // zeros.
    Limits& limit = role.limit.emplace();
    for (const auto& [name, amount] : *role.guarantee) limit.Set(name, amount);
    accumulator.AddWarning(
        "legacy quota field 'guarantee' is also a limit in Mesos, and was imported as both",
        role.name);
  }
  return absl::OkStatus();
}

absl::Status ReadRoleFields(const Json& role_json, RoleEntry& role,
                            ImportAccumulator& accumulator) {
  static const std::vector<std::string> request_fields = {
      "role", "weight", "guarantee", "guarantees", "limit", "limits", "force", "principal"};
  // Reject unknown fields in requests: they are written manually, and a misspelled `limits` would
  // leave the role unlimited.
  for (const auto& item : role_json.items()) {
    if (role_json.contains("name") || std::ranges::count(request_fields, item.key()) > 0) continue;
    return MakeUnknownFieldError(item.key(), request_fields);
  }
  if (role_json.contains("weight")) {
    const Json& weight = GetField(role_json, "weight");
    double number = 0;
    if (!absl::SimpleAtod(weight.is_string() ? weight.get<std::string>() : weight.dump(),
                          &number) ||
        !std::isfinite(number) || number <= 0) {
      return PrefixError("weight", MakeJsonTypeError("a number greater than 0", weight));
    }
    role.weight = number;
  }
  return ReadQuota(role_json.contains("quota") ? GetField(role_json, "quota") : role_json, role,
                   accumulator);
}

}  // namespace

absl::Status ReadRole(const Json& role, ImportAccumulator& accumulator) {
  RoleEntry entry;
  ALLOT_ASSIGN_OR_RETURN(entry.name, GetStringField(role, role.contains("name") ? "name" : "role"));
  ALLOT_RETURN_IF_ERROR(
      PrefixError("role " + QuoteText(entry.name), ReadRoleFields(role, entry, accumulator)));
  return accumulator.AddRole(entry);
}

}  // namespace allot::cli::mesos
