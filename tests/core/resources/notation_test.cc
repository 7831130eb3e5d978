#include "allot/core/resources/notation.h"

#include <string>

#include "absl/strings/str_cat.h"

#include "allot/core/base/text.h"
#include "allot/core/resources/mesos_json.h"
#include "allot/tests/core/harness/literals.h"
#include "allot/tests/support/status_matchers.h"

namespace allot::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

std::string ParseAndFormat(absl::string_view text) {
  const absl::StatusOr<Resources> parsed = ParseResources(text);
  return parsed.ok() ? ToString(*parsed) : absl::StrCat("error: ", parsed.status().message());
}

auto IsErrorContaining(const std::string& substring) {
  return AllOf(StartsWith("error: "), HasSubstr(substring));
}

TEST(NotationTest, RoundsInDecimal) {
  EXPECT_EQ(ParseAndFormat("cpus:1.0005"), "cpus:1.001");
  EXPECT_EQ(ParseAndFormat("cpus:1.00049999999999999999999"), "cpus:1");
  EXPECT_EQ(ParseAndFormat("cpus:0.0005"), "cpus:0.001");
  EXPECT_EQ(ParseAndFormat("cpus:999999999999.999"), "cpus:999999999999.999");
  EXPECT_EQ(ParseAndFormat("cpus:0e999999999999"), "");
  EXPECT_EQ(ParseAndFormat("mem:0.0001G"), "mem:0.102");
  EXPECT_EQ(ParseAndFormat("mem:1536KiB;disk:1p"), "disk:1073741824;mem:1.5");
}

TEST(NotationTest, RejectsOutOfRangeAmounts) {
  EXPECT_EQ(ParseAndFormat("cpus:1e12"), "cpus:1000000000000");
  for (const char* text : {"cpus:1000000000000.001", "cpus:1e99999999999", "mem:1000P"}) {
    EXPECT_THAT(ParseAndFormat(text), IsErrorContaining("10^12"));
  }
  EXPECT_THAT(ParseAndFormat("cpus:1e12;cpus:1"), IsErrorContaining("10^12"));
  EXPECT_THAT(ParseAndFormat("cpus:1e-99999999999"), IsErrorContaining("0.001"));
  EXPECT_THAT(ParseAndFormat("cpus:" + std::string(200, '0') + "1"),
              IsErrorContaining("longer than 100 bytes"));
}

TEST(NotationTest, ErrorsNameTheEntryAndTheCause) {
  EXPECT_EQ(ParseAndFormat("cpus:1;mem:4X;disk:1"),
            "error: in 'mem:4X': amount '4X' has an unknown unit; use K, M, G, T or P");
  EXPECT_THAT(ParseAndFormat("cpus:4,mem:8"), IsErrorContaining("put ';' between entries"));
  EXPECT_THAT(ParseAndFormat("ports:[1-2] cpus:1"), IsErrorContaining("';' between entries"));
  EXPECT_THAT(ParseAndFormat("ports:1-2"), IsErrorContaining("brackets"));
  EXPECT_THAT(ParseAndFormat("cpus(a dynamic k=1 k=2):1"),
              IsErrorContaining("'k' is specified more than once"));
  EXPECT_THAT(ParseAndFormat("cpus(a dynamic k=\"1):1"), IsErrorContaining("closing quote"));
  EXPECT_THAT(ParseAndFormat("cp\x1b"
                             "us:1"),
              IsErrorContaining("'cp\\x1bus' contains a control character"));
}

TEST(NotationTest, AcceptsByteOrderMarkCrlfAndNonBreakingSpace) {
  EXPECT_EQ(ParseAndFormat("\ufeffcpus:2;\u00a0mem:4\u00a0G\r\nports:[1-2,\r\n 4]\r\n"),
            "cpus:2;mem:4096;ports:[1-2,4-4]");
  EXPECT_EQ(ParseAndFormat("\ufeff[\r\n]\r\n"), "");
  EXPECT_THAT(ParseAndFormat(std::string("\xff\xfe"
                                         "c\0",
                                         4)),
              IsErrorContaining("UTF-16"));
}

TEST(NotationTest, SpecialCharactersRoundTrip) {
  for (const std::string token : {"a b", "a;b", "\"", "\\", "\\\"", "a \\", "[", "{REV}", "dynamic",
                                  "PATH", "MOUNT", "=", "\ufeff", "a\u00a0b", "\u65e5\u672c"}) {
    const Reservation reservation{
        MakeRole("a=b/c,d"), true, token, {{token, token}, {"empty", ""}}};
    const Kind volume = RequireOk(Kind::FromSpec(
        {.name = "disk", .reservations = {reservation}, .volume = Volume{token, token}}));
    const Kind set = RequireOk(Kind::FromSpec({.name = token, .type = ValueType::kSet}));
    const Resources resources = Resources::FromValidEntries(
        {{volume, Scalar::FromUnits(1)}, {set, RequireOk(ItemSet::FromItems({token}))}});
    EXPECT_TRUE(MakeResources(ToString(resources)) == resources) << ToString(resources);
  }
}

TEST(NotationTest, EnforcesSizeLimits) {
  std::string entries;
  for (size_t i = 0; i < kMaxEntries; ++i) absl::StrAppend(&entries, "ports:[", 2 * i, "];");
  EXPECT_EQ(MakeResources(entries).begin()->value.ranges().CountItems(), kMaxEntries);
  EXPECT_THAT(ParseAndFormat(entries + "cpus:1"), IsErrorContaining("20,000"));

  std::string items = "0";
  for (size_t i = 1; i < kMaxItems; ++i) absl::StrAppend(&items, ",", 2 * i);
  EXPECT_OK(ParseResources("a:[" + items + "];b:{" + items + "}"));
  EXPECT_THAT(ParseAndFormat("a:[" + items + ",999999]"), IsErrorContaining("65,536"));
  EXPECT_THAT(ParseAndFormat("b:{" + items + "};b:{x}"), IsErrorContaining("65,536"));

  EXPECT_OK(ParseResources(std::string(kMaxNameBytes, 'n') + ":1"));
  EXPECT_THAT(ParseAndFormat(std::string(kMaxNameBytes + 1, 'n') + ":1"), IsErrorContaining("256"));

  std::string max_total_text;
  for (int i = 0; i < 1000; ++i) absl::StrAppend(&max_total_text, "cpus(r", i, "):1e12;");
  EXPECT_OK(ParseResources(max_total_text));
  EXPECT_THAT(ParseAndFormat(max_total_text + "cpus:0.001"), IsErrorContaining("10^15"));
}

TEST(NotationTest, QuantitiesDropZerosAndLimitsKeepThem) {
  EXPECT_EQ(ToString(MakeQuantities("mem:1G;gpus:0")), "mem:1024");
  EXPECT_EQ(ToString(MakeLimits("mem:1G;gpus:0")), "gpus:0;mem:1024");
  EXPECT_EQ(MakeQuantities("").Get("cpus"), Scalar());
  EXPECT_EQ(MakeLimits("").Get("cpus"), Scalar::Unbounded());
  for (const char* text : {"cpus:0;cpus:1", "cpus(a):1", "cpus{REV}:1", "ports:[1-2]"}) {
    EXPECT_FALSE(ParseQuantities(text).ok()) << text;
    EXPECT_FALSE(ParseLimits(text).ok()) << text;
  }
}

TEST(NotationTest, AbbreviatesAtUtf8Boundary) {
  std::string name = "x";
  for (int i = 0; i < 120; ++i) name += "\u00e9";
  const std::string abbreviated = FormatAbbreviated(MakeResources(name + ":1"));
  EXPECT_THAT(abbreviated, ::testing::EndsWith("\u00e9..."));
  EXPECT_OK(ValidateText("text", abbreviated));
}

std::string ParseAndFormatCpusJson(absl::string_view extra_fields) {
  return ParseAndFormat(
      absl::StrCat(R"([{"name":"cpus","type":"SCALAR","scalar":{"value":1},)", extra_fields, "}]"));
}

TEST(MesosJsonTest, ParsesEndpointOutput) {
  EXPECT_EQ(ParseAndFormat("{}"), "");
  EXPECT_EQ(
      ParseAndFormatCpusJson(R"("reservations":{},"role":"a","allocation_info":{"role":"a"})"),
      "cpus(a):1");
  EXPECT_EQ(ParseAndFormatCpusJson(R"("role":"a","reservation":{"labels":{}})"),
            "cpus(a dynamic):1");
  EXPECT_EQ(ParseAndFormatCpusJson(R"("role":"a/b","reservation":{},"reservations":[
      {"type":"STATIC","role":"a"},{"type":"DYNAMIC","role":"a/b","labels":{"labels":[{"key":"k"}]}}])"),
            "cpus(a,a/b dynamic k=\"\"):1");
  EXPECT_EQ(ParseAndFormat(R"([{"name":"p","type":"RANGES",
                       "ranges":{"range":[{"begin":"1","end":80.0},
                                          {"begin":99,"end":18446744073709551615}]}}])"),
            "p:[1-80,99-18446744073709551615]");
}

TEST(MesosJsonTest, RejectsUnsupportedOrMalformedInput) {
  EXPECT_THAT(ParseAndFormatCpusJson(R"("rol":"a")"),
              IsErrorContaining("'cpus': unknown field 'rol'"));
  EXPECT_THAT(ParseAndFormatCpusJson(R"("revocable":false)"), IsErrorContaining("'revocable'"));
  EXPECT_THAT(ParseAndFormatCpusJson(R"("role":7)"), IsErrorContaining("'role' must be a string"));
  EXPECT_THAT(ParseAndFormatCpusJson(R"("reservation":{})"), IsErrorContaining("'*'"));
  EXPECT_THAT(ParseAndFormatCpusJson(R"("set":{})"), IsErrorContaining("'type'"));
  EXPECT_THAT(ParseAndFormatCpusJson(R"("disk":{"source":{"type":"RAW"}})"),
              IsErrorContaining("PATH or MOUNT"));
  EXPECT_THAT(ParseAndFormat(R"([{"name":"p","type":"RANGES","ranges":[{"begin":1,"end":2}]}])"),
              IsErrorContaining("'range'"));
  EXPECT_THAT(
      ParseAndFormat(R"([{"name":"p","type":"RANGES","ranges":{"range":[{"begin":-1,"end":2}]}}])"),
      IsErrorContaining("'begin'"));
  for (const std::string name : {" disk", "disk ", "disk\u00a0"}) {
    EXPECT_THAT(
        ParseAndFormat(R"([{"type":"SCALAR","scalar":{"value":1},"name":")" + name + "\"}]"),
        IsErrorContaining("must not start or end with whitespace"));
  }
  EXPECT_THAT(ParseAndFormat(R"([{"name":"gpus","type":"SET","set":{"item":["0"," 1"]}}])"),
              IsErrorContaining("item ' 1' must not start"));
  EXPECT_THAT(ParseAndFormat(R"({"cpus":4})"), IsErrorContaining("JSON array"));
  EXPECT_THAT(ParseAndFormat("[1e999]"), IsErrorContaining("invalid JSON"));
  EXPECT_THAT(ParseAndFormat(std::string(100'000, '[')),
              IsErrorContaining("maximum nesting depth"));
  EXPECT_THAT(ParseAndFormat("[]" + std::string(kMaxResourceJsonBytes, ' ')),
              IsErrorContaining("8,388,608"));
}

}  // namespace
}  // namespace allot::testing
