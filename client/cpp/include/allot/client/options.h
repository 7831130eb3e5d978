#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/time/time.h"

// Later releases may append fields to these structs. Use designated initializers.
namespace allot::client {

inline constexpr char kDefaultAddress[] = "127.0.0.1:7456";

// The files are in PEM format. They are reloaded for each new connection, so they can be rotated
// without a restart.
struct TlsOptions {
  // CA certificates that verify the server. Defaults to the system's trust store.
  std::string ca_file;
  // The client certificate and its private key. Set both or neither.
  std::string cert_file;
  std::string key_file;
  // The name expected in the server's certificate. Defaults to the host in its address.
  std::string server_name;
};

struct ClientOptions {
  // "HOST:PORT" of the server, or of each of the servers that share a store, in any order.
  std::vector<std::string> addresses = {kDefaultAddress};
  // If unset, connections are not encrypted.
  std::optional<TlsOptions> tls;
  // A bearer token. Without TLS it is sent only to loopback addresses, unless `insecure` is set.
  std::string token;
  bool insecure = false;

  // The timeout of a call, including all retries. Offer() adds the request's `wait` to it.
  absl::Duration timeout = absl::Seconds(30);
  // A call fails early once all connection attempts have failed for this long. The default,
  // infinite, lets a call survive a server restart. An interactive tool should set a short value.
  absl::Duration connect_timeout = absl::InfiniteDuration();
  // A server that has sent nothing for this long gets a health probe. If the probe is not answered
  // within the same interval, the client fails over to another server. A slow call to a responsive
  // server is not abandoned.
  absl::Duration probe_interval = absl::Seconds(1);
};

struct CallOptions {
  // Overrides ClientOptions::timeout.
  std::optional<absl::Duration> timeout;
  // A stop request ends the call with Cancelled. A mutation may still have been applied.
  std::stop_token stop;
};

}  // namespace allot::client
