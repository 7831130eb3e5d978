#pragma once

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

#include "allot/client/cli/commands/rpc_helpers.h"

// Helpers that print the messages of a stream as they arrive.
namespace allot::cli {

// Prints one line: `item` as JSON, or the current time and `format_item(item)`.
template <typename Item>
void PrintStreamItem(Invocation& invocation, const Item& item,
                     std::string (*format_item)(const Item&)) {
  if (invocation.IsJsonOutput()) return invocation.console().PrintJson(item);
  const std::string time = absl::FormatTime("%H:%M:%S ", absl::Now(), absl::LocalTimeZone());
  invocation.console().Print(Line{{time, Style::kFaint}, {format_item(item)}});
}

// Passes each message to `handle_message`, until it returns false or `duration` has elapsed.
template <typename Stream, typename Request, typename MessageHandler>
absl::Status FollowStream(Invocation& invocation, Stream (Client::*open_stream)(Request) const,
                          const Request& request, absl::Duration duration,
                          MessageHandler handle_message) {
  // A stream retries indefinitely, so first check that the server is reachable.
  ALLOT_RETURN_IF_ERROR(CallRpc(invocation, &Client::GetCluster, v1::GetClusterRequest()).status());
  ALLOT_ASSIGN_OR_RETURN(const Client* server, invocation.GetClient());
  Stream stream = (server->*open_stream)(request);
  const absl::Time deadline = absl::Now() + duration;
  bool connected = false;
  bool should_continue = true;
  do {
    ALLOT_ASSIGN_OR_RETURN(const auto message,
                           stream.Next(std::min(deadline - absl::Now(), absl::Seconds(1))));
    should_continue = handle_message(message);
    const absl::Status connection = stream.connection();
    if (std::exchange(connected, connection.ok()) && !connection.ok())
      invocation.console().PrintWarning(absl::StrCat("reconnecting: ", connection.message()));
    ALLOT_RETURN_IF_ERROR(invocation.console().Flush());
  } while (should_continue && absl::Now() < deadline);
  return absl::OkStatus();
}

}  // namespace allot::cli
