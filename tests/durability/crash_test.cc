#include <iostream>
#include <random>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "allot/tests/durability/rpc_helpers.h"
#include "allot/tests/durability/workload.h"
#include "allot/tests/support/status_matchers.h"
#include "allot/tests/support/test_server.h"

namespace allot::testing {
namespace {

// With --audit, a server whose invariants do not hold after loading exits, which fails the test.
TEST(CrashTest, AcknowledgedMutationsSurviveSigkill) {
  TestServer server({.flags = Workload::BuildServerFlags()});
  Workload workload({server.address()});
  std::mt19937 random(1);
  const int rounds = GetRoundCountFromEnv("ALLOT_CRASH_ROUNDS", 5);
  for (int round = 0; round < rounds; ++round) {
    absl::SleepFor(absl::Microseconds(random() % 50'000));
    ASSERT_TRUE(server.process().IsRunning()) << "round " << round;
    server.Kill();
    if (round % 3 == 1) {  // Kill the server again during recovery.
      server.Start();
      absl::SleepFor(absl::Microseconds(random() % 5000));
      server.Kill();
    }
    server.Start();
    ASSERT_OK(workload.WaitForVerification()) << "round " << round;
  }
  std::cout << rounds << " rounds, " << workload.mutation_count() << " acknowledged mutations\n";
}

TEST(CrashTest, FullDiskStopsServerWithErrorAndLosesNoData) {
  TestServer server(
      {.flags = Workload::BuildServerFlags(), .process = {.max_file_bytes = 1 << 20}});
  Workload workload({server.address()});
  EXPECT_EQ(server.WaitForExit(), 1);
  EXPECT_THAT(server.log(), ::testing::ContainsRegex("allot.db.*disk"));
  EXPECT_GT(workload.mutation_count(), 0);

  server.options().process.max_file_bytes = 0;
  server.Start();
  EXPECT_OK(workload.WaitForVerification());
}

}  // namespace
}  // namespace allot::testing
