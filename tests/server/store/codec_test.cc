#include "allot/server/store/codec.h"

#include <chrono>
#include <filesystem>
#include <memory>
#include <random>
#include <tuple>

#include "allot/core/resources/notation.h"
#include "allot/tests/server/store/harness.h"
#include "allot/tests/support/files.h"
#include "allot/tests/support/programs.h"

namespace allot::server {
namespace {

RolePath MakeSampleRole(const char* text) { return RolePath::Parse(text).value(); }
Resources MakeSampleResources(const char* text) { return ParseResources(text).value(); }
Time MakeSampleTime(int64_t nanoseconds) { return Time(Duration(nanoseconds)); }

// Returns every record type, with no field at its default. The stored fixtures contain these
// values: do not change them.
Changes MakeSampleRecords() {
  using Op = AttributeTest::Op;
  const RolePath web = MakeSampleRole("eng/web");
  const Constraints constraints = {
      {{"a", Op::kExists, ""}, {"b", Op::kAbsent, ""}, {"c", Op::kEquals, "1"}},
      {{"d", Op::kNotEquals, "2"}, {"e", Op::kMatches, "r.*"}, {"f", Op::kNotMatches, "é+"}}};
  Changes changes{.last_uid = Uid{70'000}};
  changes.roles.push_back(
      {{Uid{1}, 2},
       web,
       {2.5, ParseQuantities("cpus:1.5").value(), ParseLimits("cpus:8;gpus:0").value(), true}});
  changes.frameworks.push_back(
      {.object_version = {Uid{2}, 3},
       .id = FrameworkId("spark"),
       .spec = {.roles = {web, MakeSampleRole("*")},
                .on_demand = true,
                .revocable = true,
                .shared = true,
                .scarce = {"gpus"},
                .min_offer = {ParseQuantities("cpus:1;mem:32").value(), Quantities()},
                .constraints = constraints,
                .max_offers = 4,
                .release_after = std::chrono::minutes(5),
                .labels = {{"team", "数据"}}},
       .suppressed = {web},
       .owner = "alice",
       .epoch = 6,
       .request_fingerprint = UINT64_MAX});
  changes.agents.push_back({.object_version = {Uid{255}, 7},
                            .profile = {AgentId("node1"), "node1.example", {{"rack", ""}}},
                            .boot_id = "boot",
                            .active = false,
                            .drain_deadline = MakeSampleTime(1'700'000'000'000'000'001),
                            .request_fingerprint = 8});
  changes.agents.push_back(
      {.object_version = {Uid{256}, 1}, .profile = {AgentId("node2"), "node2"}});
  changes.capacities.push_back(
      {Uid{255},
       MakeSampleResources("cpus:8.001;cpus(eng):2;disk[MOUNT:/a]:100;disk[PATH:/b]:50;nics:{a,b};"
                           "ports:[0-0,5-18446744073709551615]"),
       MakeSampleResources("cpus{REV}:1")});
  changes.converted.push_back(
      {Uid{255}, *MakeSampleResources("cpus(eng,eng/web dynamic=ops tier=db):1").begin()});
  changes.converted.push_back(
      {Uid{255}, *MakeSampleResources("disk(eng dynamic)[MOUNT:/a,db1:data]<SHARED>:100").begin()});
  changes.demands.push_back({{Uid{300}, 13},
                             Uid{2},
                             DemandId("jobs"),
                             {.role = web,
                              .unit = MakeSampleResources("cpus:1;ports:2"),
                              .count = 14,
                              .gang = 7,
                              .priority = -15,
                              .constraints = constraints,
                              .agent = AgentId("node1"),
                              .placement = Placement::kSpread,
                              .spread_over = "rack",
                              .revocable = true,
                              .auto_accept = true,
                              .labels = {{"k", "v"}}}});
  changes.allocations.push_back({.object_version = {Uid{65'536}, 16},
                                 .framework = Uid{2},
                                 .agent = Uid{255},
                                 .id = AllocationId("task1"),
                                 .role = web,
                                 .resources = MakeSampleResources("cpus:1;ports:[5-6]"),
                                 .labels = {{"k", "v"}},
                                 .demand = DemandId("jobs"),
                                 .created = MakeSampleTime(17),
                                 .notice = Notice{Notice::Cause::kDrain, MakeSampleTime(18)},
                                 .request_fingerprint = 19});
  changes.allocations.push_back({.object_version = {Uid{65'537}, 1},
                                 .framework = Uid{2},
                                 .agent = Uid{255},
                                 .id = AllocationId("task2"),
                                 .resources = MakeSampleResources("cpus:1")});
  return changes;
}

Changes MakeSampleRemovals() {
  Changes changes{.removed_roles = {Uid{1}},
                  .removed_frameworks = {Uid{2}},
                  .removed_agents = {Uid{255}, Uid{256}},
                  .removed_demands = {Uid{300}},
                  .removed_allocations = {Uid{65'536}, Uid{65'537}},
                  .last_uid = Uid{70'000}};
  for (const ConvertedRecord& record : MakeSampleRecords().converted) {
    changes.removed_converted.push_back({record.agent, record.resource.kind});
  }
  return changes;
}

void ExpectSampleRecords(const Changes& actual) {
  const Changes expected = MakeSampleRecords();
  EXPECT_EQ(actual.roles, expected.roles);
  EXPECT_EQ(actual.frameworks, expected.frameworks);
  EXPECT_EQ(actual.agents, expected.agents);
  EXPECT_EQ(actual.capacities, expected.capacities);
  EXPECT_EQ(actual.converted, expected.converted);
  EXPECT_EQ(actual.demands, expected.demands);
  EXPECT_EQ(actual.allocations, expected.allocations);
}

Batch EncodeToBatch(const Changes& changes, uint64_t revision = 42) {
  Batch batch;
  EncodeChanges(changes, revision, batch);
  return batch;
}

TEST(CodecTest, RoundTripsFormat2Fields) {
  Changes changes = MakeSampleRecords();
  DemandRecord& demand = changes.demands[0];
  demand.pending_state = {.arrival_sequence = ArrivalSequence{1},
                          .since = MakeSampleTime(2),
                          .is_bypassed = true,
                          .stall_count = 3,
                          .hold_suspended_until = MakeSampleTime(4),
                          .first_waiting_since = MakeSampleTime(46)};
  demand.finished = {2, 0};
  demand.vacancies = {{Uid{5}, 6}, {Uid{7}, 0}};
  demand.hold = {ArrivalSequence{8}, {{Uid{255}, 9, 1}}, {"cpus"},           true,
                 MakeSampleTime(10), MakeSampleTime(11), MakeSampleTime(12), MakeSampleTime(23)};
  demand.spec.duration = Duration(24);
  demand.spec.parts = {
      {"head", MakeSampleResources("gpus[DEVICE:0]:0.5"), 29, demand.spec.constraints}};
  demand.spec.grow_step = 30;
  demand.spec.within = "pod";
  demand.spec.prefer_within = "rack";
  changes.frameworks[0].spec.devices = true;
  changes.roles[0].config.default_duration = Duration(25);
  changes.roles[0].config.max_duration = Duration(26);
  changes.agents[1].scheduled_drain = {MakeSampleTime(27), Duration(0)};
  changes.agents[1].drain_reason = "disks";
  changes.agents[1].heartbeat_timeout = Duration(31);
  changes.agents[1].health_problem = "ill";
  changes.agents[1].profile.runs_jobs_for = {"ann", "bob"};
  demand.spec.one_per_agent = true;
  AllocationRecord& allocation = changes.allocations[0];
  allocation.member = {Uid{13}, 14};
  allocation.member_details = {"head", 31, 32};
  allocation.notice_is_final = true;
  allocation.end = MakeSampleTime(28);
  allocation.notice->cause = Notice::Cause::kTimeLimit;
  allocation.claimed_resource_names = {"cpus", "gpus"};
  changes.frameworks[0].spec.only_calls_count = true;
  changes.agents[0].history = {{15, 16}, "rack7", true, true};
  changes.idempotency_records = {
      {IdempotencyKey{UINT64_MAX}, 17, MakeSampleTime(18), 19, {Uid{20}, 21}}};
  changes.removed_idempotency_records = {IdempotencyKey{22}};
  demand.spec.once = {33, 34, {{DemandId("a"), true}, {DemandId("b")}}, true};
  demand.job_status = {{Uid{35}, Uid{}}, DemandId("b"), MakeSampleTime(36), MakeSampleTime(45)};
  allocation.run = {37, 38};
  allocation.wait_time = Duration(47);
  allocation.requested_notice = {Notice::Cause::kCancelled, MakeSampleTime(39)};
  changes.runs = {{Uid{300},
                   {255, Run::State::kCancelled, 40, RunOutcome{-41, "é"}, true, AgentId("node1"),
                    MakeSampleTime(42), MakeSampleTime(43), 48, true}},
                  {Uid{300}, {.index = 256}}};
  changes.payloads = {{Uid{300}, {std::string("\0\377", 2), "alice"}}};
  changes.removed_runs = {{Uid{299}, 44}};
  changes.removed_payloads = {Uid{299}};
  ASSERT_OK_AND_ASSIGN(const Changes decoded, Decoder().DecodeBatch(EncodeToBatch(changes)));
  EXPECT_EQ(decoded.roles, changes.roles);
  EXPECT_EQ(decoded.runs, changes.runs);
  EXPECT_EQ(decoded.payloads, changes.payloads);
  EXPECT_EQ(decoded.removed_runs, changes.removed_runs);
  EXPECT_EQ(decoded.removed_payloads, changes.removed_payloads);
  EXPECT_EQ(decoded.frameworks, changes.frameworks);
  EXPECT_EQ(decoded.agents, changes.agents);
  EXPECT_EQ(decoded.idempotency_records, changes.idempotency_records);
  EXPECT_EQ(decoded.removed_idempotency_records, changes.removed_idempotency_records);
  EXPECT_EQ(decoded.demands, changes.demands);
  EXPECT_EQ(decoded.allocations, changes.allocations);
}

TEST(CodecTest, RoundTripsAveragesUsageAndHistory) {
  const Account account{*RolePath::Parse("eng/é"), "a b"};
  const DecayedUsageKey framework_key{account.role, DecayedUsageKey::Scope::kFramework,
                                      FrameworkId("f")};
  const Day day(std::chrono::days(20'000));
  ResourceTime used;
  used.Add("mem", kMaxTotal, std::chrono::days(1));
  const HistoryEntry first{Uid{1},
                           FrameworkId("f"),
                           AllocationId("t"),
                           DemandId("d"),
                           "name",
                           "1-3",
                           "ann",
                           account.role,
                           AgentId("n"),
                           MakeSampleResources("cpus:1"),
                           Uid{2},
                           {3, 4},
                           5,
                           Duration(6),
                           Duration(7),
                           Duration(8),
                           MakeSampleTime(9),
                           Ending::kDependencyFailed,
                           RunOutcome{-10, "é"}};
  HistoryEntry entry_without_outcome = first;
  entry_without_outcome.outcome.reset();
  const std::vector<HistoryEntry> entries = {first, entry_without_outcome, HistoryEntry()};
  const Changes changes{
      .decayed_usage = {{framework_key, MakeSampleTime(11), {{"cpus", 0.1}}}},
      .usage = {{{day, account}, used}},
      .open_usage = {{Account(), MakeSampleTime(12)}},
      .history = {{HistoryEntryNumber{300}, std::make_shared<std::vector<HistoryEntry>>(entries)}},
      .removed_decayed_usage = {{account.role}},
      .removed_usage = {{day, Account()}},
      .removed_open_usage = {account},
      .removed_history = {HistoryEntryNumber{13}}};

  ASSERT_OK_AND_ASSIGN(const Changes decoded, Decoder().DecodeBatch(EncodeToBatch(changes)));
  const auto tie_non_history_fields = [](const Changes& records) {
    return std::tie(records.decayed_usage, records.usage, records.open_usage,
                    records.removed_decayed_usage, records.removed_usage,
                    records.removed_open_usage, records.removed_history);
  };
  EXPECT_TRUE(tie_non_history_fields(decoded) == tie_non_history_fields(changes));
  EXPECT_EQ(decoded.history.at(0).first, HistoryEntryNumber{300});
  EXPECT_TRUE(*decoded.history.at(0).entries == entries);
}

TEST(CodecTest, RoundTripsEveryField) {
  Decoder decoder;
  ASSERT_OK_AND_ASSIGN(const Changes decoded,
                       decoder.DecodeBatch(EncodeToBatch(MakeSampleRecords())));
  ExpectSampleRecords(decoded);
  EXPECT_EQ(decoded.last_uid, Uid{70'000});
  EXPECT_EQ(decoder.GetRevision(), 42);
}

TEST(CodecTest, MergedCommitsDecodeToNetEffect) {
  Batch batch = EncodeToBatch(MakeSampleRecords());
  EncodeChanges(MakeSampleRemovals(), 43, batch);
  Decoder decoder;
  ASSERT_OK_AND_ASSIGN(const Changes removed, decoder.DecodeBatch(batch));
  EXPECT_EQ(EncodeToBatch(removed), EncodeToBatch(MakeSampleRemovals()));
  EXPECT_EQ(decoder.GetRevision(), 43);

  EncodeChanges(MakeSampleRecords(), 44, batch);
  ASSERT_OK_AND_ASSIGN(const Changes written, decoder.DecodeBatch(batch));
  EXPECT_EQ(EncodeToBatch(written), EncodeToBatch(MakeSampleRecords()));
}

TEST(CodecTest, CorruptRecordsDecodeOrFailWithoutCrashing) {
  std::mt19937 random(1);
  const Batch valid_batch = EncodeToBatch(MakeSampleRecords());
  int rejected_count = 0;
  for (int round = 0; round < 3000; ++round) {
    Write write = valid_batch[random() % valid_batch.size()];
    std::string& bytes = random() % 4 == 0 ? write.key : *write.value;
    bytes[random() % bytes.size()] = static_cast<char>(random());
    if (random() % 8 == 0) bytes.resize(random() % bytes.size());
    if (const absl::Status status = Decoder().DecodeBatch({write}).status(); !status.ok()) {
      EXPECT_THAT(status, testing::StatusIs(absl::StatusCode::kDataLoss));
      ++rejected_count;
    }
  }
  EXPECT_GT(rejected_count, 0);
}

// tests/server/store/format1 was written by release 0.1.0 and must never be regenerated.
class FirstFormatTest : public ::testing::Test {
 protected:
  // Also deletes the records, which verifies that their key encoding is unchanged.
  static void ExpectSampleLoads(Node& node, Decoder& decoder) {
    ASSERT_OK(node.AcquireLeadership());
    ASSERT_OK_AND_ASSIGN(const Changes loaded, decoder.DecodeBatch(node.replica.batches().at(0)));
    ExpectSampleRecords(loaded);
    EXPECT_GE(loaded.last_uid, Uid{70'000});
    ASSERT_OK(node.store->Commit(EncodeToBatch(MakeSampleRemovals())));
    EXPECT_THAT(node.ScanRecords(), ::testing::ElementsAre(::testing::Key("0")));
  }

  const std::string fixture_directory = testing::GetSourcePath("tests/server/store/format1");
  Decoder decoder;
};

TEST_F(FirstFormatTest, LoadsStore) {
  const testing::TempDir copy_directory;
  std::filesystem::copy(fixture_directory, copy_directory.path());
  Node node(OpenSqliteStore(copy_directory.path()));
  ExpectSampleLoads(node, decoder);
  EXPECT_EQ(decoder.GetRevision(), 42);
}

TEST_F(FirstFormatTest, RestoreAdvancesCountersPastValuesIssuedAfterBackup) {
  Node node(OpenMemoryStore());
  ASSERT_OK(RestoreBackup(fixture_directory + "/allot.backup", *node.store));
  ExpectSampleLoads(node, decoder);
  EXPECT_GT(decoder.GetRevision(), 1'000'000'000'000'000);
}

}  // namespace
}  // namespace allot::server
