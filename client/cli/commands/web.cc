#include <csignal>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

#include "allot/client/cli/commands/commands.h"
#include "allot/client/cli/input/host_info.h"
#include "allot/client/cli/input/user_input.h"
#include "allot/client/cli/invocation.h"
#include "allot/client/frontend/json.h"
#include "allot/client/web/server/http_router.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::cli {
namespace {

struct WebOptions {
  std::string listen_address = "127.0.0.1:7458";
  bool allow_remote = false;
  std::vector<std::string> allowed_host_names;
};

absl::StatusOr<web::AllowedHosts> BuildAllowedHosts(const WebOptions& options,
                                                    const web::ListenAddress& address) {
  if (!address.is_loopback && !options.allow_remote) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--listen: ", address.ipv4,
        " is not a loopback address, and the page has no login or TLS, so anyone who can connect "
        "would see everything that your credentials can; add --allow-remote to accept this"));
  }
  web::AllowedHosts hosts{.allows_any_ipv4 = !address.is_loopback};
  if (!address.is_loopback) hosts.names.insert(absl::AsciiStrToLower(GetHostname()));
  for (const std::string& name : options.allowed_host_names) {
    if (name.empty() || name.find_first_of(":/* ") != std::string::npos) {
      return absl::InvalidArgumentError(
          "--allow-host: expected a host name without a scheme, port or wildcard, such as "
          "allot.example.org, but got " +
          QuoteText(name));
    }
    hosts.names.insert(absl::AsciiStrToLower(name));
  }
  return hosts;
}

// Logs each loss and recovery of the server connection, until one of `signals` arrives.
void ReportOutages(const web::HttpRouter& router, const sigset_t& signals, Console& console) {
  constexpr timespec kPollTimeSpec{.tv_sec = 1};
  bool had_error = false;
  while (sigtimedwait(&signals, nullptr, &kPollTimeSpec) < 0) {
    const std::string error_message = router.GetConnectionState().error_message();
    if (std::exchange(had_error, !error_message.empty()) == !error_message.empty()) continue;
    had_error ? console.PrintWarning(error_message + "; retrying")
              : console.PrintInfo("Connected to the server.");
  }
}

absl::Status RunWebServer(Invocation& invocation, const WebOptions& options) {
  ALLOT_ASSIGN_OR_RETURN(const web::ListenAddress address,
                         PrefixError("--listen", web::ParseListenAddress(options.listen_address)));
  ALLOT_ASSIGN_OR_RETURN(web::AllowedHosts hosts, BuildAllowedHosts(options, address));

  // Block the signals before any thread starts, so that all threads inherit the mask.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  ALLOT_ASSIGN_OR_RETURN(const client::Client* rpc_client, invocation.GetClient());
  web::HttpRouter router(*rpc_client, std::move(hosts));
  ALLOT_ASSIGN_OR_RETURN(
      const auto http_server,
      web::HttpServer::Listen(address.ipv4, address.port, [&](const web::HttpRequest& request) {
        return router.HandleRequest(request);
      }));
  const std::string url =
      absl::StrCat("http://", address.ipv4 == "0.0.0.0" ? GetHostname() : address.ipv4, ":",
                   http_server->port(), "/");
  invocation.IsJsonOutput() ? invocation.console().PrintJson(frontend::Json{{"url", url}})
                            : invocation.console().Print("The page is at " + url);
  ALLOT_RETURN_IF_ERROR(invocation.console().Flush());
  ReportOutages(router, signals, invocation.console());
  router.CancelCalls();
  return absl::OkStatus();
}

}  // namespace

void DefineWeb(Command& command) {
  command.SetHelp({"allot web", "allot web --listen 0.0.0.0:7458 --allow-remote"},
                  "The page is read-only. It queries the server with your credentials and has no "
                  "login, so anyone who can connect to it sees everything that you may list. It "
                  "reconnects automatically after a server outage.");
  WebOptions& options = command.SetHandler(RunWebServer);
  command.AddOption(
      "--listen", "IPV4:PORT", &options.listen_address,
      "Address to listen on. The default is 127.0.0.1:7458. Port 0 selects a free port.");
  command.AddFlag("--allow-remote", &options.allow_remote,
                  "Allow a --listen address other than loopback.");
  command
      .AddOption("--allow-host", "NAME", &options.allowed_host_names,
                 "Also accept this name in the Host header, for example the name of a proxy.")
      .MarkAsRepeated();
}

}  // namespace allot::cli
