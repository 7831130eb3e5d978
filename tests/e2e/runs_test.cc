// Tests run-once demands, demand adjustments and the `all_events` feed over gRPC.

#include "allot/tests/e2e/server_fixture.h"

namespace allot::testing {
namespace {

using ::testing::ElementsAre;

class RunsTest : public ServerFixture {
 protected:
  // Returns the type names of the events after `cursor`, and advances `cursor`.
  std::vector<std::string> ReadEventTypes(const std::string& framework, std::string& cursor,
                                          bool all_events) {
    const auto reply = ValueOrThrow(client().Offer(TextProto(
        "framework_id: '$0' cursor: '$1' all_events: $2", framework, cursor, all_events)));
    cursor = reply.cursor();
    std::vector<std::string> event_types;
    for (const v1::Event& event : reply.events())
      event_types.push_back(v1::Event::descriptor()->FindFieldByNumber(event.event_case())->name());
    return event_types;
  }
};

TEST_F(RunsTest, OutcomesPayloadsAndDependenciesSurviveKill) {
  StartServer();
  AddAgent("n", "cpus:1");
  AddFramework("f", "roles: 'ci' on_demand: true");
  const v1::SetDemandsRequest set_demands_request = TextProto(R"(
      framework_id: 'f' request_id: 'both'
      demands {demand_id: 'a' payload: '\000\377' must_be_new: true
               spec {unit {text: 'cpus:1'} count: 2 auto_accept: true once {}}}
      demands {demand_id: 'b' spec {unit {text: 'cpus:1'} once {after {demand_id: 'a' any_end: true}}}})");
  const uint64_t uid = ValueOrThrow(client().SetDemands(set_demands_request)).results(1).uid();
  const auto finish_run = [&](const char* outcome) {
    const std::string id = WaitForEvent("f", v1::Event::kAllocated).allocated().id();
    ValueOrThrow(client().Release(TextProto(
        "framework_id: 'f' allocations {allocation_id: '$0' outcome {$1}}", id, outcome)));
    return WaitForEvent("f", v1::Event::kLost).lost().outcome().exit_code();
  };
  EXPECT_EQ(finish_run("exit_code: -9 message: 'killed'"), -9);
  EXPECT_EQ(server().GetMetric(R"(allot_run_tries_ended_total{outcome="failed"})"), 1);
  server().Start();

  const v1::SetDemandResult repeated =
      ValueOrThrow(client().SetDemands(set_demands_request)).results(1);
  EXPECT_FALSE(repeated.changed());
  EXPECT_EQ(repeated.uid(), uid);
  EXPECT_EQ(
      ValueOrThrow(client().GetPayload(TextProto("framework_id: 'f' demand_id: 'a'"))).payload(),
      std::string("\0\377", 2));
  EXPECT_EQ(server().GetMetric("allot_payload_bytes"), 2);
  EXPECT_EQ(server().GetMetric("allot_runs"), 3);
  WaitForEvent("f", v1::Event::kSnapshotBegin);
  EXPECT_EQ(finish_run(""), 0);
  EXPECT_EQ(WaitForOffer("f").run().try_number(), 1);
  const v1::ListRunsRequest list = TextProto("framework_id: 'f' demand_id: 'a' page_size: 1");
  const std::vector<v1::Run> runs = ValueOrThrow(client::ListAll(client(), list));
  ASSERT_EQ(runs.size(), 2);
  EXPECT_EQ(runs[0].outcome().message(), "killed");
  EXPECT_EQ(runs[1].state(), v1::Run::STATE_SUCCEEDED);

  ValueOrThrow(client().RemoveDemand(TextProto("framework_id: 'f' demand_id: 'a'")));
  server().Start();
  EXPECT_THAT(client().ListRuns(list), FailsWithReason("DEMAND_NOT_FOUND", "'a'"));
}

TEST_F(RunsTest, AppliesAdjustmentOncePerRequestId) {
  StartServer();
  AddFramework("f", "roles: 'ci' on_demand: true");
  ValueOrThrow(client().SetDemand(
      TextProto("framework_id: 'f' demand_id: 'd' spec {unit {text: 'cpus:1'} count: 3}")));
  const auto adjust_count = [&](const char* id) {
    return ValueOrThrow(
               client().AdjustDemand(TextProto(
                   "framework_id: 'f' demand_id: 'd' count_change: 1 request_id: '$0'", id)))
        .demand()
        .spec()
        .count();
  };
  EXPECT_EQ(adjust_count("x"), 4);
  EXPECT_EQ(adjust_count("y"), 5);
  server().Start();
  EXPECT_EQ(adjust_count("x"), 5);
}

TEST_F(RunsTest, OnlyAllEventsReaderReceivesEveryChange) {
  StartServer();
  AddAgent("n", "cpus:2");
  AddFramework("f", "roles: 'ci' on_demand: true");
  ValueOrThrow(client().SetDemand(
      TextProto("framework_id: 'f' demand_id: 'd' spec {unit {text: 'cpus:2'}}")));
  const std::string offer = WaitForOffer("f").id();
  std::string default_cursor;
  EXPECT_THAT(ReadEventTypes("f", default_cursor, false),
              ElementsAre("snapshot_begin", "offered", "snapshot_end"));
  std::string all_events_cursor = default_cursor;
  EXPECT_THAT(ReadEventTypes("f", all_events_cursor, true),
              ElementsAre("snapshot_begin", "offered", "demand_changed", "snapshot_end"));

  ValueOrThrow(client().Accept(
      TextProto("framework_id: 'f' allocations {allocation_id: 'a' offer_ids: '$0'}", offer)));
  EXPECT_THAT(ReadEventTypes("f", all_events_cursor, true),
              ElementsAre("allocation_changed", "demand_changed"));
  ValueOrThrow(client().UpdateAllocation(
      TextProto("framework_id: 'f' allocation_id: 'a' give_back {text: 'cpus:1'}")));
  ValueOrThrow(client().RemoveDemand(TextProto("framework_id: 'f' demand_id: 'd'")));
  ValueOrThrow(client().ReclaimAllocation(TextProto("framework_id: 'f' allocation_id: 'a'")));
  EXPECT_THAT(ReadEventTypes("f", all_events_cursor, true),
              ElementsAre("allocation_changed", "demand_removed", "reclaim", "allocation_changed"));
  EXPECT_THAT(ReadEventTypes("f", default_cursor, false), ElementsAre("reclaim"));
}

TEST_F(RunsTest, FrameworkListsVolumesUsableByItsRoles) {
  StartServer();
  AddAgent("n1",
           "disk(eng dynamic)[up:data]:1;disk(eng/web dynamic)[own:data]:1;disk(ops "
           "dynamic)[other:data]:1");
  AddAgent("n2", "disk(ops dynamic)[other:data]:1");
  AddFramework("f", "roles: 'eng/web'");
  AcceptNextOffer("f", "a");
  const auto usable_volumes =
      ValueOrThrow(client().ListVolumes(TextProto("framework_id: 'f'"))).agents();
  ASSERT_EQ(usable_volumes.size(), 1);
  EXPECT_EQ(usable_volumes[0].volumes().text(),
            "disk(eng dynamic)[up:data]:1;disk(eng/web dynamic)[own:data]:1");
  EXPECT_EQ(usable_volumes[0].allocated().text(), usable_volumes[0].volumes().text());
  const v1::ListVolumesRequest paged_request = TextProto("page_size: 1");
  EXPECT_EQ(ValueOrThrow(client::ListAll(client(), paged_request)).size(), 2);
}

}  // namespace
}  // namespace allot::testing
