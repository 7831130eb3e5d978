#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "allot/core/base/status_macros.h"
#include "allot/server/store/backends.h"

namespace allot::server {
namespace {

class MemoryStore final : public Store {
 public:
  absl::Status Commit(const Batch& batch) override {
    if (closed_) return absl::CancelledError("the store is closed");
    const std::lock_guard lock(mutex_);
    for (const Write& write : batch) {
      if (write.value) {
        records_.insert_or_assign(write.key, *write.value);
      } else {
        records_.erase(write.key);
      }
    }
    return absl::OkStatus();
  }

  bool HoldsLease() const override { return loaded_ && !closed_; }

  absl::Status Scan(Visitor visit) override {
    for (const auto& [key, value] : CopyRecords()) ALLOT_RETURN_IF_ERROR(visit(key, value));
    return absl::OkStatus();
  }

  void Close() override { closed_ = true; }

 private:
  absl::Status LoadAndWaitForLeadership(Replica& replica) override {
    if (closed_) return absl::CancelledError("the store is closed");
    ALLOT_RETURN_IF_ERROR(LoadReplica(replica, [&](Visitor visit) { return Scan(visit); }));
    loaded_ = true;
    return absl::OkStatus();
  }

  StoreStatus GetBackendStatus() const override { return {.backend = "memory"}; }

  std::map<std::string, std::string> CopyRecords() {
    const std::lock_guard lock(mutex_);
    return records_;
  }

  std::atomic<bool> loaded_ = false;
  std::atomic<bool> closed_ = false;
  std::mutex mutex_;
  std::map<std::string, std::string> records_;
};

}  // namespace

std::unique_ptr<Store> OpenMemoryStore() { return std::make_unique<MemoryStore>(); }

}  // namespace allot::server
