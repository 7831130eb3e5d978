#include "allot/server/store/store.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::server {
namespace {

constexpr size_t kRecordsPerLoadBatch = 4096;

// Extracts the term record, and forwards all other records to the wrapped replica.
class TermFilter final : public Replica {
 public:
  TermFilter(Replica& replica, std::atomic<Term>& term) : replica_(replica), term_(term) {}

  void Reset() override { replica_.Reset(); }
  absl::Status OnStandby(const std::string& leader) override { return replica_.OnStandby(leader); }

  absl::Status ApplyWrites(const Batch& batch) override {
    const auto is_term = [](const Write& write) { return write.key == kTermKey; };
    const auto found = std::ranges::find_if(batch, is_term);
    if (found == batch.end()) return replica_.ApplyWrites(batch);

    Term term = 0;
    if (!absl::SimpleAtoi(found->value.value_or(""), &term)) {
      return absl::DataLossError(
          "the store is corrupt: the value of its term record is not an integer: " +
          QuoteText(found->value.value_or("")) + "; restore from a backup");
    }
    term_ = std::max(term, term_.load());
    Batch other_writes;
    std::ranges::remove_copy_if(batch, std::back_inserter(other_writes), is_term);
    return other_writes.empty() ? absl::OkStatus() : replica_.ApplyWrites(other_writes);
  }

 private:
  Replica& replica_;
  std::atomic<Term>& term_;
};

}  // namespace

absl::StatusOr<Term> Store::AcquireLeadership(Replica& replica) {
  TermFilter filter(replica, term_);
  while (true) {
    ALLOT_RETURN_IF_ERROR(LoadAndWaitForLeadership(filter));
    // Using the clock moves a restored or in-memory store past terms that it has no record of.
    const Term term = std::max(term_ + 1, static_cast<Term>(absl::ToUnixMillis(absl::Now())));
    const absl::Status commit_status = Commit({{std::string(kTermKey), absl::StrCat(term)}});
    if (absl::IsUnavailable(commit_status)) continue;
    ALLOT_RETURN_IF_ERROR(commit_status);
    term_ = term;
    return term;
  }
}

StoreStatus Store::GetStatus() const {
  StoreStatus status = GetBackendStatus();
  status.leading = HoldsLease();
  status.term = term_;
  return status;
}

absl::Status LoadReplica(Replica& replica, absl::FunctionRef<absl::Status(Store::Visitor)> scan) {
  replica.Reset();
  Batch batch;
  const auto flush_batch = [&] {
    absl::Status status = replica.ApplyWrites(batch);
    batch.clear();
    return status;
  };
  ALLOT_RETURN_IF_ERROR(scan([&](absl::string_view key, absl::string_view value) {
    batch.push_back({std::string(key), std::string(value)});
    return batch.size() < kRecordsPerLoadBatch ? absl::OkStatus() : flush_batch();
  }));
  return batch.empty() ? absl::OkStatus() : flush_batch();
}

}  // namespace allot::server
