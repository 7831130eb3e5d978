#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "allot/client/cli/commands/commands.h"
#include "allot/client/cli/commands/rpc_helpers.h"
#include "allot/client/frontend/format.h"
#include "allot/core/base/text.h"

namespace allot::cli {
namespace {

Table BuildFindingTable(const v1::Finding& finding) {
  Table table({"CHECK", ">AGENTS", "WHY"});
  for (const v1::Gate& gate : finding.gates()) {
    table.AddRow({{gate.name(), gate.blocks() ? Style::kRed : Style::kYellow},
                  gate.blocks() ? "all" : "",
                  gate.detail()});
  }
  for (const v1::FailedCheck& failure : finding.failures()) {
    std::string reason = failure.detail();
    if (const uint32_t example_count = failure.example_agent_ids_size(); example_count > 0) {
      absl::StrAppend(&reason, " [", absl::StrJoin(failure.example_agent_ids(), ", "),
                      example_count < failure.agent_count() ? ", ...]" : "]");
    }
    table.AddRow(
        {{failure.check(), Style::kYellow}, FormatWithCommas(failure.agent_count()), reason});
  }
  if (finding.passing_agent_count() > 0 && !table.empty()) {
    table.AddRow({"", FormatWithCommas(finding.passing_agent_count()),
                  finding.passing_agent_count() == 1 ? "passes every check" : "pass every check"});
  }
  return table;
}

void PrintFinding(const v1::Finding& finding, Console& console) {
  console.Print(finding.summary(), finding.would_be_offered() ? Style::kGreen : Style::kBold);
  if (const Table details = BuildFindingTable(finding); !details.empty()) details.Print(console);
  for (const v1::Holder& holder : finding.holders()) {
    console.Print(
        absl::StrCat(holder.role(), " holds ", frontend::FormatAmounts(holder.held().amounts())));
  }
  for (const v1::DeclineReason& decline : finding.declines()) {
    console.Print(absl::StrCat("Declined ",
                               decline.count() == 1 ? "once" : FormatCount(decline.count(), "time"),
                               ", last on ", decline.last_agent_id(), ": ", decline.reason()));
  }
}

void PrintExplanation(const v1::ExplainResponse& reply, Console& console) {
  // If there are findings, the summary only repeats one of them.
  if (reply.findings().empty()) console.Print(reply.summary());
  for (int i = 0; i < reply.findings_size(); ++i) {
    if (i > 0) console.Print();
    PrintFinding(reply.findings(i), console);
  }
  if (reply.omitted() == 0) return;
  console.Print();
  console.Print(absl::StrCat(FormatCount(reply.omitted(), "more finding"),
                             reply.omitted() == 1 ? " is" : " are",
                             " omitted; narrow the query with --framework or --demand."));
}

absl::Status ShowExplanation(Invocation& invocation, const v1::ExplainRequest& request) {
  if (request.framework_id().empty() && request.role().empty())
    return absl::InvalidArgumentError("--role or --framework is required");
  return ShowResponse(invocation, CallRpc(invocation, &Client::Explain, request), PrintExplanation);
}

}  // namespace

void DefineExplain(Command& command) {
  command.SetHelp(
      {"allot explain --role eng", "allot explain --framework ci --demand builds --agent node1"},
      "Each agent is counted under the first check that it fails.");
  v1::ExplainRequest& request = command.SetHandler(ShowExplanation);
  command.AddOption("--role", "ROLE", request.mutable_role(),
                    "Explain the frameworks in this role and its descendants.");
  const Option& framework = command.AddOption(
      "--framework", "FRAMEWORK", request.mutable_framework_id(), "Explain this framework.");
  command
      .AddOption("--demand", "DEMAND", request.mutable_demand_id(),
                 "Explain this demand of --framework.")
      .RequireOption(framework);
  command.AddOption("--agent", "AGENT", request.mutable_agent_id(), "Consider only this agent.");
}

}  // namespace allot::cli
