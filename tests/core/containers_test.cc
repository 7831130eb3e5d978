#include <cmath>
#include <cstdint>
#include <functional>
#include <map>
#include <random>
#include <ranges>
#include <string>
#include <vector>

#include "gtest/gtest.h"

#include "allot/core/base/ref_ptr.h"
#include "allot/core/containers/bucket_sort.h"
#include "allot/core/containers/serial_map.h"
#include "allot/core/containers/summarized_set.h"

namespace allot::core {
namespace {

using BitSet = SummarizedSet<int, uint64_t>;
using BitModel = std::map<int, uint64_t>;

void ExpectSameScans(const BitSet& set, const BitModel& model, int from, int to, uint64_t bits) {
  std::vector<int> expected_keys;
  std::vector<int> expected_keys_in_range;
  uint64_t merged_summary = 0;
  for (const auto& [key, summary] : model) {
    merged_summary |= summary;
    if ((summary & bits) == 0) continue;
    expected_keys.push_back(key);
    if (from <= key && key < to) expected_keys_in_range.push_back(key);
  }
  EXPECT_EQ(set.size(), model.size());
  EXPECT_EQ(set.summary(), merged_summary);

  std::vector<int> visited_keys;
  const auto matches_summary = [&](uint64_t summary) { return (summary & bits) != 0; };
  const auto visit_entry = [&](const BitSet::Entry& entry) {
    visited_keys.push_back(entry.key);
    return true;
  };
  set.Scan(matches_summary, visit_entry);
  EXPECT_EQ(std::exchange(visited_keys, {}), expected_keys);
  set.ScanAscending(from, to, matches_summary, visit_entry);
  EXPECT_EQ(std::exchange(visited_keys, {}), expected_keys_in_range);
  set.ScanDescending(from, to, matches_summary, visit_entry);
  EXPECT_EQ(visited_keys,
            std::vector<int>(expected_keys_in_range.rbegin(), expected_keys_in_range.rend()));
}

TEST(BucketSortTest, MatchesStdSortForAnyDistribution) {
  std::mt19937_64 random(1);
  const std::vector<std::function<double()>> distributions = {
      [&] { return static_cast<double>(random() % 1'000) - 500; },
      [&] { return std::ldexp(1.0, static_cast<int>(random() % 2'000) - 1'000); },
      [&] { return std::ldexp(1.0, -1'074) * static_cast<double>(random() % 5); },
      [&] { return random() % 9 == 0 ? INFINITY : 1.0; }, [] { return 0.25; }};
  for (const auto& sample : distributions) {
    for (const size_t size : {0, 1, 31, 32, 1'000}) {
      std::vector<std::pair<double, uint64_t>> items(size);
      for (auto& item : items) item = {sample(), random()};
      const auto sorted =
          BucketSort(items, [](const auto& item) { return item.first; }, std::less());
      std::ranges::sort(items);
      EXPECT_EQ(sorted, items);
    }
  }
}

TEST(SummarizedSetTest, MatchesStdMapAcrossInsertUpdateAndErase) {
  constexpr int kKeyCount = 10'000;
  std::mt19937_64 random(1);
  const auto generate_key = [&] { return static_cast<int>(random() % kKeyCount); };
  const auto generate_bit = [&] { return uint64_t{1} << (random() % 64); };
  BitSet set;
  BitModel model;
  const auto compare_with_model = [&] {
    ExpectSameScans(set, model, generate_key(), generate_key(), generate_bit());
  };

  for (int step = 0; step < kKeyCount; ++step) {
    const auto [entry, is_new] = model.emplace(generate_key(), generate_bit());
    if (is_new) {
      set.Insert({entry->first, entry->second});
    } else {
      set.Erase(entry->first);
      model.erase(entry);
    }
    if (step < 100 || step % 100 == 0) compare_with_model();
  }

  const auto permute_key = [](int key) { return key * 7'919 % kKeyCount; };
  set.UpdateAll([](int key) { return key / 3; },
                [&](BitSet::Entry& entry) { entry.key = permute_key(entry.key); });
  for (const auto& [key, summary] : std::exchange(model, {})) model[permute_key(key)] = summary;

  while (!model.empty()) {
    EXPECT_EQ(set.front().key, model.begin()->first);
    auto entry = model.lower_bound(generate_key());
    if (entry == model.end()) entry = model.begin();
    set.Erase(entry->first);
    model.erase(entry);
    if (model.size() < 100 || model.size() % 100 == 0) compare_with_model();
  }
}

TEST(SummarizedSetTest, ScanSkipsNonMatchingSubtrees) {
  BitSet set;
  for (int key = 0; key < 100'000; ++key) set.Insert({key, key == 99'000 ? 2U : 1U});
  int predicate_call_count = 0;
  const auto matches_summary = [&](uint64_t summary) {
    ++predicate_call_count;
    return (summary & 2U) != 0;
  };
  EXPECT_FALSE(
      set.Scan(matches_summary, [](const BitSet::Entry& entry) { return entry.key != 99'000; }));
  EXPECT_LT(predicate_call_count, 100);
}

TEST(SerialMapTest, FindsOnlyPresentKeys) {
  SerialMap<uint64_t> map;
  for (uint64_t serial = 1; serial <= 200; ++serial) map.Emplace(serial, serial);
  for (uint64_t serial = 1; serial <= 200; ++serial) {
    if (serial % 100 != 0) map.Erase(serial);
  }
  std::vector<uint64_t> found;
  for (uint64_t serial = 0; serial < 300; ++serial) {
    if (const uint64_t* item = map.Find(serial)) found.push_back(*item);
  }
  EXPECT_EQ(found, (std::vector<uint64_t>{100, 200}));
  EXPECT_EQ(map.size(), 2);
}

TEST(RefPtrTest, EditCopiesOnWrite) {
  const RefPtr<std::string> first(std::string("one"));
  RefPtr<std::string> second = first;
  EXPECT_TRUE(first == second);
  second.GetMutable() += " more";
  EXPECT_EQ(*first, "one");
  EXPECT_EQ(*second, "one more");
  const std::string* address = &*second;
  EXPECT_EQ(&second.GetMutable(), address);
}

}  // namespace
}  // namespace allot::core
