#include "allot/server/engine/writer.h"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <utility>

namespace allot::server {
namespace {

// Time budget for each phase of a writer iteration.
constexpr Duration kTimeSlice = std::chrono::milliseconds(1);
// The equivalent budget for a cycle slice, in allocator steps of about 50 ns.
constexpr size_t kCycleSliceSteps = 20'000;
// A cycle that never ends because new work keeps arriving is reported in parts of this duration.
constexpr Duration kMaxReportedCycleDuration = std::chrono::seconds(10);

}  // namespace

Writer::Writer(Allocator& allocator, uint64_t term, Revision revision, const Clock& clock,
               EngineMetricsObserver& metrics_observer, FeedLimits feed_limits,
               WatchLimits watch_limits)
    : allocator_(allocator),
      clock_(clock),
      metrics_observer_(metrics_observer),
      feeds_(allocator, term, feed_limits),
      watches_(allocator, term, clock, watch_limits),
      revision_(revision) {
  allocator_.Resume(term, clock_.Now());
}

void Writer::CompleteReadyReads(auto& table, Time now, CommitBatch& commit_batch) {
  table.ExpireReads(now);
  if (!table.HasReadyReads()) return;
  const Time deadline = clock_.Now() + kTimeSlice;
  do {
    commit_batch.completions.push_back(table.CompleteNextRead());
  } while (table.HasReadyReads() && clock_.Now() < deadline);
}

CommitBatch Writer::RunIteration(bool can_run_cycle) {
  CommitBatch commit_batch;
  const std::optional<Time> next_timer = allocator_.GetNextTimerDeadline();
  const std::optional<Time> timer = run_tasks_first_ ? next_timer : std::nullopt;
  run_tasks_first_ = false;
  allocator_.AdvanceTo(timer ? std::min(clock_.Now(), *timer - Duration(1)) : clock_.Now());
  RunTasks(commit_batch);
  if (timer) allocator_.AdvanceTo(clock_.Now());
  const bool runs_cycle = can_run_cycle && allocator_.HasWork();
  if (runs_cycle) RunCycleSlice();

  commit_batch.changes = allocator_.TakeChanges();
  if (!commit_batch.changes.empty()) ++revision_;
  commit_batch.revision = revision_;
  warnings_are_stale_ |=
      !commit_batch.changes.roles.empty() || !commit_batch.changes.capacities.empty();

  const Time now = clock_.Now();
  // Only read tasks skip the commit, so any completion here means that the state may have changed.
  const bool has_activity =
      runs_cycle || !commit_batch.completions.empty() || (next_timer && *next_timer <= now);
  watches_.PublishChanges(commit_batch.changes, revision_, has_activity);
  CompleteReadyReads(watches_, now, commit_batch);
  feeds_.PublishEvents(allocator_.TakeEvents(), commit_batch.changes, now);
  CompleteReadyReads(feeds_, now, commit_batch);
  return commit_batch;
}

std::optional<Time> Writer::GetNextIterationTime(bool can_run_cycle) const {
  if (!queue_.empty() || feeds_.HasReadyReads() || watches_.HasReadyReads() ||
      (can_run_cycle && allocator_.HasWork())) {
    return Time{};
  }
  std::optional<Time> next;
  for (const std::optional<Time> deadline :
       {allocator_.GetNextTimerDeadline(), feeds_.GetNextDeadline(), watches_.GetNextDeadline(),
        watches_.GetNextSweepTime()}) {
    if (deadline && (!next || *deadline < *next)) next = deadline;
  }
  return next;
}

std::vector<Warning> Writer::TakeNewWarnings() {
  if (!std::exchange(warnings_are_stale_, false)) return {};
  const std::vector<Warning> previous_warnings =
      std::exchange(warnings_, allocator_.ListWarnings());
  std::vector<Warning> new_warnings;
  std::ranges::set_difference(warnings_, previous_warnings, std::back_inserter(new_warnings), {},
                              &Warning::resource, &Warning::resource);
  return new_warnings;
}

void Writer::FailPending(const absl::Status& reason) {
  while (!queue_.empty()) {
    queue_.RunNextTask([&](std::unique_ptr<WriterTask> task) {
      task->Finish(reason);
      return Duration{};
    });
  }
  feeds_.FailPending(reason);
  watches_.FailPending(reason);
}

void Writer::RunTasks(CommitBatch& commit_batch) {
  WriterState state{allocator_, feeds_, watches_};
  Time now = clock_.Now();
  const Time deadline = now + kTimeSlice;
  while (!queue_.empty() && now < deadline) {
    queue_.RunNextTask([&](std::unique_ptr<WriterTask> task) {
      task->Run(state);
      if (task->ShouldAwaitCommit()) commit_batch.completions.push_back(std::move(task));
      const Time start = std::exchange(now, clock_.Now());
      return now - start;
    });
  }
}

void Writer::RunCycleSlice() {
  const Time start = clock_.Now();
  if (!cycle_duration_) {
    allocator_.SortRoleTree();
    metrics_observer_.OnSortFinished(clock_.Now() - start);
  }
  allocator_.RunCycle(kCycleSliceSteps);
  cycle_duration_ = cycle_duration_.value_or(Duration{}) + (clock_.Now() - start);
  if (allocator_.HasWork() && *cycle_duration_ < kMaxReportedCycleDuration) return;
  metrics_observer_.OnCycleFinished(*cycle_duration_);
  cycle_duration_.reset();
}

}  // namespace allot::server
