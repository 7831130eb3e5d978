#include <openssl/rand.h>
#include <openssl/sha.h>

#include <array>
#include <optional>
#include <string>

#include "absl/strings/escaping.h"

#include "allot/client/cli/commands/commands.h"
#include "allot/client/cli/invocation.h"
#include "allot/client/cli/output/atomic_file.h"
#include "allot/client/frontend/json.h"
#include "allot/core/base/status_macros.h"

namespace allot::cli {
namespace {

using Bytes256 = std::array<unsigned char, SHA256_DIGEST_LENGTH>;

std::string ToHexString(const Bytes256& bytes) {
  return absl::BytesToHexString(std::string(bytes.begin(), bytes.end()));
}

struct TokenOptions {
  std::optional<std::string> path;
  bool force = false;
};

absl::Status GenerateToken(Invocation& invocation, const TokenOptions& options) {
  Bytes256 secret{};
  if (RAND_bytes(secret.data(), secret.size()) != 1) {
    return absl::InternalError(
        "cannot generate a token: OpenSSL RAND_bytes failed; check the OpenSSL configuration and "
        "the system's entropy source");
  }
  const std::string token = "allot_" + ToHexString(secret);
  Bytes256 digest{};
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), digest.data());

  if (options.path) {
    ALLOT_RETURN_IF_ERROR(WriteFileAtomically(*options.path, options.force,
                                              [&](ByteSink sink) { return sink(token + "\n"); }));
  }
  if (invocation.IsJsonOutput()) {
    frontend::Json json = {{"tokenSha256", ToHexString(digest)}};
    if (!options.path) json["token"] = token;
    invocation.console().PrintJson(json);
  } else {
    if (!options.path) invocation.console().Print("token: " + token);
    invocation.console().Print("token_sha256: " + ToHexString(digest));
  }
  return absl::OkStatus();
}

void DefineTokenNew(Command& command) {
  command.SetHelp({"allot token new spark.token"},
                  "This command does not contact a server. Add the token_sha256 line to a "
                  "principal in the access file, and give the token only to that principal.");
  TokenOptions& options = command.SetHandler(GenerateToken);
  command
      .AddOptionalArgument(
          "FILE", &options.path,
          "Write the token to this file, for --token-file, instead of printing it.")
      .MarkAsPath();
  command.AddFlag("--force", &options.force, "Overwrite FILE if it exists.");
}

}  // namespace

void DefineTokenGroup(Command& group) {
  group.AddSubcommand("new", "Generate a bearer token and its hash for the access file.",
                      DefineTokenNew);
}

}  // namespace allot::cli
