#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <list>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/status.h"

#include "allot/client/cli/binding.h"
#include "allot/client/cli/global_options.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
class Option;
}  // namespace CLI

// Wrappers for CLI11's subcommands and options. CLI11 is slow to compile, so only command.cc
// includes it.
namespace allot::cli {

class Invocation;

// An option or a positional argument. The modifiers return *this for chaining.
class Option {
 public:
  enum class Kind : uint8_t { kArgument, kValue, kFlag, kBoolFlag };

  Option(CLI::App& app, Kind kind, const std::string& names, Binding binding, std::string help);
  Option(const Option&) = delete;
  Option& operator=(const Option&) = delete;

  Option& MarkAsRequired();
  // Allows several occurrences of an option, or makes a positional argument variadic.
  Option& MarkAsRepeated();
  // Accepts arbitrary bytes instead of only UTF-8 text, and completes file names in the shell.
  Option& MarkAsPath();
  Option& SetChoices(std::vector<std::string> choices);
  // Takes the value from environment variable `name` if the command line omits the option.
  Option& SetEnvironmentVariable(std::string name);
  Option& RequireOption(const Option& other);
  Option& ExcludeOption(const Option& other);
  // Declares the request field that this option sets, so that server errors about `field` name the
  // option. Not needed if the field has the option's name, that name plus "_id", or
  // for a repeated option, the plural of either.
  Option& SetRequestField(std::string field);

  // Returns the long name, such as "--output" or "AGENT".
  std::string name() const;
  // Returns all names, such as "-o,--output".
  std::string GetAllNames() const;
  bool FillsField(const std::string& field) const;
  Kind kind() const { return kind_; }
  bool is_path() const { return is_path_; }
  // Whether the command line or the environment specified a value.
  bool has_value() const { return has_value_; }
  const std::vector<std::string>& choices() const { return choices_; }

 private:
  friend class Command;

  absl::Status StoreValue(const std::string& text);

  CLI::Option* option_;
  Kind kind_;
  Binding binding_;
  std::vector<std::string> choices_;
  std::string field_;
  bool is_path_ = false;
  bool is_repeated_ = false;
  // A global option may be repeated and the last value wins, so that a user can override a shell
  // alias.
  bool is_global_ = false;
  bool has_value_ = false;
};

// A node of the command tree: the program, a group ("agent") or a runnable command ("agent add").
class Command {
 public:
  using Definition = void (*)(Command&);
  struct SubcommandSpec {
    const char* name;
    const char* summary;
    Definition define;
  };

  // Creates the root. `global_options` must outlive the command.
  Command(std::string name, std::string summary, GlobalOptions* global_options);
  // Creates a child of `parent`. Called only through AddSubcommand().
  Command(Command& parent, std::string name, std::string summary, Definition define);
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;

  // `define` adds the subcommand's options and handler, or its own subcommands. `define` runs only
  // if the subcommand is selected or listed, which keeps start-up fast.
  void AddSubcommand(std::string name, std::string summary, Definition define) {
    subcommands_.emplace_back(*this, std::move(name), std::move(summary), define);
  }
  void AddSubcommands(std::initializer_list<SubcommandSpec> specs) {
    for (const auto& [name, summary, define] : specs) AddSubcommand(name, summary, define);
  }

  // `examples` are complete command lines. `details` has one paragraph per line.
  void SetHelp(std::vector<std::string> examples, std::string details = "");

  // Sets the function that runs the command, and returns the value-initialized object that it will
  // receive, for options to bind to. An error from `handler` is printed and sets the exit code.
  template <typename Options>
  Options& SetHandlerClosure(const std::function<absl::Status(Invocation&, Options&)>& handler) {
    const auto options = std::make_shared<Options>();
    handler_ = [handler, options](Invocation& invocation) { return handler(invocation, *options); };
    return *options;
  }
  // Like SetHandlerClosure(), but deduces the type of the object.
  template <typename Options>
  std::remove_const_t<Options>& SetHandler(absl::Status (*handler)(Invocation&, Options&)) {
    return SetHandlerClosure<std::remove_const_t<Options>>(handler);
  }
  void SetHandler(absl::Status (*handler)(Invocation&)) { handler_ = handler; }
  // Adds a function that runs before the handler, to store options that are validated together.
  void AddFinalizer(std::function<absl::Status()> finalizer) {
    finalizers_.push_back(std::move(finalizer));
  }

  // Adds a positional argument, such as "AGENT".
  Option& AddArgument(const std::string& name, Binding binding, std::string help);
  Option& AddOptionalArgument(const std::string& name, Binding binding, std::string help);
  // Adds the required argument COMMAND, which ends option parsing and takes all remaining words.
  void AddTrailingCommand(std::vector<std::string>* words);
  // `names` is "--file" or "-f,--file". `placeholder` is the value's name in the help text.
  Option& AddOption(const std::string& names, const std::string& placeholder, Binding binding,
                    std::string help);
  // Adds an option without a value, which stores true.
  Option& AddFlag(const std::string& names, Binding binding, std::string help);
  // Adds a flag that also accepts a value, as in --lend=false.
  Option& AddBoolFlag(const std::string& names, Binding binding, std::string help);
  // Adds --output with these `formats`, which override those of the parent.
  void AddOutputOption(std::vector<std::string> formats, std::string help);

  // Parses `argv` with this root command, and stores the words that match nothing in
  // `unmatched_words`. Every error is InvalidArgument.
  absl::Status Parse(std::vector<std::string> argv, std::vector<std::string>& unmatched_words);
  // Returns the deepest command that Parse() selected, which may be this one.
  Command& GetSelectedCommand();
  // Returns InvalidArgument if this command does not support the value of --output.
  absl::Status ValidateOutputFormat() const;

  bool is_runnable() const { return handler_ != nullptr; }
  absl::Status Run(Invocation& invocation) const;

  // Calls the definitions of all descendants, and returns the direct subcommands.
  std::list<Command>& ListSubcommands();
  std::string FormatHelp();
  // Returns this command's options, followed by the global options.
  std::vector<const Option*> CollectOptions() const;

  const std::string& name() const;
  // Returns the full name, such as "allot agent add".
  std::string GetFullName() const;
  const std::list<Option>& options() const { return options_; }
  const std::vector<std::string>& examples() const { return examples_; }
  GlobalOptions& global_options() { return *global_options_; }

 private:
  Option& AddParameter(Option::Kind kind, const std::string& names, Binding binding,
                       std::string help);
  void RunDefinitionOnce();

  std::shared_ptr<CLI::App> app_;
  Command* parent_ = nullptr;
  GlobalOptions* global_options_;
  Definition define_ = nullptr;
  // Lists, because CLI11's callbacks hold pointers to the elements.
  std::list<Command> subcommands_;
  std::list<Option> options_;
  std::vector<std::string> output_formats_;
  std::vector<std::string> examples_;
  std::string details_;
  std::vector<std::function<absl::Status()>> finalizers_;
  std::function<absl::Status(Invocation&)> handler_;
};

}  // namespace allot::cli
