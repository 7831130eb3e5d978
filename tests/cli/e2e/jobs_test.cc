// Tests `allot submit` and related commands, without machine failures.

#include "absl/strings/str_cat.h"

#include "allot/tests/cli/e2e/job_test_cluster.h"
#include "allot/v1/jobs.pb.h"

namespace allot::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

class JobsTest : public ::testing::Test {
 protected:
  JobsTest() { cluster_.StartJobDaemon("a", "--attribute rack=r1"); }

  ProcessResult SubmitAndWait(const std::string& arguments) {
    return shell_.TryRun("allot wait " + cluster_.SubmitJob(arguments));
  }

  JobTestCluster cluster_{{"--topology", "rack"}};
  const Shell& shell_ = cluster_.shell();
};

TEST_F(JobsTest, JobInheritsDirectoryEnvironmentAndArguments) {
  const std::string job = shell_.Run(
      "mkdir -m 777 'my work'; cd 'my work'; umask 027; COLOUR='a b' ALLOT_TOKEN=secret allot "
      "submit "
      "--role lab --resources gpus:1 -- sh -c 'basename \"$PWD\"; umask; echo \"$1\" >&2; "
      "echo $COLOUR,$ALLOT_TOKEN,$CUDA_VISIBLE_DEVICES,$ALLOT_JOB_ID; exit 7' - '$(x); *' | tr -d "
      "'\\n'");
  EXPECT_EQ(shell_.Run("allot logs -f " + job),
            absl::StrCat("my work\n0027\n$(x); *\na b,,0,", job, "\n"));
  EXPECT_THAT(shell_.TryRun("allot wait " + job),
              FailsWith(7, "failed with exit code 7 on agent 'a'"));
  EXPECT_THAT(shell_.Run("allot queue " + job), ContainsRegex("failed 1 a .* 7"));
  shell_.Run("rm 'my work'/allot-" + job + ".out");
  EXPECT_THAT(shell_.TryRun("allot logs " + job), FailsWith(3, "is not on this machine; read "));
}

TEST_F(JobsTest, LogsEscapeControlCodesOnTerminal) {
  const std::string job = cluster_.SubmitJob(R"(printf 'a\t\033[2Jb\n')");
  EXPECT_EQ(shell_.Run("allot logs -f " + job), "a\t\033[2Jb\n");
  EXPECT_EQ(shell_.RunOnTerminal("allot logs " + job), "a\t\\x1b[2Jb\r\n");
}

TEST_F(JobsTest, ReportsLaunchFailuresTimeoutsAndSignals) {
  EXPECT_EQ(SubmitAndWait("./no-such-program").exit_code, 127);
  EXPECT_THAT(SubmitAndWait("--chdir nowhere true"),
              FailsWith(125, "cannot change to the job's working directory"));
  EXPECT_THAT(SubmitAndWait("--log nowhere/out true"),
              FailsWith(125, "cannot open the job's log file"));
  EXPECT_THAT(SubmitAndWait("--duration 3s sleep 600"), FailsWith(124, "time limit exceeded"));
  EXPECT_EQ(SubmitAndWait("sh -c 'kill -9 $$'").exit_code, 137);
}

TEST_F(JobsTest, DryRunReportsExpectedStartAndQueuesNothing) {
  const std::string dry_run = "allot submit --dry-run --role lab --resources cpus:2 ";
  EXPECT_EQ(shell_.Run(dry_run + "true"), "Expected start: now\n");
  EXPECT_EQ(shell_.Run("allot framework list"), "");

  const std::string job = cluster_.SubmitJob("--duration 2h sleep 600");
  shell_.WaitForOutput("allot queue", "running");
  EXPECT_THAT(shell_.Run(dry_run + "true"), ContainsRegex(", in (1h59m|2h0m)\n"));
  EXPECT_THAT(shell_.TryRun(dry_run + "--machines 2 true"), FailsWith(1, "the job is infeasible"));
  shell_.Run("allot cancel " + job);
  shell_.WaitForOutput("allot history " + job, " cancelled");
}

TEST_F(JobsTest, HistoryIdentifiesArrayRunsByIndex) {
  const std::string job =
      cluster_.SubmitJob("--array 5-7%1 sh -c 'exit $((ALLOT_ARRAY_INDEX == 6))'");
  shell_.TryRun("allot wait " + job);
  EXPECT_THAT(shell_.Run("allot history " + job + "_6 | tail -n +2"),
              ::testing::MatchesRegex(job + "_6 [^\n]* failed 1\n"));
  EXPECT_EQ(shell_.Run("allot history " + job + " | wc -l"), "4\n");
}

TEST_F(JobsTest, RejectsInfeasibleJobsImmediately) {
  const auto submit_job = [&](const std::string& options) {
    return shell_.TryRun("allot submit --role lab " + options + " true");
  };
  shell_.Run("allot agent add big --resources 'cpus:9;gpus[DEVICES]:64'");
  EXPECT_THAT(submit_job("--resources gpus:40"), FailsWith(1, "the largest machine has 2"));
  EXPECT_THAT(submit_job("--resources gpu:1"), FailsWith(1, "did you mean 'gpus'"));
  EXPECT_THAT(submit_job("--machines 2"), FailsWith(1, "only 1 is large enough"));
  EXPECT_THAT(submit_job("--constraint rack=r2"), FailsWith(1, "constraints"));
  EXPECT_THAT(submit_job("--after 999"), FailsWith(3, "job 999 does not exist"));
  EXPECT_THAT(submit_job("--array 1-200000"), FailsWith(2, "the maximum is 100,000"));
  shell_.Run("allot role set lab --limit cpus:1");
  EXPECT_THAT(submit_job("--resources cpus:2"),
              FailsWith(1, "the limit of role 'lab' allows only cpus:1"));
  EXPECT_EQ(shell_.Run("allot demand list"), "");

  cluster_.SubmitJob("--resources gpus:40 --wait-for-machines true");
  shell_.WaitForOutput("allot queue", "does not fit on the machines in service");
}

TEST_F(JobsTest, ArrayIsOneDemandAndSupportsDependents) {
  const std::string sweep = cluster_.SubmitJob(
      "--array 2-8:2%1 -- flock -n lock sh -c 'echo $ALLOT_ARRAY_INDEX | tee -a seen; [ "
      "$ALLOT_ARRAY_INDEX != 6 ]'");
  const std::string on_success = cluster_.SubmitJob("--after " + sweep + " true");
  const std::string on_end = cluster_.SubmitJob("--after-end " + sweep + " cat seen");
  EXPECT_EQ(shell_.Run("allot logs -f " + on_end), "2\n4\n6\n8\n");
  EXPECT_THAT(shell_.TryRun("allot wait " + sweep), FailsWith(1, sweep + "_6 failed"));
  EXPECT_EQ(shell_.Run(absl::StrCat("allot wait ", sweep, "_8; allot logs ", sweep, "_8")), "8\n");
  EXPECT_THAT(shell_.TryRun("allot wait " + on_success), FailsWith(125, "never started"));
  EXPECT_THAT(shell_.Run("allot queue --all"), HasSubstr("3 succeeded, 1 failed"));
}

TEST_F(JobsTest, QueueListsWaitingJobsAndCancelSignalsBeforeKilling) {
  const std::string first = cluster_.SubmitJob(
      "--resources cpus:2 --name big -- sh -c 'trap \"echo saved >> said\" TERM; echo up > said; "
      "while :; do sleep 0.05; done'");
  cluster_.WaitForLines("said");
  const std::string low = cluster_.SubmitJob("--name small true");
  const std::string high = cluster_.SubmitJob("--name small --priority 1 true");
  const auto queue = shell_.RunAndParse<v1::JobQueue>("allot queue");
  ASSERT_EQ(queue.entries_size(), 3);
  EXPECT_EQ(queue.entries(0).agent_ids(0), "a");
  EXPECT_EQ(queue.entries(1).demand_id(), high);
  EXPECT_EQ(queue.entries(2).position(), 2);
  EXPECT_EQ(queue.entries(2).reason(), "not enough free resources");

  EXPECT_THAT(shell_.Run("allot cancel --waiting"),
              AllOf(HasSubstr("job " + low), Not(HasSubstr("job " + first + " "))));
  shell_.Run("allot cancel --role lab --grace 1h");
  cluster_.WaitForLines("said", 2);
  EXPECT_THAT(shell_.Run("allot queue"), HasSubstr("being cancelled"));
  EXPECT_THAT(shell_.TryRun("allot cancel --grace 0s " + first + "; allot wait " + first),
              FailsWith(125, "was cancelled"));
}

TEST_F(JobsTest, ReclaimedJobIsRetriedDespiteZeroExitCode) {
  const std::string job = cluster_.SubmitJob(
      "--signal USR1 -- sh -c 'trap \"exit 0\" USR1; echo $ALLOT_TRY >> tries; "
      "while [ $ALLOT_TRY = 1 ]; do sleep 0.05; done'");
  cluster_.WaitForLines("tries");
  cluster_.StartJobDaemon("b");
  shell_.Run("allot agent drain a; allot wait " + job);
  EXPECT_EQ(cluster_.ReadFileOrEmpty("tries"), "1\n2\n");
}

TEST_F(JobsTest, MembersGetRendezvousAddressAndOneFailureStopsAll) {
  cluster_.StartJobDaemon("b", "--attribute rack=r2");
  cluster_.StartJobDaemon("c", "--attribute rack=r2");
  const std::string job = cluster_.SubmitJob(
      "--machines 2 --within rack -- sh -c 'echo $ALLOT_AGENT > rank$ALLOT_RANK; "
      "echo $PET_NNODES $MASTER_ADDR $MASTER_PORT >> told; "
      "[ $PET_NODE_RANK = 1 ] || sleep 600; until [ $(wc -l < told) = 2 ]; do sleep 0.05; done; "
      "exit 3'");
  const ProcessResult result = shell_.TryRun("allot wait " + job);
  EXPECT_THAT(result, FailsWith(3, "rank 1 on " + cluster_.ReadFileOrEmpty("rank1").substr(0, 1)));
  EXPECT_EQ(shell_.Run("sort rank0 rank1"), "b\nc\n");
  EXPECT_THAT(shell_.Run("uniq told"),
              ::testing::MatchesRegex("2 host-" + cluster_.ReadFileOrEmpty("rank0").substr(0, 1) +
                                      " 2[0-9]{4}\n"));
}

}  // namespace
}  // namespace allot::testing
