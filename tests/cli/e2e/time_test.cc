#include <string>

#include "allot/tests/cli/e2e/shell.h"
#include "allot/tests/support/wait.h"

namespace allot::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

TEST_F(CliTest, BackfillsAroundPlannedStartThatSurvivesRestart) {
  const auto set_demand = [&](const std::string& arguments) {
    shell_.Run("allot demand set ml --auto-accept " + arguments);
  };
  shell_.Run("allot agent add n --resources gpus:4; allot framework add ml --role ml --on-demand");
  set_demand("held --unit gpus:2 --duration 1h");
  set_demand("gang --unit gpus:1 --gang-size 4");
  shell_.WaitForOutput("allot demand get ml gang", "Planned start");
  const std::string get_planned_start_command =
      "allot demand get ml gang -o json | grep -o '\"plannedStartTime[^,}]*'";
  const std::string initial_planned_start = shell_.Run(get_planned_start_command);
  server_.Restart();
  set_demand("long --unit gpus:2 --duration 2h");
  set_demand("endless --unit gpus:2");
  shell_.WaitForOutput("allot demand get ml endless", "behind hold");
  set_demand("short --unit gpus:2 --duration 30m");
  shell_.WaitForOutput("allot demand get ml short", "satisfied");
  EXPECT_EQ(shell_.Run("allot allocation list | tail -n +2 | cut -d- -f1"), "ml held\nml short\n");
  EXPECT_EQ(shell_.Run(get_planned_start_command), initial_planned_start);
  EXPECT_TRUE(WaitUntil([&] { return server_.GetMetric("allot_units_backfilled_total") == 1; }));

  const std::string update =
      "allot allocation update ml $(allot allocation list | grep -o 'short-[0-9]*') --duration 7d";
  EXPECT_THAT(shell_.TryRun(update), FailsWith(1, "would delay the planned start"));
  EXPECT_THAT(shell_.Run(update + " --force"), HasSubstr(", ends in "));
  const std::string update_other =
      "allot allocation update ml $(allot allocation list | grep -o 'held-[0-9]*') ";
  EXPECT_THAT(shell_.Run(update_other + "--duration +2h --force"),
              ::testing::ContainsRegex(", ends in (2h59m|3h0m)"));
  EXPECT_THAT(shell_.TryRun(update_other + "--duration 0"), FailsWith(2, "use --no-end"));
  EXPECT_EQ(shell_.Run(update_other + "--no-end --force | cut -d: -f2-"), " gpus:2\n");
}

TEST_F(CliTest, PersistsRoleDurationsAndScheduledDrains) {
  shell_.Run(
      "allot role set vision --default-duration 8h --max-duration 7d; allot agent add n "
      "--resources cpus:1");
  shell_.Run(
      "TZ=UTC allot agent drain n --at \"$(($(date +%Y) + 2))-01-09 08:00\" --reason 'new disks'");
  server_.Restart();
  EXPECT_THAT(shell_.Run("TZ=UTC allot agent get n"),
              AllOf(HasSubstr("-01-09 08:00:00 UTC"), HasSubstr("new disks")));
  EXPECT_THAT(shell_.Run("allot export | tee c.yaml"),
              HasSubstr(R"({name: vision, default_duration: "8h", max_duration: "7d"})"));
  EXPECT_THAT(shell_.Run("allot role reset vision; allot apply -f c.yaml"),
              HasSubstr("+ role vision: default_duration 8h, max_duration 7d"));
  EXPECT_THAT(
      shell_.Run("allot role set vision/x --max-duration 9d; allot role get vision/x"),
      AllOf(HasSubstr("8h (inherited)"), HasSubstr("7d (9d, capped by a maximum duration)")));
  EXPECT_THAT(
      shell_.TryRun("allot run --role vision --agent n --resources cpus:1 --duration 8d true"),
      FailsWith(125, "exceeds the maximum duration of 7d"));
  EXPECT_THAT(shell_.TryRun("allot agent drain n --at '2020-01-09 08:00'"),
              FailsWith(2, "is in the past"));
}

TEST_F(CliTest, RunEndsAtItsTimeLimit) {
  shell_.Run("allot agent add n --resources cpus:1");
  EXPECT_THAT(
      shell_.TryRun("allot run --role r --agent n --resources cpus:1 --duration 1s sleep 300"),
      FailsWith(143, "(the allocation is reaching its time limit)"));
}

TEST(SimulateCommandTest, ComparesSettingsAndWritesStarts) {
  const Shell shell("127.0.0.1:1");
  shell.directory().CreateFile(
      "jobs.csv",
      "job,submit,run,gpus,user\n=a,0,100,4,ann\n\"b,c\",0.5,50,4,bo\nd,9,,1,bo\ne,9,9,99,bo\n");
  shell.directory().CreateFile(
      "one.yaml", "agents: [{id: a, resources: 'gpus:4'}]\nroles: [{name: eng/bo, weight: 2}]");
  shell.directory().CreateFile("two.yaml", "agents: [{id: a, resources: 'gpus:8'}]");
  const std::string run =
      "gzip -kf jobs.csv; allot simulate jobs.csv.gz -f one.yaml --tenants user ";
  EXPECT_THAT(shell.Run(run + "--versus file=two.yaml --starts starts.csv"),
              AllOf(HasSubstr("\nLongest wait 1m40s 0s\n"), HasSubstr("no run time 1 1\n"),
                    HasSubstr("too large for the machines or the quota 1 1\n"),
                    HasSubstr("\neng/bo AS GIVEN 1 ")));
  EXPECT_EQ(shell.Run("cat starts.csv"), "job,start\n'=a,0\n\"b,c\",100\n");
  EXPECT_THAT(shell.Run(run + "-o json"),
              AllOf(HasSubstr(R"({"jobs":2,)"), HasSubstr(R"("meanWaitSeconds":49.75,)")));
  EXPECT_THAT(shell.Run(run + "jobs.csv"), HasSubstr("in an earlier log too 3\n"));
  shell.directory().CreateFile("typo.yaml", "agents: [{id: a, resources: 'gpu:8'}]");
  EXPECT_THAT(shell.TryRun("allot simulate jobs.csv -f typo.yaml").err, HasSubstr("(total gpu:8)"));
  EXPECT_THAT(shell.TryRun(run + "--starts one.yaml"), FailsWith(2, "would overwrite"));
  EXPECT_THAT(shell.TryRun(run + "--policy fifo"), FailsWith(2, "--policy: 'fifo' is not one of"));
  EXPECT_THAT(shell.TryRun("allot simulate jobs.csv"), FailsWith(2, "with --file"));
  EXPECT_THAT(shell.TryRun("head -c 50 jobs.csv.gz | allot simulate -"), FailsWith(2, "truncated"));
}

}  // namespace
}  // namespace allot::testing
