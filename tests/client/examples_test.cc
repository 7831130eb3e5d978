#include <algorithm>
#include <csignal>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"

#include "allot/client/examples/place_tasks/audit.h"
#include "allot/client/examples/place_tasks/tasks.h"
#include "allot/core/resources/notation.h"
#include "allot/tests/client/client_harness.h"
#include "allot/tests/support/programs.h"

namespace allot::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

std::vector<std::string> BuildExampleCommand(const ClientHarness& harness,
                                             const std::string& program,
                                             std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(),
                   {GetProgramPath(program), "--server", harness.server().address()});
  return arguments;
}

std::vector<std::string> BuildLauncherCommand(const ClientHarness& harness, const std::string& role,
                                              std::vector<std::string> flags) {
  flags.insert(flags.end(), {"--framework", role, "--role", role, "--executor", "cpus:1;ports:1"});
  return BuildExampleCommand(harness, "allot_executor_launcher", flags);
}

TEST(ExecutorLauncherTest, AppliesCriteriaReportsDeclinesAndExitsCleanly) {
  ClientHarness harness;
  harness.AddAgent("good", "cpus:8;ports:[1-9]", "attributes {key: 'rack' value: 'r1'}");
  harness.AddAgent("bad", "cpus:8;ports:[1-9]", "attributes {key: 'rack' value: 'r2'}");
  const Process launcher(
      BuildLauncherCommand(harness, "eng", {"--attribute", "rack=r1", "--max-cpus", "3"}));
  ASSERT_TRUE(launcher.WaitForOutput("declined good: would exceed the limit")) << launcher.err();
  ASSERT_TRUE(launcher.WaitForOutput("declined bad: needs rack = r1"));

  const auto allocations = harness.ListAllocations();
  EXPECT_EQ(allocations.size(), 3);
  for (const v1::Allocation& allocation : allocations) EXPECT_EQ(allocation.agent_id(), "good");
  EXPECT_THAT(ValueOrThrow(harness.client().Explain(ProtoLiteral("role: 'eng'"))).DebugString(),
              HasSubstr("would exceed the limit of 3 cpus"));

  launcher.SendSignal(SIGTERM);
  EXPECT_EQ(launcher.Wait(), 0) << launcher.err();
  EXPECT_EQ(harness.GetCluster().framework_count(), 0);
}

TEST(ExecutorLauncherTest, EnforcesLimitAcrossRestartsAndLeavesDrainedAgent) {
  ClientHarness harness;
  harness.AddAgent("a1", "cpus:8;ports:[1-9]");
  const auto command = BuildLauncherCommand(harness, "eng", {"--max-executors", "2"});
  const Process first(command);
  ASSERT_TRUE(first.WaitForOutput("is reached")) << first.err();

  const Process second(command);
  EXPECT_EQ(first.Wait(), 1);
  ASSERT_TRUE(second.WaitForOutput("is reached")) << second.err();
  harness.server().Start();
  harness.AddAgent("a2", "cpus:8;ports:[1-9]");
  ASSERT_TRUE(second.WaitForOutput("declined a2")) << second.err();
  EXPECT_THAT(second.out(), ::testing::Not(HasSubstr("launched")));

  ASSERT_OK(harness.client().DrainAgent(ProtoLiteral("agent_id: 'a1'")));
  EXPECT_TRUE(WaitUntil([&] {
    const auto allocations = harness.ListAllocations();
    return allocations.size() == 2 && allocations[0].agent_id() == "a2" &&
           allocations[1].agent_id() == "a2";
  })) << second.out();
}

TEST(ExecutorLauncherTest, ConvergesToWeightedShares) {
  ClientHarness harness;
  ASSERT_OK(harness.client().SetRoles(ProtoLiteral("roles {name: 'heavy' weight: 3}")));
  const Process light(BuildLauncherCommand(harness, "light", {}));
  const Process heavy(BuildLauncherCommand(harness, "heavy", {}));
  ASSERT_TRUE(WaitUntil([&] {
    const auto frameworks = ValueOrThrow(harness.client().ListFrameworks({})).frameworks();
    return std::ranges::count_if(frameworks, &v1::Framework::listening) == 2;
  }));
  harness.AddAgent("a1", "cpus:8;ports:[1-9]");
  ASSERT_TRUE(WaitUntil([&] { return harness.ListAllocations().size() == 8; }));
  EXPECT_EQ(std::ranges::count(harness.ListAllocations(), "heavy", &v1::Allocation::role), 6);
}

// Each role has 4 tasks of half a GPU, and one task that fits on no agent.
std::string MakeTaskFileContent() {
  std::string lines;
  for (int i = 0; i < 10; ++i) {
    absl::SubstituteAndAppend(&lines, R"({"id": "t$0", "role": "$1", "resources": "$2"})", i,
                              i % 2 == 0 ? "even" : "odd", i < 2 ? "cpus:99" : "cpus:1;gpus:0.5");
    lines += "\n";
  }
  return lines;
}

TEST(PlaceTasksTest, PlacesFittingTasksViaOffersOrDemands) {
  ClientHarness harness;
  for (const char* id : {"a1", "a2", "a3"}) harness.AddAgent(id, "cpus:4;gpus:1");
  const TempDir temp_dir;
  const std::string file = temp_dir.CreateFile("tasks.jsonl", MakeTaskFileContent());
  for (const char* flag : {"--framework=offers", "--demands"}) {
    const ProcessResult result =
        RunProcess(BuildExampleCommand(harness, "allot_place_tasks", {file, flag}));
    EXPECT_EQ(result.exit_code, 0) << result;
    EXPECT_THAT(result.out, ContainsRegex("all +6 +10 +6 +3 "));
    EXPECT_THAT(result.out, HasSubstr("Checked 6 allocations on 3 agents"));
    EXPECT_EQ(harness.GetCluster().framework_count(), 0);
  }

  const auto keep_command = BuildExampleCommand(harness, "allot_place_tasks", {file, "--keep"});
  EXPECT_EQ(RunProcess(keep_command).exit_code, 0);
  EXPECT_THAT(RunProcess(BuildExampleCommand(harness, "allot_place_tasks", {file})).err,
              HasSubstr("exists"));
  EXPECT_EQ(harness.ListAllocations().size(), 6);
  EXPECT_EQ(harness.GetCluster().offer_count(), 0);
}

TEST(PlaceTasksTest, ParsesTaskFileAndReportsInvalidLine) {
  const TempDir temp_dir;
  const auto read_tasks = [&](const std::string& text) {
    return examples::ReadTasks(temp_dir.CreateFile("f", text));
  };
  const std::string valid_line = R"({"id": "t", "role": "a", "resources": "mem:1G", "note": 1})";
  EXPECT_EQ(ToString(ValueOrThrow(read_tasks("\uFEFF" + valid_line + "\r\n\r\n")).at(0).resources),
            "mem:1024");
  for (const auto& [line, expected_message] : std::vector<std::pair<std::string, std::string>>{
           {valid_line, "duplicate task id"},
           {"{", "JSON"},
           {R"({"id": "u", "role": "a"})", "\"resources\" is required"},
           {R"({"id": "u", "role": "a", "resources": "ports:[1-2]"})", "scalar amounts"}}) {
    EXPECT_THAT(read_tasks(absl::StrCat(valid_line, "\n", line)).status().ToString(),
                ::testing::AllOf(HasSubstr("f:2: "), HasSubstr(expected_message)));
  }
}

TEST(PlaceTasksTest, VerificationDetectsEachErrorKind) {
  const Resources cpu = ValueOrThrow(ParseResources("cpus:1"));
  const examples::Task first_task{"1", "a", cpu};
  const examples::Task second_task{"2", "a", cpu};
  const auto make_allocation = [](const std::string& id,
                                  const std::string& resources) -> v1::Allocation {
    return ProtoLiteral(absl::Substitute(
        "id: '$0' framework_id: 'f' agent_id: 'a' resources {text: '$1'}", id, resources));
  };
  const auto verify_allocations = [&](const examples::Task& second,
                                      const std::vector<v1::Allocation>& allocations) {
    const v1::Agent agent = ProtoLiteral("id: 'a' total {text: 'cpus:1.5'}");
    return examples::VerifyPlacements({{"f", {{"x", &first_task}, {"y", &second}}}}, allocations,
                                      {agent})
        .ToString();
  };
  const v1::Allocation first = make_allocation("x", "cpus:1");
  EXPECT_THAT(verify_allocations(second_task, {first, make_allocation("y", "cpus:1")}),
              HasSubstr("allocated twice"));
  EXPECT_THAT(verify_allocations(first_task, {first, make_allocation("y", "cpus:1")}),
              HasSubstr("is a duplicate"));
  EXPECT_THAT(verify_allocations(second_task, {first, make_allocation("y", "cpus:0.5")}),
              HasSubstr("differs"));
  EXPECT_THAT(verify_allocations(second_task, {first, make_allocation("z", "cpus:1")}),
              HasSubstr("unknown"));
  EXPECT_THAT(verify_allocations(second_task, {first}), HasSubstr("does not exist"));
}

TEST(PythonSchedulerTest, PlacesTasksUsingGeneratedStubs) {
  const TempDir stubs;
  std::vector<std::string> protoc = {
      "protoc", "-I" + GetSourcePath("protos"), "--python_out=" + stubs.path(),
      "--grpc_python_out=" + stubs.path(),
      "--plugin=protoc-gen-grpc_python=" + GetToolPath("grpc_python_plugin")};
  for (const auto& file : std::filesystem::directory_iterator(GetSourcePath("protos/allot/v1"))) {
    if (file.path().extension() == ".proto") protoc.push_back(file.path());
  }
  const ProcessResult protoc_result = RunProcess(protoc);
  ASSERT_EQ(protoc_result.exit_code, 0) << protoc_result;

  ClientHarness harness;
  harness.AddAgent("small", "cpus:4;mem:512");
  harness.AddAgent("large", "cpus:4;mem:4G");
  // The second run adopts the tasks of the first, and adds one.
  for (const size_t task_count : {2, 3}) {
    const ProcessResult result =
        RunProcess({"/usr/bin/python3", GetSourcePath("client/examples/scheduler.py"), "--server",
                    harness.server().address(), "--tasks", absl::StrCat(task_count)},
                   {.environment = {{"PYTHONPATH", stubs.path()}}});
    EXPECT_EQ(result.exit_code, 0) << result;
    EXPECT_THAT(result.out, HasSubstr(absl::StrCat("task-", task_count - 1, " runs on large")));
    EXPECT_EQ(harness.ListAllocations().size(), task_count);
    EXPECT_EQ(harness.GetCluster().offer_count(), 0);
  }
}

}  // namespace
}  // namespace allot::testing
