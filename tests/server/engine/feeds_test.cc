#include <set>

#include "allot/core/errors.h"
#include "allot/server/stream/feed/feed_manager.h"
#include "allot/tests/server/engine/engine_fixture.h"

namespace allot::server {
namespace {

using ::allot::testing::StatusIs;

using FeedsTest = EngineFixture;

TEST_F(FeedsTest, MakesNoOfferBeforeTheFirstRead) {
  StartEngine();
  AddFramework("f");
  RunCall(MakeAddAgentsCall("a"));
  EXPECT_EQ(RunCall([](Allocator& allocator) { return allocator.GetCluster().offer_count; }), 0);
  ASSERT_OK_AND_ASSIGN(const FeedBatch batch, WaitForResult(ReadFeed(CreateReader("f"))));
  EXPECT_TRUE(batch.begins_snapshot && batch.ends_snapshot);
  EXPECT_EQ(batch.offers.size(), 1);
}

TEST_F(FeedsTest, ReturnsEmptyBatchWhenWaitExpires) {
  StartEngine();
  const auto reader = AddFrameworkAndReader("f");
  const FeedCursor initial_cursor = reader->cursor;
  auto next = ReadFeed(reader, std::chrono::seconds(5));
  AdvanceClock(std::chrono::seconds(4));
  GetFeedStats();
  EXPECT_FALSE(IsReady(next));
  AdvanceClock(std::chrono::seconds(1));
  EXPECT_EQ(WaitForResult(std::move(next))->size(), 0);
  EXPECT_EQ(reader->cursor, initial_cursor);
}

TEST_F(FeedsTest, RepeatsEventsForARepeatedCursor) {
  StartEngine();
  const auto reader = AddFrameworkAndReader("f");
  const FeedCursor initial_cursor = reader->cursor;
  RunCall(MakeAddAgentsCall("a", 3));
  const auto events = WaitForResult(ReadFeed(reader))->events;
  ASSERT_EQ(events.size(), 3);
  reader->cursor = initial_cursor;
  EXPECT_EQ(WaitForResult(ReadFeed(reader))->events, events);
}

TEST_F(FeedsTest, SendsSnapshotForForeignCursor) {
  StartEngine();
  const auto reader = AddFrameworkAndReader("f");
  const FeedCursor valid_cursor = reader->cursor;
  for (const FeedCursor& stale :
       {AddFrameworkAndReader("g")->cursor,
        FeedCursor{valid_cursor.term - 1, valid_cursor.framework},
        FeedCursor{valid_cursor.term, valid_cursor.framework, valid_cursor.next_event + 1}}) {
    reader->cursor = stale;
    EXPECT_TRUE(WaitForResult(ReadFeed(reader))->begins_snapshot) << stale.ToString();
  }
}

TEST_F(FeedsTest, SendsLargeSnapshotInBatchesThenConcurrentEvents) {
  StartEngine();
  AddFrameworkAndReader("f");
  RunCall(MakeAddAgentsCall("a", 2'500));
  ASSERT_TRUE(testing::WaitUntil(
      [&] { return !RunCall([](Allocator& allocator) { return allocator.HasWork(); }); }));
  const auto reader = CreateReader("f");
  std::set<AgentId> offered;
  int batch_count = 0;
  for (bool ended = false; !ended; ++batch_count) {
    ASSERT_OK_AND_ASSIGN(const FeedBatch batch, WaitForResult(ReadFeed(reader)));
    EXPECT_EQ(batch.begins_snapshot, batch_count == 0);
    for (const OfferView& offer : batch.offers) EXPECT_TRUE(offered.insert(offer.agent->id).second);
    ended = batch.ends_snapshot;
    if (batch_count > 0) continue;
    ASSERT_OK(RunCall(
        [&](Allocator& allocator) { return allocator.RemoveAgent({.id = *offered.begin()}); }));
  }
  EXPECT_EQ(batch_count, 3);
  EXPECT_EQ(offered.size(), 2'500);
  EXPECT_TRUE(
      std::holds_alternative<Rescinded>(WaitForResult(ReadFeed(reader))->events.at(0)->payload));
}

TEST_F(FeedsTest, BoundsStalledReaderBacklogAndResendsSnapshot) {
  options_.feeds.backlog_bytes = 10'000;
  StartEngine();
  const auto reader = AddFrameworkAndReader("f");
  RunCall(MakeAddAgentsCall("a", 200));
  EXPECT_LE(GetFeedStats().backlog_bytes, 10'000);
  ASSERT_OK_AND_ASSIGN(const FeedBatch batch, WaitForResult(ReadFeed(reader)));
  EXPECT_TRUE(batch.begins_snapshot);
  EXPECT_EQ(batch.offers.size(), 200);
}

TEST_F(FeedsTest, TrimsLongestBacklogWhenTotalExceedsLimit) {
  options_.feeds.total_backlog_bytes = 10'000;
  StartEngine();
  const auto quiet = AddFrameworkAndReader("quiet");
  RunCall(MakeAddAgentsCall("a"));
  ASSERT_OK(
      RunCall([](Allocator& allocator) { return allocator.Suppress({FrameworkId("quiet")}, {}); }));
  const auto busy = AddFrameworkAndReader("busy");
  RunCall(MakeAddAgentsCall("b", 200));
  EXPECT_LE(GetFeedStats().backlog_bytes, 10'000);
  EXPECT_EQ(WaitForResult(ReadFeed(quiet))->events.size(), 1);
  EXPECT_TRUE(WaitForResult(ReadFeed(busy))->begins_snapshot);
}

TEST_F(FeedsTest, ExpiresReadEventsAfterOneMinuteAndRetainsUnread) {
  options_.allocator.offer_timeout = {};
  StartEngine();
  const auto reader = AddFrameworkAndReader("f");
  RunCall(MakeAddAgentsCall("a", 100));
  const size_t initial_backlog_bytes = GetFeedStats().backlog_bytes;
  ASSERT_EQ(WaitForResult(ReadFeed(reader))->events.size(), 100);
  RunCall(MakeAddAgentsCall("b"));
  AdvanceClock(std::chrono::minutes(1));
  RunCall(MakeAddAgentsCall("c"));
  EXPECT_LT(GetFeedStats().backlog_bytes, initial_backlog_bytes / 20);
  EXPECT_EQ(WaitForResult(ReadFeed(reader))->events.size(), 2);
}

TEST_F(FeedsTest, FailsPendingReaderOnNewerEpoch) {
  StartEngine();
  auto stale = ReadFeed(AddFrameworkAndReader("f", 1));
  auto epochless = ReadFeed(AddFrameworkAndReader("f"));
  AddFramework("f", 2);
  EXPECT_EQ(GetErrorReason(WaitForResult(std::move(stale)).status()), "STALE_EPOCH");
  EXPECT_EQ(GetErrorReason(WaitForResult(ReadFeed(CreateReader("f", 1))).status()), "STALE_EPOCH");
  EXPECT_FALSE(IsReady(epochless));
  EXPECT_EQ(GetFeedStats().subscriber_count, 1);
}

TEST_F(FeedsTest, RemovedFrameworkReaderGetsFinalEventsButNoneAfterRecreation) {
  StartEngine();
  const auto reader = AddFrameworkAndReader("f");
  RunCall(MakeAddAgentsCall("a"));
  ASSERT_OK(
      RunCall([](Allocator& allocator) { return allocator.RemoveFramework({FrameworkId("f")}); }));
  const auto recreated_reader = AddFrameworkAndReader("f");
  EXPECT_TRUE(
      std::holds_alternative<Offered>(WaitForResult(ReadFeed(reader))->events.at(0)->payload));
  EXPECT_EQ(GetErrorReason(WaitForResult(ReadFeed(reader)).status()), "FRAMEWORK_NOT_FOUND");

  ASSERT_OK(
      RunCall([](Allocator& allocator) { return allocator.RemoveFramework({FrameworkId("f")}); }));
  engine_->Unsubscribe(*recreated_reader);
  EXPECT_EQ(GetFeedStats().subscriber_count, 0);
  EXPECT_EQ(GetFeedStats().backlog_bytes, 0);
}

TEST_F(FeedsTest, ChecksAccessBeforeEachBatch) {
  StartEngine();
  const auto reader = AddFrameworkAndReader("f");
  auto next = ReadFeed(reader);
  FlushWriter();
  reader->allowed = false;
  RunCall(MakeAddAgentsCall("a"));
  EXPECT_THAT(WaitForResult(std::move(next)), StatusIs(absl::StatusCode::kPermissionDenied));
}

TEST_F(FeedsTest, LimitsReadersPerFrameworkUntilOneUnsubscribes) {
  options_.feeds.subscribers_per_framework = 1;
  StartEngine();
  const auto first = AddFrameworkAndReader("f");
  auto pending_read = ReadFeed(first);
  EXPECT_EQ(GetErrorReason(WaitForResult(ReadFeed(CreateReader("f"))).status()), "LIMIT_EXCEEDED");
  engine_->Unsubscribe(*first);
  EXPECT_THAT(WaitForResult(std::move(pending_read)), StatusIs(absl::StatusCode::kCancelled));
  EXPECT_THAT(WaitForResult(ReadFeed(first)), StatusIs(absl::StatusCode::kCancelled));
  for (int poll = 0; poll < 2; ++poll)
    EXPECT_OK(WaitForResult(ReadFeed(CreateReader("f", 0, SubscriberMode::kPoll))));
  EXPECT_EQ(GetFeedStats().subscriber_count, 0);
}

TEST(CursorTest, RoundTripsAndRejectsMalformedText) {
  for (const FeedCursor& cursor :
       {FeedCursor{7, Uid{3}, 9},
        FeedCursor{7, Uid{3}, 9, FeedCursor::Phase::kSnapshotAllocations, {2}}}) {
    EXPECT_EQ(FeedCursor::Parse(cursor.ToString()).value(), cursor);
  }
  for (const char* text :
       {"x", "1.2", "1.2.3.4", "1.2.3.9.0.0", "1.2.3.1.0.0.0", "1..3", "-1.2.3"}) {
    EXPECT_THAT(FeedCursor::Parse(text), StatusIs(absl::StatusCode::kInvalidArgument)) << text;
  }
}

}  // namespace
}  // namespace allot::server
