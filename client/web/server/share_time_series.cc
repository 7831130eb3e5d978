#include "allot/client/web/server/share_time_series.h"

#include <algorithm>

#include "allot/protos/convert/time.h"

namespace allot::web {
namespace {

constexpr absl::Duration kMaxBucketWidth = absl::Seconds(2'048);
constexpr size_t kBucketsDroppedPerCompaction = 4;

void AddToBucket(uint32_t& sum, uint32_t addend) { sum += addend; }

void AddToBucket(std::array<float, 3>& sums, const std::array<float, 3>& addend) {
  std::ranges::transform(sums, addend, sums.begin(), std::plus());
}

template <typename T>
void MergeAdjacentBuckets(std::vector<T>& buckets) {
  std::vector<T> merged((buckets.size() + 1) / 2);
  for (size_t i = 0; i < buckets.size(); ++i) AddToBucket(merged[i / 2], buckets[i]);
  buckets = std::move(merged);
}

}  // namespace

void ShareTimeSeries::CompactBuckets() {
  const bool should_merge = bucket_width_ < kMaxBucketWidth;
  const auto compact_buckets = [&](auto& buckets) {
    if (should_merge) return MergeAdjacentBuckets(buckets);
    buckets.erase(buckets.begin(),
                  buckets.begin() + std::min(buckets.size(), kBucketsDroppedPerCompaction));
  };
  compact_buckets(sample_counts_);
  for (auto& [key, buckets] : series_) compact_buckets(buckets);
  std::erase_if(series_, [](const auto& entry) { return entry.second.empty(); });
  if (should_merge) {
    bucket_width_ *= 2;
  } else {
    start_ += bucket_width_ * kBucketsDroppedPerCompaction;
  }
}

void ShareTimeSeries::RecordSample(absl::Time now,
                                   const std::map<RoleAndResource, v1::RoleShare>& shares) {
  while (!sample_counts_.empty() && now - start_ >= bucket_width_ * kMaxBucketCount)
    CompactBuckets();
  if (sample_counts_.empty()) start_ = now;
  // If the clock is set back, samples go to the last bucket until `now` passes its end.
  sample_counts_.resize(
      std::max<int64_t>(((now - start_) / bucket_width_) + 1, std::ssize(sample_counts_)));
  ++sample_counts_.back();
  for (const auto& [key, share] : shares) {
    const BucketSums values = {static_cast<float>(share.granted()),
                               static_cast<float>(share.fair_share()),
                               static_cast<float>(share.guarantee())};
    if (values == BucketSums()) continue;
    std::vector<BucketSums>& buckets = series_[key];
    buckets.resize(sample_counts_.size());
    AddToBucket(buckets.back(), values);
  }
}

std::vector<v1::Teams::Sample> ShareTimeSeries::GetSeries(const RoleAndResource& key) const {
  const auto found = series_.find(key);
  std::vector<BucketSums> buckets =
      found == series_.end() ? std::vector<BucketSums>() : found->second;
  buckets.resize(sample_counts_.size());
  std::vector<v1::Teams::Sample> points(buckets.size());
  for (size_t i = 0; i < buckets.size(); ++i) {
    ToMessage(absl::ToChronoTime(start_ + bucket_width_ * i), points[i].mutable_time());
    if (sample_counts_[i] == 0) continue;
    const double sample_count = sample_counts_[i];
    v1::RoleShare& share = *points[i].mutable_share();
    share.set_granted(buckets[i][0] / sample_count);
    share.set_fair_share(buckets[i][1] / sample_count);
    share.set_guarantee(buckets[i][2] / sample_count);
  }
  return points;
}

}  // namespace allot::web
