#pragma once

#include <cstdint>
#include <string>
#include <type_traits>
#include <vector>

#include "absl/strings/string_view.h"

#include "allot/client/cli/command.h"
#include "allot/client/cli/input/user_input.h"
#include "allot/client/cli/invocation.h"
#include "allot/client/cli/output/error_reporting.h"
#include "allot/client/cli/output/table.h"
#include "allot/client/client.h"
#include "allot/client/paging.h"
#include "allot/core/base/status_macros.h"

// Helpers that issue an RPC for a command and print the response.
namespace allot::cli {

using client::Client;

template <typename Response, typename Argument, typename Request>
absl::StatusOr<Response> CallRpc(
    Invocation& invocation,
    absl::StatusOr<Response> (Client::*method)(Argument, const client::CallOptions&) const,
    const Request& request) {
  ALLOT_ASSIGN_OR_RETURN(const Client* server, invocation.GetClient());
  return (server->*method)(request, {});
}

absl::StatusOr<v1::GetAgentResponse> FetchAgent(Invocation& invocation,
                                                const std::string& agent_id);

// Fetches all pages and merges them into one response.
template <typename Response, typename Request>
absl::StatusOr<Response> FetchAllPages(
    Invocation& invocation,
    absl::StatusOr<Response> (Client::*method)(const Request&, const client::CallOptions&) const,
    const Request& request) {
  ALLOT_ASSIGN_OR_RETURN(const Client* server, invocation.GetClient());
  Response merged;
  ALLOT_RETURN_IF_ERROR(client::ForEachPage(*server, method, request, [&](const Response& page) {
    merged.MergeFrom(page);
    return absl::OkStatus();
  }));
  merged.clear_next_page_token();
  return merged;
}

// Returns the error in `reply`, if any. Otherwise prints it as JSON for `-o json`, or else calls
// `print(reply, console)`.
template <typename Response, typename Printer>
absl::Status ShowResponse(Invocation& invocation, const absl::StatusOr<Response>& reply,
                          Printer print) {
  if (!reply.ok()) return reply.status();
  if (invocation.IsJsonOutput()) {
    invocation.console().PrintJson(*reply);
  } else {
    print(*reply, invocation.console());
  }
  return absl::OkStatus();
}

// Sets a handler that calls `method` and passes the reply to ShowResponse(). Returns the request.
template <typename Response, typename Argument, typename Printer>
auto& SetRpcHandler(Command& command,
                    absl::StatusOr<Response> (Client::*method)(Argument, const client::CallOptions&)
                        const,
                    Printer print) {
  using Request = std::remove_cvref_t<Argument>;
  return command.SetHandlerClosure<Request>([=](Invocation& invocation, const Request& request) {
    return ShowResponse(invocation, CallRpc(invocation, method, request), print);
  });
}

// SetRpcHandler() for a paginated method.
template <typename Response, typename Request, typename Printer>
Request& SetListHandler(Command& command,
                        absl::StatusOr<Response> (Client::*method)(const Request&,
                                                                   const client::CallOptions&)
                            const,
                        Printer print) {
  return command.SetHandlerClosure<Request>([=](Invocation& invocation, const Request& request) {
    return ShowResponse(invocation, FetchAllPages(invocation, method, request), print);
  });
}

// Selects the message for a no-op: a removal is a no-op if the object does not exist.
enum class MutationKind : uint8_t { kUpdate, kRemoval };

// Prints the result of a mutation of `subject`, such as "agent node1": `outcome_text`, such as
// "added", if `changed` is true, and otherwise that it was a no-op.
void PrintOutcome(Invocation& invocation, absl::string_view subject, absl::string_view outcome_text,
                  bool changed, MutationKind kind = MutationKind::kUpdate);

// ShowResponse() for a mutation.
template <typename Response>
absl::Status ShowOutcome(Invocation& invocation, const absl::StatusOr<Response>& reply,
                         absl::string_view subject, absl::string_view outcome_text,
                         MutationKind kind = MutationKind::kUpdate) {
  return ShowResponse(invocation, reply, [&](const Response& response, Console&) {
    PrintOutcome(invocation, subject, outcome_text, response.changed(), kind);
  });
}

// Prints `table`, or "No NOUNs." to stderr if it has no rows.
void PrintList(const Table& table, absl::string_view noun, Console& console);

// ShowOutcome() for a batch of removals. Returns the combined errors of the items.
template <typename Response, typename SubjectFormatter>
absl::Status ShowBatchRemovals(Invocation& invocation, const absl::StatusOr<Response>& reply,
                               absl::string_view outcome_text, SubjectFormatter format_subject) {
  if (!reply.ok()) return reply.status();
  if (invocation.IsJsonOutput()) invocation.console().PrintJson(*reply);
  std::vector<absl::Status> failures;
  for (const auto& result : reply->results()) {
    if (result.has_error()) {
      failures.push_back(PrefixError(format_subject(result), ConvertItemError(result.error())));
    } else if (!invocation.IsJsonOutput()) {
      PrintOutcome(invocation, format_subject(result), outcome_text, result.changed(),
                   MutationKind::kRemoval);
    }
  }
  return CombineErrors(failures);
}

}  // namespace allot::cli
