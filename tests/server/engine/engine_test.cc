#include "allot/server/engine/engine.h"

#include <future>
#include <memory>
#include <vector>

#include "allot/server/engine/errors.h"
#include "allot/tests/server/engine/engine_fixture.h"

namespace allot::server {
namespace {

using ::allot::testing::StatusIs;
using ::allot::testing::WaitUntil;
using ::testing::HasSubstr;

using EngineTest = EngineFixture;

size_t CountAgents(Allocator& allocator) { return allocator.GetCluster().agent_count; }

TEST_F(EngineTest, PublishesNoChangeBeforeItIsDurable) {
  StartEngine();
  const auto reader = AddFrameworkAndReader("f");
  auto offer = ReadFeed(reader);
  store_.BlockCommits();
  auto added = SubmitCall(MakeAddAgentsCall("a"));
  auto counted = SubmitCall(CountAgents);
  FlushWriter();
  EXPECT_FALSE(IsReady(added));
  EXPECT_FALSE(IsReady(counted));
  EXPECT_FALSE(IsReady(offer));

  store_.ResumeCommits();
  EXPECT_OK(WaitForResult(std::move(added)));
  EXPECT_EQ(WaitForResult(std::move(counted))->value, 1);
  EXPECT_EQ(WaitForResult(std::move(offer))->events.size(), 1);
}

TEST_F(EngineTest, BatchesCallsQueuedDuringCommitIntoOneCommit) {
  StartEngine();
  const int initial_commit_count = store_.started_commit_count();
  store_.BlockCommits();
  SubmitCall(MakeAddAgentsCall("first"));
  ASSERT_TRUE(WaitUntil([&] { return store_.started_commit_count() == initial_commit_count + 1; }));
  for (int i = 0; i < 20; ++i) {
    SubmitCall(MakeAddAgentsCall("a" + std::to_string(i)));
    FlushWriter();
  }
  store_.ResumeCommits();
  EXPECT_EQ(RunCall(CountAgents), 21);
  EXPECT_EQ(store_.started_commit_count(), initial_commit_count + 2);
}

class ShortTaskTest : public EngineFixture {
 protected:
  // Leaves one offer outstanding and one commit in flight.
  void SetUp() override {
    StartEngine();
    const auto reader = AddFrameworkAndReader("f");
    RunCall(MakeAddAgentsCall("a"));
    ASSERT_OK(WaitForResult(ReadFeed(reader)));
    const int initial_commit_count = store_.started_commit_count();
    store_.BlockCommits();
    SubmitCall([](Allocator& allocator) {
      return allocator.AddFramework({FrameworkId("idle"), {.roles = {RolePath()}}}).ok();
    });
    ASSERT_TRUE(WaitUntil([&] { return store_.started_commit_count() > initial_commit_count; }));
  }

  std::future<size_t> SubmitOfferCountTask() {
    struct CountingTask final : WriterTask {
      CountingTask() : WriterTask(ClientId{1}) {}
      void Run(WriterState& state) override {
        count.set_value(state.allocator.GetCluster().offer_count);
      }
      void Finish(const absl::StatusOr<Revision>& /*commit_result*/) override {}

      std::promise<size_t> count;
    };
    auto task = std::make_unique<CountingTask>();
    std::future<size_t> count = task->count.get_future();
    engine_->SubmitShortTask(std::move(task));
    return count;
  }
};

TEST_F(ShortTaskTest, RunsWhenCommitCompletes) {
  auto count = SubmitOfferCountTask();
  store_.ResumeCommits();
  EXPECT_EQ(WaitForResult(std::move(count)), 1);
}

TEST_F(ShortTaskTest, RunsBeforeLaterTimer) {
  auto count = SubmitOfferCountTask();
  AdvanceClock(options_.allocator.offer_timeout);
  EXPECT_EQ(WaitForResult(std::move(count)), 1);
  store_.ResumeCommits();
}

TEST_F(EngineTest, NoOpCallSkipsCommitAndKeepsRevision) {
  StartEngine();
  const Revision first = WaitForResult(SubmitCall(MakeAddAgentsCall("a")))->revision;
  const int commits = store_.started_commit_count();
  EXPECT_EQ(WaitForResult(SubmitCall(MakeAddAgentsCall("a")))->revision, first);
  EXPECT_EQ(store_.started_commit_count(), commits);
  EXPECT_EQ(WaitForResult(SubmitCall(MakeAddAgentsCall("b")))->revision, first + 1);
}

TEST_F(EngineTest, StopsServingAndReportsErrorAfterFailedCommit) {
  StartEngine();
  auto pending_read = ReadFeed(AddFrameworkAndReader("f"));
  FlushWriter();
  store_.FailCommits();
  EXPECT_THAT(WaitForResult(SubmitCall(MakeAddAgentsCall("a"))),
              StatusIs(absl::StatusCode::kUnavailable, HasSubstr("the disk is full")));
  EXPECT_THAT(WaitForResult(std::move(pending_read)), StatusIs(absl::StatusCode::kUnavailable));
  EXPECT_THAT(std::string(WaitForResult(std::move(run_result_)).message()),
              HasSubstr("the disk is full"));
  EXPECT_THAT(WaitForResult(SubmitCall(CountAgents)), StatusIs(absl::StatusCode::kUnavailable));
}

TEST_F(EngineTest, FailsCallsAfterLeaseLossEvenIfCommitSucceeds) {
  options_.rejoin = true;
  StartEngine();
  const int initial_commit_count = store_.started_commit_count();
  store_.BlockCommits();
  auto added = SubmitCall(MakeAddAgentsCall("a"));
  ASSERT_TRUE(WaitUntil([&] { return store_.started_commit_count() > initial_commit_count; }));
  store_.RevokeLease();
  auto counted = SubmitCall(CountAgents);
  store_.ResumeCommits();
  EXPECT_THAT(WaitForResult(std::move(added)), StatusIs(absl::StatusCode::kUnavailable));
  EXPECT_THAT(WaitForResult(std::move(counted)), StatusIs(absl::StatusCode::kUnavailable));
}

TEST_F(EngineTest, BecomesStandbyThenLeadsInNewTerm) {
  options_.rejoin = true;
  StartEngine();
  const auto reader = AddFrameworkAndReader("f");
  const Revision revision = WaitForResult(SubmitCall(MakeAddAgentsCall("a")))->revision;
  const OfferId old_offer =
      std::get<Offered>(WaitForResult(ReadFeed(reader))->events.at(0)->payload).offer.id;
  auto pending_read = ReadFeed(reader);
  FlushWriter();

  store_.RevokeLease();
  engine_->WakeWriter();
  EXPECT_EQ(GetServerErrorReason(WaitForResult(std::move(pending_read)).status()), "NOT_LEADER");
  ASSERT_TRUE(WaitUntil([&] { return GetLeaderAddress(engine_->CheckLeading()) == "other:1"; }));
  EXPECT_EQ(GetLeaderAddress(WaitForResult(SubmitCall(CountAgents)).status()), "other:1");
  EXPECT_FALSE(engine_->GetStatus().leadership_duration);

  store_.RestoreLease();
  WaitUntilLeader();
  ASSERT_OK_AND_ASSIGN(const FeedBatch batch, WaitForResult(ReadFeed(reader)));
  EXPECT_TRUE(batch.begins_snapshot);
  EXPECT_EQ(batch.revision, revision);
  EXPECT_GT(batch.offers.at(0).id.term, old_offer.term);
}

TEST_F(EngineTest, CompletesExecutedCallsBeforeStopping) {
  StartEngine();
  store_.BlockCommits();
  auto added = SubmitCall(MakeAddAgentsCall("a"));
  FlushWriter();
  engine_->Stop();
  EXPECT_THAT(WaitForResult(SubmitCall(CountAgents)),
              StatusIs(absl::StatusCode::kUnavailable, HasSubstr("shutting down")));
  store_.ResumeCommits();
  EXPECT_OK(WaitForResult(std::move(added)));
  EXPECT_OK(WaitForResult(std::move(run_result_)));
  EXPECT_FALSE(store_.HoldsLease());
}

TEST_F(EngineTest, TimersExpireOffers) {
  StartEngine();
  const auto reader = AddFrameworkAndReader("f");
  RunCall(MakeAddAgentsCall("a"));
  ASSERT_OK(WaitForResult(ReadFeed(reader)));
  auto next = ReadFeed(reader);
  AdvanceClock(options_.allocator.offer_timeout - Duration(1));
  RunCall(CountAgents);
  EXPECT_FALSE(IsReady(next));
  AdvanceClock(Duration(1));
  EXPECT_EQ(std::get<Rescinded>(WaitForResult(std::move(next))->events.at(0)->payload).cause,
            Rescinded::Cause::kExpired);
}

TEST_F(EngineTest, DoesNotPollWhileIdle) {
  StartEngine();
  RunCall(MakeAddAgentsCall("a"));
  const auto pending_read = ReadFeed(AddFrameworkAndReader("f"));
  RunCall(CountAgents);
  // Each iteration of the writer loop reads the clock.
  EXPECT_TRUE(WaitUntil([&] {
    const uint64_t read_count = clock_.read_count();
    absl::SleepFor(absl::Milliseconds(200));
    return clock_.read_count() == read_count;
  }));
  EXPECT_EQ(pending_read.wait_for(Duration()), std::future_status::timeout);
}

TEST_F(EngineTest, RunsCallsBetweenSlicesOfLongCycle) {
  constexpr size_t kAgents = 20'000;
  StartEngine();
  RunCall(MakeAddAgentsCall("a", kAgents));
  AddFramework("f");
  std::future<absl::StatusOr<QueryResult<size_t>>> offers;
  const auto attached = RunCall([&](Allocator& allocator) {
    offers = SubmitCall(
        [](Allocator& later_allocator) { return later_allocator.GetCluster().offer_count; });
    return allocator.AttachReader({FrameworkId("f")});
  });
  ASSERT_OK(attached);
  EXPECT_LT(WaitForResult(std::move(offers))->value, kAgents);
  EXPECT_TRUE(WaitUntil([&] {
    return RunCall([](Allocator& allocator) { return allocator.GetCluster().offer_count; }) ==
           kAgents;
  }));
}

}  // namespace
}  // namespace allot::server
