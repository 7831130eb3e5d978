// Tests `allot run` with real child processes.

#include <unistd.h>

#include <array>
#include <csignal>
#include <fstream>
#include <memory>
#include <sstream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "absl/time/clock.h"

#include "allot/tests/client/client_harness.h"
#include "allot/tests/support/programs.h"

namespace allot::testing {
namespace {

using ::testing::HasSubstr;

// Prints the pids of its supervisor, of itself, and of a daemon in a separate session. The command
// and the daemon ignore SIGTERM.
constexpr char kIgnoreSigtermScript[] =
    "trap '' TERM; daemon=$(setsid sleep 300 >/dev/null & echo $!); "
    "echo $PPID $$ $daemon ready; exec sleep 300";
// Runs until the file `done` exists, and prints a line on SIGTERM.
constexpr char kWaitForDoneFileScript[] =
    "trap 'echo got TERM' TERM; echo ready; until [ -e done ]; do sleep 0.05; done; exit 7";

bool IsAlive(pid_t pid) {
  std::string stat;
  std::getline(std::ifstream(absl::StrCat("/proc/", pid, "/stat")), stat);
  return !stat.empty() && stat.find(") Z ") == std::string::npos;
}

struct ProcessTreePids {
  explicit ProcessTreePids(const Process& run) {
    if (!(std::istringstream(run.out()) >> supervisor >> command >> daemon))
      throw std::runtime_error(run.out());
  }

  bool HaveExited() const { return !IsAlive(command) && !IsAlive(daemon); }

  pid_t supervisor = 0;
  pid_t command = 0;
  pid_t daemon = 0;
};

class AllotRunTest : public ::testing::Test, public ClientHarness {
 protected:
  AllotRunTest() : ClientHarness({.flags = {"--count-items", "gpus"}}) {
    AddAgent("box", "cpus:8;gpus:{0,1,2}");
  }

  std::vector<std::string> BuildCommandLine(const std::vector<std::string>& arguments) {
    std::vector<std::string> command_line = {GetProgramPath("allot"), "run",    "--server",
                                             server().address(),      "--role", "ml"};
    command_line.insert(command_line.end(), arguments.begin(), arguments.end());
    return command_line;
  }

  std::unique_ptr<Process> SpawnRun(const std::string& resources, const std::string& script,
                                    std::vector<std::string> flags = {}) {
    flags.insert(flags.end(),
                 {"--agent", "box", "--resources", resources, "--", "sh", "-c", script});
    return std::make_unique<Process>(BuildCommandLine(flags),
                                     ProcessOptions{.directory = temp_dir_.path()});
  }

  // Blocks until the script prints "ready".
  std::unique_ptr<Process> SpawnRunAndWaitReady(const std::string& script,
                                                std::vector<std::string> flags = {}) {
    auto run = SpawnRun("gpus:2", script, std::move(flags));
    if (!run->WaitForOutput("ready")) throw std::runtime_error(run->err());
    return run;
  }

  void CreateDoneFile() { temp_dir_.CreateFile("done", ""); }
  bool IsFrameworkRemoved() { return GetCluster().framework_count() == 0; }

  void DrainTestAgent(const std::string& extra_fields) {
    ValueOrThrow(client().DrainAgent(ProtoLiteral("agent_id: 'box' " + extra_fields)));
  }

  void ReleaseAsOperator(const client::Client& client) {
    const v1::Allocation allocation = ValueOrThrow(client.ListAllocations({})).allocations().at(0);
    ValueOrThrow(client.Release(
        ProtoLiteral(absl::Substitute("framework_id: '$0' allocations {allocation_id: '$1'}",
                                      allocation.framework_id(), allocation.id()))));
  }

 private:
  TempDir temp_dir_;
};

TEST_F(AllotRunTest, SetsEnvironmentAndPropagatesExitCode) {
  const auto first = SpawnRunAndWaitReady(absl::StrCat(
      "echo \"$ALLOT_FRAMEWORK|$ALLOT_ALLOCATION|$ALLOT_RESOURCES|$CUDA_VISIBLE_DEVICES|\"; ",
      kWaitForDoneFileScript));
  const v1::Allocation allocation = ListAllocations().at(0);
  EXPECT_THAT(first->out(), HasSubstr(absl::StrCat(allocation.framework_id(), "|", allocation.id(),
                                                   "|gpus:{0,1}|0,1|")));

  const std::string print_script = "echo \"[${CUDA_VISIBLE_DEVICES-unset}]\"";
  for (const auto& [resources, expected_output] :
       {std::pair("gpus:1", "[2]\n"), std::pair("cpus:1", "[]\n")}) {
    const auto other = SpawnRun(resources, print_script);
    EXPECT_EQ(other->Wait(), 0);
    EXPECT_EQ(other->out(), expected_output);
  }
  CreateDoneFile();
  EXPECT_EQ(first->Wait(), 7);
  EXPECT_TRUE(IsFrameworkRemoved());
}

TEST_F(AllotRunTest, DetectsLocalAgentAndForwardsStdinAndArguments) {
  const auto command_line = BuildCommandLine(
      {"--resources", "cpus:1", "--", "sh", "-c", "cat; echo \"$@\"", "sh", "--role", "a  b"});
  ProcessResult result = RunProcess(command_line);
  EXPECT_EQ(result.exit_code, 125);
  EXPECT_THAT(result.err, HasSubstr("allot agent add --detect"));

  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  AddAgent("here", "cpus:1", absl::Substitute("hostname: '$0'", host.data()));
  result = RunProcess(command_line, {.input = "in\n"});
  EXPECT_EQ(result.exit_code, 0) << result;
  EXPECT_EQ(result.out, "in\n--role a  b\n");
}

TEST_F(AllotRunTest, ReturnsReservedExitCodesIfCommandNeverRan) {
  const auto get_exit_code = [&](std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"--agent", "box", "--resources"});
    return RunProcess(BuildCommandLine(arguments)).exit_code;
  };
  EXPECT_EQ(get_exit_code({"cpus:x", "true"}), 2);
  EXPECT_EQ(get_exit_code({"cpus:99", "--wait", "0s", "true"}), 125);
  EXPECT_EQ(get_exit_code({"cpus:1", "/"}), 126);
  EXPECT_EQ(get_exit_code({"cpus:1", "/no/such/program"}), 127);
  EXPECT_TRUE(IsFrameworkRemoved());
}

TEST_F(AllotRunTest, WaitsForResourcesAndPrintsReason) {
  const auto first = SpawnRunAndWaitReady(kWaitForDoneFileScript);
  const auto second = SpawnRun("gpus:2", "echo ran");
  const auto interrupted = SpawnRun("gpus:2", "echo ran");
  ASSERT_TRUE(second->WaitForOutput("waiting on box: "));
  EXPECT_THAT(second->err(), HasSubstr("gpus"));

  ASSERT_TRUE(interrupted->WaitForOutput("waiting on box: "));
  interrupted->SendSignal(SIGINT);
  EXPECT_EQ(interrupted->Wait(), 128 + SIGINT);
  EXPECT_EQ(interrupted->out() + second->out(), "");
  EXPECT_EQ(GetCluster().demand_count(), 2);

  CreateDoneFile();
  EXPECT_EQ(second->Wait(), 0);
  EXPECT_EQ(second->out(), "ran\n");
}

TEST_F(AllotRunTest, WarnsAboutInfeasibleRequest) {
  const auto run = SpawnRun("gpu:1", "true", {"--wait", "0s"});
  EXPECT_EQ(run->Wait(), 125);
  EXPECT_THAT(run->err(), HasSubstr("agent 'box' has a total of gpu:0"));
}

TEST_F(AllotRunTest, CommandCanReadTerminal) {
  const std::string command_line =
      absl::StrJoin(BuildCommandLine({"--agent", "box", "--resources", "cpus:1", "sh", "-c",
                                      "read word; echo got $word"}),
                    "' '");
  const ProcessResult result =
      RunProcess({"script", "-qec", "'" + command_line + "'", "/dev/null"}, {.input = "hello\n"});
  EXPECT_EQ(result.exit_code, 0) << result;
  EXPECT_THAT(result.out, HasSubstr("got hello"));
}

TEST_F(AllotRunTest, IsPreemptedForAnotherRolesGuarantee) {
  ValueOrThrow(client().SetRoles(
      ProtoLiteral("roles {name: 'owner' guarantee {text: 'gpus:2'} lend: true}")));
  const auto borrower = SpawnRunAndWaitReady("echo ready; sleep 300");
  const ProcessResult owner =
      RunProcess({GetProgramPath("allot"), "run", "--server", server().address(), "--role", "owner",
                  "--agent", "box", "--resources", "gpus:2", "true"});
  EXPECT_EQ(owner.exit_code, 0) << owner;
  EXPECT_EQ(borrower->Wait(), 128 + SIGTERM);
  EXPECT_THAT(borrower->err(), HasSubstr("below its guarantee"));
}

TEST_F(AllotRunTest, ForwardsSignals) {
  const auto run = SpawnRunAndWaitReady(
      "trap 'echo got USR1' USR1; trap 'echo got HUP' HUP; echo ready; "
      "while :; do sleep 0.05; done");
  run->SendSignal(SIGUSR1);
  EXPECT_TRUE(run->WaitForOutput("got USR1"));
  run->SendSignal(SIGHUP);
  EXPECT_TRUE(run->WaitForOutput("got HUP"));
  run->SendSignal(SIGTERM);
  EXPECT_EQ(run->Wait(), 128 + SIGTERM);
  EXPECT_TRUE(IsFrameworkRemoved());
}

TEST_F(AllotRunTest, TerminatesOrphanedProcesses) {
  const auto run = SpawnRunAndWaitReady(
      "daemon=$(setsid sleep 300 >/dev/null & echo $!); echo $PPID $$ $daemon ready");
  EXPECT_EQ(run->Wait(), 0);
  EXPECT_TRUE(ProcessTreePids(*run).HaveExited());
}

TEST_F(AllotRunTest, NoticeSignalsWrappedProcessAndHonorsGracePeriod) {
  const auto run =
      SpawnRunAndWaitReady(absl::StrCat("sh -c \"", kWaitForDoneFileScript, "\"; echo unreached"));
  DrainTestAgent("grace {seconds: 3600}");
  ASSERT_TRUE(run->WaitForOutput("got TERM"));
  EXPECT_TRUE(run->WaitForOutput("being drained"));
  EXPECT_EQ(ListAllocations().size(), 1);
  CreateDoneFile();
  EXPECT_EQ(run->Wait(), 128 + SIGTERM);
  EXPECT_TRUE(IsFrameworkRemoved());
}

TEST_F(AllotRunTest, KillsAtDeadlineWhileServerIsDown) {
  const auto run = SpawnRunAndWaitReady(kIgnoreSigtermScript);
  const absl::Time start_time = absl::Now();
  DrainTestAgent("grace {seconds: 1}");
  ASSERT_TRUE(run->WaitForOutput("being drained"));
  server().Kill();
  ASSERT_TRUE(WaitUntil([&] { return ProcessTreePids(*run).HaveExited(); }));
  EXPECT_GE(absl::Now() - start_time, absl::Milliseconds(900));
  server().Start();
  EXPECT_EQ(run->Wait(), 128 + SIGKILL);
  EXPECT_TRUE(IsFrameworkRemoved());
}

TEST_F(AllotRunTest, WithdrawnNoticeCancelsKill) {
  const auto run = SpawnRunAndWaitReady(kWaitForDoneFileScript);
  DrainTestAgent("grace {seconds: 4}");
  const absl::Time deadline = absl::Now() + absl::Seconds(4);
  ASSERT_TRUE(run->WaitForOutput("being drained"));
  DrainTestAgent("cancel: true");
  ASSERT_TRUE(run->WaitForOutput("withdrawn"));
  EXPECT_EQ(run->Wait(deadline - absl::Now() + absl::Milliseconds(200)), std::nullopt);
  CreateDoneFile();
  EXPECT_EQ(run->Wait(), 7);
}

TEST_F(AllotRunTest, KillsImmediatelyWhenAllocationIsLost) {
  const auto run = SpawnRunAndWaitReady(kIgnoreSigtermScript);
  ReleaseAsOperator(client());
  EXPECT_EQ(run->Wait(), 128 + SIGKILL);
  EXPECT_THAT(run->err(), HasSubstr("another client released it"));
  EXPECT_TRUE(ProcessTreePids(*run).HaveExited());
  EXPECT_TRUE(IsFrameworkRemoved());
}

TEST_F(AllotRunTest, SurvivesServerRestartWhileRunningOrWaiting) {
  const auto running = SpawnRunAndWaitReady(kWaitForDoneFileScript);
  const auto waiting = SpawnRun("gpus:2", "echo ran");
  ASSERT_TRUE(waiting->WaitForOutput("waiting on box"));
  server().Kill();
  ASSERT_TRUE(running->WaitForOutput("; retrying"));
  server().Start();
  ASSERT_TRUE(running->WaitForOutput("connected to the server"));
  CreateDoneFile();
  EXPECT_EQ(running->Wait(), 7);
  EXPECT_EQ(running->out(), "ready\n");
  EXPECT_EQ(waiting->Wait(), 0);
  EXPECT_TRUE(IsFrameworkRemoved());
}

TEST_F(AllotRunTest, SurvivesOutageLongerThanReleaseAfter) {
  const auto run = SpawnRunAndWaitReady(kWaitForDoneFileScript, {"--release-after", "3s"});
  server().Kill();
  EXPECT_EQ(run->Wait(absl::Seconds(4)), std::nullopt);
  server().Start();
  ASSERT_TRUE(run->WaitForOutput("connected to the server"));
  CreateDoneFile();
  EXPECT_EQ(run->Wait(), 7);
}

TEST_F(AllotRunTest, DetectsAllocationLostWhileDisconnected) {
  const auto run = SpawnRunAndWaitReady(kIgnoreSigtermScript);
  server().Stop();
  {
    const TestServer temporary_server({.data_dir = server().data_dir()});
    ReleaseAsOperator(MakeClient({temporary_server.address()}));
  }
  server().Start();
  EXPECT_EQ(run->Wait(), 128 + SIGKILL);
  EXPECT_THAT(run->err(), HasSubstr("no longer exists on the server"));
}

TEST_F(AllotRunTest, SupervisorKillsCommandAndReleasesIfParentIsKilled) {
  const auto run = SpawnRunAndWaitReady(kIgnoreSigtermScript, {"--release-after", "1h"});
  run->SendSignal(SIGKILL);
  ASSERT_TRUE(WaitUntil([&] { return IsFrameworkRemoved(); }));
  EXPECT_TRUE(ProcessTreePids(*run).HaveExited());
}

TEST_F(AllotRunTest, ServerReleasesAfterKeepAliveTimeout) {
  const auto run = SpawnRunAndWaitReady(kIgnoreSigtermScript, {"--release-after", "2s"});
  const ProcessTreePids pids(*run);
  server().Kill();
  run->SendSignal(SIGKILL);
  ASSERT_TRUE(WaitUntil([&] { return pids.HaveExited() && !IsAlive(pids.supervisor); }));
  server().Start();
  EXPECT_TRUE(WaitUntil([&] { return IsFrameworkRemoved(); }));
}

TEST_F(AllotRunTest, KillsCommandIfSupervisorIsKilled) {
  const auto run = SpawnRunAndWaitReady(kIgnoreSigtermScript);
  const ProcessTreePids pids(*run);
  ASSERT_GT(pids.supervisor, 1);
  kill(pids.supervisor, SIGKILL);
  EXPECT_EQ(run->Wait(), 128 + SIGKILL);
  EXPECT_TRUE(pids.HaveExited());
  EXPECT_TRUE(IsFrameworkRemoved());
}

TEST_F(AllotRunTest, SendsCustomSignalToCommandOnlyAndReportsReclaim) {
  const auto run = SpawnRunAndWaitReady(
      "trap 'kill -0 $! && echo saved; exit 0' HUP; sleep 300 & echo ready; wait",
      {"--signal", "HUP"});
  DrainTestAgent("");
  EXPECT_EQ(run->Wait(), 0);
  EXPECT_THAT(run->out(), HasSubstr("saved"));
  EXPECT_THAT(run->err(), HasSubstr("received a reclaim notice (the agent is being drained)"));
  EXPECT_EQ(SpawnRun("cpus:1", "true", {"--signal", "NONE"})->Wait(), 2);
}

TEST_F(AllotRunTest, SigintTerminatesEnclosingShellLoop) {
  const std::string command_line =
      absl::StrJoin(BuildCommandLine({"--agent", "box", "--resources", "cpus:1", "sh", "-c",
                                      "echo ready; exec sleep 300"}),
                    "' '");
  const Process loop({"bash", "-c", "for i in 1 2; do '" + command_line + "'; done"});
  ASSERT_TRUE(loop.WaitForOutput("ready"));
  kill(-loop.pid(), SIGINT);
  EXPECT_EQ(loop.Wait(), 128 + SIGINT);
  EXPECT_TRUE(IsFrameworkRemoved());
}

TEST_F(AllotRunTest, DeliversProcessGroupSignalOnce) {
  // Uses Python, because a shell would run one trap for two signals that arrive close together.
  const auto run = SpawnRun("cpus:1", R"(exec python3 -c '
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1, signal.SIGUSR2})
print("ready", flush=True)
while signal.sigwait({signal.SIGUSR1, signal.SIGUSR2}) == signal.SIGUSR1: print("got", flush=True)')");
  ASSERT_TRUE(run->WaitForOutput("ready"));
  run->SendSignal(SIGSTOP);
  kill(-run->pid(), SIGUSR1);
  ASSERT_TRUE(run->WaitForOutput("got"));
  run->SendSignal(SIGUSR2);
  run->SendSignal(SIGCONT);
  EXPECT_EQ(run->Wait(), 0);
  EXPECT_EQ(run->out(), "ready\ngot\n");
}

TEST_F(AllotRunTest, SendsKeepAlivesAndExpiresWhenStopped) {
  const auto run = SpawnRunAndWaitReady(kWaitForDoneFileScript, {"--release-after", "2s"});
  EXPECT_TRUE(WaitUntil([&] {
    return server().GetMetric(R"(allot_rpc_duration_seconds_count{method="KeepAlive"})") > 5;
  }));
  EXPECT_FALSE(IsFrameworkRemoved());
  run->SendSignal(SIGSTOP);
  EXPECT_TRUE(WaitUntil([&] { return IsFrameworkRemoved(); }));
  run->SendSignal(SIGCONT);
  EXPECT_EQ(run->Wait(), 128 + SIGKILL);
}

TEST_F(AllotRunTest, DefaultsCudaDeviceOrderToPciBusId) {
  const auto get_device_order = [&](const std::string& setting) {
    std::vector<std::string> command_line = BuildCommandLine(
        {"--agent", "box", "--resources", "gpus:1", "printenv", "CUDA_DEVICE_ORDER"});
    command_line.insert(command_line.begin(), {"env", setting});
    return RunProcess(command_line).out;
  };
  EXPECT_EQ(get_device_order("--unset=CUDA_DEVICE_ORDER"), "PCI_BUS_ID\n");
  EXPECT_EQ(get_device_order("CUDA_DEVICE_ORDER=FASTEST_FIRST"), "FASTEST_FIRST\n");
}

TEST_F(AllotRunTest, WaitFlagRetriesUntilServerStarts) {
  server().Stop();
  const auto long_wait_run = SpawnRun("cpus:1", "true", {"--wait", "1h"});
  EXPECT_EQ(SpawnRun("cpus:1", "true")->Wait(), 125);
  EXPECT_EQ(SpawnRun("cpus:1", "true", {"--wait", "1s"})->Wait(), 125);
  server().Start();
  EXPECT_EQ(long_wait_run->Wait(), 0);
}

TEST_F(AllotRunTest, DefaultsToCallersOnlyRole) {
  const std::vector<std::string> command_line = {GetProgramPath("allot"), "run",     "--server",
                                                 server().address(),      "--agent", "box",
                                                 "--resources",           "cpus:1",  "true"};
  EXPECT_EQ(RunProcess(command_line).exit_code, 2);
  const TempDir temp_dir;
  const std::string digest = RunProcess({"sha256sum"}, {.input = "secret"}).out.substr(0, 64);
  server().options().flags.push_back(
      "--access-file=" +
      temp_dir.CreateFile(
          "access.yaml",
          "principals: [{name: a, scheduler: {roles: ml}, token_sha256: '" + digest + "'}]"));
  server().Restart();
  const ProcessResult result =
      RunProcess(command_line, {.environment = {{"ALLOT_TOKEN", "secret"}}});
  EXPECT_EQ(result.exit_code, 0) << result;
}

}  // namespace
}  // namespace allot::testing
