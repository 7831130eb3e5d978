#include <cstdint>

#include "gtest/gtest.h"

#include "allot/tests/core/harness/seeds.h"
#include "allot/tests/core/reference/comparison.h"

namespace allot::reference {
namespace {

constexpr int kStepsPerSeed = 200;

Coverage CompareSeeds(Workload workload, uint64_t seed_count = 5) {
  Coverage coverage;
  testing::ForEachSeed(seed_count, [&](uint64_t seed) {
    CompareWithModel(workload, seed, kStepsPerSeed, coverage);
  });
  EXPECT_GT(coverage.grants, 50);
  EXPECT_LT(coverage.ambiguous_cycles * 50, coverage.cycles);
  EXPECT_GT(coverage.rejections, 0);
  EXPECT_GT(coverage.rescinds, 0);
  return coverage;
}

// Each test also compares Explain's predictions with the model and with the next cycle.

TEST(ReferenceModelTest, MatchesOnOffers) {
  EXPECT_GT(CompareSeeds(Workload::kOffers).operations, 10);
}

TEST(ReferenceModelTest, MatchesOnOffersWithNestedQuota) {
  EXPECT_GT(CompareSeeds(Workload::kOffersAndQuota).operations, 10);
}

TEST(ReferenceModelTest, MatchesOnUnitOrder) { CompareSeeds(Workload::kUnits); }

TEST(ReferenceModelTest, MatchesOnGangOrder) { CompareSeeds(Workload::kGangs); }

TEST(ReferenceModelTest, MatchesOnGangsWithOpenFrameworks) { CompareSeeds(Workload::kMixed); }

TEST(ReferenceModelTest, MatchesOnHardwareFeatures) { CompareSeeds(Workload::kHardware); }

TEST(ReferenceModelTest, MatchesOnRunOnceDemands) {
  const Coverage coverage = CompareSeeds(Workload::kRuns, /*seed_count=*/20);
  EXPECT_GT(coverage.runs_retried, 0);
  EXPECT_GT(coverage.runs_with_dependencies, 0);
}

}  // namespace
}  // namespace allot::reference
