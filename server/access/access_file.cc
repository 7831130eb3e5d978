#include "allot/server/access/access_file.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/config/yaml/tree.h"

namespace allot::server {
namespace {

absl::Status MakeErrorAtNode(const YamlNode& node, absl::string_view cause) {
  return absl::InvalidArgumentError(absl::StrCat("line ", node.line, ": ", cause));
}

absl::Status AddLineNumber(const YamlNode& node, const absl::Status& status) {
  return status.ok() ? status : MakeErrorAtNode(node, status.message());
}

// Rejects unknown keys, because a misspelled key could silently grant the wrong permissions.
absl::Status CheckKeys(const YamlNode& map, absl::string_view description,
                       std::initializer_list<absl::string_view> known_keys) {
  const std::string keys = absl::StrJoin(known_keys, ", ");
  if (map.type != YamlNode::Type::kMapping) {
    return MakeErrorAtNode(map,
                           absl::StrCat(description, " must be a mapping; valid keys: ", keys));
  }
  for (const auto& [key, value] : map.fields) {
    if (std::ranges::find(known_keys, key->text) == known_keys.end()) {
      return MakeErrorAtNode(*key, absl::StrCat("unknown key ", QuoteText(key->text), " in ",
                                                description, "; valid keys: ", keys));
    }
    if (value->type == YamlNode::Type::kNull) {
      return MakeErrorAtNode(*key,
                             absl::StrCat("key ", QuoteText(key->text),
                                          " has no value; specify a value, or remove the key"));
    }
  }
  return absl::OkStatus();
}

absl::Status ReadBoolField(const YamlNode& map, const char* key, bool& value) {
  const YamlNode* node = map.Find(key);
  if (node == nullptr) return absl::OkStatus();
  const std::optional<bool> parsed_value = node->ToBool();
  if (!parsed_value) return MakeErrorAtNode(*node, absl::StrCat(key, " must be true or false"));
  value = *parsed_value;
  return absl::OkStatus();
}

// Calls `visit` for each string under `key`, whose value is a list of strings or a single string.
absl::Status ForEachString(const YamlNode& map, const char* key,
                           absl::FunctionRef<absl::Status(const std::string&)> visit) {
  const YamlNode* node = map.Find(key);
  if (node == nullptr) return absl::OkStatus();
  const auto visit_item = [&](const YamlNode& item) {
    if (item.type == YamlNode::Type::kScalar) return AddLineNumber(item, visit(item.text));
    return MakeErrorAtNode(item, absl::StrCat(key, " must be a list of strings"));
  };
  if (node->type != YamlNode::Type::kList) return visit_item(*node);
  for (const YamlRef& item : node->items) ALLOT_RETURN_IF_ERROR(visit_item(*item));
  return absl::OkStatus();
}

absl::Status ReadAgentPermissions(const YamlNode& node, Principal& principal) {
  ALLOT_RETURN_IF_ERROR(CheckKeys(node, "agent", {"ids"}));
  ALLOT_RETURN_IF_ERROR(ForEachString(node, "ids", [&](const std::string& id) {
    if (absl::StrContains(absl::StripSuffix(id, "*"), '*')) {
      return absl::InvalidArgumentError(absl::StrCat("agent id pattern ", QuoteText(id),
                                                     " can have '*' only as its last character"));
    }
    principal.agent_ids.push_back(id);
    return ValidateName("agent id", id);
  }));
  return principal.IsAgent() ? absl::OkStatus()
                             : MakeErrorAtNode(node, "agent.ids must list at least one agent id");
}

absl::Status ReadSchedulerPermissions(const YamlNode& node, Principal& principal) {
  ALLOT_RETURN_IF_ERROR(CheckKeys(node, "scheduler", {"roles", "reserve"}));
  ALLOT_RETURN_IF_ERROR(ReadBoolField(node, "reserve", principal.can_reserve));
  ALLOT_RETURN_IF_ERROR(ForEachString(node, "roles", [&](const std::string& text) {
    const absl::StatusOr<RolePath> role = RolePath::Parse(text);
    if (role.ok()) principal.roles.push_back(*role);
    return role.status();
  }));
  return principal.IsScheduler()
             ? absl::OkStatus()
             : MakeErrorAtNode(node, "scheduler.roles must list at least one role");
}

absl::StatusOr<Principal> ReadPrincipal(const YamlNode& node) {
  ALLOT_RETURN_IF_ERROR(CheckKeys(
      node, "a principal",
      {"name", "token_sha256", "certificate", "operator", "viewer", "agent", "scheduler"}));
  const YamlNode* name = node.Find("name");
  if (name == nullptr || name->type != YamlNode::Type::kScalar)
    return MakeErrorAtNode(node, "a principal must have a name that is a string");
  Principal principal{.name = name->text};
  ALLOT_RETURN_IF_ERROR(AddLineNumber(*name, ValidateName("principal name", principal.name)));
  ALLOT_RETURN_IF_ERROR(ReadBoolField(node, "operator", principal.is_operator));
  ALLOT_RETURN_IF_ERROR(ReadBoolField(node, "viewer", principal.is_viewer));
  if (const YamlNode* permissions = node.Find("agent")) {
    ALLOT_RETURN_IF_ERROR(ReadAgentPermissions(*permissions, principal));
  }
  if (const YamlNode* permissions = node.Find("scheduler")) {
    ALLOT_RETURN_IF_ERROR(ReadSchedulerPermissions(*permissions, principal));
  }
  return principal;
}

}  // namespace

class AccessFile::Parser {
 public:
  absl::StatusOr<AccessFile> ParseDocuments(const std::vector<YamlRef>& documents) {
    if (documents.empty()) {
      return absl::InvalidArgumentError(
          "the access file is empty; to deny all clients, write 'principals: []'");
    }
    if (documents.size() > 1)
      return MakeErrorAtNode(*documents[1], "the access file must contain only one YAML document");
    ALLOT_RETURN_IF_ERROR(CheckKeys(*documents[0], "the access file", {"principals"}));
    const YamlNode* list = documents[0]->Find("principals");
    if (list == nullptr || list->type != YamlNode::Type::kList) {
      return MakeErrorAtNode(*documents[0], "principals must be a list");
    }
    for (const YamlRef& node : list->items) ALLOT_RETURN_IF_ERROR(AddPrincipal(*node));
    return std::move(file_);
  }

 private:
  absl::Status AddPrincipal(const YamlNode& node) {
    ALLOT_ASSIGN_OR_RETURN(Principal parsed_principal, ReadPrincipal(node));
    const auto principal = std::make_shared<const Principal>(std::move(parsed_principal));
    const std::string name = QuoteText(principal->name);
    if (!names_.insert(principal->name).second) {
      return MakeErrorAtNode(node,
                             "duplicate principal name " + name + "; rename or merge the entries");
    }
    if (node.Find("token_sha256") == nullptr && node.Find("certificate") == nullptr) {
      return MakeErrorAtNode(
          node, absl::StrCat("principal ", name, " must have a token_sha256 or a certificate"));
    }
    ALLOT_RETURN_IF_ERROR(ForEachString(
        node, "token_sha256", [&](const std::string& hex) { return AddToken(hex, principal); }));
    return ForEachString(node, "certificate", [&](const std::string& certificate_name) {
      return AddCertificateName(certificate_name, principal);
    });
  }

  absl::Status AddToken(const std::string& hex, const std::shared_ptr<const Principal>& principal) {
    const std::optional<TokenDigest> digest = TokenDigest::FromHex(hex);
    if (!digest) {
      return absl::InvalidArgumentError(
          "token_sha256 must be the SHA-256 digest of a token, as 64 hexadecimal digits");
    }
    if (digest == TokenDigest::FromToken("")) {
      return absl::InvalidArgumentError(
          "token_sha256 is the digest of the empty string; use a non-empty token");
    }
    const auto [entry, inserted] = file_.by_token_.emplace(*digest, principal);
    if (inserted) return absl::OkStatus();
    return absl::InvalidArgumentError("token_sha256 is already assigned to principal " +
                                      QuoteText(entry->second->name) +
                                      "; use a separate token for each principal");
  }

  absl::Status AddCertificateName(const std::string& name,
                                  const std::shared_ptr<const Principal>& principal) {
    ALLOT_RETURN_IF_ERROR(ValidateName("certificate name", name));
    const auto [entry, inserted] = file_.by_certificate_name_.emplace(name, principal);
    if (inserted) return absl::OkStatus();
    return absl::InvalidArgumentError(
        absl::StrCat("certificate name ", QuoteText(name), " is already assigned to principal ",
                     QuoteText(entry->second->name), "; list each certificate name only once"));
  }

  AccessFile file_;
  absl::flat_hash_set<std::string> names_;
};

absl::StatusOr<AccessFile> AccessFile::Parse(const std::string& yaml) {
  ALLOT_ASSIGN_OR_RETURN(const std::vector<YamlRef> documents, ParseYaml(yaml, "line "));
  return Parser().ParseDocuments(documents);
}

absl::StatusOr<std::shared_ptr<const Principal>> AccessFile::Authenticate(
    const Credential& credential) const {
  if (credential.token) {
    const auto found = by_token_.find(*credential.token);
    if (found != by_token_.end()) return found->second;
    return absl::UnauthenticatedError(
        "the bearer token does not match any principal in the server's access file; check the "
        "token, or add its digest as token_sha256");
  }
  if (credential.certificate_names.empty()) {
    return absl::UnauthenticatedError(
        "this server requires a bearer token or a client certificate");
  }
  std::shared_ptr<const Principal> principal;
  for (const std::string& name : credential.certificate_names) {
    const auto found = by_certificate_name_.find(name);
    if (found == by_certificate_name_.end()) continue;
    if (principal != nullptr && principal != found->second) {
      return absl::UnauthenticatedError(absl::StrCat(
          "the client certificate matches more than one principal: ", QuoteText(principal->name),
          " and ", QuoteText(found->second->name),
          "; use a bearer token, or a certificate that matches one principal"));
    }
    principal = found->second;
  }
  if (principal != nullptr) return principal;
  return absl::UnauthenticatedError(
      absl::StrCat("client certificate name ", QuoteText(credential.certificate_names.front()),
                   " does not match any principal in the server's access file; add the name to a "
                   "principal's certificate list"));
}

}  // namespace allot::server
