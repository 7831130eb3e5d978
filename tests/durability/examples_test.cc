// Tests the CI runner and autoscaler examples in C++ and Python.

#include <csignal>
#include <filesystem>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "allot/tests/durability/server_group.h"
#include "allot/tests/support/programs.h"

namespace allot::testing {
namespace {

class ExampleTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetServerAddresses(const std::vector<std::string>& servers) {
    options_ = {.environment = {{"ALLOT_SERVER", absl::StrJoin(servers, ",")},
                                {"PYTHONPATH", GetBuildPath("python")},
                                {"PATH", GetBuildPath("bin") + ":/usr/bin:/bin"}},
                .directory = directory_.path()};
  }
  std::unique_ptr<Process> StartExample(const std::string& example,
                                        std::vector<std::string> arguments) {
    if (GetParam() == "Python") {
      arguments.insert(arguments.begin(), {"/usr/bin/python3", "-B",
                                           GetSourcePath("client/examples/" + example + ".py")});
    } else {
      arguments.insert(arguments.begin(), GetProgramPath("allot_" + example));
    }
    return std::make_unique<Process>(arguments, options_);
  }
  std::string RunShell(const std::string& command) {
    return RunProcess({"sh", "-c", command}, options_).out;
  }
  void WaitForShellOutput(const std::string& command, const std::string& expected_output) {
    ASSERT_TRUE(WaitUntil([&] { return RunShell(command) == expected_output; }))
        << command << ": " << RunShell(command);
  }

  TempDir directory_;
  ProcessOptions options_;
};

TEST_P(ExampleTest, CiRunnerCompletesEachCommandOnceDespiteFaults) {
  ServerGroup group({.etcd_member_count = 1, .server_count = 2, .use_proxies = false});
  size_t leader = group.WaitForLeader();
  SetServerAddresses(group.GetAddresses());
  RunShell("allot agent add n1 --resources cpus:2; allot agent add n2 --resources cpus:2");
  // Command N blocks until a file named N / 10 exists, so that every fault occurs while commands
  // are running. The first try of command 0 hangs.
  std::string commands = "test -e hung || { touch hung; sleep 60; exit 1; }; echo 0 >> log\n";
  for (int i = 1; i < 100; ++i) {
    absl::StrAppend(&commands, "timeout 120 sh -c 'until test -e ", i / 10,
                    "; do sleep 0.05; done' && echo ", i, " >> log\n");
  }
  directory_.CreateFile("commands", commands);
  std::unique_ptr<Process> runner = StartExample("ci_runner", {"commands"});
  const auto unblock_batch = [&](int batch) { directory_.CreateFile(absl::StrCat(batch), ""); };
  const auto wait_for_batch = [&](int batch) {
    WaitForShellOutput("wc -l < log", absl::StrCat(10 * (batch + 1), "\n"));
  };

  WaitForShellOutput("ls hung", "hung\n");
  RunShell("allot allocation reclaim ci $(allot allocation list | awk 'NR == 2 {print $2}')");
  unblock_batch(0);
  wait_for_batch(0);
  for (int batch = 1; batch < 10; ++batch) {
    const bool kills_runner = batch % 2 == 1;
    if (batch == 4 || batch == 7) group.server(leader).Kill();
    if (batch == 2) group.server(1 - leader).Kill();
    if (batch == 2) group.server(leader).Kill();
    if (kills_runner) runner->SendSignal(SIGKILL);
    unblock_batch(batch);
    if (batch == 2) group.server(leader).Start();
    if (kills_runner) runner = StartExample("ci_runner", {"commands"});
    wait_for_batch(batch);
    if (batch == 2) group.server(1 - leader).Start();
    if (batch == 4 || batch == 7) group.server(leader).Start();
    leader = group.WaitForLeader();
  }
  ASSERT_EQ(runner->Wait(), 0) << runner->err();
  EXPECT_EQ(runner->out(), "100 of 100 succeeded\n");
  EXPECT_EQ(RunShell("sort -n log"), RunShell("seq 0 99"));
  EXPECT_EQ(RunShell("allot demand runs ci commands | awk '$3 != 1 {print $1, $2, $3}'"),
            "RUN STATE TRIES\n0 succeeded 2\n");

  directory_.CreateFile("commands", RunShell("yes false | head -100"));
  runner = StartExample("ci_runner", {"commands"});
  EXPECT_EQ(runner->Wait(), 1);
  EXPECT_THAT(runner->err(), ::testing::HasSubstr("'commands' has started a run"));
}

TEST_P(ExampleTest, AutoscalerAddsOnlyUsableMachines) {
  TestServer server;
  SetServerAddresses({server.address()});
  RunShell(R"(allot agent add big --resources 'cpus:16;gpus:1' --attribute big=yes
        allot role set capped --limit cpus:12
        for role in capped other; do allot framework add $role --role $role --on-demand; done
        ask() { allot demand set "$@" --auto-accept; }
        ask other large --unit cpus:16 --count 3
        ask other never --unit cpus:64
        ask other gpus --unit gpus:1 --count 2
        ask other picky --unit cpus:1 --constraint big=yes
        ask capped many --unit cpus:2 --count 100)");
  WaitForShellOutput("allot allocation list | grep -c 'large-'", "1\n");
  const std::unique_ptr<Process> scaler = StartExample("autoscaler", {"--cpus", "4"});
  const std::string count_machines_command = "allot agent list | grep -c auto-";
  WaitForShellOutput("allot allocation list capped | grep -c many-", "6\n");
  WaitForShellOutput(count_machines_command, "3\n");

  server.Start();
  RunShell("allot role set capped --limit cpus:16");
  WaitForShellOutput("allot allocation list capped | grep -c many-", "8\n");
  RunShell("allot framework remove capped");
  WaitForShellOutput(count_machines_command, "1\n");
  ASSERT_TRUE(scaler->IsRunning()) << scaler->err();
  directory_.CreateFile("said", scaler->out());
  EXPECT_EQ(RunShell("grep -c added said"), "4\n");
}

INSTANTIATE_TEST_SUITE_P(Languages, ExampleTest, ::testing::Values("Cpp", "Python"),
                         [](const auto& language) { return language.param; });

}  // namespace
}  // namespace allot::testing
