#include <memory>
#include <string>

#include "absl/strings/str_cat.h"

#include "allot/tests/cli/e2e/shell.h"
#include "allot/tests/support/wait.h"
#include "allot/v1/allocator.pb.h"
#include "allot/v1/jobs.pb.h"

namespace allot::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

double ToSecondsSince(const google::protobuf::Timestamp& time, int64_t origin) {
  return static_cast<double>(time.seconds() - origin) + (time.nanos() / 1e9);
}

// Framework `a` holds all four GPUs for an hour, and framework `b` waits for two.
class UsageAndForecastTest : public ::testing::Test {
 protected:
  UsageAndForecastTest() {
    shell_.Run(
        "allot agent add n --resources gpus:4; allot framework add a --role a --on-demand "
        "--label 'user==1+1, \"é\"'; allot framework add b --role b --on-demand; "
        "allot demand set a held --unit gpus:2 --count 2 --duration 1h --auto-accept");
    shell_.WaitForOutput("allot demand get a held", "satisfied");
    shell_.Run("allot demand set b next --unit gpus:2 --auto-accept");
  }

  TestServer server_{{.flags = {"--usage-half-life=1s"}}};
  Shell shell_{server_.address()};
};

TEST_F(UsageAndForecastTest, ExpectedStartIsEndOfBlockingAllocation) {
  const auto allocations = shell_.RunAndParse<v1::ListAllocationsResponse>("allot allocation list");
  const auto queue = shell_.RunAndParse<v1::JobQueue>("allot queue");
  ASSERT_EQ(queue.entries_size(), 1);
  EXPECT_EQ(queue.entries(0).demand_id(), "next");
  EXPECT_EQ(queue.entries(0).expected_start_time().DebugString(),
            allocations.allocations(0).end_time().DebugString());
  EXPECT_THAT(shell_.Run("allot demand get b next"),
              ContainsRegex("Expected start: .*, in (59m|1h)"));

  const auto run = shell_.StartProcess("allot run --role c --agent n --resources gpus:4 true 2>&1");
  EXPECT_TRUE(run->WaitForOutput(
      "expected start: unknown: waiting for work that has no end time, such as 'next-"));
  EXPECT_THAT(shell_.Run("allot queue"), ContainsRegex("run-.* unknown .*no end time"));
}

TEST_F(UsageAndForecastTest, WhatIfAndDryRunPredictEffectsWithoutChangingState) {
  shell_.WaitForOutput("allot demand get b next", "Planned start");
  const auto get_revision = [&] {
    return shell_.RunAndParse<v1::ListAgentsResponse>("allot agent list").revision();
  };
  const uint64_t initial_revision = get_revision();
  shell_.directory().CreateFile("c.yaml", "roles: [{name: b, guarantee: 'gpus:2'}]");
  for (const std::string change : {"-f c.yaml", "--role b --guarantee gpus:2"}) {
    EXPECT_THAT(shell_.Run("allot what-if " + change),
                AllOf(HasSubstr("Allocations reclaimed: 1\n"), HasSubstr("guarantee, due in "),
                      ContainsRegex("b/next b in (59m|1h)[^ ]* in (5.s|1m0s)\n"),
                      HasSubstr("\na 100.0% 50.0% gpus:4 gpus:2\nb 0.0% 50.0% - gpus:2\n")));
  }
  EXPECT_THAT(shell_.Run("allot what-if --agent m --resources gpus:2"),
              AllOf(HasSubstr("reclaimed: none"), ContainsRegex("b/next b in [^ ]* now\n")));
  EXPECT_THAT(shell_.Run("allot what-if --agent n --drain --at +2h"), HasSubstr("reclaimed: none"));
  EXPECT_THAT(shell_.TryRun("allot what-if --agent typo --remove"),
              FailsWith(3, "agent 'typo' does not exist"));
  EXPECT_THAT(shell_.TryRun("allot what-if --role b --guarantee gpu:2"), FailsWith(0, "by gpu:2"));
  EXPECT_THAT(shell_.TryRun("allot what-if --role b --guarantee gpus:2 --limit gpus:1").err,
              AllOf(HasSubstr("limit"), Not(HasSubstr("changes["))));

  const auto get_dry_run_warning = [&](const std::string& command) {
    return shell_.TryRun("allot " + command + " --dry-run").err;
  };
  EXPECT_THAT(get_dry_run_warning("apply -f c.yaml"),
              HasSubstr("1 running allocation in a would get a notice"));
  EXPECT_THAT(get_dry_run_warning("role set b --guarantee gpus:2"),
              HasSubstr("would get a notice"));
  EXPECT_THAT(get_dry_run_warning("agent drain n --at +10m"),
              HasSubstr("2 running allocations in a would get"));
  EXPECT_THAT(get_dry_run_warning("agent remove n"), HasSubstr("would be lost"));
  EXPECT_EQ(get_dry_run_warning("role set b --weight 2"), "");
  EXPECT_EQ(get_revision(), initial_revision);
}

TEST_F(UsageAndForecastTest, UsageMatchesHistoryAfterKillAndHistoryReplays) {
  shell_.WaitForOutput("allot role list", "AVERAGE");
  server_.Kill();
  server_.Start();
  shell_.Run("allot framework remove b; allot framework remove a");
  EXPECT_EQ(
      shell_.TryRun("allot run --role c --agent n --resources gpus:1 sh -c 'exit 7'").exit_code, 7);

  double gpu_seconds = 0;
  const auto history = shell_.RunAndParse<v1::ListHistoryResponse>("allot history --role a");
  for (const v1::HistoryEntry& entry : history.entries()) {
    const int64_t origin = entry.start_time().seconds();
    gpu_seconds +=
        2 * (ToSecondsSince(entry.end_time(), origin) - ToSecondsSince(entry.start_time(), origin));
  }
  const auto usage = shell_.RunAndParse<v1::ListUsageResponse>("allot usage --since 30d --by role");
  ASSERT_EQ(usage.rows_size(), 2);
  EXPECT_EQ(usage.rows(0).role(), "a");
  EXPECT_NEAR(usage.rows(0).resource_seconds().at("gpus"), gpu_seconds, 1e-9);
  EXPECT_GT(gpu_seconds, 0);
  EXPECT_NEAR(server_.GetMetric(R"(allot_role_resource_seconds_total{role="c",resource="gpus"})")
                  .value_or(-1),
              usage.rows(1).resource_seconds().at("gpus"), 1e-6);

  EXPECT_THAT(shell_.Run("allot usage --role a --by user,role -o csv"),
              ::testing::StartsWith("role,user,gpus_hours\na,\"'=1+1, \"\"é\"\"\",0.0"));
  EXPECT_THAT(shell_.TryRun("allot usage --until 2020-01-01").err,
              HasSubstr("No visible usage through 2019-12-31"));
  EXPECT_THAT(shell_.TryRun("allot usage --by team"),
              FailsWith(2, "expected role, user or day, but got 'team'"));
  EXPECT_THAT(shell_.Run("allot history --last 1"),
              ContainsRegex(" sh .*c gpus:1 n .* failed 7\n$"));
  EXPECT_THAT(shell_.Run("allot export > c.yaml; allot history -o csv > h.csv; "
                         "allot simulate h.csv -f c.yaml --tenants group -o json"),
              AllOf(HasSubstr(R"({"jobs":3,)"), HasSubstr(R"({"role":"a","jobs":2,)")));
}

TEST(ForecastLimitTest, OversizedClusterSkipsForecastButListsQueue) {
  const TestServer server({.flags = {"--max-forecast-objects=1"}});
  const Shell shell(server.address());
  shell.Run("allot framework add f --role a --on-demand; allot demand set f d --unit gpus:1");
  const ProcessResult queue = shell.TryRun("allot queue");
  EXPECT_THAT(queue, FailsWith(0, "has 2 objects, and the server's --max-forecast-objects is 1"));
  EXPECT_THAT(queue.out, HasSubstr("f/d"));
}

TEST(ForecastLimitTest, ReportsForecastTimeout) {
  const TestServer server({.flags = {"--max-forecast-time=1ns"}});
  const Shell shell(server.address());
  shell.Run(
      "allot framework add f --role a --on-demand; allot demand set f d --unit gpus:1; "
      "allot agent add n --resources gpus:1; allot demand set f d --count 2 --auto-accept");
  shell.WaitForOutput("allot demand get f d", "the forecast reached its limit");
}

}  // namespace
}  // namespace allot::testing
