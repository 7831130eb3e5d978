#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

#include "allot/core/base/field_error.h"
#include "allot/core/base/status_annotate.h"

namespace allot {

// Machine-readable reason for a rejected call. Each reason maps to one canonical status code.
enum class Reason : uint8_t {
  // NotFound.
  kAgentNotFound,
  kFrameworkNotFound,
  kAllocationNotFound,
  kDemandNotFound,
  kOfferNotFound,  // Never created, sent to another framework, or already answered.
  // AlreadyExists.
  kAlreadyExists,
  // Aborted.
  kVersionMismatch,
  // FailedPrecondition.
  kOfferExpired,
  kOfferRescinded,  // Also for an offer created before a restart.
  kStaleEpoch,
  kInsufficientResources,
  kResourcesInUse,
  kRoleMismatch,
  kQuotaExceeded,
  kInvalidQuota,
  kValueTypeConflict,
  kVolumeExists,
  kGangIncomplete,
  kWrongFrameworkMode,
  kRequestIdReused,
  kDurationTooLong,
  kEndTimeNeeded,
  kAlreadyDraining,
  kStaleBoot,
  kInfeasible,
  // ResourceExhausted.
  kLimitExceeded,  // Must be the last enumerator.
};

absl::Status MakeError(Reason reason, absl::string_view message);

// Like MakeError(), but the error has the request field path `field`.
absl::Status MakeFieldError(Reason reason, absl::string_view field, absl::string_view description);

// Returns the reason name, such as "OFFER_EXPIRED". For a status that MakeError() did not create,
// returns the code name in the same style, such as "INVALID_ARGUMENT".
std::string GetErrorReason(const absl::Status& status);

// Returns the error for an atomic batch in the repeated `field`. It has the code, reason, field
// path and description of the first failure. Each further failure adds a line "`PATH`:
// DESCRIPTION". The message has no other control characters. `failures` must not be empty.
absl::Status MakeBatchError(absl::string_view field,
                            const std::vector<std::pair<size_t, absl::Status>>& failures);

// Returns the index and reason of each item that MakeBatchError() recorded in `status`. Empty for
// any other status.
std::vector<std::pair<size_t, std::string>> GetFailedItems(const absl::Status& status);

}  // namespace allot
