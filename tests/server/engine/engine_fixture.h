#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "allot/core/resources/notation.h"
#include "allot/server/engine/engine.h"
#include "allot/server/engine/writer_query.h"
#include "allot/server/store/backends.h"
#include "allot/tests/support/status_matchers.h"
#include "allot/tests/support/wait.h"

namespace allot::server {

class FakeClock final : public Clock {
 public:
  Time Now() const override {
    ++read_count_;
    return Time(Duration(now_));
  }
  void Advance(Duration step) { now_ += step.count(); }
  uint64_t read_count() const { return read_count_; }

 private:
  std::atomic<int64_t> now_ = Duration(std::chrono::hours(24 * 20'000)).count();
  mutable std::atomic<uint64_t> read_count_ = 0;
};

// An in-memory store with fault injection: commits can be blocked or failed, and the lease can be
// revoked.
class FaultInjectingStore final : public Store {
 public:
  void BlockCommits() { SetFlag(commits_blocked_, true); }
  void ResumeCommits() { SetFlag(commits_blocked_, false); }
  void FailCommits() { SetFlag(failing_, true); }
  // Simulates another leader until RestoreLease().
  void RevokeLease() { SetFlag(lease_revoked_, true); }
  void RestoreLease() { SetFlag(lease_revoked_, false); }
  int started_commit_count() const { return started_commit_count_; }

  absl::Status Commit(const Batch& batch) override {
    ++started_commit_count_;
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !commits_blocked_; });
    return failing_ ? absl::ResourceExhaustedError("the disk is full") : records_->Commit(batch);
  }
  bool HoldsLease() const override { return !lease_revoked_ && !closed_; }
  absl::Status Scan(Visitor visitor) override { return records_->Scan(visitor); }
  void Close() override { SetFlag(closed_, true); }

 private:
  absl::Status LoadAndWaitForLeadership(Replica& replica) override {
    ALLOT_RETURN_IF_ERROR(records_->AcquireLeadership(replica).status());
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return !lease_revoked_ || closed_; });
    return closed_ ? absl::CancelledError("closed") : absl::OkStatus();
  }
  StoreStatus GetBackendStatus() const override {
    return {.backend = "fault-injecting", .leader_address = lease_revoked_ ? "other:1" : ""};
  }
  void SetFlag(std::atomic<bool>& flag, bool value) {
    const std::lock_guard lock(mutex_);
    flag = value;
    changed_.notify_all();
  }

  const std::unique_ptr<Store> records_ = OpenMemoryStore();
  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<bool> commits_blocked_ = false;
  std::atomic<bool> failing_ = false;
  std::atomic<bool> lease_revoked_ = false;
  std::atomic<bool> closed_ = false;
  std::atomic<int> started_commit_count_ = 0;
};

template <typename T>
bool IsReady(const std::future<T>& future) {
  return future.wait_for(Duration{}) == std::future_status::ready;
}

// Returns the value of `future`. Throws, failing the test, after kTestTimeout.
template <typename T>
T WaitForResult(std::future<T> future) {
  if (future.wait_for(absl::ToChronoSeconds(testing::kTestTimeout)) != std::future_status::ready) {
    throw std::runtime_error("timed out waiting for a result from the engine");
  }
  return future.get();
}

class TestReader final : public EventSubscriber {
 public:
  using EventSubscriber::EventSubscriber;

  std::future<absl::StatusOr<FeedBatch>> ExpectBatch() { return (promise_ = {}).get_future(); }
  absl::Status CheckAccess(const Allocator& /*allocator*/) const override {
    return allowed ? absl::OkStatus() : absl::PermissionDeniedError("revoked");
  }
  void DeliverBatch(absl::StatusOr<FeedBatch> batch) override {
    if (batch.ok()) cursor = batch->cursor;
    auto promise = std::move(promise_);
    promise.set_value(std::move(batch));
  }

  FeedCursor cursor;
  std::atomic<bool> allowed = true;

 private:
  std::promise<absl::StatusOr<FeedBatch>> promise_;
};

// Runs a real engine on its own threads, with a fake clock that only AdvanceClock() moves.
class EngineFixture : public ::testing::Test {
 protected:
  static constexpr Duration kLongTimeout = std::chrono::hours(1);

  void StartEngine() {
    options_.audit = true;
    engine_.emplace(options_, store_, clock_, metrics_observer_);
    run_result_ = std::async(std::launch::async, [this] { return engine_->Run(listener_); });
    WaitUntilLeader();
  }
  void WaitUntilLeader() {
    ASSERT_TRUE(testing::WaitUntil([&] { return engine_->CheckLeading().ok(); }));
  }

  void TearDown() override {
    store_.ResumeCommits();
    if (!run_result_.valid()) return;
    engine_->Stop();
    EXPECT_OK(run_result_.get());
  }

  void AdvanceClock(Duration step) {
    clock_.Advance(step);
    engine_->WakeWriter();
  }

  // Queues `call`, which takes an Allocator&, on the writer and returns a future for its result.
  template <typename Call>
  auto SubmitCall(Call call) {
    return SubmitQuery(*engine_, ClientId{1}, [call = std::move(call)](WriterState& state) {
      return call(state.allocator);
    });
  }
  template <typename Call>
  auto RunCall(Call call) {
    return WaitForResult(SubmitCall(std::move(call))).value().value;
  }
  // Blocks until the writer has run all previously submitted calls, whether or not they are
  // durable.
  void FlushWriter() {
    for (int round = 0; round < 2; ++round) {
      const auto executed = std::make_shared<std::promise<void>>();
      SubmitCall([executed](Allocator& /*allocator*/) { return executed->set_value(), true; });
      WaitForResult(executed->get_future());
    }
  }
  FeedStats GetFeedStats() {
    return WaitForResult(SubmitQuery(*engine_, ClientId{1},
                                     [](WriterState& state) { return state.feeds.GetStats(); }))
        ->value;
  }

  static auto MakeAddAgentsCall(const std::string& prefix, int count = 1) {
    return [=](Allocator& allocator) {
      for (int i = 0; i < count; ++i) {
        EXPECT_OK(allocator.AddAgent({.profile = {.id = AgentId(prefix + std::to_string(i))},
                                      .resources = *ParseResources("cpus:4")}));
      }
      return true;
    };
  }
  void AddFramework(const std::string& id, uint64_t epoch = 0) {
    ASSERT_OK(RunCall([=](Allocator& allocator) {
      return allocator.AddFramework(
          {.id = FrameworkId(id), .spec = {.roles = {RolePath()}}, .epoch = epoch});
    }));
  }

  static std::shared_ptr<TestReader> CreateReader(const std::string& framework, uint64_t epoch = 0,
                                                  SubscriberMode mode = SubscriberMode::kStream) {
    return std::make_shared<TestReader>(ClientId{1}, FeedFilter{{FrameworkId(framework), epoch}},
                                        mode);
  }
  std::future<absl::StatusOr<FeedBatch>> ReadFeed(const std::shared_ptr<TestReader>& reader,
                                                  Duration timeout = kLongTimeout) {
    auto batch = reader->ExpectBatch();
    engine_->RequestBatch(*reader, reader->cursor, timeout);
    return batch;
  }
  // Adds `framework` and returns a reader that has consumed its snapshot.
  std::shared_ptr<TestReader> AddFrameworkAndReader(const std::string& framework,
                                                    uint64_t epoch = 0) {
    AddFramework(framework, epoch);
    auto reader = CreateReader(framework, epoch);
    EXPECT_TRUE(WaitForResult(ReadFeed(reader)).value().ends_snapshot);
    return reader;
  }

  EngineOptions options_;
  FakeClock clock_;
  FaultInjectingStore store_;
  EngineMetricsObserver metrics_observer_;
  LeadershipListener listener_;
  std::optional<Engine> engine_;
  std::future<absl::Status> run_result_;
};

}  // namespace allot::server
