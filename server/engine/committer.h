#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "absl/status/status.h"

#include "allot/core/records.h"
#include "allot/server/base/clock.h"
#include "allot/server/base/completion.h"
#include "allot/server/engine/observer.h"
#include "allot/server/store/store.h"

namespace allot::server {

// The changes made by one writer iteration, and the completions that wait until these and all
// earlier changes are durable.
struct CommitBatch {
  Changes changes;
  Revision revision = 0;
  std::vector<std::unique_ptr<Completion>> completions;
};

// Group commit: a thread that persists all batches enqueued during the previous commit in a single
// store commit, then finishes their completions in order. Lives for one term.
class Committer {
 public:
  struct Callbacks {
    // Called when failure() is set, or when IsCongested() may have become false.
    std::function<void()> wake_writer;
    // Called when a commit has ended, and when busy() has become false.
    std::function<void()> on_ready;
  };

  Committer(Store& store, const Clock& clock, EngineMetricsObserver& metrics_observer,
            Callbacks callbacks);
  ~Committer() { Drain(); }

  void Enqueue(CommitBatch commit_batch);
  // Finishes all enqueued batches and joins the thread.
  void Drain();

  // True while the thread is processing a group; new batches are queued until it is done.
  bool busy() const { return busy_; }
  // Returns whether more than kCongestionThreshold records await commit. Allocation cycles should
  // then pause, so that replies are not delayed behind those records.
  bool IsCongested() const { return pending_record_count_ > kCongestionThreshold; }
  // The error that ended the term, or OK. Every completion after that error is finished with an
  // error.
  absl::Status failure() const;

 private:
  static constexpr size_t kCongestionThreshold = 1'000;

  void RunCommitLoop();
  void CommitGroup(std::span<CommitBatch> group);
  void FinishCompletions(std::span<CommitBatch> group);
  void RecordFailure(const absl::Status& reason);

  Store& store_;
  const Clock& clock_;
  EngineMetricsObserver& metrics_observer_;
  const Callbacks callbacks_;
  std::atomic<bool> busy_ = false;
  std::atomic<size_t> pending_record_count_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable queue_changed_;
  std::vector<CommitBatch> queue_;
  bool draining_ = false;
  absl::Status failure_;  // Written only by `thread_`.

  std::thread thread_;
};

}  // namespace allot::server
