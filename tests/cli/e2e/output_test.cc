#include <string>
#include <utility>
#include <vector>

#include "google/protobuf/struct.pb.h"

#include "allot/tests/cli/e2e/shell.h"
#include "allot/v1/agents.pb.h"

namespace allot::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

// Returns a shell for commands that need no server. Port 0 accepts no connections.
Shell MakeOfflineShell() { return Shell("127.0.0.1:0"); }

TEST_F(CliTest, StatusShowsTotalsAndTheRoleTree) {
  shell_.Run("allot framework add spark --role eng/batch; allot role set ml --guarantee gpus:8");
  shell_.Run(
      "allot agent add n --resources 'cpus:24;cpus{REV}:1;mem:8G' --adopt "
      "'spark,t=cpus:12;mem:1G'");
  shell_.Run("allot role set eng --weight 2 --limit cpus:20");
  EXPECT_THAT(
      shell_.Run("allot status"),
      AllOf(HasSubstr("store sqlite"),
            HasSubstr("\n1 agent, 1 framework, 0 offers, 1 allocation\n"),
            HasSubstr("\ncpus 24 12 #####..... 0 12 - -\ngpus 0 0 .......... 0 0 8 8\n"
                      "mem 8G 1G #......... 0 7G - -\ncpus (revocable) 1 0 .......... 0 1 - -\n"),
            HasSubstr("\neng 2 48.0% #####..... cpus:12;mem:1G - - cpus:20\n eng/batch 1 48.0% "),
            HasSubstr("\nml 1 0.0% .......... - gpus:8 gpus:8 -\n")));
  EXPECT_THAT(shell_.Run("allot status --role eng"), Not(HasSubstr("\nml ")));

  const auto json = shell_.RunAndParse<google::protobuf::Struct>("allot status").fields();
  const auto& total =
      json.at("cluster").struct_value().fields().at("total").struct_value().fields();
  EXPECT_EQ(total.at("regular").struct_value().fields().at("cpus").number_value(), 24);
  EXPECT_EQ(total.at("revocable").struct_value().fields().at("cpus").number_value(), 1);
  EXPECT_EQ(json.at("roles").list_value().values_size(), 3);
}

TEST_F(CliTest, StatusWatchSurvivesServerRestart) {
  const auto watch = shell_.StartProcess("allot status --watch --interval 100ms");
  ASSERT_TRUE(watch->WaitForOutput("0 agents"));
  server_.Restart();
  shell_.Run("allot agent add n --resources cpus:1");
  EXPECT_TRUE(watch->WaitForOutput("1 agent,"));
  EXPECT_THAT(watch->out(), Not(HasSubstr("\033")));
}

TEST_F(CliTest, UsesColorOnlyOnTerminal) {
  EXPECT_THAT(shell_.RunOnTerminal("allot status"), HasSubstr("\033[1mallotd "));
  EXPECT_THAT(shell_.RunOnTerminal("NO_COLOR=1 allot status"),
              AllOf(StartsWith("allotd "), Not(HasSubstr("\033"))));
  EXPECT_THAT(shell_.Run("allot status"), Not(HasSubstr("\033")));
  EXPECT_THAT(shell_.RunOnTerminal("allot backup -"), HasSubstr("cannot write a binary backup"));
}

TEST_F(CliTest, AlignsWideCharactersAndPreservesThemInJson) {
  shell_.Run(
      "allot agent add 東京タワー --resources cpus:1; allot agent add münchen --resources cpus:1");
  EXPECT_THAT(shell_.TryRun("allot agent list").out,
              AllOf(HasSubstr("\n東京タワー  active"), HasSubstr("\nmünchen     active")));
  EXPECT_EQ(shell_.RunAndParse<v1::GetAgentResponse>("allot agent get 東京タワー").agent().id(),
            "東京タワー");
}

TEST_F(CliTest, EscapesControlCodes) {
  shell_.directory().CreateFile("c.yaml", "\"\\e[2J\": 1\n");
  for (const std::string line :
       {"agent get $'\\e[2J'", "agent add n --resources $'\\e[2J'", "$'\\e[2J'",
        "status $'--\\e[2J'", "apply -f $'\\e[2J'", "apply -f c.yaml",
        "import mesos - <<< $'\\e[2J'", "status --timeout $'\\e[2J'", "agent get $'\\xff\\x9b2J'",
        "role set $'\\xc2\\x9b2J' --weight 2"}) {
    const ProcessResult result = shell_.TryRun("allot " + line);
    EXPECT_THAT(result, FailsWith(2, "\\x")) << line;
    EXPECT_EQ((result.out + result.err).find_first_of("\033\x9b"), std::string::npos) << line;
  }
}

TEST_F(CliTest, ErrorsSuggestNextStep) {
  EXPECT_THAT(shell_.TryRun("allot agent get n"), FailsWith(3, "`allot agent list`"));
  EXPECT_THAT(shell_.TryRun("allot offer get f"), FailsWith(3, "`allot framework list`"));
  shell_.Run("allot framework add f --role r");
  EXPECT_THAT(shell_.TryRun("allot framework add f --role other"), FailsWith(1, "use `update`"));
  EXPECT_THAT(shell_.TryRun("allot allocation get f t"), FailsWith(3, "`allot allocation list`"));
  EXPECT_THAT(shell_.TryRun("allot agent add n --resources cpus=4"),
              FailsWith(2, "--resources: in 'cpus=4'"));
  EXPECT_THAT(shell_.TryRun("allot export > /dev/full"),
              FailsWith(1, "cannot write to standard output"));
}

TEST_F(CliTest, ErrorsNameCliOptionsInsteadOfApiFields) {
  shell_.Run(R"(allot framework add f --role a --role b --on-demand
                allot agent add n --resources 'cpus:4;disk(a dynamic)[v:p]:1' --adopt f,t,a=cpus:3)");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"agent update n --resources cpus:1", "error: --resources: "},
      {"agent add n --resources cpus:1", "a new --boot-id"},
      {"agent add m --resources cpus:1 --boot-id $(printf %0300d 1)", "error: --boot-id: "},
      {"agent add m --resources cpus:1 --adopt f,u,a=cpus:2", "error: --adopt: "},
      {"agent get ''", "error: AGENT: "},
      {"agent remove n", "use --force"},
      {"agent convert n --reserve 'cpus(a dynamic):9'", "error: operation 1: "},
      {"framework add g --role 'a b'", "error: --role: "},
      {"role set 'a b' --weight 2", "error: ROLE: "},
      {"role set a --weight 0", "error: role 'a': weight"},
      {"role set a --weight nan", "error: --weight: expected a finite number"},
      {"demand set f d --unit cpus:1", "error: --role: "},
      {"demand set f d --role a --unit cpus:1 --count 1 --gang-size 2", "error: --count: "},
      {"allocation update f t --give-back cpus:3", "error: --give-back: "},
      {"offer accept f nonsense --id u", "error: OFFER: "},
      {"offer accept f 1-1 --id ''", "error: --id: "},
      {"apply -f prune.yaml", "error: prune.yaml: No such file"},
      {"import mesos hostnames", "error: hostnames: No such file"},
      {"offer decline f nonsense", "error: offer nonsense: OFFER: "},
      {"apply -f <(echo 'agents: [{id: n, resources: {cpus: 1}}]')", "agent 'n': resources: "}};
  for (const auto& [line, message] : cases) {
    EXPECT_THAT(shell_.TryRun("allot " + line).err, HasSubstr(message)) << line;
  }
}

TEST_F(CliTest, WarnsOfRangeLikeItemAndIneffectiveQuota) {
  for (const char* line :
       {"agent add n --resources 'gpus:{0-3}'", "agent update n --resources 'gpus:{0-3}'",
        "apply -f <(echo 'agents: [{id: m, resources: \"gpus:{0-3}\"}]')"}) {
    EXPECT_THAT(shell_.TryRun(std::string("allot ") + line),
                FailsWith(0, "a single item named '0-3'"));
  }
  shell_.Run("allot role set r --limit gpus:1");
  EXPECT_THAT(shell_.Run("allot status"),
              HasSubstr("Warning: quota on resource 'gpus' has no effect"));
}

TEST(CliOfflineTest, PrintsHelpAndVersion) {
  const Shell shell = MakeOfflineShell();
  EXPECT_THAT(shell.Run("allot --version"),
              ::testing::MatchesRegex("allot [0-9]+\\.[0-9]+\\.[0-9]+\n"));
  for (const std::string line :
       {"--help", "agent -h", "help offer accept", "offer accept --help"}) {
    EXPECT_THAT(shell.Run("allot " + line), HasSubstr("\nExamples:\n allot ")) << line;
  }
  EXPECT_THAT(shell.TryRun("allot agent"), FailsWith(2, "a subcommand is required"));
}

TEST(CliOfflineTest, CompletesInBash) {
  const Shell shell = MakeOfflineShell();
  const auto get_completions = [&](const std::string& arguments) {
    return shell.Run(
        "source <(allot completion bash); compopt() { echo -n files; }; COMP_WORDS=(allot " +
        arguments +
        "); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _allot; echo -n \"${COMPREPLY[*]}\"");
  };
  EXPECT_EQ(get_completions("a"), "apply agent allocation");
  EXPECT_EQ(get_completions("--server host : 1 role ''"), "set list get reset");
  EXPECT_EQ(get_completions("role set status --l"), "--limit --lend");
  EXPECT_EQ(get_completions("demand set f d --placement ''"), "pack spread");
  EXPECT_EQ(get_completions("status -o j"), "json");
  EXPECT_EQ(get_completions("apply -f c"), "files");
  EXPECT_THAT(shell.Run("allot completion zsh"), StartsWith("#compdef allot\n"));
}

}  // namespace
}  // namespace allot::testing
