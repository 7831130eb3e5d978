#include <bit>
#include <cmath>
#include <limits>
#include <random>

#include "absl/strings/str_cat.h"

#include "allot/core/resources/operation.h"
#include "allot/tests/core/harness/literals.h"
#include "allot/tests/support/status_matchers.h"

namespace allot::testing {
namespace {

TEST(ScalarTest, FromDoubleRejectsOutOfRangeValues) {
  EXPECT_EQ(RequireOk(Scalar::FromDouble(0.1 + 0.2)).ToString(), "0.3");
  EXPECT_EQ(RequireOk(Scalar::FromDouble(1e12)), kMaxScalar);
  EXPECT_EQ((-Scalar::FromThousandths(50)).ToString(), "-0.05");
  for (const double invalid : {-1.0, 1e16, 1e-4, std::nan(""), HUGE_VAL}) {
    EXPECT_FALSE(Scalar::FromDouble(invalid).ok()) << invalid;
  }
}

// Returns a value that contains item `base + i` (`100 + i` for a set) for each bit i that is set in
// `bits`.
Value MakeValueFromBits(ValueType type, uint64_t base, uint64_t bits) {
  std::vector<Range> ranges;
  std::vector<std::string> items;
  for (uint64_t i = 0; i < 64; ++i) {
    if ((bits >> i & 1U) == 0) continue;
    ranges.push_back({base + i, base + i});
    items.push_back(absl::StrCat(100 + i));
  }
  if (type == ValueType::kSet) return RequireOk(ItemSet::FromItems(items));
  return RequireOk(Ranges::FromRanges(ranges));
}

void ExpectMatchesBitSet(ValueType type, uint64_t base) {
  std::mt19937_64 random(base);
  const auto generate_bits = [&] {
    uint64_t bits = random();
    for (uint64_t mask_count = random() % 6; mask_count > 0; --mask_count) bits &= random();
    return random() % 2 == 0 ? bits : ~bits;
  };
  const auto make_value = [&](uint64_t bits) { return MakeValueFromBits(type, base, bits); };
  for (int round = 0; round < 500; ++round) {
    const uint64_t a = generate_bits();
    const uint64_t b = generate_bits();
    SCOPED_TRACE(ToString(make_value(a)) + " and " + ToString(make_value(b)));
    Value sum = make_value(a);
    sum.Add(make_value(b));
    ASSERT_EQ(ToString(sum), ToString(make_value(a | b)));
    Value difference = make_value(a);
    difference.Remove(make_value(b));
    ASSERT_EQ(ToString(difference), ToString(make_value(a & ~b)));
    ASSERT_EQ(make_value(a).Contains(make_value(b)), (a & b) == b);
    ASSERT_TRUE(make_value(a).Contains(make_value(a & b)));
    ASSERT_EQ(make_value(a).GetAmount(), Scalar::FromUnits(std::popcount(a)));
    const uint64_t low_bits = a & ((uint64_t{1} << (b % 64)) - 1);
    ASSERT_EQ(ToString(make_value(a).TruncateTo(Scalar::FromUnits(std::popcount(low_bits)))),
              ToString(make_value(low_bits)));
  }
}

TEST(ValueTest, RangesMatchBitSetsAtIntegerBounds) {
  ExpectMatchesBitSet(ValueType::kRanges, 0);
  ExpectMatchesBitSet(ValueType::kRanges, std::numeric_limits<uint64_t>::max() - 63);
}

TEST(ValueTest, SetsMatchBitSets) { ExpectMatchesBitSet(ValueType::kSet, 0); }

TEST(ValueTest, FullRangeAmountDoesNotOverflow) {
  const Value full_range = MakeResources("ids:[0-18446744073709551615]").begin()->value;
  EXPECT_EQ(full_range.GetAmount(), kMaxScalar);
  EXPECT_EQ(ToString(full_range.TruncateTo(Scalar::FromThousandths(2500))), "[0-1]");
}

TEST(ResourceAlgebraTest, FailedSubtractionReportsMissingResources) {
  Resources resources = MakeResources("cpus:2;mem:8;ports:[1-5]");
  EXPECT_THAT(resources.Subtract(MakeResources("cpus:3;mem:1;ports:[5-6]")),
              StatusIs(absl::StatusCode::kFailedPrecondition,
                       "insufficient resources: missing cpus:1;ports:[6-6]"));
  EXPECT_EQ(ToString(resources), "cpus:2;mem:8;ports:[1-5]");
}

TEST(ResourceAlgebraTest, IndivisibleEntriesNeverMergeOrSplit) {
  Resources mounts = MakeResources("disk[MOUNT:/m]:10");
  mounts.Add(mounts);
  EXPECT_EQ(ToString(mounts), "disk[MOUNT:/m]:10;disk[MOUNT:/m]:10");
  EXPECT_FALSE(mounts.Contains(MakeResources("disk[MOUNT:/m]:5")));
  EXPECT_FALSE(mounts.Contains(MakeResources("disk[MOUNT:/m]:20")));
  EXPECT_EQ(ToString(mounts.Difference(MakeResources("disk[MOUNT:/m]:5;disk[MOUNT:/m]:10"))),
            "disk[MOUNT:/m]:10");
  EXPECT_OK(mounts.Subtract(mounts));
  EXPECT_TRUE(mounts.empty());
}

TEST(ResourceAlgebraTest, DeclaredResourcesExcludeConversions) {
  const Resources total = MakeResources(
      "cpus:1;cpus(a dynamic):2;cpus{REV}:4;disk(a)[v:p]:5;disk(a,a/b dynamic):1;"
      "disk(b dynamic)[MOUNT:/m,w:p]<SHARED>:9");
  EXPECT_EQ(ToString(total.ToDeclared()), "cpus:3;disk(a):6;disk[MOUNT:/m]:9");
}

TEST(ResourceAlgebraTest, FingerprintIsEqualForEquivalentNotation) {
  EXPECT_EQ(MakeResources("mem:1G;cpus:1;cpus:1").fingerprint(),
            MakeResources("cpus:2;mem:1024").fingerprint());
  std::set<uint64_t> fingerprints;
  for (const char* text :
       {"", "a:1", "a:2", "b:1", "a(r):1", "a:[1]", "a:{1}", "a:{1,2}", "a:{12}"}) {
    EXPECT_TRUE(fingerprints.insert(MakeResources(text).fingerprint()).second) << text;
  }
}

std::string FormatConversion(Operation::Type type, absl::string_view resources, int amount = 0) {
  const auto conversion = ToConversion({type, MakeResources(resources), Scalar::FromUnits(amount)});
  if (!conversion.ok()) return std::string(conversion.status().message());
  return ToString(conversion->consumed) + " -> " + ToString(conversion->produced);
}

TEST(ConversionTest, ChangesKindAndPreservesQuantity) {
  using enum Operation::Type;
  EXPECT_EQ(FormatConversion(kReserve, "cpus(a,a/b dynamic):1"),
            "cpus(a):1 -> cpus(a,a/b dynamic):1");
  EXPECT_EQ(FormatConversion(kUnreserve, "cpus(a dynamic k=1):1;cpus(a dynamic k=2):2"),
            "cpus(a dynamic k=1):1;cpus(a dynamic k=2):2 -> cpus:3");
  EXPECT_EQ(FormatConversion(kCreateVolume, "disk(a)[v:p]<SHARED>:5"),
            "disk(a):5 -> disk(a)[v:p]<SHARED>:5");
  EXPECT_EQ(FormatConversion(kDestroyVolume, "disk(a)[MOUNT:/m,v:p]:5"),
            "disk(a)[MOUNT:/m,v:p]:5 -> disk(a)[MOUNT:/m]:5");
  EXPECT_EQ(FormatConversion(kGrowVolume, "disk(a)[v:p]:5", 2),
            "disk(a):2;disk(a)[v:p]:5 -> disk(a)[v:p]:7");
  EXPECT_EQ(FormatConversion(kShrinkVolume, "disk(a)[v:p]:5", 2),
            "disk(a)[v:p]:5 -> disk(a):2;disk(a)[v:p]:3");
}

TEST(ConversionTest, RejectsInvalidOperations) {
  using enum Operation::Type;
  using ::testing::HasSubstr;
  EXPECT_THAT(FormatConversion(kReserve, ""), HasSubstr("at least one resource"));
  EXPECT_THAT(FormatConversion(kReserve, "cpus:1"), HasSubstr("has no reservation"));
  EXPECT_THAT(FormatConversion(kReserve, "cpus(a dynamic){REV}:1"), HasSubstr("revocable"));
  EXPECT_THAT(FormatConversion(kReserve, "p(a dynamic k=1):[1-2];p(a dynamic k=2):[2-3]"),
              HasSubstr("same item"));
  EXPECT_THAT(FormatConversion(kUnreserve, "cpus(a):1"), HasSubstr("static"));
  EXPECT_THAT(FormatConversion(kUnreserve, "disk(a dynamic)[v:p]:1"), HasSubstr("is a volume"));
  EXPECT_THAT(FormatConversion(kCreateVolume, "disk(a):1"), HasSubstr("not a volume"));
  EXPECT_THAT(FormatConversion(kCreateVolume, "disk(a)[v:p]:1;disk(a)[v:q]:2"),
              HasSubstr("same role and volume id"));
  EXPECT_THAT(FormatConversion(kGrowVolume, "disk(a)[MOUNT:/m,v:p]:5", 1), HasSubstr("mount"));
  EXPECT_THAT(FormatConversion(kGrowVolume, "disk(a)[v:p]<SHARED>:5", 1), HasSubstr("shared"));
  EXPECT_THAT(FormatConversion(kGrowVolume, "disk(a)[v:p]:5", 0), HasSubstr("greater than 0"));
  EXPECT_THAT(FormatConversion(kShrinkVolume, "disk(a)[v:p]:5", 5),
              HasSubstr("size must stay positive"));
}

}  // namespace
}  // namespace allot::testing
