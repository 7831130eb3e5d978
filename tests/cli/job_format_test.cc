#include "allot/client/agent/job_format.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "allot/client/agent/gpus.h"
#include "allot/client/agent/subprocess.h"
#include "allot/core/base/text.h"

namespace allot::agent {
namespace {

using ::testing::ElementsAre;

TEST(ArrayIndexesTest, MapsRunsToIndexesAndBack) {
  const ArrayIndexes indexes = ArrayIndexes::Parse("1, 4-9:2,9-10").value();
  std::vector<uint32_t> array_indexes;
  for (uint32_t run = 0; run < indexes.size(); ++run) {
    array_indexes.push_back(indexes.GetArrayIndex(run).value());
    EXPECT_EQ(indexes.GetRunIndex(array_indexes.back()), run);
  }
  EXPECT_THAT(array_indexes, ElementsAre(1, 4, 6, 8, 9, 10));
  EXPECT_EQ(indexes.GetArrayIndex(6), std::nullopt);
  EXPECT_EQ(indexes.GetRunIndex(5), std::nullopt);
  for (const char* invalid_text :
       {"", "3-1", "1,1", "2,1", "1-5:0", "-1", "1-", "a", "1-9999999999"})
    EXPECT_FALSE(ArrayIndexes::Parse(invalid_text).ok()) << invalid_text;
}

TEST(LogPathTest, IsDistinctForEachIndexAndRank) {
  v1::JobPayload payload;
  payload.set_directory("/home/100%j");
  EXPECT_EQ(ResolveLogPath(payload, {"12"}).value(), "/home/100%j/allot-12.out");
  EXPECT_EQ(ResolveLogPath(payload, {"12", 0, 1}).value(), "/home/100%j/allot-12_0.1.out");
  payload.set_log("/logs/%j-%a-%r-%%j");
  EXPECT_EQ(ResolveLogPath(payload, {"12", 5, 1}).value(), "/logs/12-5-1-%j");
  payload.set_log("%x");
  EXPECT_FALSE(ResolveLogPath(payload, {"12"}).ok());
}

TEST(GpuListTest, UsesIndexesUnlessMigIsEnabled) {
  const std::string first_gpu = "GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-aa)\r\n";
  const std::string second_gpu = "GPU 1: Tesla T4 (rev 2) (UUID: GPU-bb)\n";
  EXPECT_THAT(ParseGpuList(first_gpu + second_gpu).ids, ElementsAre("0", "1"));
  EXPECT_EQ(ParseGpuList(first_gpu).model, "A100-SXM4-40GB");
  const GpuInventory split =
      ParseGpuList(first_gpu + "  MIG 3g.20gb     Device  0: (UUID: MIG-a0)\n" +
                   "  MIG 1g.5gb      Device 10: (UUID: MIG-a1)\n" + second_gpu);
  EXPECT_THAT(split.ids, ElementsAre("MIG-a0", "MIG-a1", "GPU-bb"));
  EXPECT_EQ(split.model, "A100-SXM4-40GB-MIG+Tesla-T4-rev-2");
}

TEST(HelperTest, HungHelperTimesOutAndAnyOutputYieldsValidSummary) {
  EXPECT_TRUE(
      absl::IsDeadlineExceeded(RunSubprocess({"sleep", "600"}, absl::Milliseconds(20)).status()));
  EXPECT_EQ(ExtractFirstLine("\n a\033[2J \nb"), "a\\x1b[2J");
  std::string long_text = "\xFF.";
  for (int i = 0; i < 300; ++i) long_text += "é";
  EXPECT_TRUE(ValidateName("summary", ExtractFirstLine(long_text)).ok());
}

}  // namespace
}  // namespace allot::agent
