#include "allot/tests/e2e/server_fixture.h"
#include "allot/tests/support/programs.h"

namespace allot::testing {
namespace {

using ::testing::HasSubstr;

using LoadGeneratorTest = ServerFixture;

ProcessResult RunSmallLoad(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(),
                   {GetProgramPath("allot_load"), "--duration=300ms", "--agents=20",
                    "--frameworks=5", "--allocations=40", "--samples=5", "--batch=5"});
  return RunProcess(arguments, {}, 5 * kTestTimeout);
}

TEST_F(LoadGeneratorTest, RunsEveryScenarioToCompletion) {
  const std::vector<std::string> scenarios = {
      "mutations",  "open",    "on-demand", "wake-up",  "interference", "placing", "mixed-queue",
      "gang-queue", "limited", "claims",    "forecast", "scale",        "soak"};
  std::vector<std::string> arguments = scenarios;
  arguments.emplace_back("--json");
  const ProcessResult result = RunSmallLoad(arguments);
  ASSERT_EQ(result.exit_code, 0) << result;
  for (const std::string& scenario : scenarios) {
    EXPECT_THAT(result.out, HasSubstr(R"("scenario": ")" + scenario));
  }
}

TEST_F(LoadGeneratorTest, CleansUpExistingServerAndRejectsOneInUse) {
  StartServer();
  const std::vector<std::string> arguments = {"open", "--server", server().address()};
  EXPECT_EQ(RunSmallLoad(arguments).exit_code, 0);
  EXPECT_EQ(GetCluster().agent_count() + GetCluster().framework_count(), 0);
  AddAgent("real", "cpus:1");
  EXPECT_THAT(RunSmallLoad(arguments).err, HasSubstr("already has agents or frameworks"));
}

}  // namespace
}  // namespace allot::testing
