#pragma once

#include <memory>
#include <optional>

#include "absl/status/statusor.h"

#include "allot/client/cli/global_options.h"
#include "allot/client/cli/output/console.h"

namespace allot::client {
class Client;
struct ClientOptions;
}  // namespace allot::client

namespace allot::cli {

// The context of one command execution: its global options, console and server connection.
class Invocation {
 public:
  explicit Invocation(GlobalOptions options);
  ~Invocation();
  Invocation(const Invocation&) = delete;
  Invocation& operator=(const Invocation&) = delete;

  const GlobalOptions& global_options() const { return options_; }
  bool is_dry_run() const { return options_.dry_run; }
  Console& console() { return console_; }
  // Returns whether `-o json` was given.
  bool IsJsonOutput() const { return options_.output_format == "json"; }

  // Builds the client options from the global options and the environment.
  absl::StatusOr<client::ClientOptions> BuildClientOptions() const;
  // Returns the client, which the first call creates from BuildClientOptions(). This object owns
  // the client.
  absl::StatusOr<client::Client*> GetClient();

  // Overrides the exit code that is derived from the command's status.
  void set_exit_code(int code) { exit_code_ = code; }
  std::optional<int> exit_code() const { return exit_code_; }
  // Makes the process terminate by `signal` on exit, so that a calling shell also stops. Zero means
  // no signal.
  void set_fatal_signal(int signal) { fatal_signal_ = signal; }
  int fatal_signal() const { return fatal_signal_; }

 private:
  GlobalOptions options_;
  Console console_;
  std::unique_ptr<client::Client> client_;
  std::optional<int> exit_code_;
  int fatal_signal_ = 0;
};

}  // namespace allot::cli
