#include "allot/core/errors.h"

#include <algorithm>
#include <array>

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

#include "allot/core/base/field_error.h"
#include "allot/core/base/text.h"

namespace allot {
namespace {

constexpr absl::string_view kReasonPayload = "allot/reason";
constexpr absl::string_view kItemsPayload = "allot/failed-items";  // "INDEX=REASON,..."

// Errors are sent in a gRPC trailer, which is limited to 8 KiB. Failures beyond these limits are
// only counted.
constexpr size_t kMaxBatchDescriptionBytes = 1'000;
constexpr size_t kMaxFailedItems = 32;

struct ReasonInfo {
  Reason reason;
  absl::StatusCode code;
  absl::string_view name;
};

constexpr auto kReasons = std::to_array<ReasonInfo>({
    {Reason::kAgentNotFound, absl::StatusCode::kNotFound, "AGENT_NOT_FOUND"},
    {Reason::kFrameworkNotFound, absl::StatusCode::kNotFound, "FRAMEWORK_NOT_FOUND"},
    {Reason::kAllocationNotFound, absl::StatusCode::kNotFound, "ALLOCATION_NOT_FOUND"},
    {Reason::kDemandNotFound, absl::StatusCode::kNotFound, "DEMAND_NOT_FOUND"},
    {Reason::kOfferNotFound, absl::StatusCode::kNotFound, "OFFER_NOT_FOUND"},
    {Reason::kAlreadyExists, absl::StatusCode::kAlreadyExists, "ALREADY_EXISTS"},
    {Reason::kVersionMismatch, absl::StatusCode::kAborted, "VERSION_MISMATCH"},
    {Reason::kOfferExpired, absl::StatusCode::kFailedPrecondition, "OFFER_EXPIRED"},
    {Reason::kOfferRescinded, absl::StatusCode::kFailedPrecondition, "OFFER_RESCINDED"},
    {Reason::kStaleEpoch, absl::StatusCode::kFailedPrecondition, "STALE_EPOCH"},
    {Reason::kInsufficientResources, absl::StatusCode::kFailedPrecondition,
     "INSUFFICIENT_RESOURCES"},
    {Reason::kResourcesInUse, absl::StatusCode::kFailedPrecondition, "RESOURCES_IN_USE"},
    {Reason::kRoleMismatch, absl::StatusCode::kFailedPrecondition, "ROLE_MISMATCH"},
    {Reason::kQuotaExceeded, absl::StatusCode::kFailedPrecondition, "QUOTA_EXCEEDED"},
    {Reason::kInvalidQuota, absl::StatusCode::kFailedPrecondition, "INVALID_QUOTA"},
    {Reason::kValueTypeConflict, absl::StatusCode::kFailedPrecondition, "VALUE_TYPE_CONFLICT"},
    {Reason::kVolumeExists, absl::StatusCode::kFailedPrecondition, "VOLUME_EXISTS"},
    {Reason::kGangIncomplete, absl::StatusCode::kFailedPrecondition, "GANG_INCOMPLETE"},
    {Reason::kWrongFrameworkMode, absl::StatusCode::kFailedPrecondition, "WRONG_FRAMEWORK_MODE"},
    {Reason::kRequestIdReused, absl::StatusCode::kFailedPrecondition, "REQUEST_ID_REUSED"},
    {Reason::kDurationTooLong, absl::StatusCode::kFailedPrecondition, "DURATION_TOO_LONG"},
    {Reason::kEndTimeNeeded, absl::StatusCode::kFailedPrecondition, "END_TIME_NEEDED"},
    {Reason::kAlreadyDraining, absl::StatusCode::kFailedPrecondition, "ALREADY_DRAINING"},
    {Reason::kStaleBoot, absl::StatusCode::kFailedPrecondition, "STALE_BOOT"},
    {Reason::kInfeasible, absl::StatusCode::kFailedPrecondition, "INFEASIBLE"},
    {Reason::kLimitExceeded, absl::StatusCode::kResourceExhausted, "LIMIT_EXCEEDED"},
});
static_assert(kReasons.size() == static_cast<size_t>(Reason::kLimitExceeded) + 1,
              "kReasons needs one entry for each Reason");

}  // namespace

absl::Status MakeError(Reason reason, absl::string_view message) {
  const ReasonInfo& info = *std::ranges::find(kReasons, reason, &ReasonInfo::reason);
  absl::Status status(info.code, message);
  status.SetPayload(kReasonPayload, absl::Cord(info.name));
  return status;
}

absl::Status MakeFieldError(Reason reason, absl::string_view field, absl::string_view description) {
  return NestUnderField(MakeError(reason, description), field);
}

std::string GetErrorReason(const absl::Status& status) {
  const auto reason = status.GetPayload(kReasonPayload);
  return reason ? std::string(*reason) : absl::StatusCodeToString(status.code());
}

absl::Status MakeBatchError(absl::string_view field,
                            const std::vector<std::pair<size_t, absl::Status>>& failures) {
  std::string description;
  std::string items;
  size_t omitted_count = failures.size();
  for (size_t i = 0; i < std::min(failures.size(), kMaxFailedItems); ++i) {
    const auto& [index, status] = failures[i];
    absl::StrAppend(&items, i == 0 ? "" : ",", index, "=", GetErrorReason(status));
    if (description.size() >= kMaxBatchDescriptionBytes) continue;
    if (i > 0) {
      absl::StrAppend(&description, "\n`", GetErrorField(NestUnderItem(status, field, index)),
                      "`: ");
    }
    description += EscapeUnprintable(GetErrorDescription(status));
    --omitted_count;
  }
  if (omitted_count > 0)
    absl::StrAppend(&description, " (", FormatCount(omitted_count, "more item"), " failed)");
  const absl::Status first = NestUnderItem(failures.front().second, field, failures.front().first);
  absl::Status error =
      NestUnderField(ReplaceErrorMessage(first, description), GetErrorField(first));
  error.SetPayload(kItemsPayload, absl::Cord(items));
  return error;
}

std::vector<std::pair<size_t, std::string>> GetFailedItems(const absl::Status& status) {
  const std::string text(status.GetPayload(kItemsPayload).value_or(absl::Cord()));
  std::vector<std::pair<size_t, std::string>> items;
  for (const absl::string_view item : absl::StrSplit(text, ',', absl::SkipEmpty())) {
    const std::pair<absl::string_view, std::string> parts = absl::StrSplit(item, '=');
    size_t index = 0;
    if (absl::SimpleAtoi(parts.first, &index)) items.emplace_back(index, parts.second);
  }
  return items;
}

}  // namespace allot
