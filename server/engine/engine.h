#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"

#include "allot/core/config/options.h"
#include "allot/server/base/clock.h"
#include "allot/server/engine/observer.h"
#include "allot/server/engine/subscriber_tasks.h"
#include "allot/server/engine/writer_task.h"
#include "allot/server/store/store.h"
#include "allot/server/stream/feed/feed_manager.h"
#include "allot/server/stream/subscriber.h"
#include "allot/server/stream/watch/watch_manager.h"

namespace allot::server {

class Committer;
class Writer;

struct EngineOptions {
  // Must already be validated.
  Options allocator;
  FeedLimits feeds;
  // Whether to return to standby after a failed commit or a lost lease. If false, Run() returns the
  // error.
  bool rejoin = false;
  // Whether to check the allocator's invariants after each load and after Stop().
  bool audit = false;
  WatchLimits watches;
};

struct EngineStatus {
  StoreStatus store;
  // Set only while the engine accepts tasks.
  std::optional<Duration> leadership_duration;
};

// Owns the allocator and serializes all access to it. The writer thread runs tasks and allocation
// cycles while a second thread commits their changes. No reply or event is sent before the state
// that it reflects is durable. Thread-safe.
class Engine {
 public:
  // All reference arguments must outlive the engine.
  Engine(EngineOptions options, Store& store, const Clock& clock,
         EngineMetricsObserver& metrics_observer);

  // Runs the writer on the calling thread: loads the store, stays on standby while another server
  // leads, then serves. Returns OK after Stop(), otherwise the fatal error. Closes the store.
  absl::Status Run(LeadershipListener& listener);
  // Rejects all further tasks. Run() returns once the tasks that already ran are durable and
  // finished.
  void Stop();
  Time Now() const { return clock_.Now(); }

  // Wakes the writer thread so that it rechecks the lease and the clock.
  void WakeWriter();

  // The caller must limit the number of tasks in flight; see AdmissionController.
  void SubmitTask(std::unique_ptr<WriterTask> task) {
    EnqueueTask(std::move(task), /*is_short=*/false);
  }
  // Submits a task that costs less than waking the writer. While a commit is in progress, which the
  // reply must wait for anyway, such tasks are deferred and the writer is woken once for all of
  // them.
  void SubmitShortTask(std::unique_ptr<WriterTask> task) {
    EnqueueTask(std::move(task), /*is_short=*/true);
  }
  // Causes exactly one call to Subscriber::DeliverBatch(): with the data after `cursor`, or with an
  // empty batch after `timeout`.
  template <typename Filter, typename BatchType>
  void RequestBatch(Subscriber<Filter, BatchType>& subscriber,
                    const decltype(BatchType::cursor)& cursor, Duration timeout) {
    SubmitTask(std::make_unique<ReadTask<Subscriber<Filter, BatchType>>>(subscriber, cursor,
                                                                         Now() + timeout));
  }
  // Permanently detaches `subscriber`. Its pending read and any later reads fail with Cancelled.
  template <typename Filter, typename BatchType>
  void Unsubscribe(Subscriber<Filter, BatchType>& subscriber) {
    if (subscriber.MarkUnsubscribed())
      SubmitTask(std::make_unique<UnsubscribeTask<Subscriber<Filter, BatchType>>>(subscriber));
  }

  // Returns OK if this server leads and holds a valid lease. Otherwise returns the Unavailable
  // error that a submitted task would receive.
  absl::Status CheckLeading() const;
  EngineStatus GetStatus() const;
  const Options& allocator_options() const { return options_.allocator; }

 private:
  void EnqueueTask(std::unique_ptr<WriterTask> task, bool is_short);
  void WakeWriterForDeferredTasks();
  absl::Status RunTerms(LeadershipListener& listener);
  absl::Status ServeTerm(Writer& writer, Term term, LeadershipListener& listener);
  // Blocks until there is work or `next_iteration_time` is reached, then moves the incoming tasks
  // to `writer`. Returns false after Stop().
  bool WaitForWork(Writer& writer, std::optional<Time> next_iteration_time);
  absl::Status MakeNotServingError() const;

  const EngineOptions options_;
  Store& store_;
  const Clock& clock_;
  EngineMetricsObserver& metrics_observer_;

  mutable std::mutex mutex_;
  std::condition_variable work_available_;
  std::vector<std::unique_ptr<WriterTask>> incoming_tasks_;
  std::optional<Time> leading_since_;
  const Committer* committer_ = nullptr;  // Non-null while `leading_since_` is set.
  bool has_deferred_tasks_ = false;       // Some tasks were queued without waking the writer.
  bool wake_requested_ = false;
  bool stopping_ = false;
  bool in_term_ = false;  // Stays true after `leading_since_` is reset, until the last commit ends.
};

}  // namespace allot::server
