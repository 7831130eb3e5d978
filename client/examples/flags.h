#pragma once

#include <string>

#include "CLI/CLI.hpp"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"

#include "allot/client/client.h"

// Command-line helpers shared by the examples.
namespace allot::examples {

// Defines --server and the TLS and token flags, with the same environment variables as the CLI.
class ConnectionFlags {
 public:
  explicit ConnectionFlags(CLI::App& app);
  ConnectionFlags(const ConnectionFlags&) = delete;
  ConnectionFlags& operator=(const ConnectionFlags&) = delete;

  absl::StatusOr<client::Client> CreateClient() const;

 private:
  std::string servers_ = client::kDefaultAddress;
  bool tls_ = false;
  const CLI::Option* tls_flag_ = nullptr;
  client::TlsOptions tls_files_;
  std::string token_file_;
  bool insecure_ = false;
};

void AddDurationFlag(CLI::App& app, const std::string& name, absl::Duration& value,
                     const std::string& help);

// Prints `status` if it is an error. Returns the process exit code: 0 if OK, and otherwise 1.
int ReportExitStatus(const absl::Status& status);

}  // namespace allot::examples
