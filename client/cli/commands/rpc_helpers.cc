#include "allot/client/cli/commands/rpc_helpers.h"

#include "absl/strings/str_cat.h"

namespace allot::cli {

absl::StatusOr<v1::GetAgentResponse> FetchAgent(Invocation& invocation,
                                                const std::string& agent_id) {
  v1::GetAgentRequest request;
  request.set_agent_id(agent_id);
  return CallRpc(invocation, &Client::GetAgent, request);
}

void PrintOutcome(Invocation& invocation, absl::string_view subject, absl::string_view outcome_text,
                  bool changed, MutationKind kind) {
  if (changed) {
    invocation.console().Print(
        absl::StrCat(subject, invocation.is_dry_run() ? " would be " : " ", outcome_text));
    return;
  }
  invocation.console().Print(absl::StrCat(
      subject, kind == MutationKind::kRemoval ? " does not exist; nothing to do" : " unchanged"));
}

void PrintList(const Table& table, absl::string_view noun, Console& console) {
  if (table.empty()) {
    console.PrintInfo(absl::StrCat("No ", noun, "s."));
  } else {
    table.Print(console);
  }
}

}  // namespace allot::cli
