#pragma once

#include <array>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/time.h"

#include "allot/web/v1/views.pb.h"

namespace allot::web {

// A time series of each role's share, stored as means in a bounded number of buckets. The bucket
// width doubles until the series spans a week; after that, the oldest buckets are dropped.
class ShareTimeSeries {
 public:
  static constexpr absl::Duration kInitialBucketWidth = absl::Seconds(2);
  static constexpr size_t kMaxBucketCount = 300;

  using RoleAndResource = std::pair<std::string, std::string>;

  // A key that is missing from `shares` is recorded as zero.
  void RecordSample(absl::Time now, const std::map<RoleAndResource, v1::RoleShare>& shares);

  // Returns one point per bucket, oldest first.
  std::vector<v1::Teams::Sample> GetSeries(const RoleAndResource& key) const;

 private:
  using BucketSums = std::array<float, 3>;

  void CompactBuckets();

  absl::Time start_;
  absl::Duration bucket_width_ = kInitialBucketWidth;
  std::vector<uint32_t> sample_counts_;  // One per bucket.
  // No series is longer than `sample_counts_`.
  std::map<RoleAndResource, std::vector<BucketSums>> series_;
};

}  // namespace allot::web
