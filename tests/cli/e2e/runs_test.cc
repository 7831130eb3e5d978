#include <string>

#include "allot/tests/cli/e2e/shell.h"

namespace allot::testing {
namespace {

TEST_F(CliTest, RunsAPipelineOnce) {
  shell_.Run(R"(allot agent add n --resources cpus:4; allot framework add ci --role ci --on-demand
      printf 'make\033' | allot demand set ci a --unit cpus:1 --count 2 --once --max-running 1 --auto-accept --payload -
      allot demand set ci b --unit cpus:1 --once --after a --auto-accept --must-be-new)");
  EXPECT_THAT(shell_.TryRun("allot demand set ci b --must-be-new"), FailsWith(1, "already exists"));
  EXPECT_THAT(shell_.TryRun("allot demand set ci c --unit cpus:1 --after a"),
              FailsWith(2, "require --once"));
  EXPECT_EQ(shell_.Run("allot demand adjust ci a --by 1"), "demand a has a count of 3\n");
  EXPECT_EQ(shell_.Run("allot demand adjust ci a --by -1"), "demand a has a count of 2\n");
  shell_.Run("allot demand set ci a --priority 1");
  EXPECT_EQ(shell_.Run("allot demand payload ci a"), "make\\x1b\n");
  for (const std::string outcome : {"--exit-code 0", "--exit-code 2 --message 'no rule'"}) {
    shell_.WaitForOutput("allot allocation list", "a-");
    EXPECT_THAT(shell_.TryRun("allot agent remove n --must-be-empty"),
                FailsWith(1, "still has 1 allocation"));
    shell_.Run("allot allocation release ci $(allot allocation list | grep -o 'a-[0-9]*') " +
               outcome);
  }
  EXPECT_THAT(shell_.Run("allot demand runs ci a"),
              ::testing::ContainsRegex("1 failed 1 n .* 2 no rule"));
  EXPECT_THAT(shell_.Run("allot demand list"),
              ::testing::HasSubstr("failed 1 succeeded, 1 failed"));
  EXPECT_THAT(shell_.Run("allot demand get ci b"),
              ::testing::HasSubstr("After: a (did not succeed)"));
}

TEST_F(CliTest, SetManyIsAtomic) {
  shell_.Run("allot framework add ci --role ci --on-demand");
  const auto set_demands = [&](const std::string& second_demand) {
    shell_.directory().CreateFile(
        "both.json", R"({"demands": [{"demandId": "a", "spec": {"unit": {"text": "cpus:1"}}}, {)" +
                         second_demand + "}]}");
    return shell_.TryRun("allot demand set-many ci both.json");
  };
  EXPECT_THAT(set_demands(R"("demandId": "b", "spek": {})"), FailsWith(2, "spek"));
  EXPECT_THAT(set_demands(R"("demandId": "b", "spec": {})"),
              FailsWith(2, "must contain at least one resource"));
  EXPECT_EQ(set_demands(R"("demandId": "b", "spec": {"unit": {"text": "mem:1"}})").out,
            "demand a set\ndemand b set\n");
}

TEST_F(CliTest, WatchPrintsSnapshotThenOneChangePerLine) {
  shell_.Run("allot agent add n1 --resources cpus:4; allot role set eng --weight 2");
  EXPECT_EQ(shell_.Run("allot watch --snapshot --agent n1 | cut -c10-"),
            "snapshot begins\nagent n1: cpus:4 free\nsnapshot ends, at revision 2\n");
  const auto watch = shell_.StartProcess("allot watch --kind agent -o json");
  ASSERT_TRUE(watch->WaitForOutput("TYPE_SNAPSHOT_END"));
  shell_.Run("allot agent remove n1");
  EXPECT_TRUE(watch->WaitForOutput(
      "}\n{\"type\":\"TYPE_REMOVED\",\"revision\":\"3\",\"agent\":{\"id\":\"n1\""));
}

}  // namespace
}  // namespace allot::testing
