#include "allot/client/web/server/hosts.h"

#include <arpa/inet.h>

#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "re2/re2.h"

#include "allot/core/base/loopback.h"
#include "allot/core/base/text.h"

namespace allot::web {
namespace {

bool IsIpv4(const std::string& host) {
  in_addr address{};
  return inet_pton(AF_INET, host.c_str(), &address) == 1;
}

}  // namespace

absl::StatusOr<ListenAddress> ParseListenAddress(absl::string_view text) {
  std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits(':', 1));
  if (parts.first == "localhost") parts.first = "127.0.0.1";
  uint32_t port = 0;
  if (!IsIpv4(parts.first) || !absl::SimpleAtoi(parts.second, &port) ||
      port > std::numeric_limits<uint16_t>::max()) {
    return absl::InvalidArgumentError(
        "expected an IPv4 address and a port, such as 127.0.0.1:7458, but got " + QuoteText(text));
  }
  return ListenAddress{parts.first, static_cast<uint16_t>(port), IsLoopbackHost(parts.first)};
}

bool AllowedHosts::IsAllowed(absl::string_view host_header) const {
  std::string host;
  if (!RE2::FullMatch(absl::AsciiStrToLower(host_header), R"((\[::1\]|[^:]+)(?::\d+)?)", &host))
    return false;
  return IsLoopbackHost(host) || names.contains(host) || (allows_any_ipv4 && IsIpv4(host));
}

}  // namespace allot::web
