#include "allot/client/cli/commands/run/run_options.h"

#include <csignal>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"

namespace allot::cli {

void AddCallerRoleOption(Command& command, std::optional<std::string>* role) {
  command.AddOption("--role", "ROLE", role,
                    "The role to allocate the resources to. Default: your only role in the "
                    "server's access file.");
}

absl::StatusOr<std::string> GetDefaultRole(const v1::Principal& caller) {
  const auto& roles = caller.roles();
  if (roles.size() == 1) return roles[0];
  return absl::InvalidArgumentError(roles.empty()
                                        ? "--role is required, because no access file assigns you "
                                          "a role; put it before the command"
                                        : "--role is required, because you have several roles: " +
                                              absl::StrJoin(roles, ", "));
}

void AddNoticeSignalOption(Command& command, std::optional<int>* notice_signal) {
  const auto parse_signal = [notice_signal](const std::string& text) {
    const std::string uppercase_text = absl::AsciiStrToUpper(text);
    for (int signal = 1; signal < SIGRTMIN; ++signal) {
      const char* name = sigabbrev_np(signal);
      if (name != nullptr &&
          (absl::StripPrefix(uppercase_text, "SIG") == name || text == absl::StrCat(signal))) {
        *notice_signal = signal;
        return absl::OkStatus();
      }
    }
    return MakeValueError("a signal name or number, such as TERM or USR1", text);
  };
  command.AddOption("--signal", "SIGNAL", parse_signal,
                    "On a reclaim notice, send this signal to the command's main process only. "
                    "Default: SIGTERM to all of its processes.");
}

}  // namespace allot::cli
