#include <set>

#include "allot/core/errors.h"
#include "allot/tests/server/engine/engine_fixture.h"

namespace allot::server {
namespace {

// Tracks the set of agent ids, both as of the last message and as of the end of the last snapshot.
class TestWatcher final : public Watcher {
 public:
  using Watcher::Watcher;

  std::future<absl::StatusOr<WatchBatch>> ExpectBatch() { return (promise_ = {}).get_future(); }
  absl::Status CheckAccess(const Allocator& /*allocator*/) const override {
    return absl::OkStatus();
  }
  void DeliverBatch(absl::StatusOr<WatchBatch> batch) override {
    if (batch.ok()) {
      cursor = batch->cursor;
      for (const WatchChange& change : batch->changes) ApplyChange(change);
    }
    auto promise = std::move(promise_);
    promise.set_value(std::move(batch));
  }

  WatchCursor cursor;
  int snapshot_count = 0;
  std::set<std::string> agents;
  std::set<std::string> agents_at_snapshot_end;

 private:
  void ApplyChange(const WatchChange& change) {
    using enum WatchChange::Type;
    if (change.type == kSnapshotBegin) {
      agents.clear();
      ++snapshot_count;
    } else if (change.type == kSnapshotEnd) {
      agents_at_snapshot_end = agents;
    } else {
      const std::string& id = std::get<0>(change.object)->profile->id.str();
      change.type == kSet ? (void)agents.insert(id) : (void)agents.erase(id);
    }
  }

  std::promise<absl::StatusOr<WatchBatch>> promise_;
};

class WatchesTest : public EngineFixture {
 protected:
  static std::shared_ptr<TestWatcher> CreateWatcher(const std::string& agent = "",
                                                    uint64_t client = 1) {
    WatchFilter filter{.agent = AgentId(agent)};
    filter.kinds.Insert(ObjectKind::kAgent);
    return std::make_shared<TestWatcher>(ClientId{client}, filter);
  }
  std::future<absl::StatusOr<WatchBatch>> ReadWatch(const std::shared_ptr<TestWatcher>& watcher,
                                                    Duration timeout = kLongTimeout) {
    auto batch = watcher->ExpectBatch();
    engine_->RequestBatch(*watcher, watcher->cursor, timeout);
    return batch;
  }
  void ReadUntilSettled(const std::shared_ptr<TestWatcher>& watcher) {
    while (!WaitForResult(ReadWatch(watcher, Duration{})).value().settled) {
    }
  }
};

TEST_F(WatchesTest, MultiPageSnapshotEndsOnConsistentState) {
  StartEngine();
  RunCall(MakeAddAgentsCall("n", 2'500));
  const auto watcher = CreateWatcher();
  EXPECT_FALSE(WaitForResult(ReadWatch(watcher)).value().consistent);
  ASSERT_TRUE(watcher->agents.contains("n0"));
  ASSERT_OK(RunCall([](Allocator& allocator) { return allocator.RemoveAgent({AgentId("n0")}); }));
  RunCall(MakeAddAgentsCall("new"));
  ReadUntilSettled(watcher);
  EXPECT_EQ(watcher->snapshot_count, 1);
  EXPECT_EQ(watcher->agents_at_snapshot_end.size(), 2'500);
  EXPECT_FALSE(watcher->agents_at_snapshot_end.contains("n0"));
}

TEST_F(WatchesTest, SlowWatcherBlocksNoOthersAndGetsNewSnapshot) {
  options_.watches.log_bytes = 16 << 10;
  StartEngine();
  const auto slow = CreateWatcher();
  const auto fast = CreateWatcher();
  const auto filtered = CreateWatcher("last0");
  for (const auto& watcher : {slow, fast, filtered}) ReadUntilSettled(watcher);
  auto filtered_batch = ReadWatch(filtered);
  for (int round = 0; round < 20; ++round) {
    RunCall(MakeAddAgentsCall(std::to_string(round) + "-", 5));
    ReadUntilSettled(fast);
  }
  EXPECT_FALSE(IsReady(filtered_batch));
  RunCall(MakeAddAgentsCall("last"));
  EXPECT_EQ(WaitForResult(std::move(filtered_batch)).value().changes.size(), 1);
  ReadUntilSettled(slow);
  EXPECT_EQ(fast->snapshot_count, 1);
  EXPECT_EQ(slow->snapshot_count, 2);
  EXPECT_EQ(slow->agents.size(), 101);
}

TEST_F(WatchesTest, CursorRemainsValidTemporarilyAfterStreamEnds) {
  StartEngine();
  auto watcher = CreateWatcher();
  ReadUntilSettled(watcher);
  for (const auto& [pause_minutes, snapshot_count] : {std::pair(4, 0), {6, 1}}) {
    engine_->Unsubscribe(*watcher);
    AdvanceClock(std::chrono::minutes(pause_minutes));
    RunCall(MakeAddAgentsCall(std::to_string(pause_minutes)));
    const WatchCursor cursor = watcher->cursor;
    watcher = CreateWatcher();
    watcher->cursor = cursor;
    ReadUntilSettled(watcher);
    EXPECT_EQ(watcher->snapshot_count, snapshot_count);
    EXPECT_TRUE(watcher->agents.contains(std::to_string(pause_minutes) + "0"));
  }
}

TEST_F(WatchesTest, PublishesNoChangeBeforeItIsDurable) {
  StartEngine();
  const auto watcher = CreateWatcher();
  ReadUntilSettled(watcher);
  auto batch = ReadWatch(watcher);
  store_.BlockCommits();
  auto added = SubmitCall(MakeAddAgentsCall("n"));
  FlushWriter();
  EXPECT_FALSE(IsReady(batch));
  store_.ResumeCommits();
  EXPECT_EQ(WaitForResult(std::move(batch)).value().revision,
            WaitForResult(std::move(added))->revision);
}

TEST_F(WatchesTest, UnsubscribeCancelsPendingReadAndFreesScopeLimit) {
  options_.watches.watchers_per_scope = 1;
  StartEngine();
  const auto watcher = CreateWatcher();
  ReadUntilSettled(watcher);
  auto pending_read = ReadWatch(watcher);
  FlushWriter();
  engine_->Unsubscribe(*watcher);
  EXPECT_TRUE(absl::IsCancelled(WaitForResult(std::move(pending_read)).status()));
  EXPECT_TRUE(absl::IsCancelled(WaitForResult(ReadWatch(watcher)).status()));
  EXPECT_OK(WaitForResult(ReadWatch(CreateWatcher())));
}

TEST_F(WatchesTest, LimitsClientToQuarterOfWatchersPerScope) {
  options_.watches.watchers_per_scope = 4;
  StartEngine();
  const auto get_error_reason = [&](const std::string& agent, uint64_t client) {
    return GetErrorReason(WaitForResult(ReadWatch(CreateWatcher(agent, client))).status());
  };
  EXPECT_EQ(get_error_reason("", 1), "OK");
  EXPECT_EQ(get_error_reason("", 1), "LIMIT_EXCEEDED");
  EXPECT_EQ(get_error_reason("n", 1), "OK");
  for (const uint64_t client : {2, 3, 4}) EXPECT_EQ(get_error_reason("", client), "OK");
  EXPECT_EQ(get_error_reason("", 5), "LIMIT_EXCEEDED");
}

}  // namespace
}  // namespace allot::server
