#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

#include "allot/client/frontend/change_requests.h"
#include "allot/client/frontend/forecast_client.h"
#include "allot/client/web/server/views/views.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::web {
namespace {

// Returns `text` as a single POSIX shell word, quoted if necessary.
std::string QuoteForPosixShell(const std::string& text) {
  const bool is_plain = !text.empty() && std::ranges::all_of(text, [](char c) {
    return absl::ascii_isalnum(c) || absl::string_view("+-./:_").find(c) != std::string::npos;
  });
  return is_plain ? text : absl::StrCat("'", absl::StrReplaceAll(text, {{"'", R"('\'')"}}), "'");
}

// Returns `command` with `argument`, and with an option for each of `option_names` that is a
// parameter of `query`.
std::string FormatEquivalentCommand(const std::string& command, const std::string& argument,
                                    const Query& query,
                                    const std::vector<std::string>& option_names) {
  std::string options;
  for (const std::string& name : option_names) {
    if (const auto value = query.FindParameter(name)) {
      absl::StrAppend(&options, " --", name, name == "lend" || value->starts_with('-') ? "=" : " ",
                      QuoteForPosixShell(*value));
    }
  }
  return argument.starts_with('-')
             ? absl::StrCat(command, options, " -- ", QuoteForPosixShell(argument))
             : absl::StrCat(command, " ", QuoteForPosixShell(argument), options);
}

absl::StatusOr<frontend::RoleSettings> ReadRoleSettings(const Query& query) {
  frontend::RoleSettings settings{.weight = query.FindParameter("weight"),
                                  .guarantee = query.FindParameter("guarantee"),
                                  .limit = query.FindParameter("limit"),
                                  .default_duration = query.FindParameter("default-duration"),
                                  .max_duration = query.FindParameter("max-duration")};
  if (const auto text = query.FindParameter("lend");
      text && !absl::SimpleAtob(*text, &settings.lend.emplace())) {
    return absl::InvalidArgumentError("--lend: expected true or false, but got " +
                                      QuoteText(*text));
  }
  if (settings == frontend::RoleSettings()) {
    return absl::InvalidArgumentError("no change was given for team " +
                                      QuoteText(query.GetParameter("role")) +
                                      "; enter a weight, a guarantee or a limit");
  }
  return settings;
}

}  // namespace

absl::StatusOr<v1::WhatIf> FetchWhatIfView(const RpcContext& context, const Query& query) {
  ALLOT_RETURN_IF_ERROR(query.ValidateValues());
  const bool is_drain = query.FindParameter("agent").has_value();
  const std::string name = query.GetParameter(is_drain ? "agent" : "role");
  if (name.empty())
    return absl::InvalidArgumentError("a team (`role`) or a machine (`agent`) is required");

  api::WhatIfRequest request;
  api::ProposedChange& change = *request.add_changes();
  v1::WhatIf view;
  if (is_drain) {
    ALLOT_ASSIGN_OR_RETURN(*change.mutable_drain_agent(),
                           frontend::BuildDrainRequest(name, query.FindParameter("at")));
    view.set_command(FormatEquivalentCommand("allot agent drain", name, query, {"at"}));
  } else {
    ALLOT_ASSIGN_OR_RETURN(const frontend::RoleSettings settings, ReadRoleSettings(query));
    ALLOT_ASSIGN_OR_RETURN(*change.mutable_set_roles()->add_roles(),
                           frontend::BuildRoleUpdate(name, settings));
    view.set_command(FormatEquivalentCommand(
        "allot role set", name, query,
        {"weight", "guarantee", "limit", "lend", "default-duration", "max-duration"}));
  }
  ALLOT_ASSIGN_OR_RETURN(*view.mutable_response(),
                         frontend::QueryWhatIf(context.client, request, context.options));
  return view;
}

}  // namespace allot::web
