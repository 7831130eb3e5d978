#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace allot::web {

struct ListenAddress {
  std::string ipv4;
  uint16_t port = 0;
  bool is_loopback = true;
};

// Parses "IPV4:PORT" or "localhost:PORT".
absl::StatusOr<ListenAddress> ParseListenAddress(absl::string_view text);

// The allowlist for the `Host` header. It prevents DNS rebinding, in which another site points its
// own domain at this machine and reads the cluster through a visitor's browser. The port is
// ignored, to support tunnels.
struct AllowedHosts {
  bool IsAllowed(absl::string_view host_header) const;

  // Lowercase names that are allowed in addition to `localhost` and loopback addresses.
  std::set<std::string> names;
  // Allows any IPv4 literal, which DNS rebinding cannot use.
  bool allows_any_ipv4 = false;
};

}  // namespace allot::web
