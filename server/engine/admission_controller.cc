#include "allot/server/engine/admission_controller.h"

#include "absl/strings/str_cat.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/server/engine/errors.h"

namespace allot::server {
namespace {

constexpr const char* kByteLimitUnit = "bytes of requests and unread responses";
constexpr const char* kByteLimitFlag = "--max-queued-bytes";

void ApplyCountDelta(InFlightCounts& sum, const InFlightCounts& old_counts,
                     const InFlightCounts& new_counts) {
  sum.call_count += new_counts.call_count - old_counts.call_count;
  sum.stream_count += new_counts.stream_count - old_counts.stream_count;
  sum.bytes += new_counts.bytes - old_counts.bytes;
}

}  // namespace

AdmissionController::AdmissionToken::~AdmissionToken() {
  if (admission_ == nullptr) return;
  const std::lock_guard lock(admission_->mutex_);
  admission_->UpdateCounts(client_, counts_, {});
}

void AdmissionController::AdmissionToken::SetBytes(size_t bytes) {
  const InFlightCounts previous_counts = counts_;
  counts_.bytes = bytes;
  const std::lock_guard lock(admission_->mutex_);
  admission_->UpdateCounts(client_, previous_counts, counts_);
}

absl::Status AdmissionController::AdmissionToken::CheckByteLimit() const {
  const std::lock_guard lock(admission_->mutex_);
  return admission_->CheckLimit(admission_->counts_by_client_.at(client_), {},
                                &InFlightCounts::bytes, kByteLimitUnit, kByteLimitFlag);
}

absl::StatusOr<AdmissionController::AdmissionToken> AdmissionController::AdmitCall(
    ClientId client, InFlightCounts counts) {
  const std::lock_guard lock(mutex_);
  const auto found = counts_by_client_.find(client);
  const InFlightCounts client_counts =
      found == counts_by_client_.end() ? InFlightCounts{} : found->second;
  if (counts.call_count > 0) {
    ALLOT_RETURN_IF_ERROR(CheckLimit(client_counts, counts, &InFlightCounts::call_count,
                                     "calls in flight", "--max-calls"));
  }
  if (counts.stream_count > 0) {
    ALLOT_RETURN_IF_ERROR(CheckLimit(client_counts, counts, &InFlightCounts::stream_count,
                                     "open streams and polls", "--max-readers"));
  }
  ALLOT_RETURN_IF_ERROR(
      CheckLimit(client_counts, counts, &InFlightCounts::bytes, kByteLimitUnit, kByteLimitFlag));
  UpdateCounts(client, {}, counts);
  return AdmissionToken(this, client, counts);
}

InFlightCounts AdmissionController::GetTotalCounts() const {
  const std::lock_guard lock(mutex_);
  return total_;
}

absl::Status AdmissionController::CheckLimit(const InFlightCounts& client_counts,
                                             const InFlightCounts& requested,
                                             size_t InFlightCounts::* counter, const char* unit,
                                             const char* flag) const {
  const size_t client_limit = limits_.per_client.*counter;
  if (client_counts.*counter + requested.*counter > client_limit) {
    return MakeOverloadedError(absl::StrCat("this client is at its limit of ",
                                            FormatWithCommas(client_limit), " ", unit, " (", flag,
                                            "-per-client)"));
  }
  const bool is_light_client = client_counts.*counter <= client_limit / 64;
  const size_t limit = limits_.total.*counter - (is_light_client ? 0 : limits_.total.*counter / 4);
  if (total_.*counter + requested.*counter > limit) {
    return MakeOverloadedError(
        absl::StrCat("the server is at its limit of ", FormatWithCommas(limit), " ", unit,
                     is_light_client ? " (" : " for high-volume clients (75% of ", flag, ")"));
  }
  return absl::OkStatus();
}

void AdmissionController::UpdateCounts(ClientId client, const InFlightCounts& old_counts,
                                       const InFlightCounts& new_counts) {
  ApplyCountDelta(total_, old_counts, new_counts);
  const auto client_counts = counts_by_client_.try_emplace(client).first;
  ApplyCountDelta(client_counts->second, old_counts, new_counts);
  if (client_counts->second.call_count + client_counts->second.stream_count == 0)
    counts_by_client_.erase(client_counts);
}

}  // namespace allot::server
