#pragma once

#include <optional>
#include <string>

#include "absl/time/time.h"

namespace allot::cli {

// The options that code outside the selected command reads.
struct GlobalOptions {
  std::optional<std::string> server;
  // If absent, the command uses its default format.
  std::optional<std::string> output_format;
  std::optional<absl::Duration> timeout;
  std::optional<bool> tls;
  std::optional<std::string> tls_ca;
  std::optional<std::string> tls_cert;
  std::optional<std::string> tls_key;
  std::optional<std::string> tls_server_name;
  std::optional<std::string> token_file;
  bool insecure = false;
  bool help = false;
  bool version = false;
  // Accepted only by the commands that call AddDryRunOption().
  bool dry_run = false;
};

}  // namespace allot::cli
