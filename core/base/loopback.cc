#include "allot/core/base/loopback.h"

#include <arpa/inet.h>

#include <string>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"

namespace allot {

bool IsLoopbackHost(absl::string_view host) {
  const std::string unbracketed_host(absl::StripSuffix(absl::StripPrefix(host, "["), "]"));
  if (in_addr v4{}; inet_pton(AF_INET, unbracketed_host.c_str(), &v4) == 1)
    return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  if (in6_addr v6{}; inet_pton(AF_INET6, unbracketed_host.c_str(), &v6) == 1)
    return IN6_IS_ADDR_LOOPBACK(&v6);
  return absl::EqualsIgnoreCase(unbracketed_host, "localhost");
}

bool IsUnixSocketAddress(absl::string_view address) { return absl::StartsWith(address, "unix:/"); }

bool IsLocalAddress(absl::string_view address) {
  return IsUnixSocketAddress(address) || IsLoopbackHost(address.substr(0, address.rfind(':')));
}

}  // namespace allot
