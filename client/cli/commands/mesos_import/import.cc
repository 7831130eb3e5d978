#include "allot/client/cli/commands/mesos_import/import.h"

#include <array>
#include <filesystem>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

#include "allot/client/cli/commands/mesos_import/agent_reader.h"
#include "allot/client/cli/commands/mesos_import/role_reader.h"
#include "allot/client/cli/input/user_input.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/resources/notation.h"

namespace allot::cli::mesos {
namespace {

// JSON paths of the lists in endpoint responses and in operator API requests and responses.
constexpr std::array kAgentListPaths = {"slaves", "get_agents.agents",
                                        "get_state.get_agents.agents"};
constexpr std::array kRoleListPaths = {"roles", "get_roles.roles", "update_weights.weight_infos",
                                       "get_weights.weight_infos", "update_quota.quota_configs"};
constexpr std::array kQuotaStatusPaths = {"", "get_quota.status"};

constexpr std::array kAllocatorFlags = {"fair_sharing_excluded_resource_names",
                                        "min_allocatable_resources", "offer_timeout", "role_sorter",
                                        "weights"};

// A Mesos agent's --resources file contains no agent id, so the file name is used as the id.
absl::Status ReadResourceFile(const SourceText& source, ImportAccumulator& accumulator) {
  ALLOT_ASSIGN_OR_RETURN(Resources resources, ParseResources(source.text));
  if (resources.empty()) {
    return absl::InvalidArgumentError(
        "the file declares no resources; expected at least one, such as cpus:4");
  }
  std::filesystem::path name = std::filesystem::path(source.name).filename();
  while (name.extension() == ".json" || name.extension() == ".txt" ||
         name.extension() == ".resources") {
    name.replace_extension();
  }
  accumulator.AddWarning(
      "each --resources file was imported as one agent, with the file name as its ID", name);
  if (const absl::StatusOr<Json> json = ParseJson(source.text); json.ok())
    accumulator.WarnAboutIgnoredFields(*json, name);
  return accumulator.AddAgent(
      {.id = name, .resources = std::move(resources), .location = source.name}, true);
}

void WarnAboutIgnoredSections(const Json& document, ImportAccumulator& accumulator) {
  for (const char* path : {"frameworks", "get_state.get_frameworks.frameworks"}) {
    for (const Json& framework : GetField(document, path)) {
      const Json& info =
          framework.contains("framework_info") ? GetField(framework, "framework_info") : framework;
      accumulator.AddWarning(
          "frameworks and their tasks were not imported; each scheduler must register with allotd",
          GetStringField(info, "name").value_or(""));
    }
  }
  for (const char* path : {"recovered_slaves", "get_agents.recovered_agents",
                           "get_state.get_agents.recovered_agents"}) {
    for (const Json& agent : GetField(document, path)) {
      accumulator.AddWarning(
          "agents that have not reregistered since the Mesos master failover were not imported",
          GetStringField(agent, "hostname").value_or(""));
    }
  }
  for (const char* flag : kAllocatorFlags) {
    if (!GetField(document, "flags").contains(flag)) continue;
    accumulator.AddWarning(
        "Mesos master flags were not imported; see `allotd --help` for equivalents, and import "
        "/weights for role weights",
        flag);
  }
  if (document.contains("acls") || GetField(document, "flags").contains("acls")) {
    accumulator.AddWarning("ACLs were not imported; define permissions in an allotd access file");
  }
}

absl::Status ReadRoleList(const Json& parent, absl::string_view path,
                          ImportAccumulator& accumulator) {
  ALLOT_ASSIGN_OR_RETURN(const auto roles, GetArrayField(parent, path));
  for (const Json& role : roles) ALLOT_RETURN_IF_ERROR(ReadRole(role, accumulator));
  return absl::OkStatus();
}

// Returns whether `document` contains any supported list.
absl::StatusOr<bool> ReadLists(const Json& document, const std::string& source,
                               ImportAccumulator& accumulator) {
  bool has_known_list = false;
  for (const char* path : kAgentListPaths) {
    has_known_list = has_known_list || !GetField(document, path).is_null();
    ALLOT_ASSIGN_OR_RETURN(const auto agents, GetArrayField(document, path));
    for (const Json& agent : agents) ALLOT_RETURN_IF_ERROR(ReadAgent(agent, source, accumulator));
  }
  for (const char* path : kRoleListPaths) {
    has_known_list = has_known_list || !GetField(document, path).is_null();
    ALLOT_RETURN_IF_ERROR(ReadRoleList(document, path, accumulator));
  }
  for (const char* path : kQuotaStatusPaths) {
    // A newer master writes both formats, and only `configs` contains the limits.
    const Json& status = GetField(document, path);
    has_known_list = has_known_list || status.contains("configs") || status.contains("infos");
    ALLOT_RETURN_IF_ERROR(ReadRoleList(
        status, GetField(status, "configs").empty() ? "infos" : "configs", accumulator));
  }
  return has_known_list;
}

absl::Status ReadObject(const Json& document, const std::string& source,
                        ImportAccumulator& accumulator) {
  if (document.contains("role")) return ReadRole(document, accumulator);
  if (document.contains("set_quota"))
    return ReadRole(GetField(document, "set_quota.quota_request"), accumulator);
  if (document.contains("agents")) {
    return absl::InvalidArgumentError(
        "field 'agents' belongs to a cluster file, not to Mesos JSON; load the file with `allot "
        "apply -f`");
  }
  WarnAboutIgnoredSections(document, accumulator);
  // The /state endpoint of an agent describes only that agent.
  if (document.contains("id") && document.contains("resources"))
    return ReadAgent(document, source, accumulator);
  ALLOT_ASSIGN_OR_RETURN(const bool has_known_list, ReadLists(document, source, accumulator));
  if (has_known_list || document.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "the file has no agents, roles, weights or quota; expected a response of /slaves, /state, "
      "/state-summary, /roles, /weights or /quota, or a request that sets weights or quota");
}

absl::Status ReadSource(const SourceText& source, ImportAccumulator& accumulator) {
  const absl::string_view text = absl::StripAsciiWhitespace(StripByteOrderMark(source.text));
  if (text.empty()) {
    return absl::InvalidArgumentError(
        "the file is empty; expected Mesos JSON or an agent's --resources");
  }
  if (!absl::StartsWith(text, "{") && !absl::StartsWith(text, "[")) {
    return PrefixError("the file is neither JSON nor a valid --resources value",
                       ReadResourceFile(source, accumulator));
  }
  ALLOT_ASSIGN_OR_RETURN(const Json document, ParseJson(source.text));
  if (document.is_object()) return ReadObject(document, source.name, accumulator);
  if (!document.empty() && document.front().contains("type"))
    return ReadResourceFile(source, accumulator);
  return ReadRoleList(document, "", accumulator);
}

}  // namespace
}  // namespace allot::cli::mesos

namespace allot::cli {

absl::StatusOr<MesosImport> ImportMesos(const std::vector<SourceText>& sources,
                                        MesosImportOptions options) {
  mesos::ImportAccumulator accumulator(options);
  for (const SourceText& source : sources) {
    ALLOT_RETURN_IF_ERROR(PrefixError(source.name, mesos::ReadSource(source, accumulator)));
  }
  return std::move(accumulator).BuildResult();
}

}  // namespace allot::cli
