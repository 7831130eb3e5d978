#include <cmath>
#include <map>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "allot/client/cli/commands/cluster_file/cluster_file.h"
#include "allot/client/cli/input/user_input.h"
#include "allot/client/cli/input/value_parsers.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/config/yaml/tree.h"
#include "allot/core/resources/notation.h"

namespace allot::cli {
namespace {

using NodeType = YamlNode::Type;

absl::Status MakeNodeTypeError(absl::string_view expected, const YamlNode& actual) {
  const std::map<NodeType, std::string> descriptions = {{NodeType::kNull, "no value"},
                                                        {NodeType::kScalar, QuoteText(actual.text)},
                                                        {NodeType::kList, "a list"},
                                                        {NodeType::kMapping, "a mapping"}};
  return absl::InvalidArgumentError(
      absl::StrCat("expected ", expected, ", found ", descriptions.at(actual.type)));
}

absl::StatusOr<std::string> ParseStringNode(const YamlNode& node) {
  if (node.type != NodeType::kScalar) return MakeNodeTypeError("a string", node);
  ALLOT_RETURN_IF_ERROR(ValidateText("the value", node.text));
  return node.text;
}

absl::StatusOr<bool> ParseBoolNode(const YamlNode& node) {
  if (const std::optional<bool> value = node.ToBool()) return *value;
  return MakeNodeTypeError("true or false", node);
}

absl::StatusOr<double> ParseWeightNode(const YamlNode& node) {
  double weight = 0;
  if (absl::SimpleAtod(node.text, &weight) && std::isfinite(weight) && weight > 0) return weight;
  return MakeNodeTypeError("a number greater than 0", node);
}

absl::StatusOr<Duration> ParseDurationNode(const YamlNode& node) {
  if (node.type != NodeType::kScalar) return MakeNodeTypeError("a duration such as 8h, or 0", node);
  return ParseDuration(node.text);
}

// Returns the text of a scalar, or a list of scalars in brackets, because YAML parses `[80,
// 1000-2000]` as a list.
absl::StatusOr<std::string> ParseValueNode(const YamlNode& node) {
  if (node.type == NodeType::kScalar) return node.text;
  if (node.type != NodeType::kList) return MakeNodeTypeError("a string, a number or a list", node);
  std::vector<std::string> items;
  for (const YamlRef& item : node.items) {
    ALLOT_ASSIGN_OR_RETURN(items.emplace_back(), ParseStringNode(*item));
  }
  return absl::StrCat("[", absl::StrJoin(items, ","), "]");
}

// Reads the text notation, or a mapping such as {cpus: 4, mem: 16G}.
template <typename T>
absl::StatusOr<T> ParseAmountsNode(const YamlNode& node,
                                   absl::StatusOr<T> (*parse)(absl::string_view)) {
  if (node.type == NodeType::kScalar) return parse(node.text);
  if (node.type != NodeType::kMapping) {
    return MakeNodeTypeError(
        R"(a string such as "cpus:4", a mapping such as {cpus: 4}, or "" for none)", node);
  }
  std::string text;
  for (const auto& [key, value] : node.fields) {
    ALLOT_ASSIGN_OR_RETURN(const std::string amount,
                           PrefixError(QuoteText(key->text), ParseValueNode(*value)));
    absl::StrAppend(&text, key->text, ":", amount, ";");
  }
  return parse(text);
}

absl::StatusOr<Labels> ParseAttributesNode(const YamlNode& node) {
  if (node.type == NodeType::kScalar) return ParseAttributes(node.text);
  if (node.type != NodeType::kMapping)
    return MakeNodeTypeError("a mapping such as {rack: r1}, or {}", node);
  Labels attributes;
  for (const auto& [key, value] : node.fields) {
    ALLOT_ASSIGN_OR_RETURN(attributes[key->text],
                           PrefixError(QuoteText(key->text), ParseValueNode(*value)));
  }
  ALLOT_RETURN_IF_ERROR(ValidateLabels("attribute", attributes));
  return attributes;
}

template <typename Target, typename T>
absl::Status AssignField(Target& target, const YamlNode& key, absl::StatusOr<T> value) {
  ALLOT_ASSIGN_OR_RETURN(target, PrefixError(key.text, std::move(value)));
  return absl::OkStatus();
}

absl::Status ReadField(const YamlNode& key, const YamlNode& value, RoleEntry& role) {
  if (key.text == "name") return AssignField(role.name, key, ParseStringNode(value));
  if (key.text == "weight") return AssignField(role.weight, key, ParseWeightNode(value));
  if (key.text == "guarantee")
    return AssignField(role.guarantee, key, ParseAmountsNode(value, ParseQuantities));
  if (key.text == "limit")
    return AssignField(role.limit, key, ParseAmountsNode(value, ParseLimits));
  if (key.text == "lend") return AssignField(role.lend, key, ParseBoolNode(value));
  if (key.text == "default_duration")
    return AssignField(role.default_duration, key, ParseDurationNode(value));
  if (key.text == "max_duration")
    return AssignField(role.max_duration, key, ParseDurationNode(value));
  return MakeUnknownFieldError(key.text, {"name", "weight", "guarantee", "limit", "lend",
                                          "default_duration", "max_duration"});
}

absl::Status ReadField(const YamlNode& key, const YamlNode& value, AgentEntry& agent) {
  if (key.text == "id") return AssignField(agent.id, key, ParseStringNode(value));
  if (key.text == "resources")
    return AssignField(agent.resources, key, ParseAmountsNode(value, ParseAgentResources));
  if (key.text == "attributes")
    return AssignField(agent.attributes, key, ParseAttributesNode(value));
  if (key.text == "hostname") return AssignField(agent.hostname, key, ParseStringNode(value));
  if (key.text == "active") return AssignField(agent.active, key, ParseBoolNode(value));
  return MakeUnknownFieldError(key.text, {"id", "resources", "attributes", "hostname", "active"});
}

// Continues after an invalid entry, so that one run reports all errors.
class ClusterFileReader {
 public:
  absl::StatusOr<ClusterFile> ReadAllSources(const std::vector<SourceText>& sources) && {
    for (const SourceText& source : sources) ReadSource(source);
    ALLOT_RETURN_IF_ERROR(CombineErrors(errors_));
    return std::move(file_);
  }

 private:
  void ReadSource(const SourceText& source) {
    source_name_ = source.name;
    const absl::StatusOr<std::vector<YamlRef>> documents =
        ParseYaml(source.text, source.name + ":");
    if (!documents.ok()) {
      errors_.push_back(documents.status());
    } else if (documents->empty()) {
      errors_.push_back(MakeInputError(
          source.name, "the cluster file is empty; expected a mapping with 'roles' or 'agents'"));
    } else {
      for (const YamlRef& document : *documents) ReadDocument(*document);
    }
  }

  std::string FormatLocation(const YamlNode& node) const {
    return absl::StrCat(source_name_, ":", node.line);
  }

  // Returns whether `status` is OK. Otherwise records it as an error at the location of `node`.
  bool CheckStatus(const YamlNode& node, const absl::Status& status) {
    if (!status.ok()) errors_.push_back(PrefixError(FormatLocation(node), status));
    return status.ok();
  }

  void ReadDocument(const YamlNode& document) {
    if (document.type != NodeType::kMapping) {
      CheckStatus(document, MakeNodeTypeError("a mapping with 'roles' or 'agents'", document));
    }
    for (const auto& [key, value] : document.fields) {
      if (key->text == "roles") {
        ReadList(key->text, *value, file_.roles);
      } else if (key->text == "agents") {
        ReadList(key->text, *value, file_.agents);
      } else if (key->text == "slaves") {
        CheckStatus(*key, absl::InvalidArgumentError(
                              "field 'slaves' belongs to Mesos JSON, not to a cluster file; "
                              "convert the file with `allot import mesos`"));
        return;
      } else if (!key->text.starts_with("x-") && !value->anchored) {
        CheckStatus(*key, MakeUnknownFieldError(key->text, {"roles", "agents"}));
      }
    }
  }

  template <typename Entry>
  void ReadList(const std::string& list_name, const YamlNode& list,
                std::optional<std::vector<Entry>>& entries) {
    if (list.type == NodeType::kNull) return;
    if (list.type != NodeType::kList)
      CheckStatus(list, PrefixError(list_name, MakeNodeTypeError("a list", list)));
    if (!entries) entries.emplace();
    for (const YamlRef& item : list.items) {
      Entry entry{.location = FormatLocation(*item)};
      bool is_valid =
          item->type == NodeType::kMapping ||
          CheckStatus(*item,
                      PrefixError(list_name, MakeNodeTypeError("a mapping for each entry", *item)));
      for (const auto& [key, value] : item->fields) {
        is_valid = CheckStatus(*key, ReadField(*key, *value, entry)) && is_valid;
      }
      if (is_valid && CheckStatus(*item, ValidateEntry(entry)))
        entries->push_back(std::move(entry));
    }
  }

  absl::Status RegisterUniqueName(const std::string& object_kind, const std::string& name,
                                  const std::string& location) {
    const auto [existing, inserted] =
        first_locations_.emplace(std::pair(object_kind, name), location);
    if (inserted) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat("duplicate ", object_kind, " ", QuoteText(name),
                                                   ", first defined at ", existing->second,
                                                   "; merge or remove one of the entries"));
  }

  absl::Status ValidateEntry(const RoleEntry& role) {
    if (role.name.empty())
      return absl::InvalidArgumentError("role entry has no 'name'; add a non-empty role name");
    ALLOT_RETURN_IF_ERROR(PrefixError("name", RolePath::Parse(role.name).status()));
    return RegisterUniqueName("role", role.name, role.location);
  }

  absl::Status ValidateEntry(const AgentEntry& agent) {
    if (agent.id.empty())
      return absl::InvalidArgumentError("agent entry has no 'id'; add a non-empty agent ID");
    if (agent.attributes && agent.attributes->contains("hostname")) {
      return absl::InvalidArgumentError(absl::StrCat(
          "agent ", QuoteText(agent.id),
          ": attribute name 'hostname' is reserved; set the agent's 'hostname' field instead"));
    }
    ALLOT_RETURN_IF_ERROR(RegisterUniqueName("agent", agent.id, agent.location));
    if (!agent.resources) return absl::OkStatus();
    for (const auto& [kind, value] : *agent.resources) {
      const auto& [type, location] =
          resource_types_.try_emplace(kind.name(), kind.type(), agent.location).first->second;
      if (type == kind.type()) continue;
      return absl::InvalidArgumentError(
          absl::StrCat("agent ", QuoteText(agent.id), ": resource ", QuoteText(kind.name()),
                       " has type ", ToString(kind.type()), ", but type ", ToString(type), " at ",
                       location, "; use the same type on all agents"));
    }
    return absl::OkStatus();
  }

  std::string source_name_;
  ClusterFile file_;
  std::vector<absl::Status> errors_;
  absl::flat_hash_map<std::pair<std::string, std::string>, std::string> first_locations_;
  absl::flat_hash_map<std::string, std::pair<ValueType, std::string>> resource_types_;
};

}  // namespace

absl::Status MakeUnknownFieldError(absl::string_view field,
                                   const std::vector<std::string>& known_fields) {
  std::string hint = FormatSpellingSuggestion(field, known_fields);
  if (hint.empty()) hint = "; valid fields are " + absl::StrJoin(known_fields, ", ");
  return absl::InvalidArgumentError(absl::StrCat("unknown field ", QuoteText(field), hint));
}

absl::StatusOr<std::vector<SourceText>> ReadSources(const std::vector<std::string>& paths,
                                                    size_t max_mebibytes) {
  std::vector<SourceText> sources;
  for (const std::string& path : paths) {
    ALLOT_ASSIGN_OR_RETURN(std::string text, ReadInput(path, max_mebibytes));
    sources.push_back({FormatInputName(path), std::move(text)});
  }
  return sources;
}

absl::StatusOr<ClusterFile> ParseClusterFile(const std::vector<SourceText>& sources) {
  return ClusterFileReader().ReadAllSources(sources);
}

}  // namespace allot::cli
