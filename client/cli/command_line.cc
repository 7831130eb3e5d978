#include "allot/client/cli/command_line.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "allot/client/cli/commands/commands.h"
#include "allot/client/cli/input/user_input.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::cli {
namespace {

void AddGlobalOptions(Command& root, GlobalOptions& options) {
  root.AddOption("--server", "HOST:PORT,...", &options.server,
                 "The server address, or the addresses of all replicas. Default: 127.0.0.1:7456.")
      .SetEnvironmentVariable("ALLOT_SERVER");
  root.AddOutputOption({"table", "json"}, "The output format. Default: table.");
  root.AddOption("--timeout", "DURATION", &options.timeout,
                 "The timeout for each call, including retries. Default: 30s, or 3s if no server "
                 "is listening.")
      .SetEnvironmentVariable("ALLOT_TIMEOUT");
  root.AddBoolFlag("--tls", &options.tls, "Use TLS. Implied by each --tls-* option.")
      .SetEnvironmentVariable("ALLOT_TLS");
  root.AddOption("--tls-ca", "FILE", &options.tls_ca,
                 "The CA certificate that verifies the server. Default: the system's CAs.")
      .MarkAsPath()
      .SetEnvironmentVariable("ALLOT_TLS_CA");
  root.AddOption("--tls-cert", "FILE", &options.tls_cert, "The client certificate.")
      .MarkAsPath()
      .SetEnvironmentVariable("ALLOT_TLS_CERT");
  root.AddOption("--tls-key", "FILE", &options.tls_key, "The private key for --tls-cert.")
      .MarkAsPath()
      .SetEnvironmentVariable("ALLOT_TLS_KEY");
  root.AddOption("--tls-server-name", "NAME", &options.tls_server_name,
                 "The name expected in the server's certificate. Default: the host in --server.")
      .SetEnvironmentVariable("ALLOT_TLS_SERVER_NAME");
  root.AddOption("--token-file", "FILE", &options.token_file,
                 "A file that contains the bearer token. Default: the value of ALLOT_TOKEN.")
      .MarkAsPath()
      .SetEnvironmentVariable("ALLOT_TOKEN_FILE");
  root.AddFlag("--insecure", &options.insecure,
               "Allow sending the token to a remote host without TLS.");
  root.AddFlag("-h,--help", &options.help, "Print help.");
  root.AddFlag("--version", &options.version, "Print the version of this program.");
}

// `allot --help` lists the commands in the order of registration.
void AddTopLevelCommands(Command& root) {
  root.AddSubcommands({
      {"status", "Show the cluster's totals and the role tree with shares and quota.",
       DefineStatus},
      {"explain", "Explain why a role, framework or demand receives no resources.", DefineExplain},
      {"watch", "Print a snapshot of the cluster's objects, and then each change.", DefineWatch},
      {"submit", "Queue a batch job and print its ID.", DefineSubmit},
      {"queue", "List running and waiting jobs, or show one job with its runs.", DefineQueue},
      {"logs", "Print a job's log file.", DefineLogs},
      {"wait", "Wait for jobs to finish, and exit with the first non-zero exit code.", DefineWait},
      {"cancel", "Cancel jobs. A running job receives SIGTERM, then SIGKILL.", DefineCancel},
  });
  AddRunCommand(root);
  root.AddSubcommands({
      {"history", "List finished jobs and allocations, most recent first.", DefineHistory},
      {"usage", "Show resource-hours used, by role, user or day.", DefineUsage},
      {"what-if", "Preview the effect of a change on running and waiting work.", DefineWhatIf},
  });
  AddSimulateCommand(root);
  root.AddSubcommand("web", "Serve a web page that shows the cluster, queue and timeline.",
                     DefineWeb);
  AddClusterFileCommands(root);
  root.AddSubcommands({
      {"agent", "Manage agents.", DefineAgentGroup},
      {"role", "Manage the weights and quota of roles.", DefineRoleGroup},
      {"framework", "Manage frameworks (schedulers).", DefineFrameworkGroup},
      {"offer", "Read and respond to offers.", DefineOfferGroup},
      {"allocation", "Manage allocations.", DefineAllocationGroup},
      {"demand", "Manage demands.", DefineDemandGroup},
      {"volume", "Inspect persistent volumes.", DefineVolumeGroup},
      {"backup", "Save the durable state of a running server.", DefineBackup},
      {"token", "Manage bearer tokens.", DefineTokenGroup},
      {"completion", "Print a shell completion script.", DefineCompletion},
  });
}

absl::Status MakeUnknownOptionError(const std::string& word, const Command& command) {
  const std::string name = word.substr(0, word.find('='));
  std::vector<std::string> known_names;
  for (const Option* option : command.CollectOptions()) known_names.push_back(option->name());
  // A command's option is unknown before the command name and after "--".
  const bool is_misplaced = std::ranges::count(known_names, name) > 0;
  return absl::InvalidArgumentError(
      absl::StrCat("unknown option ", QuoteText(name),
                   is_misplaced ? " at this position; specify it after the command name"
                                : FormatSpellingSuggestion(name, known_names)));
}

// Groups use different verbs (`role set`, `agent add`), so an unknown `word` is more often a
// synonym from another group or tool than a typo. Synonyms are therefore tried first.
std::string SuggestSubcommand(const std::string& word, Command& group) {
  static const std::vector<std::vector<std::string>> synonym_sets = {
      {"add", "set", "create"},
      {"update", "set", "edit"},
      {"remove", "reset", "release", "decline", "delete", "rm"},
      {"get", "show", "describe"},
      {"list", "get", "ls"}};
  std::vector<std::string> known_names;
  for (const Command& subcommand : group.ListSubcommands())
    known_names.push_back(subcommand.name());
  if (std::ranges::count(known_names, word) > 0) return "; remove the '--' before it";
  std::vector<std::string> suggestions;
  for (const std::vector<std::string>& verbs : synonym_sets) {
    if (std::ranges::count(verbs, word) == 0) continue;
    const auto verb = std::ranges::find_first_of(verbs, known_names);
    if (verb != verbs.end()) suggestions.push_back(QuoteText(*verb));
  }
  if (suggestions.empty()) return FormatSpellingSuggestion(word, known_names);
  return absl::StrCat("; did you mean ", absl::StrJoin(suggestions, " or "), "?");
}

}  // namespace

CommandLine::CommandLine()
    : root_("allot", "Shares a cluster's machines among roles, through an allotd server.",
            &global_options_) {
  root_.SetHelp({"allot agent add node1 --resources 'cpus:9;mem:18G' --attribute rack=r1",
                 "allot status", "allot agent add --help"},
                "The options above are global: they may precede or follow the subcommand.\n"
                "Exit codes: 0 success, 1 rejected or failed, 2 invalid input, 3 not found, "
                "4 server unavailable or timeout, 5 unauthenticated or permission denied.");
  AddGlobalOptions(root_, global_options_);
  AddTopLevelCommands(root_);
}

absl::Status CommandLine::Parse(std::vector<std::string> argv) {
  absl::Status status = ParseAndValidateArguments(std::move(argv));
  if (status.ok()) return status;
  return absl::InvalidArgumentError(
      absl::StrCat(status.message(), " (see `", GetSelectedCommand().GetFullName(), " --help`)"));
}

absl::Status CommandLine::ParseAndValidateArguments(std::vector<std::string> argv) {
  std::vector<std::string> unmatched_words;
  const absl::Status parse_status = root_.Parse(std::move(argv), unmatched_words);
  Command& command = GetSelectedCommand();
  std::erase(unmatched_words, "--");
  if (std::erase(unmatched_words, "help") > 0) global_options_.help = true;
  // A mistyped word often causes `parse_status`, so it is reported first.
  for (const std::string& word : unmatched_words) {
    if (word.size() > 1 && word.starts_with('-')) return MakeUnknownOptionError(word, command);
    if (!command.is_runnable()) {
      return absl::InvalidArgumentError(
          absl::StrCat("unknown command ", QuoteText(word), SuggestSubcommand(word, command)));
    }
  }
  if (global_options_.help || global_options_.version) return absl::OkStatus();
  ALLOT_RETURN_IF_ERROR(parse_status);
  if (!unmatched_words.empty())
    return absl::InvalidArgumentError("unexpected argument " + QuoteText(unmatched_words.front()));
  return command.ValidateOutputFormat();
}

}  // namespace allot::cli
