#pragma once

#include "absl/strings/string_view.h"

namespace allot {

// Returns whether `host` is `localhost` or an IPv4 or IPv6 loopback address, optionally in
// brackets.
bool IsLoopbackHost(absl::string_view host);

// Returns whether `address` has the form "unix:/PATH".
bool IsUnixSocketAddress(absl::string_view address);

// Returns whether `address` is a Unix socket address, or HOST:PORT with a loopback host.
bool IsLocalAddress(absl::string_view address);

}  // namespace allot
