#include "allot/client/cli/output/error_reporting.h"

#include <map>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

#include "allot/client/errors.h"

namespace allot::cli {
namespace {

// The payload that marks the result of ConvertItemError(), which has no ErrorInfo.
constexpr absl::string_view kItemErrorPayload = "allot.cli/item_error";

// Returns "--role" for "spec.roles[0]", or "operation 1" for "operations[0]".
std::optional<std::string> TranslateFieldPath(absl::string_view path, const Command& command) {
  const std::vector<std::string> parts =
      absl::StrSplit(path, absl::ByAnyChar(".[]"), absl::SkipEmpty());
  for (const std::string& part : parts) {
    for (const Option* option : command.CollectOptions()) {
      if (option->FillsField(part)) return option->name();
    }
  }
  size_t index = 0;
  if (parts.size() < 2 || !parts[0].ends_with('s') || !absl::SimpleAtoi(parts[1], &index))
    return std::nullopt;
  const absl::string_view subpath = absl::StripPrefix(path.substr(path.find(']') + 1), ".");
  return absl::StrCat(absl::StripSuffix(parts[0], "s"), " ", index + 1, subpath.empty() ? "" : ": ",
                      subpath);
}

// Replaces the field paths in `message`, which are delimited by backticks, with option names.
std::string ReplaceFieldReferences(absl::string_view message, const Command& command) {
  std::string renamed;
  const std::vector<absl::string_view> pieces = absl::StrSplit(message, '`');
  for (size_t i = 0; i < pieces.size(); ++i) {
    // A backtick inside a word is part of a user-supplied name, not a delimiter.
    const bool is_field_reference =
        i % 2 == 1 && i + 1 < pieces.size() &&
        (pieces[i - 1].empty() || absl::ascii_isspace(pieces[i - 1].back()));
    const std::optional<std::string> replacement =
        is_field_reference ? TranslateFieldPath(pieces[i], command) : std::nullopt;
    absl::StrAppend(&renamed, i > 0 && !replacement ? "`" : "",
                    replacement ? *replacement : pieces[i]);
    if (replacement) absl::StrAppend(&renamed, pieces[++i]);
  }
  return renamed;
}

std::string GetConnectionErrorHint(const absl::Status& error) {
  switch (client::GetTlsFailure(error)) {
    case client::TlsFailure::kPlaintextServer:
      return "The server does not use TLS. Remove the --tls options and the ALLOT_TLS variables.";
    case client::TlsFailure::kServerNameMismatch:
      return "Use a hostname that is in the server's certificate, or specify one with "
             "--tls-server-name.";
    case client::TlsFailure::kOther:
      return "Specify the CA of the server's certificate with --tls-ca, and check that the "
             "certificate has not expired.";
    case client::TlsFailure::kNone:
      break;
  }
  return "Start `allotd`, or specify a running server with --server or ALLOT_SERVER. If the server "
         "uses TLS, "
         "specify --tls-ca; if it is slow, increase --timeout.";
}

}  // namespace

absl::Status ConvertItemError(const v1::ItemError& error) {
  absl::string_view description = error.message();
  const bool has_field =
      !error.field().empty() && absl::ConsumePrefix(&description, error.field() + ": ");
  absl::Status status(
      static_cast<absl::StatusCode>(error.code()),
      has_field ? absl::StrCat("`", error.field(), "`: ", description) : error.message());
  status.SetPayload(kItemErrorPayload, absl::Cord());
  return status;
}

std::string FormatCommandError(const absl::Status& error, const Command& command) {
  const v1::ErrorInfo info = client::ErrorInfoOf(error);
  if (info.ByteSizeLong() == 0 && !error.GetPayload(kItemErrorPayload)) {
    // The only field reference in a local error is to ClientOptions::insecure.
    return absl::StrReplaceAll(error.message(), {{"`insecure`", "--insecure"}});
  }
  auto metadata = info.metadata();
  const std::string field = metadata["field"];
  const std::string description = metadata["description"];
  std::string message(error.message());
  if (const auto name = TranslateFieldPath(field, command); name && !description.empty()) {
    // Substituting keeps any context that the command added around the server's message.
    absl::StrReplaceAll(
        {{absl::StrCat(field, ": ", description), absl::StrCat(*name, ": ", description)}},
        &message);
  }
  return ReplaceFieldReferences(message, command);
}

int ToExitCode(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk:
      return 0;
    case absl::StatusCode::kInvalidArgument:
      return 2;
    case absl::StatusCode::kNotFound:
      return 3;
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kDeadlineExceeded:
      return 4;
    case absl::StatusCode::kUnauthenticated:
    case absl::StatusCode::kPermissionDenied:
      return 5;
    default:
      return 1;
  }
}

std::string GetErrorHint(const absl::Status& error) {
  static const std::map<std::string, std::string> hints_by_reason = {
      {"AGENT_NOT_FOUND", "`allot agent list` shows the agents, and `allot agent add` adds one."},
      {"FRAMEWORK_NOT_FOUND",
       "`allot framework list` shows the frameworks, and `allot framework add` adds one."},
      {"ALLOCATION_NOT_FOUND", "`allot allocation list` shows the allocations."},
      {"DEMAND_NOT_FOUND", "`allot demand list` shows the demands."},
      {"OFFER_NOT_FOUND", "`allot offer get FRAMEWORK` shows the outstanding offers."},
      {"OFFER_EXPIRED", "`allot offer get FRAMEWORK --wait 10s` waits for a new offer."},
      {"OFFER_RESCINDED", "`allot offer get FRAMEWORK --wait 10s` waits for a new offer."},
      {"ALREADY_EXISTS", "Choose another id, or use `update` to modify the existing object."},
      {"VERSION_MISMATCH",
       "The object has been modified. Read its current version, and then retry."},
      {"STALE_EPOCH", "`allot framework get FRAMEWORK` shows the current epoch."},
      {"QUOTA_EXCEEDED", "`allot role list` shows each role's limit and consumption."},
      {"INVALID_QUOTA",
       "`allot role list` shows the quota. `allot apply` sets many roles at once."},
      {"RESOURCES_IN_USE", "`allot allocation list --agent AGENT` shows the agent's allocations."},
      {"GANG_INCOMPLETE",
       "Accept all of the gang's offers in one command, with one --id for each."},
      {"NOT_LEADER",
       "No server is currently the leader. `allot status` shows the state of each server."},
  };
  const auto found = hints_by_reason.find(client::ReasonOf(error));
  if (found != hints_by_reason.end()) return found->second;
  switch (error.code()) {
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kDeadlineExceeded:
      return GetConnectionErrorHint(error);
    case absl::StatusCode::kUnauthenticated:
      return "Authenticate with --token-file, or with --tls-cert and --tls-key.";
    case absl::StatusCode::kPermissionDenied:
      return "The server's access file defines each principal's permissions.";
    default:
      return "";
  }
}

}  // namespace allot::cli
