// Checks that a watcher's view equals the results of the List RPCs at every revision.

#include <map>
#include <random>
#include <set>

#include "absl/strings/str_join.h"

#include "allot/client/mirror.h"
#include "allot/tests/core/harness/seeds.h"
#include "allot/tests/e2e/server_fixture.h"

namespace allot::testing {
namespace {

using client::Mirror;

std::string FormatAllFields(const Mirror& cluster) {
  std::string text;
  const auto append_objects = [&](const auto& objects) {
    for (const auto& [key, object] : objects)
      absl::StrAppend(&text, object.ShortDebugString(), "\n");
  };
  append_objects(cluster.agents);
  append_objects(cluster.roles);
  append_objects(cluster.frameworks);
  append_objects(cluster.demands);
  append_objects(cluster.allocations);
  return text;
}

// Formats `cluster` without the fields that can change within one revision.
std::string FormatPersistentFields(Mirror cluster) {
  for (auto& [id, agent] : cluster.agents) {
    agent.clear_free();
    agent.clear_offered();
    agent.clear_offer_count();
  }
  std::string text;
  for (const auto& [name, role] : std::exchange(cluster.roles, {})) {
    if (role.uid() != 0) absl::StrAppend(&text, name, " ", role.uid(), " ", role.version(), "\n");
  }
  for (const auto& [id, framework] : std::exchange(cluster.frameworks, {})) {
    absl::StrAppend(&text, id, " ", framework.uid(), " ", framework.spec().ShortDebugString(),
                    "\n");
  }
  for (auto& [key, demand] : cluster.demands) demand.clear_state();
  return text + FormatAllFields(cluster);
}

// A watch client that may disconnect and resume from its cursor.
struct TestWatcher {
  v1::WatchRequest request;
  std::optional<client::WatchStream> stream;
  Mirror cluster;
  bool in_snapshot = true;
  uint64_t revision = 0;                   // Revision of the last change.
  std::map<uint64_t, std::string> stored;  // State by revision, outside of snapshots.
};

class WatchTest : public ServerFixture {
 protected:
  void RunSeed(uint64_t seed) {
    random_.seed(seed);
    std::vector<TestWatcher> watchers(4);
    watchers[1].request = TextProto("role: 'a'");
    watchers[2].request =
        TextProto("kinds: [OBJECT_KIND_AGENT, OBJECT_KIND_ALLOCATION] agent_id: 'n1'");
    watchers[3].request =
        TextProto("kinds: [OBJECT_KIND_DEMAND, OBJECT_KIND_FRAMEWORK] framework_id: 'f1'");
    for (int step = 0; step < 150 && !HasFailure(); ++step) {
      RunRandomAction();
      if (SampleOneIn(50)) server().Start();
      for (TestWatcher& watcher : watchers) {
        if (const std::optional<Mirror> listed = ListExpectedState(watcher.request))
          listed_[&watcher][listed->revision] = FormatPersistentFields(*listed);
        if (SampleOneIn(12)) watcher.stream.reset();
        if (watcher.stream || SampleOneIn(5)) ReadUntilSynced(watcher);
      }
    }
    for (const TestWatcher& watcher : watchers) {
      for (const auto& [revision, text] : listed_[&watcher]) {
        const auto observed = watcher.stored.find(revision);
        if (observed == watcher.stored.end()) continue;
        ASSERT_EQ(observed->second, text) << "seed " << seed << ", revision " << revision;
        ++revisions_compared;
      }
    }
    listed_.clear();
  }

  int revisions_compared = 0;
  int resumption_count = 0;
  int snapshot_count = 0;

 private:
  bool SampleOneIn(int odds) { return random_() % odds == 0; }
  std::string PickRandom(const std::vector<std::string>& choices) {
    return choices[random_() % choices.size()];
  }

  // Makes one random call. Many are rejected, which leaves the state unchanged.
  void RunRandomAction() {
    const std::string agent = absl::StrCat("agent_id: '", PickRandom({"n1", "n2", "n3"}), "' ");
    const std::string framework =
        absl::StrCat("framework_id: '", PickRandom({"f1", "f2", "f3"}), "' ");
    const std::string demand =
        absl::StrCat(framework, "demand_id: '", PickRandom({"d1", "d2"}), "' ");
    const std::string role = PickRandom({"a", "a/x", "b"});
    const auto call_method = [&](auto method, const std::string& text) {
      (client().*method)(TextProto("$0", text), {}).IgnoreError();
    };
    using client::Client;
    const std::vector<std::function<void()>> actions = {
        [&] {
          call_method(&Client::AddAgent, agent + "resources {text: 'cpus:4'} boot_id: '" +
                                             PickRandom({"1", "1", "2"}) + "'");
        },
        [&] {
          call_method(&Client::UpdateAgent, agent + PickRandom({"hostname: 'h'", "hostname: ''",
                                                                "active: true", "active: false"}));
        },
        [&] {
          call_method(&Client::DrainAgent,
                      agent + PickRandom({"", "cancel: true", "cancel: true"}));
        },
        [&] {
          SampleOneIn(2) ? call_method(&Client::RemoveAgent, agent)
                         : call_method(&Client::RemoveFramework, framework);
        },
        [&] {
          call_method(&Client::AddFramework,
                      framework + "spec {on_demand: true roles: ['b', '" + role + "']}");
        },
        [&] {
          call_method(
              &Client::UpdateFramework,
              framework + PickRandom({"roles {values: ['b', '" + role + "']}", "owner: 'ann'"}));
        },
        [&] {
          call_method(&Client::SetRoles,
                      "roles {name: '" + role + "' " +
                          PickRandom({"weight: 2", "weight: 1 limit {} guarantee {}",
                                      "limit {amounts {key: 'cpus' value: 2}}",
                                      "guarantee {amounts {key: 'cpus' value: 2}}"}) +
                          "}");
        },
        [&] {
          call_method(
              &Client::SetDemand,
              absl::StrCat(demand, "spec {auto_accept: true role: '", role, "' unit {text: 'cpus:",
                           PickRandom({"1", "2", "5"}), "'} count: ", PickRandom({"2", "4"}),
                           PickRandom({"", " gang_size: 2", " once {max_running: 1}",
                                       " once {max_tries: 1}", " once {after {demand_id: 'd1'}}"}),
                           "} ", PickRandom({"", "", "payload: 'make'"})));
        },
        [&] {
          if (SampleOneIn(4)) return call_method(&Client::CancelDemand, demand);
          SampleOneIn(3) ? call_method(&Client::RemoveDemand, demand)
                         : call_method(&Client::AdjustDemand, demand + "count_change: 2");
        },
        [&] {
          SampleOneIn(3) ? call_method(&Client::Suppress, framework)
                         : call_method(&Client::Revive, framework);
        },
        [&] { ReleaseOrReclaimAllocation(); },
        [&] { ChurnOffers(); }};
    constexpr std::array kWeightedActionIndexes = {0, 0, 1, 2, 3, 4,  4,  5,  6, 7,
                                                   7, 7, 7, 8, 9, 10, 10, 10, 11};
    actions[kWeightedActionIndexes.at(random_() % kWeightedActionIndexes.size())]();
  }

  void ReleaseOrReclaimAllocation() {
    const auto allocations = ValueOrThrow(client::ListAll(client(), v1::ListAllocationsRequest()));
    if (allocations.empty()) return;
    const v1::Allocation& allocation = allocations[random_() % allocations.size()];
    if (SampleOneIn(4)) {
      ValueOrThrow(client().ReclaimAllocation(TextProto(
          "framework_id: '$0' allocation_id: '$1'", allocation.framework_id(), allocation.id())));
    } else {
      ValueOrThrow(client().Release(TextProto(
          "framework_id: '$0' allocations {allocation_id: '$1' $2}", allocation.framework_id(),
          allocation.id(), PickRandom({"", "outcome {}", "outcome {exit_code: 1}"}))));
    }
  }

  // Creates and ends offers, which does not change the revision.
  void ChurnOffers() {
    if (SampleOneIn(3))
      return (void)ValueOrThrow(client().RemoveFramework(TextProto("framework_id: 'open'")));
    AddFramework("open", "roles: 'c/y' max_offers: 1");
    const v1::OfferResponse reply = ValueOrThrow(client().Offer(TextProto("framework_id: 'open'")));
    for (const v1::Event& event : reply.events()) {
      if (!event.has_offered()) continue;
      ValueOrThrow(client().Decline(
          TextProto("framework_id: 'open' offers {offer_id: '$0' refuse_for {seconds: 3600}}",
                    event.offered().id())));
    }
  }

  // Returns the expected view for `watch`, built from the List RPCs; nullopt if the revision
  // changed between them.
  std::optional<Mirror> ListExpectedState(const v1::WatchRequest& watch) {
    const auto includes_kind = [&](v1::ObjectKind kind) {
      return watch.kinds().empty() ||
             std::count(watch.kinds().begin(), watch.kinds().end(), kind) > 0;
    };
    const auto matches_filter = [](const std::string& filter, const std::string& id) {
      return filter.empty() || filter == id;
    };
    const TextProto role_filter("role: '$0'", watch.role());
    const auto agents = ValueOrThrow(client().ListAgents({}));
    const auto roles = ValueOrThrow(client().ListRoles(role_filter));
    const auto frameworks = ValueOrThrow(client().ListFrameworks(role_filter));
    const auto demands = ValueOrThrow(client().ListDemands(
        TextProto("role: '$0' framework_id: '$1'", watch.role(), watch.framework_id())));
    const auto allocations = ValueOrThrow(client().ListAllocations(
        TextProto("role: '$0' agent_id: '$1'", watch.role(), watch.agent_id())));
    if (agents.revision() != allocations.revision()) return std::nullopt;
    Mirror expected{.revision = allocations.revision()};
    for (const auto& object : agents.agents()) {
      if (includes_kind(v1::OBJECT_KIND_AGENT) && matches_filter(watch.agent_id(), object.id()))
        expected.agents[object.id()] = object;
    }
    for (const auto& object : roles.roles()) expected.roles[object.name()] = object;
    for (const auto& object : frameworks.frameworks()) {
      if (matches_filter(watch.framework_id(), object.id()))
        expected.frameworks[object.id()] = object;
    }
    for (const auto& object : demands.demands())
      expected.demands[{object.framework_id(), object.id()}] = object;
    for (const auto& object : allocations.allocations())
      expected.allocations[{object.framework_id(), object.id()}] = object;
    if (!includes_kind(v1::OBJECT_KIND_ROLE)) expected.roles.clear();
    if (!includes_kind(v1::OBJECT_KIND_FRAMEWORK)) expected.frameworks.clear();
    if (!includes_kind(v1::OBJECT_KIND_DEMAND)) expected.demands.clear();
    if (!includes_kind(v1::OBJECT_KIND_ALLOCATION)) expected.allocations.clear();
    return expected;
  }

  // Reads the watch until it is settled and equals the listings in every field.
  void ReadUntilSynced(TestWatcher& watcher) {
    const bool resumes = !watcher.stream && !watcher.request.cursor().empty();
    const int initial_snapshot_count = snapshot_count;
    if (!watcher.stream) watcher.stream = client().Watch(watcher.request);
    std::string listed;
    const bool is_equal = WaitUntil([&] {
      for (v1::WatchResponse message;
           (message = ValueOrThrow(watcher.stream->Next(absl::ZeroDuration())))
               .has_heartbeat_interval();)
        ApplyResponse(message, watcher);
      const std::optional<Mirror> expected = ListExpectedState(watcher.request);
      if (expected) listed = FormatAllFields(*expected);
      return expected && watcher.cluster.settled && listed == FormatAllFields(watcher.cluster);
    });
    if (!is_equal) {
      EXPECT_EQ(FormatAllFields(watcher.cluster), listed) << watcher.request.ShortDebugString();
      ADD_FAILURE() << "timed out waiting for the watcher's mirror to match the server's state";
    }
    if (resumes && snapshot_count == initial_snapshot_count) ++resumption_count;
  }

  // Applies the changes of `message` one by one, recording the state at the end of each revision.
  void ApplyResponse(const v1::WatchResponse& message, TestWatcher& watcher) {
    const auto record_state_until = [&](uint64_t revision) {
      const std::string text = watcher.in_snapshot ? "" : FormatPersistentFields(watcher.cluster);
      for (uint64_t recorded_revision = watcher.revision;
           recorded_revision < revision && !watcher.in_snapshot; ++recorded_revision)
        watcher.stored[recorded_revision] = text;
    };
    v1::WatchResponse step = message;
    for (const v1::Change& change : message.changes()) {
      if (change.type() == v1::Change::TYPE_SNAPSHOT_BEGIN) {
        watcher.in_snapshot = true;
        ++snapshot_count;
      }
      EXPECT_TRUE(watcher.in_snapshot || change.revision() >= watcher.revision);
      record_state_until(change.revision());
      watcher.revision = change.revision();
      step.clear_changes();
      *step.add_changes() = change;
      watcher.cluster.Apply(step);
      if (change.type() == v1::Change::TYPE_SNAPSHOT_END) watcher.in_snapshot = false;
    }
    step.clear_changes();
    watcher.cluster.Apply(step);
    if (message.consistent()) record_state_until(message.revision() + 1);
    watcher.request.set_cursor(message.cursor());
  }

  std::mt19937_64 random_;
  std::map<const TestWatcher*, std::map<uint64_t, std::string>> listed_;
};

TEST_F(WatchTest, ViewMatchesListingsAcrossDisconnectsAndRestarts) {
  StartServer({"--max-watch-log-bytes", "48KiB", "--offer-timeout", "0", "--reclaim-grace", "1h",
               "--reclaim-interval", "0", "--hold-after", "0", "--back-off", "0",
               "--revive-interval", "0", "--keep-finished", "50ms"});
  ForEachSeed(2, [&](uint64_t seed) { RunSeed(seed); });
  std::cout << revisions_compared << " revisions compared, " << resumption_count << " resumptions, "
            << snapshot_count << " snapshots\n";
  EXPECT_GT(revisions_compared, 200);
  EXPECT_GT(resumption_count, 5);
  EXPECT_GT(snapshot_count, 12);
}

TEST_F(WatchTest, RejectsInvalidCursorOrKindAndExportsMetrics) {
  StartServer();
  EXPECT_THAT(client().Watch(TextProto("cursor: '1.2'")).Next(),
              FailsWithReason("INVALID_ARGUMENT", "cursor"));
  EXPECT_THAT(client().Watch(TextProto("kinds: 9")).Next(),
              FailsWithReason("INVALID_ARGUMENT", "kinds"));
  client::WatchStream stream = client().Watch({});
  EXPECT_TRUE(ValueOrThrow(stream.Next()).consistent());
  EXPECT_EQ(server().GetMetric("allot_watchers"), 1);
  EXPECT_EQ(server().GetMetric("allot_watch_snapshots_total"), 1);
  stream.Cancel();
  EXPECT_TRUE(WaitUntil([&] { return server().GetMetric("allot_watchers") == 0; }));
}

}  // namespace
}  // namespace allot::testing
