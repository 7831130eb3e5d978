#include <cstdio>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/config.h"
#include "absl/strings/str_split.h"
#include "absl/synchronization/mutex.h"

#include "allot/client/cli/command_line.h"
#include "allot/client/cli/invocation.h"
#include "allot/client/cli/output/error_reporting.h"
#include "allot/client/grpc_log.h"
#include "allot/client/process/process_tree.h"

namespace allot::cli {
namespace {

absl::Status DispatchCommand(Command& command, Invocation& invocation) {
  const GlobalOptions& options = invocation.global_options();
  if (options.version) {
    invocation.console().Print("allot " ALLOT_VERSION);
    return absl::OkStatus();
  }
  if (command.is_runnable() && !options.help) return command.Run(invocation);
  invocation.console().PrintLines(command.FormatHelp());
  return options.help ? absl::OkStatus()
                      : absl::InvalidArgumentError("a subcommand is required after `" +
                                                   command.GetFullName() +
                                                   "`; specify one of those listed in the help");
}

int ReportResult(absl::Status status, const Command& command, Invocation& invocation) {
  Console& console = invocation.console();
  status.Update(console.Flush());
  if (status.ok()) return 0;
  const std::string message = FormatCommandError(status, command);
  for (const absl::string_view line : absl::StrSplit(message, '\n')) console.PrintError(line);
  if (const std::string hint = GetErrorHint(status); !hint.empty()) console.PrintInfo(hint);
  return ToExitCode(status);
}

int RunCli(std::vector<std::string> argv) {
  client::QuietenGrpc();
  // Debian's Abseil build tracks the acquisition order of all gRPC mutexes unless deadlock
  // detection is disabled.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  CommandLine command_line;
  const absl::Status parse_status = command_line.Parse(std::move(argv));
  Command& command = command_line.GetSelectedCommand();
  Invocation invocation(command_line.global_options());
  const int exit_code = ReportResult(
      parse_status.ok() ? DispatchCommand(command, invocation) : parse_status, command, invocation);
  if (invocation.fatal_signal() != 0) process::TerminateBySignal(invocation.fatal_signal());
#ifndef ABSL_HAVE_ADDRESS_SANITIZER
  // All output is written. Skip gRPC shutdown, which would take 10% of a short command's run time.
  (void)std::fflush(nullptr);
  std::quick_exit(invocation.exit_code().value_or(exit_code));
#else
  return invocation.exit_code().value_or(exit_code);
#endif
}

}  // namespace
}  // namespace allot::cli

int main(int argc, char** argv) { return allot::cli::RunCli({argv + 1, argv + argc}); }
