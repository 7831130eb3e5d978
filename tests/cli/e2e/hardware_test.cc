#include <string>

#include "allot/tests/cli/e2e/shell.h"

namespace allot::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class HardwareTest : public ::testing::Test {
 protected:
  TestServer server_{{.flags = {"--topology", "pod,rack", "--count-by", "gpus=model"}}};
  Shell shell_{server_.address()};
};

TEST_F(HardwareTest, MultiPartGangStaysInOneRackAndSurvivesRestart) {
  shell_.Run(
      "for n in p1 p2 p3 q1 q2; do allot agent add $n --resources 'cpus:8;gpus[DEVICES]:2' "
      "--attribute pod=${n:0:1} --attribute rack=r --attribute model=A100; done; "
      "allot framework add ml --role ml --on-demand");
  shell_.Run(
      "allot demand set ml train --part head=1:cpus:4 --part workers=2-4:gpus/A100:2 --within rack "
      "--part-constraint head:hostname!=p1 --auto-accept");
  shell_.WaitForOutput("allot allocation list", "workers/2");
  server_.Restart();
  EXPECT_EQ(shell_.Run("allot allocation list | awk 'NR > 1 { print $5, $8 }'"),
            "p/r head/0\np/r workers/0\np/r workers/1\np/r workers/2\n");
  EXPECT_THAT(shell_.Run("allot demand set ml train --priority 1; allot demand get ml train"),
              AllOf(HasSubstr("head=1:cpus:4 workers=2-4:gpus/A100:2"), HasSubstr("head: hostname"),
                    HasSubstr("Within: rack")));
  EXPECT_EQ(
      server_.GetMetric(
          R"(allot_role_resources{role="ml",resource="gpus/A100",state="consumed",revocable="false"})"),
      6);
  EXPECT_THAT(
      shell_.TryRun("allot demand set ml x --unit cpus:1 --within row"),
      FailsWith(2, "--within: 'row' is not a topology level; the levels are pod, rack and agent"));
  EXPECT_THAT(shell_.TryRun("allot demand set ml x --part gpus:8"),
              FailsWith(2, "NAME=COUNT:UNIT"));
  EXPECT_THAT(shell_.TryRun("allot demand set ml x --part w=4-2:gpus:8"),
              FailsWith(2, "ascending range"));
  EXPECT_THAT(shell_.TryRun("allot demand set ml x --unit 'gpus[DEVICES]:2'"),
              FailsWith(2, "specify a plain amount"));
}

TEST_F(HardwareTest, RunExportsDeviceAndShare) {
  shell_.Run("allot agent add n --resources 'gpus[DEVICES]:2' --attribute model=T4");
  const std::string run = "allot run --role r --agent n --resources ";
  const std::string print_environment = " -- printenv CUDA_VISIBLE_DEVICES ALLOT_GPU_SHARE";
  EXPECT_EQ(shell_.Run(run + "gpus/T4:0.6 -- " + run + "gpus:0.6" + print_environment), "1\n0.6\n");
  EXPECT_EQ(shell_.Run(run + "gpus:2" + print_environment), "0,1\n1\n");
}

TEST_F(HardwareTest, DocumentedStepsConvertItemsToDevices) {
  const auto run_for_each_agent = [&](const std::string& line) {
    shell_.Run("set -e; for n in n1 n2; do " + line + "; done");
  };
  run_for_each_agent("allot agent add $n --resources 'cpus:8;gpus:{0,1}' --attribute model=T4");
  run_for_each_agent("allot agent drain $n --wait 15m; allot agent update $n --resources 'cpus:8'");
  run_for_each_agent(
      "allot agent update $n --resources 'cpus:8;gpus[DEVICES]:2'; allot agent drain $n --cancel");
  EXPECT_EQ(shell_.Run("allot run --role r --agent n2 --resources gpus/T4:0.5 -- printenv "
                       "ALLOT_GPU_SHARE"),
            "0.5\n");
}

TEST(SimulateCommandTest, ReportsFractionOfSingleRackGangs) {
  const Shell shell("127.0.0.1:1");
  shell.directory().CreateFile("jobs.csv", "submit,run,gpus\n0,9,2\n10,9,3\n");
  shell.directory().CreateFile("c.yaml",
                               "agents:\n- {id: a, resources: 'gpus:1', attributes: {rack: x}}\n"
                               "- {id: b, resources: 'gpus:1', attributes: {rack: y}}\n"
                               "- {id: c, resources: 'gpus:1', attributes: {rack: x}}\n");
  EXPECT_THAT(
      shell.Run("allot simulate jobs.csv -f c.yaml --topology rack --versus prefer-within=rack"),
      HasSubstr("Gangs in one rack, of those that could be 0.0% of 1 100.0% of 1"));
  EXPECT_THAT(shell.TryRun("allot simulate jobs.csv -f c.yaml --topology rak"),
              FailsWith(0, "level 'rak' is not an attribute of any machine"));
}

}  // namespace
}  // namespace allot::testing
