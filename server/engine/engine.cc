#include "allot/server/engine/engine.h"

#include <string>
#include <utility>

#include "allot/core/base/status_macros.h"
#include "allot/core/errors.h"
#include "allot/server/engine/committer.h"
#include "allot/server/engine/errors.h"
#include "allot/server/engine/writer.h"
#include "allot/server/store/codec.h"

namespace allot::server {
namespace {

// Replicates the store's contents into an Allocator.
class AllocatorReplica final : public Replica {
 public:
  AllocatorReplica(const Options& options, const Clock& clock, LeadershipListener& listener)
      : options_(options), clock_(clock), listener_(listener) {}

  void Reset() override {
    allocator_.emplace(options_, clock_.Now());
    decoder_.emplace();
  }

  absl::Status ApplyWrites(const Batch& batch) override {
    ALLOT_ASSIGN_OR_RETURN(const Changes changes, decoder_->DecodeBatch(batch));
    return allocator_->ApplyChanges(changes);
  }

  absl::Status OnStandby(const std::string& leader) override {
    listener_.OnStandby(leader);
    return absl::OkStatus();
  }

  // Both accessors require a prior call to Reset().
  Allocator& allocator() { return *allocator_; }
  Revision revision() const { return decoder_->GetRevision(); }

 private:
  const Options& options_;
  const Clock& clock_;
  LeadershipListener& listener_;
  std::optional<Allocator> allocator_;
  std::optional<Decoder> decoder_;
};

absl::Status CheckAllocatorInvariants(const Allocator& allocator) {
  const absl::Status status = allocator.CheckInvariants();
  return status.ok() ? status : AddErrorContext(status, "allocator invariant check failed");
}

}  // namespace

Engine::Engine(EngineOptions options, Store& store, const Clock& clock,
               EngineMetricsObserver& metrics_observer)
    : options_(std::move(options)),
      store_(store),
      clock_(clock),
      metrics_observer_(metrics_observer) {}

absl::Status Engine::Run(LeadershipListener& listener) {
  absl::Status result = RunTerms(listener);
  Stop();
  return result;
}

absl::Status Engine::RunTerms(LeadershipListener& listener) {
  AllocatorReplica replica(options_.allocator, clock_, listener);
  while (true) {
    const absl::StatusOr<Term> term = store_.AcquireLeadership(replica);
    if (absl::IsCancelled(term.status())) return absl::OkStatus();
    ALLOT_RETURN_IF_ERROR(term.status());
    Writer writer(replica.allocator(), *term, replica.revision(), clock_, metrics_observer_,
                  options_.feeds, options_.watches);
    if (options_.audit) ALLOT_RETURN_IF_ERROR(CheckAllocatorInvariants(replica.allocator()));
    absl::Status end_status = ServeTerm(writer, *term, listener);
    if (end_status.ok())
      return options_.audit ? CheckAllocatorInvariants(replica.allocator()) : end_status;
    if (!options_.rejoin) return end_status;
  }
}

absl::Status Engine::ServeTerm(Writer& writer, Term term, LeadershipListener& listener) {
  Committer committer(store_, clock_, metrics_observer_,
                      {.wake_writer = [this] { WakeWriter(); },
                       .on_ready = [this] { WakeWriterForDeferredTasks(); }});
  {
    const std::lock_guard lock(mutex_);
    if (stopping_) return absl::OkStatus();
    committer_ = &committer;
    leading_since_ = clock_.Now();
    in_term_ = true;
  }
  listener.OnLeadershipAcquired(term);

  bool stopped = false;
  while (store_.HoldsLease() && committer.failure().ok() && !stopped) {
    CommitBatch commit_batch = writer.RunIteration(!committer.IsCongested());
    if (!commit_batch.changes.empty() || !commit_batch.completions.empty()) {
      committer.Enqueue(std::move(commit_batch));
    }
    for (const Warning& warning : writer.TakeNewWarnings()) listener.OnWarning(warning.message);
    stopped = !WaitForWork(writer, writer.GetNextIterationTime(!committer.IsCongested()));
  }

  {
    const std::lock_guard lock(mutex_);
    leading_since_.reset();
    committer_ = nullptr;
    for (std::unique_ptr<WriterTask>& task : incoming_tasks_) writer.EnqueueTask(std::move(task));
    incoming_tasks_.clear();
  }
  writer.FailPending(MakeNotServingError());
  committer.Drain();
  absl::Status end_status = committer.failure();
  if (end_status.ok() && !stopped) {
    const std::string cause = store_.GetStatus().term_end_reason;
    end_status = absl::UnavailableError(
        cause.empty()
            ? "the leader lease expired; check the connection to etcd, or increase --etcd-lease"
            : cause);
  }
  listener.OnLeadershipLost(end_status);

  std::unique_lock lock(mutex_);
  in_term_ = false;
  if (!stopping_) return end_status;
  lock.unlock();
  store_.Close();
  return end_status;
}

bool Engine::WaitForWork(Writer& writer, std::optional<Time> next_iteration_time) {
  std::unique_lock lock(mutex_);
  const auto has_work = [&] { return wake_requested_ || stopping_ || !incoming_tasks_.empty(); };
  if (!next_iteration_time) {
    work_available_.wait(lock, has_work);
  } else if (const Duration timeout = *next_iteration_time - clock_.Now(); timeout > Duration{}) {
    work_available_.wait_for(lock, timeout, has_work);
  }
  wake_requested_ = false;
  if (std::exchange(has_deferred_tasks_, false)) writer.PrioritizeQueuedTasks();
  for (std::unique_ptr<WriterTask>& task : incoming_tasks_) writer.EnqueueTask(std::move(task));
  incoming_tasks_.clear();
  return !stopping_;
}

void Engine::Stop() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  const bool writer_closes_store = in_term_;
  lock.unlock();
  work_available_.notify_one();
  if (!writer_closes_store) store_.Close();
}

void Engine::WakeWriter() {
  {
    const std::lock_guard lock(mutex_);
    wake_requested_ = true;
  }
  work_available_.notify_one();
}

void Engine::WakeWriterForDeferredTasks() {
  std::unique_lock lock(mutex_);
  if (incoming_tasks_.empty()) return;
  lock.unlock();
  work_available_.notify_one();
}

void Engine::EnqueueTask(std::unique_ptr<WriterTask> task, bool is_short) {
  constexpr size_t kMaxDeferredTasks = 64;
  std::unique_lock lock(mutex_);
  if (!leading_since_ || stopping_) {
    lock.unlock();
    task->Finish(MakeNotServingError());
    return;
  }
  incoming_tasks_.push_back(std::move(task));
  if (is_short && committer_->busy() && incoming_tasks_.size() < kMaxDeferredTasks) {
    has_deferred_tasks_ = true;
    return;
  }
  lock.unlock();
  work_available_.notify_one();
}

absl::Status Engine::CheckLeading() const {
  std::unique_lock lock(mutex_);
  const bool leading = leading_since_ && !stopping_;
  lock.unlock();
  return leading && store_.HoldsLease() ? absl::OkStatus() : MakeNotServingError();
}

EngineStatus Engine::GetStatus() const {
  EngineStatus status{.store = store_.GetStatus()};
  const std::lock_guard lock(mutex_);
  if (leading_since_ && status.store.leading)
    status.leadership_duration = clock_.Now() - *leading_since_;
  return status;
}

absl::Status Engine::MakeNotServingError() const {
  const StoreStatus store = store_.GetStatus();
  const std::lock_guard lock(mutex_);
  if (stopping_) return absl::UnavailableError("the server is shutting down");
  // Until this server's term has fully ended, `store.leader_address` is its own address, so the
  // error omits the address.
  return MakeNotLeaderError(in_term_ || store.leading ? "" : store.leader_address);
}

}  // namespace allot::server
