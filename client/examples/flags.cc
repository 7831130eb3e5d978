#include "allot/client/examples/flags.h"

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

#include "allot/client/grpc_log.h"
#include "allot/core/base/text.h"

namespace allot::examples {

ConnectionFlags::ConnectionFlags(CLI::App& app) {
  app.add_option("--server", servers_, "Server address as HOST:PORT, or a comma-separated list")
      ->envname("ALLOT_SERVER")
      ->capture_default_str();
  tls_flag_ = app.add_flag("--tls", tls_, "Use TLS; implied by the other --tls options")
                  ->envname("ALLOT_TLS");
  app.add_option("--tls-ca", tls_files_.ca_file, "CA certificate file for verifying the server")
      ->envname("ALLOT_TLS_CA");
  app.add_option("--tls-cert", tls_files_.cert_file, "Client certificate file")
      ->envname("ALLOT_TLS_CERT");
  app.add_option("--tls-key", tls_files_.key_file, "Client private key file")
      ->envname("ALLOT_TLS_KEY");
  app.add_option("--tls-server-name", tls_files_.server_name,
                 "Expected name in the server's certificate")
      ->envname("ALLOT_TLS_SERVER_NAME");
  app.add_option("--token-file", token_file_, "File with the bearer token; overrides ALLOT_TOKEN")
      ->envname("ALLOT_TOKEN_FILE");
  app.add_flag("--insecure", insecure_, "Allow sending the token to a remote server without TLS");
  // CLI11's default message would echo an invalid argument with its control characters unescaped.
  app.failure_message([](const CLI::App*, const CLI::Error& error) {
    return "error: " + EscapeUnprintable(error.what()) + " (see --help)\n";
  });
}

absl::StatusOr<client::Client> ConnectionFlags::CreateClient() const {
  client::QuietenGrpc();
  client::ClientOptions options{
      .addresses = absl::StrSplit(servers_, absl::ByAnyChar(", "), absl::SkipEmpty()),
      .token = std::string(
          absl::StripAsciiWhitespace(absl::NullSafeStringView(std::getenv("ALLOT_TOKEN")))),
      .insecure = insecure_};
  const bool is_tls_implied =
      !(tls_files_.ca_file + tls_files_.cert_file + tls_files_.key_file + tls_files_.server_name)
           .empty();
  if (tls_flag_->count() > 0 ? tls_ : is_tls_implied) options.tls = tls_files_;
  if (!token_file_.empty() && !(std::ifstream(token_file_) >> options.token)) {
    return absl::InvalidArgumentError("cannot read a token from --token-file " +
                                      QuoteText(token_file_) +
                                      "; check that the file is readable and not empty");
  }
  return client::Client::Create(std::move(options));
}

void AddDurationFlag(CLI::App& app, const std::string& name, absl::Duration& value,
                     const std::string& help) {
  const auto parse_duration = [name, &value](const std::string& text) {
    if (!absl::ParseDuration(text, &value) || value <= absl::ZeroDuration()) {
      throw CLI::ValidationError(
          name, "expected a positive duration, such as 500ms or 10s, but got " + QuoteText(text));
    }
  };
  app.add_option_function<std::string>(name, parse_duration, help)->type_name("DURATION");
}

int ReportExitStatus(const absl::Status& status) {
  if (status.ok()) return 0;
  std::cerr << "error: " << EscapeUnprintable(status.message()) << "\n";
  return 1;
}

}  // namespace allot::examples
