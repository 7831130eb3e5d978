// Preemption of jobs for a lent guarantee, with real daemons.

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

#include "allot/tests/cli/e2e/job_test_cluster.h"

namespace allot::testing {
namespace {

// Records its machine in the file `starts`, and runs until the file `finish` exists.
constexpr char kLongJob[] =
    "sh -c 'echo $ALLOT_AGENT >> starts; until [ -e finish ]; do sleep 0.05; done'";

class JobPreemptionTest : public ::testing::Test {
 protected:
  void StartMachine(const std::string& id) {
    Process& daemon = cluster_.StartDaemon(
        id, absl::StrCat("--hostname host-", id, " --run-jobs --trust-anyone --cgroup '' ",
                         "--resources 'cpus:8;gpus[DEVICES]:8'"));
    ASSERT_TRUE(daemon.WaitForOutput("serving as")) << daemon.err();
  }

  // Returns the job's id.
  std::string SubmitAsOwner(const std::string& arguments) const {
    return std::string(
        absl::StripAsciiWhitespace(cluster_.shell().Run("allot submit --role owner " + arguments)));
  }

  JobTestCluster cluster_;
};

TEST_F(JobPreemptionTest, TwoMachineJobPreemptsOneJobOnEach) {
  StartMachine("a");
  StartMachine("b");
  cluster_.shell().Run(
      "for team in lab owner; do allot role set $team --guarantee gpus:8 --lend; done");
  const std::string borrower =
      cluster_.SubmitJob(absl::StrCat("--array 1-4 --resources gpus:4 ", kLongJob));
  cluster_.WaitForLines("starts", 4);

  const std::string job =
      SubmitAsOwner("--machines 2 --resources gpus:2 sh -c 'echo $ALLOT_AGENT >> members'");
  cluster_.WaitForLines("members", 2);
  ASSERT_EQ(cluster_.shell().Run("sort members"), "a\nb\n");
  cluster_.shell().Run("allot wait " + job);
  cluster_.WaitForLines("starts", 6);
  cluster_.shell().Run("touch finish; allot wait " + borrower);
  EXPECT_EQ(cluster_.shell().Run("sort starts"), "a\na\na\nb\nb\nb\n");
}

TEST_F(JobPreemptionTest, PreemptionCountsOnlyAgainstExplicitMaxTries) {
  constexpr int kPreemptionCount = 22;
  StartMachine("a");
  cluster_.shell().Run("allot role set owner --guarantee gpus:8 --lend");
  const std::string default_job = cluster_.SubmitJob(absl::StrCat("--resources gpus:4 ", kLongJob));
  const std::string limited_job = cluster_.SubmitJob("--max-tries 1 --resources gpus:4 sleep 600");
  for (int round = 1; round <= kPreemptionCount && !HasFailure(); ++round) {
    cluster_.WaitForLines("starts", round);
    cluster_.shell().Run("allot wait " + SubmitAsOwner("--resources gpus:8 true"));
  }
  cluster_.WaitForLines("starts", kPreemptionCount + 1);
  EXPECT_EQ(cluster_.shell().TryRun("touch finish; allot wait " + default_job).exit_code, 0);
  EXPECT_THAT(cluster_.shell().TryRun("allot wait " + limited_job).err,
              ::testing::HasSubstr("on its last try"));
}

}  // namespace
}  // namespace allot::testing
