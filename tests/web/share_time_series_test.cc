#include "allot/client/web/server/share_time_series.h"

#include <gtest/gtest.h>

namespace allot::web {
namespace {

class ShareTimeSeriesTest : public ::testing::Test {
 protected:
  void RecordGrantedAmount(absl::Duration offset, double granted) {
    v1::RoleShare share;
    share.set_granted(granted);
    time_series_.RecordSample(absl::UnixEpoch() + offset, {{{"a", "gpus"}, share}});
  }
  std::vector<v1::Teams::Sample> GetSamples() const {
    return time_series_.GetSeries({"a", "gpus"});
  }

 private:
  ShareTimeSeries time_series_;
};

TEST_F(ShareTimeSeriesTest, AveragesEachStepAndLeavesGapForOutage) {
  RecordGrantedAmount(absl::Seconds(0), 2);
  RecordGrantedAmount(absl::Seconds(1), 4);
  RecordGrantedAmount(absl::Seconds(4), 0);
  const auto samples = GetSamples();
  ASSERT_EQ(samples.size(), 3);
  EXPECT_EQ(samples[0].share().granted(), 3);
  EXPECT_FALSE(samples[1].has_share());
  EXPECT_TRUE(samples[2].has_share());
  EXPECT_EQ(samples[2].share().granted(), 0);
}

TEST_F(ShareTimeSeriesTest, RetainsLastWeekInBoundedSpace) {
  for (int minutes = 0; minutes <= 30 * 24 * 60; minutes += 10)
    RecordGrantedAmount(absl::Minutes(minutes), minutes < 27 * 24 * 60 ? 1 : 5);
  const auto samples = GetSamples();
  EXPECT_LE(samples.size(), ShareTimeSeries::kMaxBucketCount);
  EXPECT_NEAR(samples.front().time().seconds() / 86'400.0, 23, 0.15);
  for (const v1::Teams::Sample& sample : samples) {
    const double day = sample.time().seconds() / 86'400.0;
    if (std::abs(day - 27) < 0.03) continue;
    EXPECT_EQ(sample.share().granted(), day < 27 ? 1 : 5) << day;
  }
}

TEST_F(ShareTimeSeriesTest, BackwardClockJumpLosesNoSamples) {
  RecordGrantedAmount(absl::Seconds(100), 1);
  RecordGrantedAmount(absl::Seconds(102), 2);
  RecordGrantedAmount(absl::Seconds(50), 4);
  ASSERT_EQ(GetSamples().size(), 2);
  EXPECT_EQ(GetSamples()[1].share().granted(), 3);
}

}  // namespace
}  // namespace allot::web
