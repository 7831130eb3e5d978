// Tests jobs while daemons, supervisors and the server are killed or suspended.

#include <csignal>
#include <random>

#include "absl/strings/str_cat.h"

#include "allot/tests/cli/e2e/job_test_cluster.h"

namespace allot::testing {
namespace {

using ::testing::HasSubstr;

// Holds a per-job lock, appends to `clashes` if another process already holds it, and runs until
// the file `go` exists.
constexpr char kLockingJob[] =
    "sh -c 'exec 8>> lock$ALLOT_JOB_ID; flock -n 8 || echo twice >> clashes; "
    "echo $ALLOT_AGENT >> starts; until [ -e go ]; do sleep 0.05; done; exit 5'";

TEST(JobFaultsTest, JobsSucceedExactlyOnceDespiteKillsAndSuspensions) {
  constexpr char kShortHeartbeatTimeout[] = "--heartbeat-timeout 500ms";
  JobTestCluster cluster;
  const std::vector<std::string> ids = {"a", "b", "c"};
  for (const std::string& id : ids) cluster.StartJobDaemon(id, kShortHeartbeatTimeout);
  cluster.shell().directory().CreateFile("job.sh", R"(
    exec 8>> job$ALLOT_ARRAY_INDEX 9>> gpu$ALLOT_AGENT$CUDA_VISIBLE_DEVICES
    flock -n 8 && flock -n 9 || echo $ALLOT_ARRAY_INDEX >> clashes
    until [ $ALLOT_ARRAY_INDEX -le $(wc -l < allowed) ]; do sleep 0.05; done
    echo $ALLOT_ARRAY_INDEX >> finished)");
  cluster.shell().Run("chmod 644 job.sh; touch allowed");
  const std::string job =
      cluster.SubmitJob("--wait-for-machines --array 1-200 --resources gpus:1 sh job.sh");

  // Ten more jobs may finish during each fault.
  std::mt19937 random(1);
  for (int round = 1; round <= 20; ++round) {
    const std::string& id = ids[random() % ids.size()];
    const auto unblock_ten_jobs = [&] { cluster.shell().Run("seq 10 >> allowed"); };
    if (round % 4 < 2) {
      cluster.daemon(id).SendSignal(round % 4 == 0 ? SIGKILL : SIGSTOP);
      unblock_ten_jobs();
      cluster.shell().WaitForOutput("allot agent get " + id, "unreachable");
      round % 4 == 0 ? (void)cluster.StartJobDaemon(id, kShortHeartbeatTimeout)
                     : cluster.daemon(id).SendSignal(SIGCONT);
    } else {
      cluster.server().process().SendSignal(SIGSTOP);
      unblock_ten_jobs();
      cluster.WaitForLines("finished", (10 * round) - 12);
      round % 4 == 2 ? cluster.server().Start() : cluster.server().process().SendSignal(SIGCONT);
    }
    cluster.WaitForLines("finished", (10 * round) - 2);
  }
  cluster.shell().Run("allot wait " + job);
  EXPECT_EQ(cluster.shell().Run("sort -n finished"), cluster.shell().Run("seq 200"));
  EXPECT_EQ(cluster.ReadFileOrEmpty("clashes"), "");
}

TEST(JobFaultsTest, JobOfSuspendedDaemonStopsBeforeRetryOnAnotherAgent) {
  JobTestCluster cluster({"--lost-after", "5s"});
  const Process& suspended_daemon = cluster.StartJobDaemon("a", "--heartbeat-timeout 1s");
  const std::string job = cluster.SubmitJob(kLockingJob);
  cluster.WaitForLines("starts");
  suspended_daemon.SendSignal(SIGSTOP);
  cluster.shell().WaitForOutput("allot queue", "a is unreachable");
  const std::string later_job = cluster.SubmitJob("printenv ALLOT_AGENT");
  cluster.StartJobDaemon("b");
  cluster.StartJobDaemon("c");
  EXPECT_NE(cluster.shell().Run("allot logs -f " + later_job), "a\n");

  cluster.WaitForLines("starts", 2);
  suspended_daemon.SendSignal(SIGCONT);
  cluster.shell().WaitForOutput("allot agent list", "a active");
  EXPECT_EQ(cluster.shell().TryRun("touch go; allot wait " + job).exit_code, 5);
  EXPECT_THAT(cluster.ReadFileOrEmpty("starts"), ::testing::MatchesRegex("a\n[bc]\n"));
  EXPECT_EQ(cluster.ReadFileOrEmpty("clashes"), "");
  EXPECT_EQ(cluster.server().GetMetric("allot_agents_lost_total"), 1);
}

TEST(JobFaultsTest, ResumedDaemonDoesNotStartLostAllocation) {
  JobTestCluster cluster({"--lost-after", "5s"});
  const Process& suspended_daemon = cluster.StartJobDaemon("a", "--heartbeat-timeout 5s");
  suspended_daemon.SendSignal(SIGSTOP);
  cluster.SubmitJob(kLockingJob);
  cluster.StartJobDaemon("b");
  cluster.WaitForLines("starts");
  suspended_daemon.SendSignal(SIGCONT);
  cluster.shell().Run("allot wait " + cluster.SubmitJob("--agent a true"));
  EXPECT_EQ(cluster.ReadFileOrEmpty("starts"), "b\n");
}

TEST(JobFaultsTest, BriefClusterWideHeartbeatLossAffectsNoJob) {
  JobTestCluster cluster;
  std::string jobs;
  for (const std::string id : {"a", "b", "c"}) {
    cluster.StartJobDaemon(id, "--heartbeat-timeout 500ms");
    absl::StrAppend(&jobs, " ", cluster.SubmitJob("--agent " + id + " " + kLockingJob));
  }
  cluster.WaitForLines("starts", 3);
  for (const char* id : {"a", "b", "c"}) cluster.daemon(id).SendSignal(SIGSTOP);
  cluster.shell().WaitForOutput("allot status", "3 unreachable");
  EXPECT_THAT(cluster.shell().Run("allot status"), HasSubstr("are not marked as lost"));
  for (const char* id : {"a", "b", "c"}) cluster.daemon(id).SendSignal(SIGCONT);
  EXPECT_EQ(cluster.shell().TryRun("touch go; allot wait" + jobs).exit_code, 5);
  EXPECT_EQ(cluster.shell().Run("sort starts"), "a\nb\nc\n");
}

TEST(JobFaultsTest, LongServerOutageRequeuesJobs) {
  JobTestCluster cluster({"--lost-after", "5s"});
  cluster.StartJobDaemon("a", "--heartbeat-timeout 1s");
  const std::string job = cluster.SubmitJob(kLockingJob);
  cluster.WaitForLines("starts");
  cluster.server().Kill();
  cluster.shell().Run("flock lock" + job + " true");
  cluster.server().Start();
  cluster.WaitForLines("starts", 2);
  EXPECT_EQ(cluster.shell().TryRun("touch go; allot wait " + job).exit_code, 5);
}

TEST(JobFaultsTest, RestartedDaemonReportsJobsThatExitedWhileDown) {
  JobTestCluster cluster;
  cluster.StartJobDaemon("a");
  const std::string job = cluster.SubmitJob(kLockingJob);
  cluster.WaitForLines("starts");
  cluster.daemon("a").SendSignal(SIGKILL);
  cluster.shell().Run("touch go; flock lock" + job + " true");
  cluster.StartJobDaemon("a");
  EXPECT_EQ(cluster.shell().TryRun("allot wait " + job).exit_code, 5);
  EXPECT_EQ(cluster.ReadFileOrEmpty("starts"), "a\n");
}

TEST(JobFaultsTest, LaunchFailureMarksAgentUnhealthyWithoutFailingJobs) {
  JobTestCluster cluster;
  cluster.StartJobDaemon("a", "--state-dir sick");
  cluster.shell().Run("chmod 500 sick");
  const std::string job = cluster.SubmitJob("--array 1-6 true");
  cluster.shell().WaitForOutput("allot agent list",
                                "a job failed to start: cannot write to state directory");
  cluster.StartJobDaemon("b");
  cluster.shell().Run("allot wait " + job);
}

TEST(JobFaultsTest, KillsProcessesOrphanedBySupervisorAndDaemonBeforeRetry) {
  JobTestCluster cluster;
  cluster.StartJobDaemon("a");
  const std::string job = cluster.SubmitJob(
      "sh -c 'exec 8>> lock; flock -n 8 || exit 1; [ $ALLOT_TRY = 2 ] && exit 0; "
      "setsid sleep 600 & echo $PPID > keeper; wait; exit 2'");
  cluster.WaitForLines("keeper");
  cluster.StartDaemon("a", "--version");
  cluster.shell().Run("kill -9 $(cat keeper)");
  cluster.StartJobDaemon("a");
  cluster.shell().Run("allot wait " + job);
}

TEST(JobFaultsTest, KillsProcessesOrphanedBySupervisorBeforeRetry) {
  JobTestCluster cluster;
  cluster.StartJobDaemon("a");
  cluster.shell().Run("allot wait " +
                      cluster.SubmitJob("sh -c 'exec 8>> lock; flock -n 8 || exit 1; "
                                        "[ $ALLOT_TRY = 2 ] && exit 0; "
                                        "setsid sleep 600 & kill -9 $PPID; wait; exit 2'"));
}

}  // namespace
}  // namespace allot::testing
