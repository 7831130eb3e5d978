#include "allot/client/cpp/transport/transport.h"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <cstdint>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/support/channel_arguments.h"

#include "allot/client/cpp/transport/credentials.h"
#include "allot/core/base/loopback.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::client {
namespace {

// Together with the two probe intervals needed to detect a stall, this exceeds the default leader
// lease.
constexpr int kUnresponsiveProbeIntervals = 4;

bool IsHostAndPort(absl::string_view address) {
  const size_t colon = address.rfind(':');
  if (colon == absl::string_view::npos) return false;
  absl::string_view host = address.substr(0, colon);
  const absl::string_view digits = address.substr(colon + 1);
  int port = 0;
  if (!absl::c_all_of(digits, absl::ascii_isdigit) || !absl::SimpleAtoi(digits, &port) ||
      port < 1 || port > UINT16_MAX) {
    return false;
  }
  if (absl::ConsumePrefix(&host, "[")) {
    in6_addr ipv6_address{};
    return absl::ConsumeSuffix(&host, "]") &&
           inet_pton(AF_INET6, std::string(host).c_str(), &ipv6_address) == 1;
  }
  return !host.empty() && absl::c_all_of(host, [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_';
  });
}

absl::StatusOr<std::shared_ptr<grpc::Channel>> MakeChannel(const std::string& address,
                                                           const ClientOptions& options) {
  ALLOT_ASSIGN_OR_RETURN(const auto credentials, LoadCredentials(options.tls));
  grpc::ChannelArguments arguments;
  // The global subchannel pool would give a new channel the connection that was just dropped.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  // A call cannot be cancelled while its write is blocked on a full socket; the keepalive timeout
  // bounds that wait. The ping interval is long enough that no server rejects the pings.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 600'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
  if (IsLocalAddress(address)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  if (options.tls && !options.tls->server_name.empty()) {
    arguments.SetSslTargetNameOverride(options.tls->server_name);
  }
  const std::string target =
      IsUnixSocketAddress(address) ? address : absl::StrCat("dns:///", address);
  return grpc::CreateCustomChannel(target, credentials, arguments);
}

absl::Status ValidateClientOptions(const ClientOptions& options) {
  if (options.addresses.empty()) {
    return absl::InvalidArgumentError(
        "no server address is specified; at least one HOST:PORT is required");
  }
  if (!absl::c_all_of(options.token, absl::ascii_isgraph)) {
    return absl::InvalidArgumentError(
        "the token must contain only printable ASCII characters, without white space");
  }
  if (options.timeout <= absl::ZeroDuration()) {
    return absl::InvalidArgumentError("the timeout must be positive, but is " +
                                      absl::FormatDuration(options.timeout));
  }
  if (options.probe_interval <= absl::ZeroDuration()) {
    return absl::InvalidArgumentError("probe_interval must be positive, but is " +
                                      absl::FormatDuration(options.probe_interval));
  }
  return LoadCredentials(options.tls).status();
}

}  // namespace

absl::StatusOr<std::shared_ptr<Transport>> Transport::Create(ClientOptions options) {
  ALLOT_RETURN_IF_ERROR(ValidateClientOptions(options));
  auto transport = std::make_shared<Transport>(std::move(options));
  for (const std::string& address : transport->options().addresses) {
    ALLOT_RETURN_IF_ERROR(transport->ValidateAddress(address));
  }
  return transport;
}

Transport::Transport(ClientOptions options)
    : options_(std::move(options)), leader_(options_.addresses.front()) {}

absl::Status Transport::ValidateAddress(const std::string& address) const {
  if (!IsUnixSocketAddress(address) && !IsHostAndPort(address)) {
    return absl::InvalidArgumentError(absl::StrCat("server address ", QuoteText(address),
                                                   " must have the form HOST:PORT, such as ",
                                                   kDefaultAddress));
  }
  if (!options_.token.empty() && !options_.tls && !options_.insecure && !IsLocalAddress(address)) {
    return absl::InvalidArgumentError(
        absl::StrCat("the token would be sent to ", QuoteText(address),
                     " unencrypted; use TLS, or allow this with `insecure`"));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<grpc::Channel>> Transport::GetOrCreateChannel(
    const std::string& address) {
  const auto is_listed = [&](const std::string& candidate) {
    return absl::c_linear_search(options_.addresses, candidate);
  };
  const std::lock_guard lock(mutex_);
  if (!servers_.contains(address) && !is_listed(address)) {
    std::erase_if(servers_, [&](const auto& entry) { return !is_listed(entry.first); });
  }
  ServerState& server = servers_[address];
  if (!server.channel) {
    ALLOT_ASSIGN_OR_RETURN(server.channel, MakeChannel(address, options_));
  }
  return server.channel;
}

void Transport::DropChannel(const std::string& address,
                            const std::shared_ptr<grpc::Channel>& channel) {
  const std::lock_guard lock(mutex_);
  const auto server = servers_.find(address);
  if (server != servers_.end() && server->second.channel == channel) server->second.channel.reset();
}

std::string Transport::leader() const {
  const std::lock_guard lock(mutex_);
  return leader_;
}

void Transport::set_leader(const std::string& address) {
  const std::lock_guard lock(mutex_);
  leader_ = address;
}

void Transport::MarkUnresponsive(const std::string& address) {
  const std::lock_guard lock(mutex_);
  if (const auto server = servers_.find(address); server != servers_.end()) {
    server->second.unresponsive_until =
        absl::Now() + kUnresponsiveProbeIntervals * options_.probe_interval;
  }
}

bool Transport::IsUnresponsive(const std::string& address) const {
  const std::lock_guard lock(mutex_);
  const auto server = servers_.find(address);
  return server != servers_.end() && absl::Now() < server->second.unresponsive_until;
}

}  // namespace allot::client
