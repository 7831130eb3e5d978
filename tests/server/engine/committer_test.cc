#include "allot/server/engine/committer.h"

#include <memory>
#include <utility>
#include <vector>

#include "gtest/gtest.h"

#include "allot/tests/server/engine/engine_fixture.h"

namespace allot::server {
namespace {

// Returns whether 1,001 uncommitted copies of `record` in `list` congest the committer.
template <typename Record>
bool CausesCongestion(std::vector<Record> Changes::* list, const Record& record = {}) {
  FaultInjectingStore store;
  const FakeClock clock;
  EngineMetricsObserver metrics_observer;
  Committer committer(store, clock, metrics_observer, {.wake_writer = [] {}, .on_ready = [] {}});
  CommitBatch commit_batch{.changes = {.removed_allocations = {Uid{1}}}, .revision = 1};
  (commit_batch.changes.*list).assign(1'001, record);
  store.BlockCommits();
  committer.Enqueue(std::move(commit_batch));
  const bool is_congested = committer.IsCongested();
  store.ResumeCommits();
  committer.Drain();
  EXPECT_FALSE(committer.IsCongested());
  return is_congested;
}

TEST(CommitterTest, CountsAccountingRecordsAndRemovalsTowardCongestion) {
  EXPECT_TRUE(CausesCongestion(&Changes::history,
                               {.entries = std::make_shared<std::vector<HistoryEntry>>()}));
  EXPECT_TRUE(CausesCongestion(&Changes::idempotency_records));
  EXPECT_TRUE(CausesCongestion(&Changes::open_usage));
  EXPECT_TRUE(CausesCongestion(&Changes::removed_agents));
  EXPECT_TRUE(CausesCongestion(&Changes::removed_demands));
  EXPECT_TRUE(CausesCongestion(&Changes::removed_history));
}

}  // namespace
}  // namespace allot::server
