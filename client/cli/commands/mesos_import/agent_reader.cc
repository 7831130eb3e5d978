#include "allot/client/cli/commands/mesos_import/agent_reader.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

#include "allot/client/cli/input/user_input.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/resources/mesos_json.h"
#include "allot/core/resources/notation.h"

namespace allot::cli::mesos {
namespace {

// A summary encodes a scalar as a JSON number, and ranges and sets as strings.
absl::StatusOr<Value> ParseSummaryValue(const Json& value) {
  if (value.empty()) return Value();
  if (!value.is_string()) return ParseJsonAmount(value);
  ALLOT_ASSIGN_OR_RETURN(const Resources parsed,
                         ParseResources("value:" + value.get<std::string>()));
  if (parsed.size() > 1) return MakeJsonTypeError("a single scalar, range list or set", value);
  return parsed.empty() ? Value() : parsed.begin()->value;
}

// Parses a summary such as {"cpus": 4, "cpus_revocable": 1, "ports": "[1-9]"}. The resources are
// reserved for `role` unless `role` is `*`.
absl::StatusOr<Resources> ParseSummaryResources(const Json& summary, const std::string& role) {
  ALLOT_ASSIGN_OR_RETURN(const RolePath path, RolePath::Parse(role));
  if (!summary.is_object() && !summary.empty())
    return MakeJsonTypeError("an object that maps resource names to amounts", summary);
  std::vector<Resource> entries;
  for (const auto& item : summary.items()) {
    absl::string_view name = item.key();
    ALLOT_ASSIGN_OR_RETURN(Value value,
                           PrefixError(QuoteText(name), ParseSummaryValue(item.value())));
    if (value.empty()) continue;
    KindSpec spec{.type = value.type(), .revocable = absl::ConsumeSuffix(&name, "_revocable")};
    ALLOT_RETURN_IF_ERROR(ValidateJsonName("resource name", name));
    spec.name = std::string(name);
    if (!path.is_star()) spec.reservations.push_back({.role = path});
    ALLOT_ASSIGN_OR_RETURN(Kind kind, Kind::FromSpec(std::move(spec)));
    entries.push_back({std::move(kind), std::move(value)});
  }
  return Resources::FromEntries(std::move(entries));
}

// Formats a typed attribute of the operator API as the HTTP endpoints do.
absl::StatusOr<std::string> FormatTypedAttribute(const Json& attribute) {
  if (attribute.contains("text")) return GetStringField(attribute, "text.value");
  if (const Json& number = GetField(attribute, "scalar.value"); number.is_number()) {
    return FormatShortestDouble(number.get<double>());
  }
  ALLOT_ASSIGN_OR_RETURN(const Resources parsed, ParseMesosJson(Json::array({attribute}).dump()));
  return parsed.empty() ? "" : ToString(parsed.begin()->value);
}

absl::StatusOr<std::string> FormatAttributeValue(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_number_float()) return FormatShortestDouble(value.get<double>());
  if (value.is_number() || value.is_boolean()) return value.dump();
  return MakeJsonTypeError("a string, a number or a boolean", value);
}

class AgentReader {
 public:
  AgentReader(const Json& agent, std::string id, ImportAccumulator& accumulator)
      : agent_(agent), id_(std::move(id)), accumulator_(accumulator) {}

  // `info` contains the hostname, the attributes and the fault domain.
  absl::Status ReadEntry(const Json& info, const std::string& source) {
    AgentEntry entry{.id = id_, .location = source};
    if (info.contains("hostname")) {
      ALLOT_ASSIGN_OR_RETURN(entry.hostname, GetStringField(info, "hostname"));
    }
    ALLOT_ASSIGN_OR_RETURN(entry.resources, ReadTotalResources(info));
    ALLOT_RETURN_IF_ERROR(PrefixError("attributes", ReadAttributes(info)));
    if (!attributes_.empty()) entry.attributes = attributes_;
    if (GetField(agent_, "active") == false || GetField(agent_, "deactivated") == true ||
        !GetField(agent_, "drain_info").empty()) {
      entry.active = false;
      accumulator_.AddWarning(
          "disconnected, deactivated and drained agents were imported with `active: false`", id_);
    }
    const bool is_detailed = agent_.contains("reserved_resources_full") ||
                             GetField(info, "resources").is_array() ||
                             agent_.contains("total_resources");
    return accumulator_.AddAgent(std::move(entry), is_detailed);
  }

 private:
  // Parses a list of Mesos Resource messages.
  absl::StatusOr<Resources> ParseResourceList(const Json& list) {
    ALLOT_ASSIGN_OR_RETURN(const auto entries, GetArrayField(list, ""));
    Json supported_entries = Json::array();
    for (const Json& entry : entries) {
      const Json& source = GetField(entry, "disk.source.type");
      if (entry.contains("provider_id") || source == "RAW" || source == "BLOCK") {
        accumulator_.AddWarning(
            "resources from resource providers, and RAW and BLOCK disks, are unsupported and were "
            "not imported",
            id_);
      } else {
        supported_entries.push_back(entry);
      }
    }
    accumulator_.WarnAboutIgnoredFields(supported_entries, id_);
    return ParseMesosJson(supported_entries.dump());
  }

  absl::StatusOr<Resources> ParseListOrSummary(const Json& resources_json,
                                               const std::string& role) {
    return resources_json.is_array() ? ParseResourceList(resources_json)
                                     : ParseSummaryResources(resources_json, role);
  }

  absl::StatusOr<Resources> ReadReservedResources() {
    const char* field = agent_.contains("reserved_resources_full") ? "reserved_resources_full"
                                                                   : "reserved_resources";
    const Json& by_role = GetField(agent_, field);
    if (!by_role.is_object() && !by_role.empty())
      return PrefixError(field, MakeJsonTypeError("an object", by_role));
    std::vector<Resource> entries;
    for (const auto& [role, resources_json] : by_role.items()) {
      ALLOT_ASSIGN_OR_RETURN(const Resources reserved,
                             PrefixError(absl::StrCat(field, " of ", QuoteText(role)),
                                         ParseListOrSummary(resources_json, role)));
      entries.insert(entries.end(), reserved.begin(), reserved.end());
    }
    return Resources::FromEntries(std::move(entries));
  }

  // Returns `resources` with only the name, type and revocability of each entry, as in a summary.
  static absl::StatusOr<Resources> FlattenResources(const Resources& resources) {
    std::vector<Resource> entries;
    for (const auto& [kind, value] : resources) {
      ALLOT_ASSIGN_OR_RETURN(Kind plain_kind, Kind::FromSpec({.name = kind.name(),
                                                              .type = kind.type(),
                                                              .revocable = kind.revocable()}));
      entries.push_back({std::move(plain_kind), value});
    }
    return Resources::FromEntries(std::move(entries));
  }

  absl::StatusOr<Resources> ReadTotalResources(const Json& info) {
    if (agent_.contains("total_resources"))
      return PrefixError("total_resources", ParseResourceList(GetField(agent_, "total_resources")));
    if (!info.contains("resources")) {
      return absl::InvalidArgumentError(
          "required field 'resources' is missing; import an unmodified response of /slaves or "
          "GET_AGENTS");
    }
    ALLOT_ASSIGN_OR_RETURN(
        Resources total,
        PrefixError("resources", ParseListOrSummary(GetField(info, "resources"), "*")));
    if (GetField(info, "resources").is_array()) return total;

    ALLOT_ASSIGN_OR_RETURN(const Resources reserved, ReadReservedResources());
    ALLOT_ASSIGN_OR_RETURN(const Resources flattened_reserved, FlattenResources(reserved));
    Resources unreserved = total.Difference(flattened_reserved);
    for (const char* field : {"unreserved_resources_full", "unreserved_resources"}) {
      if (!agent_.contains(field)) continue;
      ALLOT_ASSIGN_OR_RETURN(Resources reported,
                             PrefixError(field, ParseListOrSummary(GetField(agent_, field), "*")));
      ALLOT_ASSIGN_OR_RETURN(const Resources flattened_reported, FlattenResources(reported));
      if (!flattened_reported.Contains(unreserved)) {
        accumulator_.AddWarning(
            "part of an agent's total resources is neither reserved nor unreserved, and was not "
            "imported; fetch the endpoint as a principal that can view all reservations",
            id_);
      }
      unreserved = std::move(reported);
      break;
    }
    std::vector<Resource> entries(reserved.begin(), reserved.end());
    entries.insert(entries.end(), unreserved.begin(), unreserved.end());
    return Resources::FromEntries(std::move(entries));
  }

  void AddAttribute(const std::string& name, std::string value) {
    if (name == "hostname" || !attributes_.emplace(name, std::move(value)).second) {
      accumulator_.AddWarning(
          absl::StrCat("attribute ", QuoteText(name),
                       name == "hostname" ? " has a reserved name and was not imported"
                                          : " is duplicated; only its first value was imported"),
          id_);
    }
  }

  absl::Status ReadAttributes(const Json& info) {
    const Json& attributes = GetField(info, "attributes");
    if (!attributes.is_structured() && !attributes.is_null())
      return MakeJsonTypeError("an object or an array", attributes);
    for (const auto& item : attributes.items()) {
      const bool is_typed = attributes.is_array();
      ALLOT_ASSIGN_OR_RETURN(const std::string name,
                             is_typed ? GetStringField(item.value(), "name") : item.key());
      ALLOT_ASSIGN_OR_RETURN(
          std::string value,
          PrefixError(QuoteText(name), is_typed ? FormatTypedAttribute(item.value())
                                                : FormatAttributeValue(item.value())));
      AddAttribute(name, std::move(value));
    }
    for (const char* level : {"region", "zone"}) {
      const Json& name = GetField(info, absl::StrCat("domain.fault_domain.", level, ".name"));
      if (!name.is_string()) continue;
      const auto& domain_name = name.get_ref<const std::string&>();
      const bool has_conflict =
          attributes_.emplace(level, domain_name).first->second != domain_name;
      accumulator_.AddWarning(
          has_conflict
              ? "a fault domain conflicts with attribute 'region' or 'zone' and was not imported"
              : "fault domains were imported as attributes 'region' and 'zone'",
          id_);
    }
    return ValidateLabels("attribute", attributes_);
  }

  const Json& agent_;
  std::string id_;
  ImportAccumulator& accumulator_;
  Labels attributes_;
};

}  // namespace

absl::Status ReadAgent(const Json& agent, const std::string& source,
                       ImportAccumulator& accumulator) {
  const Json& info = agent.contains("agent_info") ? GetField(agent, "agent_info") : agent;
  ALLOT_ASSIGN_OR_RETURN(
      const std::string id,
      PrefixError("agent entry",
                  GetStringField(info, GetField(info, "id").is_object() ? "id.value" : "id")));
  return PrefixError("agent " + QuoteText(id),
                     AgentReader(agent, id, accumulator).ReadEntry(info, source));
}

}  // namespace allot::cli::mesos
