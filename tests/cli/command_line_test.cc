#include "allot/client/cli/command_line.h"

#include <wordexp.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/cord.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "allot/client/cli/commands/common_options.h"
#include "allot/client/cli/input/value_parsers.h"
#include "allot/client/cli/output/error_reporting.h"
#include "allot/client/cpp/transport/rpc_attempt.h"
#include "allot/client/frontend/format.h"
#include "allot/core/base/status_macros.h"
#include "allot/tests/support/status_matchers.h"
#include "allot/v1/errors.pb.h"

namespace allot::cli {
namespace {

using ::allot::testing::StatusIs;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

std::vector<std::string> SplitShellWords(const std::string& line) {
  wordexp_t split{};
  EXPECT_EQ(wordexp(line.c_str(), &split, WRDE_NOCMD), 0) << line;
  std::vector<std::string> words(split.we_wordv, split.we_wordv + split.we_wordc);
  wordfree(&split);
  return words;
}

absl::Status ParseShellLine(const std::string& line) {
  return CommandLine().Parse(SplitShellWords(line));
}

auto IsUsageError(const std::string& message_substring) {
  return StatusIs(absl::StatusCode::kInvalidArgument, HasSubstr(message_substring));
}

// The real command tree plus `allot test`, to which a test adds its own options.
struct TestCommandLine {
  TestCommandLine() {
    command_line.root().AddSubcommand("test", "", [](Command&) {});
  }

  Command& GetTestCommand() {
    Command& command = command_line.root().ListSubcommands().back();
    command.SetHandler([](Invocation&) { return absl::OkStatus(); });
    return command;
  }

  absl::Status Parse(const std::string& line) {
    return command_line.Parse(SplitShellWords("test " + line));
  }

  CommandLine command_line;
};

// Parses `line` with the options of `Group`, and returns the result of its BuildMessage().
template <typename Group>
auto ParseOptionGroup(const std::string& line) -> decltype(Group().BuildMessage()) {
  TestCommandLine test;
  Group group;
  group.RegisterOptions(test.GetTestCommand());
  ALLOT_RETURN_IF_ERROR(test.Parse(line));
  return group.BuildMessage();
}

std::vector<Command*> ListRunnableCommands(Command& command) {
  if (command.is_runnable()) return {&command};
  std::vector<Command*> commands;
  for (Command& subcommand : command.ListSubcommands())
    std::ranges::copy(ListRunnableCommands(subcommand), std::back_inserter(commands));
  return commands;
}

TEST(CommandLineTest, AcceptsGlobalOptionsInAnyPosition) {
  for (const char* input : {"-o json --server a:1 agent get n1", "agent -ojson get --server=a:1 n1",
                            "--server b:2 agent get n1 --output json --server a:1"}) {
    CommandLine line;
    ASSERT_OK(line.Parse(SplitShellWords(input)));
    EXPECT_EQ(line.GetSelectedCommand().GetFullName(), "allot agent get");
    EXPECT_EQ(line.global_options().output_format, "json");
    EXPECT_EQ(line.global_options().server, "a:1");
  }
}

TEST(CommandLineTest, OptionOverridesEnvironmentVariable) {
  setenv("ALLOT_TIMEOUT", "soon", /*replace=*/1);
  EXPECT_THAT(ParseShellLine("status"), IsUsageError("ALLOT_TIMEOUT: expected a duration"));
  EXPECT_OK(ParseShellLine("status --timeout 1s"));
  unsetenv("ALLOT_TIMEOUT");
}

TEST(CommandLineTest, PreservesValuesVerbatim) {
  TestCommandLine test;
  Command& command = test.GetTestCommand();
  std::string first;
  std::vector<std::string> remaining;
  std::vector<std::string> ids;
  std::optional<std::string> agent;
  int32_t priority = 0;
  std::optional<bool> revocable;
  std::optional<bool> auto_accept;
  command.AddArgument("FIRST", &first, "");
  command.AddArgument("REMAINING", &remaining, "").MarkAsRepeated();
  command.AddOption("--id", "ID", &ids, "").MarkAsRepeated();
  command.AddOption("--agent", "AGENT", &agent, "");
  command.AddOption("--priority", "N", &priority, "");
  command.AddBoolFlag("--revocable", &revocable, "");
  command.AddBoolFlag("--auto-accept", &auto_accept, "");
  ASSERT_OK(
      test.Parse("status '[a,b]' help --id '[x,y]' --id --id --priority -5 --agent '' "
                 "--revocable=false --auto-accept run -- -z"));
  EXPECT_EQ(first, "status");
  EXPECT_THAT(remaining, ElementsAre("[a,b]", "help", "run", "-z"));
  EXPECT_THAT(ids, ElementsAre("[x,y]", "--id"));
  EXPECT_EQ(priority, -5);
  EXPECT_EQ(agent, "");
  EXPECT_EQ(revocable, false);
  EXPECT_EQ(auto_accept, true);
  EXPECT_FALSE(test.command_line.global_options().help);
}

TEST(CommandLineTest, PassesTrailingCommandThroughUnparsed) {
  for (const std::string separator : {"", " --"}) {
    TestCommandLine test;
    std::string role;
    std::vector<std::string> words;
    test.GetTestCommand().AddOption("--role", "ROLE", &role, "");
    test.GetTestCommand().AddTrailingCommand(&words);
    ASSERT_OK(test.Parse("--role r" + separator + " ls --role '[a,b]' -- -h '' ++ \xff"));
    EXPECT_THAT(words, ElementsAre("ls", "--role", "[a,b]", "--", "-h", "", "++", "\xff"));
  }
}

TEST(CommandLineTest, ReportsUsageErrors) {
  EXPECT_THAT(ParseShellLine("agnet list"), IsUsageError("did you mean 'agent'?"));
  EXPECT_THAT(ParseShellLine("agent lst"),
              IsUsageError("did you mean 'list'? (see `allot agent --help`)"));
  EXPECT_THAT(ParseShellLine("role set a --wieght=2"), IsUsageError("did you mean '--weight'?"));
  EXPECT_THAT(ParseShellLine("agent get"), IsUsageError("AGENT is required"));
  EXPECT_THAT(ParseShellLine("agent get a b"), IsUsageError("unexpected argument 'b'"));
  EXPECT_THAT(ParseShellLine("role set a --weight"), IsUsageError("'--weight' requires a value"));
  EXPECT_THAT(ParseShellLine("role set a --weight 1 --weight 2"), IsUsageError("more than once"));
  EXPECT_THAT(ParseShellLine("demand set f d --count -1"), IsUsageError("an integer"));
  EXPECT_THAT(ParseShellLine("offer get f --wait 5"), IsUsageError("a duration such as"));
  EXPECT_THAT(ParseShellLine("status --timeout inf"), IsUsageError("a duration such as"));
  EXPECT_THAT(ParseShellLine("agent remove a --force=false"), IsUsageError("expected no value"));
  EXPECT_THAT(ParseShellLine("status -o yaml"), IsUsageError("table or json"));
  EXPECT_OK(ParseShellLine("-o yaml export"));
}

TEST(CommandLineTest, EveryNounHasListAndGetAndSuggestsEquivalentVerbs) {
  for (const std::string noun : {"agent", "role", "framework", "demand", "allocation"}) {
    EXPECT_OK(ParseShellLine(noun + " list"));
    EXPECT_OK(ParseShellLine(noun + " get --help"));
  }
  EXPECT_THAT(ParseShellLine("role add r"), IsUsageError("did you mean 'set'?"));
  EXPECT_THAT(ParseShellLine("demand update f d"), IsUsageError("did you mean 'set'?"));
  EXPECT_THAT(ParseShellLine("agent set n"), IsUsageError("did you mean 'add' or 'update'?"));
  EXPECT_THAT(ParseShellLine("role remove r"), IsUsageError("did you mean 'reset'?"));
  EXPECT_THAT(ParseShellLine("allocation remove f a"), IsUsageError("did you mean 'release'?"));
  EXPECT_THAT(ParseShellLine("offer list f"), IsUsageError("did you mean 'get'?"));
}

TEST(CommandLineTest, EveryCommandHasExamplesThatParse) {
  CommandLine all_commands;
  for (Command* command : ListRunnableCommands(all_commands.root())) {
    EXPECT_FALSE(command->examples().empty()) << command->GetFullName();
    for (const std::string& example : command->examples()) {
      const std::string line = example.substr(0, example.find(" > "));
      CommandLine parsed;
      ASSERT_OK(parsed.Parse(SplitShellWords(line.substr(line.find(' '))))) << example;
      EXPECT_EQ(parsed.GetSelectedCommand().GetFullName(), command->GetFullName()) << example;
      EXPECT_THAT(command->FormatHelp(), HasSubstr(example));
    }
  }
}

TEST(CommandLineTest, HelpNamesEveryCommandAndGlobalOption) {
  CommandLine line;
  const std::string help = line.root().FormatHelp();
  for (const Command* command : ListRunnableCommands(line.root()))
    EXPECT_THAT(help, HasSubstr(command->name()));
  for (const Option& option : line.root().options()) EXPECT_THAT(help, HasSubstr(option.name()));
  EXPECT_THAT(help, HasSubstr("[ALLOT_SERVER]"));
}

// Formats a server error about `field` as the command in `line` would.
std::string FormatFieldError(const std::string& line, const std::string& field,
                             const std::string& description) {
  v1::ErrorInfo info;
  (*info.mutable_metadata())["field"] = field;
  (*info.mutable_metadata())["description"] = description;
  absl::Status error = absl::InvalidArgumentError(field + ": " + description);
  error.SetPayload(client::kErrorInfoTypeUrl,
                   absl::Cord(absl::string_view(info.SerializeAsString())));
  CommandLine command_line;
  EXPECT_OK(command_line.Parse(SplitShellWords(line + " --help")));
  return FormatCommandError(error, command_line.GetSelectedCommand());
}

TEST(ErrorReportingTest, ReplacesRequestFieldsWithOptionNames) {
  EXPECT_EQ(FormatFieldError("framework add", "spec.roles[0]", "is empty"), "--role: is empty");
  EXPECT_EQ(FormatFieldError("role set", "roles[0].weight", "is 0"), "--weight: is 0");
  EXPECT_EQ(FormatFieldError("agent get", "agent_id", "is empty"), "AGENT: is empty");
  EXPECT_EQ(FormatFieldError("agent drain", "start_time", "excludes `cancel`"),
            "--at: excludes --cancel");
  EXPECT_EQ(FormatFieldError("agent convert", "operations[0]", "a\n`operations[2]`: b"),
            "operation 1: a\noperation 3: b");
  EXPECT_EQ(FormatFieldError("agent list", "page_size", "is negative"), "page_size: is negative");
}

TEST(ErrorReportingTest, ReplacesFieldsInItemErrorsButNotInLocalErrors) {
  CommandLine line;
  ASSERT_OK(line.Parse({"agent", "drain", "node1"}));
  const Command& command = line.GetSelectedCommand();
  EXPECT_EQ(FormatCommandError(absl::InvalidArgumentError("unknown key `grace`"), command),
            "unknown key `grace`");
  v1::ItemError item_error;
  item_error.set_code(static_cast<int>(absl::StatusCode::kInvalidArgument));
  item_error.set_field("grace");
  item_error.set_message("grace: is negative");
  EXPECT_EQ(FormatCommandError(ConvertItemError(item_error), command), "--grace: is negative");
}

TEST(ConstraintSyntaxTest, ParsesEachTestAndGroup) {
  ASSERT_OK_AND_ASSIGN(const v1::Constraints constraints,
                       ParseOptionGroup<ConstraintOptions>(
                           "--constraint 'model = A10' --constraint 'rack!~r(1|2){1,2}=' "
                           "--or --constraint ssd --constraint '!old' --constraint 'os!=6' "
                           "--constraint 'hostname=~n.*' --constraint 'a==b'"));
  EXPECT_EQ(FormatConstraintGroups(constraints),
            "model=A10 and rack!~r(1|2){1,2}=, or ssd and !old and os!=6 and hostname~n.* and a=b");
  EXPECT_EQ(constraints.groups(0).tests(1).op(), v1::AttributeTest::OP_NOT_MATCHES);
  EXPECT_EQ(constraints.groups(1).tests(0).op(), v1::AttributeTest::OP_EXISTS);
}

TEST(ConstraintSyntaxTest, RejectsConstraintsThatWouldSilentlyMatchNothing) {
  EXPECT_THAT(ParseConstraints({"model=A10,rack=r1"}), IsUsageError("a separate --constraint"));
  EXPECT_THAT(ParseConstraints({"model:A10"}), IsUsageError("NAME=VALUE"));
  EXPECT_THAT(ParseConstraints({"level>=3"}), IsUsageError("expected =, !=, ~ or !~"));
  EXPECT_THAT(ParseConstraints({"!model=A10"}), IsUsageError("NAME!=VALUE"));
  EXPECT_THAT(ParseConstraints({"=A10"}), IsUsageError("attribute"));
}

TEST(AttributeSyntaxTest, ParsesMesosFormat) {
  ASSERT_OK_AND_ASSIGN(
      const Labels attributes,
      ParseAttributes("\xef\xbb\xbfrack:\u00a0r1; level:1.10\r\nkeys:[1-5];url:a:b;\n"));
  EXPECT_THAT(attributes, ElementsAre(Pair("keys", "[1-5]"), Pair("level", "1.10"),
                                      Pair("rack", "r1"), Pair("url", "a:b")));
  EXPECT_THAT(ParseAttributes("rack=r1"), IsUsageError("expected KEY:VALUE"));
  EXPECT_THAT(ParseAttributes("rack:r1;rack:r2"), IsUsageError("more than once"));
}

TEST(OperationSyntaxTest, PreservesCommandLineOrder) {
  ASSERT_OK_AND_ASSIGN(const auto operations,
                       ParseOptionGroup<OperationOptions>(
                           "--unreserve 'cpus(a dynamic):1' --grow-volume 'disk(a)[v:p]:1' "
                           "--by 2G --reserve 'cpus(b dynamic):1'"));
  ASSERT_EQ(operations.size(), 3);
  EXPECT_TRUE(operations[0].has_unreserve());
  EXPECT_EQ(operations[1].grow_volume().amount(), 2048);
  EXPECT_TRUE(operations[2].has_reserve());
  EXPECT_THAT(ParseOptionGroup<OperationOptions>("--by 1"), IsUsageError("must follow"));
  EXPECT_THAT(ParseOptionGroup<OperationOptions>("--grow-volume 'disk(a)[v:p]:1'"),
              IsUsageError("requires --by"));
}

TEST(FormatTest, FormatsHumanReadableAmounts) {
  EXPECT_EQ(frontend::FormatAmount("cpus", 1000.125), "1000.125");
  EXPECT_EQ(frontend::FormatAmount("cpus", 100), "100");
  EXPECT_EQ(frontend::FormatAmount("mem", 0), "0");
  EXPECT_EQ(frontend::FormatAmount("mem", 1000), "1000M");
  EXPECT_EQ(frontend::FormatAmount("mem", 18 * 1024), "18G");
  EXPECT_EQ(frontend::FormatAmount("disk", 1.5 * 1024 * 1024), "1.5T");
  EXPECT_EQ(frontend::FormatBar(0.001, 4) + frontend::FormatBar(0, 4) +
                frontend::FormatBar(0.5, 4) + frontend::FormatBar(3, 4),
            "#.......##..####");
  EXPECT_EQ(frontend::FormatRoundedDuration(absl::Minutes(192)), "3h12m");
}

}  // namespace
}  // namespace allot::cli
