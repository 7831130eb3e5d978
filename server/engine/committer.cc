#include "allot/server/engine/committer.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

#include "allot/core/errors.h"
#include "allot/server/store/codec.h"

namespace allot::server {
namespace {

// Limits the time that the writer thread spends finishing completions inline.
constexpr size_t kMaxInlineCompletions = 4;

// Returns the number of records that `changes` writes or deletes.
size_t CountRecords(const Changes& changes) {
  const auto sum_sizes = [](const auto&... lists) { return (lists.size() + ...); };
  return sum_sizes(changes.roles, changes.frameworks, changes.agents, changes.capacities,
                   changes.converted, changes.demands, changes.allocations,
                   changes.idempotency_records, changes.runs, changes.payloads,
                   changes.decayed_usage, changes.usage, changes.open_usage, changes.history) +
         sum_sizes(changes.removed_roles, changes.removed_frameworks, changes.removed_agents,
                   changes.removed_converted, changes.removed_demands, changes.removed_allocations,
                   changes.removed_idempotency_records, changes.removed_runs,
                   changes.removed_payloads, changes.removed_decayed_usage, changes.removed_usage,
                   changes.removed_open_usage, changes.removed_history);
}

}  // namespace

Committer::Committer(Store& store, const Clock& clock, EngineMetricsObserver& metrics_observer,
                     Callbacks callbacks)
    : store_(store),
      clock_(clock),
      metrics_observer_(metrics_observer),
      callbacks_(std::move(callbacks)),
      thread_([this] { RunCommitLoop(); }) {}

void Committer::Enqueue(CommitBatch commit_batch) {
  pending_record_count_ += CountRecords(commit_batch.changes);
  const bool can_finish_inline =
      commit_batch.changes.empty() && commit_batch.completions.size() <= kMaxInlineCompletions &&
      std::ranges::all_of(commit_batch.completions, &Completion::CanFinishInline);
  std::unique_lock lock(mutex_);
  const bool is_all_durable = queue_.empty() && !busy_;
  if (can_finish_inline && is_all_durable) {
    lock.unlock();
    return FinishCompletions({&commit_batch, 1});
  }
  queue_.push_back(std::move(commit_batch));
  lock.unlock();
  queue_changed_.notify_one();
}

void Committer::Drain() {
  {
    const std::lock_guard lock(mutex_);
    draining_ = true;
  }
  queue_changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

absl::Status Committer::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

void Committer::RunCommitLoop() {
  std::vector<CommitBatch> group;
  while (true) {
    {
      std::unique_lock lock(mutex_);
      queue_changed_.wait(lock, [&] { return draining_ || !queue_.empty(); });
      if (queue_.empty()) return;
      group.swap(queue_);
      busy_ = true;
    }
    // Batches before the first change depend only on durable state, so they need not wait for the
    // commit.
    const auto first_change = std::ranges::find_if(
        group, [](const CommitBatch& commit_batch) { return !commit_batch.changes.empty(); });
    FinishCompletions({group.begin(), first_change});
    CommitGroup({first_change, group.end()});
    FinishCompletions({first_change, group.end()});
    group.clear();
    busy_ = false;
    callbacks_.on_ready();
  }
}

void Committer::CommitGroup(std::span<CommitBatch> group) {
  if (group.empty() || !failure_.ok()) return;
  const Time start = clock_.Now();
  Batch batch;
  size_t record_count = 0;
  for (const CommitBatch& commit_batch : group) {
    if (!commit_batch.changes.empty())
      EncodeChanges(commit_batch.changes, commit_batch.revision, batch);
    record_count += CountRecords(commit_batch.changes);
  }
  const absl::Status status = store_.Commit(batch);
  metrics_observer_.OnCommitFinished(clock_.Now() - start, batch.size());
  if (!status.ok()) RecordFailure(AddErrorContext(status, "failed to commit to the store"));
  if (pending_record_count_.fetch_sub(record_count) > kCongestionThreshold)
    callbacks_.wake_writer();
  callbacks_.on_ready();
}

void Committer::FinishCompletions(std::span<CommitBatch> group) {
  for (CommitBatch& commit_batch : group) {
    for (std::unique_ptr<Completion>& completion : commit_batch.completions) {
      if (failure_.ok() && !store_.HoldsLease()) {
        RecordFailure(absl::UnavailableError(
            "the leader lease expired; check the connection to etcd, or increase --etcd-lease"));
      }
      if (failure_.ok()) {
        completion->Finish(commit_batch.revision);
      } else {
        completion->Finish(absl::UnavailableError(absl::StrCat(
            "the server stopped serving, and the request may or may not have been applied: ",
            failure_.message())));
      }
      completion.reset();
    }
  }
}

void Committer::RecordFailure(const absl::Status& reason) {
  {
    const std::lock_guard lock(mutex_);
    failure_ = reason;
  }
  callbacks_.wake_writer();
}

}  // namespace allot::server
