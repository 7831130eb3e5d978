#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

#include "allot/client/cli/command_line.h"
#include "allot/client/cli/commands/commands.h"
#include "allot/client/cli/invocation.h"

namespace allot::cli {
namespace {

// The completion function shared by bash and zsh. It receives the words before the cursor, sets
// `candidates` to the candidate words, and sets `files` if a path is accepted. Bash splits
// "--a=b:c" at '=' and ':', so words that are not part of a command name are skipped.
constexpr absl::string_view kCompletionLogic = R"sh(_allot_next() {
  local name= word last= options=
  for word in "$@"; do
    case "$name/$word" in
      @STEPS@) name="${name:+$name }$word" ;;
    esac
    last=$word
  done
  candidates= files=
  case "$name:$last" in
@VALUES@  esac
  case "$name" in
@WORDS@  esac
  case "$current" in
    -*) candidates="$options @GLOBALS@" files= ;;
  esac
}
)sh";

constexpr absl::string_view kBashCompletion = R"sh(_allot() {
  local candidates files current=${COMP_WORDS[COMP_CWORD]}
  _allot_next "${COMP_WORDS[@]:1:COMP_CWORD-1}"
  if [[ $files ]]; then
    compopt -o default
  else
    mapfile -t COMPREPLY < <(compgen -W "$candidates" -- "$current")
  fi
}
complete -F _allot allot
)sh";

constexpr absl::string_view kZshCompletion = R"sh(_allot() {
  local candidates files current=$words[CURRENT]
  _allot_next "${(@)words[2,CURRENT-1]}"
  if [[ -n $files ]]; then _files; else compadd -- ${=candidates}; fi
}
if [[ $funcstack[1] == _allot ]]; then _allot "$@"; else compdef _allot allot; fi
)sh";

std::string FormatCompletionCandidates(const Option& option) {
  if (option.is_path()) return "files=1";
  return absl::StrCat("candidates='", absl::StrJoin(option.choices(), " "), "'");
}

// Returns a `case` branch for each option of `command` that takes a value. `command_pattern` is a
// shell pattern that matches the command name.
std::string FormatValueBranches(const std::string& command_pattern, const Command& command) {
  std::string branches;
  for (const Option& option : command.options()) {
    if (option.kind() != Option::Kind::kValue) continue;
    absl::StrAppend(&branches, "    ", command_pattern, ":",
                    absl::StrReplaceAll(option.GetAllNames(), {{",", "|" + command_pattern + ":"}}),
                    ") ", FormatCompletionCandidates(option), "; return ;;\n");
  }
  return branches;
}

std::string JoinOptionNames(const Command& command) {
  std::vector<std::string> names;
  for (const Option& option : command.options()) {
    if (option.kind() != Option::Kind::kArgument) names.push_back(option.name());
  }
  return absl::StrJoin(names, " ");
}

struct CompletionTables {
  std::vector<std::string> steps;
  std::string values;
  std::string words;
};

// `name` is the full name of `command` without the program name.
void CollectCompletions(const std::string& name, Command& command, CompletionTables& tables) {
  if (command.is_runnable()) {
    const auto argument =
        std::ranges::find(command.options(), Option::Kind::kArgument, &Option::kind);
    absl::StrAppend(&tables.words, "    '", name, "') options='", JoinOptionNames(command), "' ",
                    argument != command.options().end() ? FormatCompletionCandidates(*argument)
                                                        : "candidates=$options",
                    " ;;\n");
    tables.values += FormatValueBranches(absl::StrCat("'", name, "'"), command);
    return;
  }
  std::vector<std::string> words;
  for (Command& subcommand : command.ListSubcommands()) {
    const std::string& word = words.emplace_back(subcommand.name());
    tables.steps.push_back(absl::StrCat(name, "/", word));
    CollectCompletions(name.empty() ? word : absl::StrCat(name, " ", word), subcommand, tables);
  }
  absl::StrAppend(&tables.words, "    '", name, "') candidates='", absl::StrJoin(words, " "),
                  "' ;;\n");
}

absl::Status PrintCompletion(Invocation& invocation, const std::string& shell) {
  CommandLine command_line;
  Command& root = command_line.root();
  CompletionTables tables;
  CollectCompletions("", root, tables);
  const std::string shared_script = absl::StrReplaceAll(
      kCompletionLogic, {{"@STEPS@", absl::StrJoin(tables.steps, "|")},
                         {"@VALUES@", tables.values + FormatValueBranches("*", root)},
                         {"@WORDS@", tables.words},
                         {"@GLOBALS@", JoinOptionNames(root)}});
  invocation.console().PrintLines(
      shell == "zsh" ? absl::StrCat("#compdef allot\n", shared_script, kZshCompletion)
                     : absl::StrCat(shared_script, kBashCompletion));
  return absl::OkStatus();
}

}  // namespace

void DefineCompletion(Command& command) {
  command.SetHelp({"allot completion bash"},
                  "To load the script into the current shell: source <(allot completion bash)");
  command.AddArgument("SHELL", &command.SetHandler(PrintCompletion), "The target shell.")
      .SetChoices({"bash", "zsh"});
}

}  // namespace allot::cli
