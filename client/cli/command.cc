#include "allot/client/cli/command.h"

#include <algorithm>
#include <cstdlib>

#include "CLI/App.hpp"
#include "CLI/Config.hpp"
#include "CLI/Formatter.hpp"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

#include "allot/client/cli/input/user_input.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::cli {
namespace {

constexpr size_t kHelpWidth = 100;
constexpr size_t kOptionColumnWidth = 32;
constexpr size_t kCommandColumnWidth = 14;

std::string WrapText(absl::string_view text, size_t width, absl::string_view separator = "\n") {
  std::vector<std::string> lines(1);
  for (const absl::string_view word : absl::StrSplit(text, ' ', absl::SkipEmpty())) {
    if (lines.back().size() + word.size() >= width) lines.emplace_back();
    absl::StrAppend(&lines.back(), lines.back().empty() ? "" : " ", word);
  }
  return absl::StrJoin(lines, separator);
}

// CLI11's layout, with wrapped descriptions and with each group's subcommands listed.
class HelpFormatter : public CLI::Formatter {
 public:
  HelpFormatter() {
    column_width(kOptionColumnWidth);
    label("Positionals", "Arguments");
  }

  std::string make_option_opts(const CLI::Option* option) const override {
    return option->get_type_name();
  }

  std::string make_option_desc(const CLI::Option* option) const override {
    return WrapText(option->get_description(), kHelpWidth - kOptionColumnWidth);
  }

  std::string make_subcommand(const CLI::App* command) const override {
    std::vector<std::string> names;
    for (const CLI::App* child : command->get_subcommands({})) names.push_back(child->get_name());
    std::string text = command->get_description();
    if (!names.empty()) absl::StrAppend(&text, " Subcommands: ", absl::StrJoin(names, ", "));
    return absl::StrFormat("%-*s%s\n", kCommandColumnWidth, "  " + command->get_name(),
                           WrapText(text, kHelpWidth - kCommandColumnWidth,
                                    "\n" + std::string(kCommandColumnWidth, ' ')));
  }
};

void AppendToDescription(CLI::Option& option, absl::string_view text) {
  option.description(absl::StrCat(option.get_description(), " ", text));
}

// Whitespace, including newlines, is allowed because resources and JSON may span several lines.
bool IsPlainText(std::string text) {
  std::ranges::replace_if(text, absl::ascii_isspace, ' ');
  return ValidateText("text", text, text.size()).ok();
}

absl::Status ValidateChoice(const std::vector<std::string>& choices, const std::string& text) {
  if (choices.empty() || std::ranges::count(choices, text) > 0) return absl::OkStatus();
  return MakeValueError(absl::StrJoin(choices, " or "), text);
}

}  // namespace

Option::Option(CLI::App& app, Kind kind, const std::string& names, Binding binding,
               std::string help)
    : kind_(kind), binding_(std::move(binding)) {
  const CLI::callback_t store_values = [this](const CLI::results_t& values) {
    for (const std::string& value : values) {
      const absl::Status status = StoreValue(value);
      if (status.ok()) continue;
      const std::string variable = option_->get_envname();
      const char* variable_value = std::getenv(variable.c_str());
      throw CLI::ValidationError(
          variable_value != nullptr && value == variable_value ? variable : name(),
          std::string(status.message()));
    }
    return true;
  };
  option_ = app.add_option(names, store_values, std::move(help), /*defaulted=*/false);
  option_->take_all()->trigger_on_parse();
  if (kind == Kind::kFlag || kind == Kind::kBoolFlag) option_->expected(0);
  if (kind == Kind::kBoolFlag) option_->type_name("[=false]");
}

Option& Option::MarkAsRequired() {
  option_->required();
  if (kind_ != Kind::kArgument) AppendToDescription(*option_, "Required.");
  return *this;
}

Option& Option::MarkAsRepeated() {
  is_repeated_ = true;
  if (kind_ == Kind::kArgument) {
    // An unbounded minimum consumes all words. CLI11's allow_extra_args() would split a
    // word such as "[a,b]".
    option_->expected(CLI::detail::expected_max_vector_size, CLI::detail::expected_max_vector_size);
  } else {
    AppendToDescription(*option_, "May be repeated.");
  }
  return *this;
}

Option& Option::MarkAsPath() {
  is_path_ = true;
  return *this;
}

Option& Option::SetChoices(std::vector<std::string> choices) {
  choices_ = std::move(choices);
  option_->type_name(" " + absl::StrJoin(choices_, "|"));
  return *this;
}

Option& Option::SetEnvironmentVariable(std::string name) {
  AppendToDescription(*option_, absl::StrCat("[", name, "]"));
  option_->envname(std::move(name));
  return *this;
}

Option& Option::RequireOption(const Option& other) {
  option_->needs(other.option_);
  return *this;
}

Option& Option::ExcludeOption(const Option& other) {
  option_->excludes(other.option_);
  return *this;
}

Option& Option::SetRequestField(std::string field) {
  field_ = std::move(field);
  return *this;
}

std::string Option::name() const { return option_->get_name(); }

std::string Option::GetAllNames() const {
  return option_->get_name(/*positional=*/false, /*all_options=*/true);
}

bool Option::FillsField(const std::string& field) const {
  const std::string stem =
      absl::AsciiStrToLower(absl::StrReplaceAll(name(), {{"--", ""}, {"-", "_"}}));
  const absl::string_view singular_field = absl::StripSuffix(field, is_repeated_ ? "s" : "");
  return field == field_ || field == stem || absl::StripSuffix(singular_field, "_id") == stem;
}

absl::Status Option::StoreValue(const std::string& text) {
  if (std::exchange(has_value_, true) && !is_repeated_ && !is_global_) {
    return absl::InvalidArgumentError(
        "the option is specified more than once, the second time as " + QuoteText(text) +
        "; remove one occurrence");
  }
  if (kind_ == Kind::kFlag && text != "true") return MakeValueError("no value", text);
  if (!is_path_ && !IsPlainText(text))
    return MakeValueError("UTF-8 text without control characters", text);
  // The choices of --output depend on the command, which may come later. See
  // Command::ValidateOutputFormat().
  if (!is_global_) ALLOT_RETURN_IF_ERROR(ValidateChoice(choices_, text));
  return binding_.StoreValue(text);
}

Command::Command(std::string name, std::string summary, GlobalOptions* global_options)
    : app_(std::make_shared<CLI::App>(std::move(summary), std::move(name))),
      global_options_(global_options) {
  // Subcommands inherit these settings. --help is an ordinary global option.
  app_->set_help_flag();
  app_->allow_extras()->fallthrough()->require_subcommand(0, 1);
}

Command::Command(Command& parent, std::string name, std::string summary, Definition define)
    : app_(parent.app_->get_subcommand_ptr(
          parent.app_->add_subcommand(std::move(name), std::move(summary)))),
      parent_(&parent),
      global_options_(parent.global_options_),
      define_(define) {
  app_->preparse_callback([this](size_t) { RunDefinitionOnce(); });
}

void Command::SetHelp(std::vector<std::string> examples, std::string details) {
  examples_ = std::move(examples);
  details_ = std::move(details);
}

Option& Command::AddArgument(const std::string& name, Binding binding, std::string help) {
  return AddOptionalArgument(name, std::move(binding), std::move(help)).MarkAsRequired();
}

Option& Command::AddOptionalArgument(const std::string& name, Binding binding, std::string help) {
  return AddParameter(Option::Kind::kArgument, name, std::move(binding), std::move(help));
}

void Command::AddTrailingCommand(std::vector<std::string>* words) {
  app_->positionals_at_end();
  AddArgument("COMMAND", words, "The program and its arguments, after all options or after --.")
      .MarkAsPath()
      .MarkAsRepeated();
}

Option& Command::AddOption(const std::string& names, const std::string& placeholder,
                           Binding binding, std::string help) {
  Option& option = AddParameter(Option::Kind::kValue, names, std::move(binding), std::move(help));
  option.option_->type_name(" " + placeholder);
  return option;
}

Option& Command::AddFlag(const std::string& names, Binding binding, std::string help) {
  return AddParameter(Option::Kind::kFlag, names, std::move(binding), std::move(help));
}

Option& Command::AddBoolFlag(const std::string& names, Binding binding, std::string help) {
  return AddParameter(Option::Kind::kBoolFlag, names, std::move(binding), std::move(help));
}

void Command::AddOutputOption(std::vector<std::string> formats, std::string help) {
  output_formats_ = std::move(formats);
  AddOption("-o,--output", "", &global_options_->output_format, std::move(help))
      .SetChoices(output_formats_)
      .is_global_ = true;
}

absl::Status Command::Parse(std::vector<std::string> argv,
                            std::vector<std::string>& unmatched_words) {
  const std::string last_word = argv.empty() ? "" : argv.back();
  std::ranges::reverse(argv);  // CLI11 consumes the vector from the back.
  absl::Status status;
  try {
    app_->parse(std::move(argv));
  } catch (const CLI::ArgumentMismatch&) {
    // Only the last element of `argv` can be an option with a missing value.
    status = absl::InvalidArgumentError("option " + QuoteText(last_word) + " requires a value");
  } catch (const CLI::ParseError& error) {
    status = absl::InvalidArgumentError(error.what());
  }
  unmatched_words = app_->remaining(/*recurse=*/true);
  return status;
}

Command& Command::GetSelectedCommand() {
  for (Command& subcommand : subcommands_) {
    if (subcommand.app_->parsed()) return subcommand.GetSelectedCommand();
  }
  return *this;
}

absl::Status Command::ValidateOutputFormat() const {
  if (!global_options_->output_format) return absl::OkStatus();
  if (output_formats_.empty()) return parent_->ValidateOutputFormat();
  return PrefixError("--output", ValidateChoice(output_formats_, *global_options_->output_format));
}

absl::Status Command::Run(Invocation& invocation) const {
  for (const auto& finalizer : finalizers_) ALLOT_RETURN_IF_ERROR(finalizer());
  return handler_(invocation);
}

std::list<Command>& Command::ListSubcommands() {
  for (Command& subcommand : subcommands_) {
    subcommand.RunDefinitionOnce();
    subcommand.ListSubcommands();
  }
  return subcommands_;
}

std::string Command::FormatHelp() {
  std::vector<std::string> examples = examples_;
  for (const Command& subcommand : ListSubcommands()) {
    if (examples_.empty()) examples.push_back(subcommand.examples_.front());
  }
  std::string help =
      HelpFormatter().make_help(app_.get(), GetFullName(), CLI::AppFormatMode::Normal);
  for (const absl::string_view paragraph : absl::StrSplit(details_, '\n', absl::SkipEmpty()))
    absl::StrAppend(&help, WrapText(paragraph, kHelpWidth), "\n\n");
  return absl::StrCat(
      help, "Examples:\n  ", absl::StrJoin(examples, "\n  "),
      parent_ == nullptr
          ? ""
          : "\n\n`allot --help` lists the global options, such as --server and -o json.");
}

std::vector<const Option*> Command::CollectOptions() const {
  std::vector<const Option*> options;
  for (const Command* command = this; command != nullptr; command = command->parent_) {
    for (const Option& option : command->options_) options.push_back(&option);
  }
  return options;
}

const std::string& Command::name() const { return app_->get_name(); }

std::string Command::GetFullName() const {
  return parent_ == nullptr ? name() : absl::StrCat(parent_->GetFullName(), " ", name());
}

Option& Command::AddParameter(Option::Kind kind, const std::string& names, Binding binding,
                              std::string help) {
  Option& option = options_.emplace_back(*app_, kind, names, std::move(binding), std::move(help));
  option.is_global_ = parent_ == nullptr;
  return option;
}

void Command::RunDefinitionOnce() {
  if (const Definition define = std::exchange(define_, nullptr)) define(*this);
}

}  // namespace allot::cli
