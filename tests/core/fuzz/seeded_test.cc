#include <cstdint>
#include <random>
#include <string>

#include "gtest/gtest.h"

#include "allot/tests/core/fuzz/targets.h"
#include "allot/tests/core/harness/generator.h"
#include "allot/tests/core/harness/seeds.h"

namespace allot::testing {
namespace {

// Applies 1 to 3 random edits to `text`. Each overwrites, deletes or duplicates a few bytes.
std::string MutateText(std::string text, std::mt19937_64& random) {
  constexpr absl::string_view kBytes = ";:,=()[]{}<>\"\\ \n-.e09*/\xc2\xa0\xff\x1b";
  for (uint64_t edits = 1 + random() % 3; edits > 0 && !text.empty(); --edits) {
    const size_t offset = random() % text.size();
    if (const uint64_t edit = random() % 3; edit == 0) {
      text[offset] = kBytes[random() % kBytes.size()];
    } else if (edit == 1) {
      text.erase(offset, random() % 8);
    } else {
      text.insert(random() % text.size(), text.substr(offset, random() % 16));
    }
  }
  return text;
}

TEST(SeededFuzzTest, NotationPropertiesHold) {
  std::mt19937_64 random(GetFirstSeed());
  for (const char* sample :
       {"cpus:8;cpus(eng):2;cpus{REV}:1.5e1;mem:16GiB;nics:{eth0,\"i b\"};ports:[80,100-200]",
        "disk(eng,eng/web dynamic=ops tier=\"a\\\"b\")[MOUNT:/mnt/a,db1:data]<SHARED>:1000",
        R"([{"name":"disk","type":"SCALAR","scalar":{"value":9.5},"role":"db","reservation":{},)"
        R"("disk":{"persistence":{"id":"v"},"volume":{"container_path":"p"}}}])"}) {
    for (uint64_t i = 0; i < GetSeedCount(20) * 100; ++i) {
      ASSERT_NO_THROW(FuzzNotation(MutateText(sample, random)));
    }
  }
}

TEST(SeededFuzzTest, RequestPropertiesHold) {
  ForEachSeed(12, [](uint64_t seed) { FuzzRequests(GenerateBytes(seed, 2000)); });
}

}  // namespace
}  // namespace allot::testing
