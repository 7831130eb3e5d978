// Tests `allot agent serve`, excluding job execution.

#include <csignal>

#include "allot/tests/cli/e2e/job_test_cluster.h"

namespace allot::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class ServeTest : public ::testing::Test {
 protected:
  void InstallFakeNvidiaSmi(const std::string& script) {
    shell_.directory().CreateFile("bin/nvidia-smi", "#!/bin/sh\n" + script);
    shell_.Run("chmod 755 bin bin/nvidia-smi");
  }

  JobTestCluster cluster_;
  const Shell& shell_ = cluster_.shell();
  const std::string two_gpu_script_ =
      "echo 'GPU 0: NVIDIA L4 (UUID: GPU-a)'; echo 'GPU 1: NVIDIA L4 (UUID: GPU-b)'";
};

TEST_F(ServeTest, RegistersDetectedResourcesAndIsUnreachableWhileSuspended) {
  InstallFakeNvidiaSmi(two_gpu_script_);
  const Process& daemon =
      cluster_.StartDaemon("a", "--resources cpus:3 --attribute rack=r1 --heartbeat-timeout 1s");
  ASSERT_TRUE(daemon.WaitForOutput("serving as"));
  EXPECT_THAT(shell_.Run("allot agent get a"),
              AllOf(HasSubstr("cpus:3;gpus[DEVICE:0]:1;gpus[DEVICE:1]:1;mem:"),
                    HasSubstr("model=L4,rack=r1"),
                    HasSubstr(shell_.Run("cat /proc/sys/kernel/random/boot_id"))));
  daemon.SendSignal(SIGSTOP);
  shell_.WaitForOutput("allot agent list", "a unreachable");
  EXPECT_EQ(cluster_.server().GetMetric("allot_unreachable_agents"), 1);
  daemon.SendSignal(SIGCONT);
  shell_.WaitForOutput("allot agent list", "a active");

  shell_.Run("allot agent remove a");
  shell_.WaitForOutput("allot agent list", "a active");
  daemon.SendSignal(SIGTERM);
  EXPECT_EQ(daemon.Wait(), 0);
  EXPECT_THAT(shell_.Run("allot agent list"), HasSubstr("the agent daemon has stopped"));
}

TEST_F(ServeTest, AdoptsManuallyAddedAgentAndPreservesAllocations) {
  InstallFakeNvidiaSmi(two_gpu_script_);
  shell_.Run(
      "allot framework add f --role r;"
      "allot agent add a --resources 'cpus:1;gpus[DEVICES]:2' --attribute rack=r9 --adopt "
      "'f,work=gpus[DEVICE:1]:1'");
  ASSERT_TRUE(cluster_.StartDaemon("a", "").WaitForOutput("serving as"));
  EXPECT_THAT(shell_.Run("allot agent get a"),
              AllOf(HasSubstr("rack=r9"), HasSubstr("Allocated: gpus[DEVICE:1]:1")));
}

TEST_F(ServeTest, RejectsAgentWithGpuItemsOnceItsJobsHaveFinished) {
  InstallFakeNvidiaSmi(two_gpu_script_);
  const std::string flags = "--run-jobs --trust-anyone --cgroup ''";
  ASSERT_TRUE(
      cluster_.StartDaemon("a", flags + " --resources 'gpus:{0,1}'").WaitForOutput("serving as"));
  const std::string job =
      cluster_.SubmitJob("sh -c 'echo >> starts; until [ -e done ]; do sleep 0.05; done'");
  cluster_.WaitForLines("starts");

  ASSERT_TRUE(cluster_.StartDaemon("a", flags).WaitForOutput("serving as"));
  EXPECT_THAT(cluster_.daemon("a").err(), HasSubstr("From items to devices"));
  shell_.Run("touch done; allot wait " + job);
  EXPECT_EQ(cluster_.ReadFileOrEmpty("starts"), "\n");

  EXPECT_EQ(cluster_.StartDaemon("a", flags).Wait(), 1);
  EXPECT_THAT(cluster_.daemon("a").err(), HasSubstr("From items to devices"));
  EXPECT_THAT(shell_.Run("allot agent get a"), HasSubstr("gpus:{0,1}"));
}

TEST_F(ServeTest, BrokenGpuDriverIsFatalUnlessGpusAreSpecified) {
  InstallFakeNvidiaSmi("echo 'Failed to initialize NVML'; exit 9");
  EXPECT_EQ(cluster_.StartDaemon("a", "").Wait(), 1);
  EXPECT_THAT(cluster_.daemon("a").err(), HasSubstr("Failed to initialize NVML"));
  EXPECT_TRUE(cluster_.StartDaemon("a", "--resources gpus:0").WaitForOutput("serving as"));
}

TEST_F(ServeTest, FailingHealthCheckMarksAgentUnhealthyUntilItPasses) {
  shell_.Run("echo 'the disk is full' > problem");
  cluster_.StartJobDaemon("a", "--health-check '! cat problem' --health-interval 50ms");
  const std::string job = cluster_.SubmitJob("true");
  EXPECT_THAT(shell_.Run("allot agent list"),
              AllOf(HasSubstr("a unhealthy"), HasSubstr("the disk is full")));
  EXPECT_THAT(shell_.Run("allot queue"), HasSubstr("waiting"));
  shell_.Run("rm problem; allot wait " + job);
  shell_.Run("echo again > problem");
  shell_.WaitForOutput("allot agent get a", "Problem: again");
}

TEST_F(ServeTest, ExitsIfAnotherMachineRegistersItsId) {
  const Process& daemon = cluster_.StartJobDaemon("a", "--heartbeat-timeout 1s");
  EXPECT_THAT(
      shell_.TryRun("HOME=$PWD XDG_STATE_HOME= " + JobTestCluster::BuildUnprivilegedCommand() +
                    " agent serve --id a --run-jobs --trust-anyone --resources gpus:0"),
      FailsWith(1, "another daemon uses"));
  EXPECT_THAT(shell_.TryRun(JobTestCluster::BuildUnprivilegedCommand() +
                            " agent serve --id a --resources gpus:0"),
              FailsWith(1, "already serves agent 'a' on this machine"));
  shell_.Run("allot agent add a --resources cpus:1 --boot-id other");
  EXPECT_EQ(daemon.Wait(), 1);
  EXPECT_THAT(daemon.err(), HasSubstr("another machine has registered as agent 'a'"));
}

}  // namespace
}  // namespace allot::testing
