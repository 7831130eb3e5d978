#include "allot/client/cli/invocation.h"

#include <cstdlib>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

#include "allot/client/cli/input/user_input.h"
#include "allot/client/client.h"
#include "allot/core/base/status_macros.h"

namespace allot::cli {
namespace {

// The connect timeout without --timeout. It allows for a slow handshake, and bounds the delay of
// the error if no server is listening.
constexpr absl::Duration kConnectTimeout = absl::Seconds(3);

absl::StatusOr<std::string> ReadBearerToken(const std::optional<std::string>& path) {
  if (!path) {
    return std::string(
        absl::StripAsciiWhitespace(absl::NullSafeStringView(std::getenv("ALLOT_TOKEN"))));
  }
  ALLOT_ASSIGN_OR_RETURN(const std::string content, ReadInput(*path, 1));
  std::string token(absl::StripAsciiWhitespace(StripByteOrderMark(content)));
  if (token.empty()) {
    return MakeInputError(
        FormatInputName(*path),
        "the token file is empty; specify a --token-file that `allot token new` wrote");
  }
  return token;
}

std::optional<client::TlsOptions> BuildTlsOptions(const GlobalOptions& options) {
  const bool is_tls_implied =
      options.tls_ca || options.tls_cert || options.tls_key || options.tls_server_name;
  if (!options.tls.value_or(is_tls_implied)) return std::nullopt;
  return client::TlsOptions{.ca_file = options.tls_ca.value_or(""),
                            .cert_file = options.tls_cert.value_or(""),
                            .key_file = options.tls_key.value_or(""),
                            .server_name = options.tls_server_name.value_or("")};
}

}  // namespace

Invocation::Invocation(GlobalOptions options) : options_(std::move(options)) {}

Invocation::~Invocation() = default;

absl::StatusOr<client::ClientOptions> Invocation::BuildClientOptions() const {
  client::ClientOptions options;
  if (options_.server)
    options.addresses = absl::StrSplit(*options_.server, absl::ByAnyChar(", "), absl::SkipEmpty());
  options.tls = BuildTlsOptions(options_);
  ALLOT_ASSIGN_OR_RETURN(options.token, ReadBearerToken(options_.token_file));
  options.insecure = options_.insecure;
  options.timeout = options_.timeout.value_or(options.timeout);
  // An explicit --timeout also applies to waiting for the server to start.
  if (!options_.timeout) options.connect_timeout = kConnectTimeout;
  return options;
}

absl::StatusOr<client::Client*> Invocation::GetClient() {
  if (client_ == nullptr) {
    ALLOT_ASSIGN_OR_RETURN(client::ClientOptions options, BuildClientOptions());
    ALLOT_ASSIGN_OR_RETURN(client::Client new_client, client::Client::Create(std::move(options)));
    client_ = std::make_unique<client::Client>(std::move(new_client));
  }
  return client_.get();
}

}  // namespace allot::cli
