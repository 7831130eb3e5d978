#include <chrono>
#include <string>

#include "allot/core/resources/notation.h"
#include "allot/protos/convert/resources.h"
#include "allot/protos/convert/time.h"
#include "allot/tests/client/client_harness.h"

namespace allot::testing {
namespace {

using ::testing::StartsWith;

template <typename Message>
auto ParseField(const std::string& text) {
  const Message message = ProtoLiteral(text);
  return FromMessage(message, "field");
}

auto IsInvalidArgumentAt(const std::string& message_prefix) {
  return StatusIs(absl::StatusCode::kInvalidArgument, StartsWith(message_prefix));
}

TEST(ConvertTest, RoundTripsResourcesAsEntriesAndText) {
  const Resources resources = ValueOrThrow(
      ParseResources("cpus:0.001;cpus(eng):999999999999.999;cpus{REV}:1.5;nics:{eth0,ib0};"
                     "ports:[80,18446744073709551615];disk[PATH:/a]:5;"
                     "disk(eng,eng/web dynamic=ops tier=db)[MOUNT:/mnt/a,db1:data]<SHARED>:1000"));
  v1::Resources entries_and_text;
  ToMessage(resources, &entries_and_text);
  v1::Resources entries;
  ToMessageWithoutText(resources, &entries);
  v1::Resources text;
  text.set_text(entries_and_text.text());

  EXPECT_EQ(entries_and_text.text(), ToString(resources));
  EXPECT_EQ(entries.text(), "");
  for (const v1::Resources& message : {entries_and_text, entries, text}) {
    EXPECT_EQ(ToString(ValueOrThrow(FromMessage(message, "field"))), ToString(resources));
  }
}

TEST(ConvertTest, ReportsFieldPathInErrors) {
  const std::string valid_entry = "entries {name: 'cpus' scalar: 1} ";
  for (const auto& [text, path] : std::vector<std::pair<std::string, std::string>>{
           {valid_entry + "entries {name: 'mem' scalar: nan}", "field.entries[1].scalar: "},
           {"entries {name: 'cpus' scalar: 1e16}", "field.entries[0].scalar: "},
           {"entries {name: 'cpus'}",
            "field.entries[0]: resource 'cpus' has no value; set one of `scalar`"},
           {"entries {scalar: 1}", "field.entries[0]: "},
           {"entries {name: 'p' ranges {ranges {begin: 2 end: 1}}}", "field.entries[0].ranges: "},
           {"entries {name: 's' set {items: ['a', 'a']}}", "field.entries[0].set: "},
           {"entries {name: 'cpus' scalar: 1 reservations {role: 'a//b'}}",
            "field.entries[0].reservations[0].role: "},
           {"entries {name: 'disk' scalar: 1 source {}}", "field.entries[0].source.type: "},
           {valid_entry + "entries {name: 'cpus' set {items: 'a'}}", "field.entries: "},
           {"text: 'cpus:many'", "field.text: "},
           {valid_entry + "text: 'cpus:2'", "field: the text form 'cpus:2' differs"}}) {
    EXPECT_THAT(ParseField<v1::Resources>(text), IsInvalidArgumentAt(path)) << text;
  }
}

TEST(ConvertTest, RejectsTooManyEntries) {
  v1::Resources message;
  for (size_t i = 0; i <= kMaxEntries; ++i) message.add_entries();
  EXPECT_THAT(FromMessage(message, "field"),
              IsInvalidArgumentAt("field.entries: 20,001 elements exceed"));
}

TEST(ConvertTest, DropsZeroQuantitiesAndPreservesZeroLimits) {
  const std::string text = "amounts {key: 'gpus' value: 0} amounts {key: 'mem' value: 1024}";
  EXPECT_EQ(ToString(ValueOrThrow(ParseField<v1::Quantities>(text + " text: 'mem:1G'"))),
            "mem:1024");
  v1::Limits limits;
  ToMessage(ValueOrThrow(ParseField<v1::Limits>(text)), &limits);
  EXPECT_EQ(ToString(ValueOrThrow(FromMessage(limits, "field"))), "gpus:0;mem:1024");

  EXPECT_THAT(ParseField<v1::Limits>(text + " text: 'mem:1G'"),
              IsInvalidArgumentAt("field: the text"));
  EXPECT_THAT(ParseField<v1::Limits>("amounts {key: 'mem' value: -1}"),
              IsInvalidArgumentAt("field.amounts['mem']: "));
  EXPECT_THAT(ParseField<v1::Quantities>("amounts {value: 1}"),
              IsInvalidArgumentAt("field.amounts: "));
}

TEST(ConvertTest, RoundTripsEachOperationType) {
  using enum Operation::Type;
  for (const auto type :
       {kReserve, kUnreserve, kCreateVolume, kDestroyVolume, kGrowVolume, kShrinkVolume}) {
    const Operation operation{
        type, ValueOrThrow(ParseResources("disk(eng)[db:data]:8")),
        Scalar::FromUnits(type == kGrowVolume || type == kShrinkVolume ? 2 : 0)};
    v1::Operation message;
    ToMessage(operation, &message);
    EXPECT_THAT(message.DebugString(), StartsWith(ToString(type)));
    const Operation parsed = ValueOrThrow(FromMessage(message, "field"));
    EXPECT_EQ(parsed.type, type);
    EXPECT_EQ(parsed.resources, operation.resources);
    EXPECT_EQ(parsed.amount, operation.amount);
  }
  EXPECT_THAT(ParseField<v1::Operation>(""),
              IsInvalidArgumentAt("field: the operation is empty; set one of `reserve`"));
  EXPECT_THAT(ParseField<v1::Operation>("grow_volume {amount: -1}"),
              IsInvalidArgumentAt("field.grow_volume.amount: "));
}

TEST(ConvertTest, ConvertsTimesExactlyAndRejectsOutOfRange) {
  using google::protobuf::Duration;
  using google::protobuf::Timestamp;
  Duration duration;
  ToMessage(ValueOrThrow(ParseField<Duration>("seconds: 5 nanos: 7")), &duration);
  EXPECT_EQ(duration.ShortDebugString(), "seconds: 5 nanos: 7");
  Timestamp time;
  ToMessage(ValueOrThrow(ParseField<Timestamp>("seconds: 1700000000 nanos: 7")), &time);
  EXPECT_EQ(time.ShortDebugString(), "seconds: 1700000000 nanos: 7");

  for (const char* text :
       {"seconds: -1", "nanos: -1", "nanos: 1000000000", "seconds: 9223372036854775807"}) {
    EXPECT_THAT(ParseField<Duration>(text), IsInvalidArgumentAt("field")) << text;
    EXPECT_THAT(ParseField<Timestamp>(text), IsInvalidArgumentAt("field")) << text;
  }
  EXPECT_THAT(FromMessage(duration, "field", std::chrono::seconds(5)),
              IsInvalidArgumentAt("field: duration 5.000000007s exceeds the limit of 5s"));
}

}  // namespace
}  // namespace allot::testing
