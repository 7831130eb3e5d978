#pragma once

#include <atomic>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "allot/server/store/backends.h"
#include "allot/server/store/backup.h"
#include "allot/tests/support/status_matchers.h"
#include "allot/tests/support/wait.h"

namespace allot::server {

using Contents = std::map<std::string, std::string>;

inline void ApplyToContents(Contents& contents, const Batch& batch) {
  for (const Write& write : batch) {
    if (write.value) {
      contents[write.key] = *write.value;
    } else {
      contents.erase(write.key);
    }
  }
}

// Returns `count` records whose keys start with `prefix` and whose values have about `bytes` bytes.
inline Batch MakeRecords(const std::string& prefix, int count, size_t bytes = 8) {
  Batch batch;
  for (int i = 0; i < count; ++i) {
    batch.push_back({absl::StrCat(prefix, i), absl::StrCat(i, std::string(bytes, 'v'))});
  }
  return batch;
}

inline Batch ToDeletions(Batch batch) {
  for (Write& write : batch) write.value.reset();
  return batch;
}

// A replica that stores its records in a map. Thread-safe.
class MapReplica final : public Replica {
 public:
  void Reset() override {
    const std::lock_guard lock(mutex_);
    contents_.clear();
    batches_.clear();
    ++reset_count;
  }

  absl::Status ApplyWrites(const Batch& batch) override {
    const std::lock_guard lock(mutex_);
    ApplyToContents(contents_, batch);
    batches_.push_back(batch);
    return absl::OkStatus();
  }

  absl::Status OnStandby(const std::string& /*leader*/) override {
    entered_standby = true;
    return absl::OkStatus();
  }

  Contents contents() const {
    const std::lock_guard lock(mutex_);
    return contents_;
  }
  // The batches applied since the last Reset().
  std::vector<Batch> batches() const {
    const std::lock_guard lock(mutex_);
    return batches_;
  }

  std::atomic<int> reset_count = 0;
  std::atomic<bool> entered_standby = false;

 private:
  mutable std::mutex mutex_;
  Contents contents_;
  std::vector<Batch> batches_;
};

// One server's store and replica.
class Node {
 public:
  explicit Node(absl::StatusOr<std::unique_ptr<Store>> opened) : store(std::move(opened).value()) {}
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node() { store->Close(); }

  absl::StatusOr<Term> AcquireLeadership() { return store->AcquireLeadership(replica); }

  void AcquireLeadershipAsync() {
    term_ = std::async(std::launch::async, [this] { return AcquireLeadership(); });
  }
  absl::StatusOr<Term> WaitForTerm() {
    if (term_.wait_for(absl::ToChronoSeconds(testing::kTestTimeout)) != std::future_status::ready) {
      return absl::DeadlineExceededError("timed out waiting for the store to acquire leadership");
    }
    return term_.get();
  }

  // Returns all records except the term key. Fails the test unless the scan is in key order.
  Contents ScanRecords() const {
    Contents contents;
    EXPECT_OK(store->Scan([&](absl::string_view key, absl::string_view value) {
      EXPECT_TRUE(contents.empty() || contents.rbegin()->first < key);
      contents.emplace(key, value);
      return absl::OkStatus();
    }));
    contents.erase(std::string(kTermKey));
    return contents;
  }

  std::string CreateBackup() const {
    std::string bytes;
    EXPECT_OK(WriteBackup(*store, [&](absl::string_view chunk) {
      EXPECT_LE(chunk.size(), 1U << 20U);
      absl::StrAppend(&bytes, chunk);
      return absl::OkStatus();
    }));
    return bytes;
  }

  const std::unique_ptr<Store> store;
  MapReplica replica;

 private:
  std::future<absl::StatusOr<Term>> term_;
};

}  // namespace allot::server
