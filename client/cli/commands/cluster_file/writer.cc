#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "allot/client/cli/commands/cluster_file/cluster_file.h"
#include "allot/client/frontend/json.h"
#include "allot/core/resources/notation.h"

namespace allot::cli {
namespace {

// Non-ASCII characters are not escaped, because YAML has no escapes for surrogate pairs.
std::string SerializeUtf8Json(const frontend::Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/false, frontend::Json::error_handler_t::replace);
}

// Leaves `text` unquoted only if every YAML parser would read it as a string.
std::string FormatYamlString(const std::string& text) {
  static const std::set<std::string> keywords = {"true", "false", "yes", "no", "on",
                                                 "off",  "null",  "y",   "n"};
  const auto is_safe_character = [](char c) {
    return absl::ascii_isalnum(c) || std::strchr("_./-", c) != nullptr;
  };
  const bool is_plain_scalar = !text.empty() && absl::ascii_isalpha(text.front()) &&
                               std::ranges::all_of(text, is_safe_character) &&
                               !keywords.contains(absl::AsciiStrToLower(text));
  return is_plain_scalar ? text : SerializeUtf8Json(text);
}

// Formats `json` in YAML flow style, quoting strings only where necessary.
std::string FormatYamlFlowStyle(const frontend::Json& json) {
  if (json.is_string()) return FormatYamlString(json.get<std::string>());
  if (!json.is_object()) return SerializeUtf8Json(json);
  std::vector<std::string> fields;
  for (const auto& [key, value] : json.items())
    fields.push_back(absl::StrCat(FormatYamlString(key), ": ", FormatYamlFlowStyle(value)));
  return absl::StrCat("{", absl::StrJoin(fields, ", "), "}");
}

frontend::Json ConvertEntryToJson(const RoleEntry& role) {
  frontend::Json json = {{"name", role.name}};
  if (role.weight) json["weight"] = frontend::ToJsonValue(*role.weight);
  if (role.guarantee) json["guarantee"] = ToString(*role.guarantee);
  if (role.limit) json["limit"] = ToString(*role.limit);
  if (role.lend) json["lend"] = *role.lend;
  if (role.default_duration) json["default_duration"] = FormatDuration(*role.default_duration);
  if (role.max_duration) json["max_duration"] = FormatDuration(*role.max_duration);
  return json;
}

frontend::Json ConvertEntryToJson(const AgentEntry& agent) {
  frontend::Json json = {{"id", agent.id}};
  if (agent.hostname) json["hostname"] = *agent.hostname;
  if (agent.resources) json["resources"] = ToString(*agent.resources);
  if (agent.attributes) json["attributes"] = *agent.attributes;
  if (agent.active) json["active"] = *agent.active;
  return json;
}

frontend::Json ConvertFileToJson(const ClusterFile& file) {
  frontend::Json lists = frontend::Json::object();
  const auto add_list = [&](const char* name, const auto& entries) {
    if (!entries) return;
    frontend::Json& list = lists[name] = frontend::Json::array();
    for (const auto& entry : *entries) list.push_back(ConvertEntryToJson(entry));
  };
  add_list("roles", file.roles);
  add_list("agents", file.agents);
  return lists;
}

}  // namespace

std::string ToYaml(const ClusterFile& file) {
  const frontend::Json lists = ConvertFileToJson(file);
  std::string text = lists.empty() ? "{}\n" : "";
  for (const auto& [name, list] : lists.items()) {
    absl::StrAppend(&text, name, list.empty() ? ": []\n" : ":\n");
    for (const frontend::Json& entry : list)
      absl::StrAppend(&text, "  - ", FormatYamlFlowStyle(entry), "\n");
  }
  return text;
}

std::string ToJson(const ClusterFile& file) { return SerializeUtf8Json(ConvertFileToJson(file)); }

std::string FormatShortestDouble(double number) {
  std::array<char, 32> buffer{};
  return {buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), number).ptr};
}

}  // namespace allot::cli
