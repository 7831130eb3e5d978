// Decline, Release and ReclaimAllocation.

#include <optional>

#include "absl/strings/str_cat.h"

#include "allot/core/allocator.h"
#include "allot/core/api/allocator_impl.h"
#include "allot/core/api/lookup.h"
#include "allot/core/api/validation.h"
#include "allot/core/base/field_error.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/state/allocations.h"
#include "allot/core/state/notices.h"
#include "allot/core/state/offers.h"

namespace allot {

absl::StatusOr<MutationResult> Allocator::Decline(const Caller& caller,
                                                  const OfferDecline& request) {
  core::PrefetchOffer(impl_->state, request.offer);
  ALLOT_ASSIGN_OR_RETURN(const core::Framework* framework, core::AdmitCaller(impl_->state, caller));
  ALLOT_RETURN_IF_ERROR(core::CheckDuration("refuse_for", request.refuse_for));
  ALLOT_RETURN_IF_ERROR(ValidateTextField("reason", request.reason, kMaxDeclineReasonBytes));
  core::Offer* offer = core::FindOffer(impl_->state, *framework, request.offer);
  if (offer != nullptr) impl_->open_offers.DeclineOffer(*offer, request.refuse_for, request.reason);
  return MutationResult{.changed = offer != nullptr};
}

absl::StatusOr<MutationResult> Allocator::Release(const Caller& caller,
                                                  const AllocationRelease& request) {
  core::ClusterState& state = impl_->state;
  ALLOT_ASSIGN_OR_RETURN(const core::Framework* framework, core::AdmitCaller(state, caller));
  core::Allocation* allocation = core::FindOrNull(framework->allocations_by_id, request.id.str());
  if (allocation == nullptr ||
      core::HasUidMismatch(request.precondition, allocation->object_version))
    return MutationResult{};
  if (request.max_uid != Uid{} && allocation->object_version.uid > request.max_uid)
    return MutationResult{};
  if (!request.agent.empty()) {
    if (allocation->agent->id != request.agent) return MutationResult{};
    if (allocation->GetRunTry() == RunTry()) {
      return absl::PermissionDeniedError(
          absl::StrCat("agent ", QuoteText(request.agent.str()), " may not release allocation ",
                       QuoteText(request.id.str()), ", which is not a unit of a run-once demand"));
    }
  }
  ALLOT_RETURN_IF_ERROR(
      core::CheckPrecondition("allocation", request.precondition, allocation->object_version));
  if (request.outcome)
    ALLOT_RETURN_IF_ERROR(ValidateTextField("outcome.message", request.outcome->message));
  if (request.lower_count || request.outcome) {
    impl_->demand_scheduler.FinishAllocation(*allocation, request.outcome);
  } else {
    core::EndAllocation(state, *allocation, Lost::Cause::kReleased);
  }
  core::ReconcileStaleNotices(state);
  return MutationResult{.changed = true};
}

absl::StatusOr<MutationResult> Allocator::ReclaimAllocation(const AllocationReclaim& request) {
  core::ClusterState& state = impl_->state;
  ALLOT_ASSIGN_OR_RETURN(const core::Framework* framework,
                         core::RequireFramework(state, request.framework));
  ALLOT_ASSIGN_OR_RETURN(core::Allocation * allocation,
                         core::RequireAllocation(*framework, request.id));
  ALLOT_RETURN_IF_ERROR(core::CheckDuration("grace", request.grace));
  if (request.cancel && request.grace)
    return MakeFieldError("cancel", "cannot be combined with `grace`; set only one of them");
  std::optional<Notice> notice = allocation->requested_notice;
  const Time deadline = state.now() + request.grace.value_or(state.options().reclaim_grace);
  if (request.cancel) {
    if (notice && notice->cause == Notice::Cause::kOperator) notice.reset();
  } else if (!notice) {
    notice = {Notice::Cause::kOperator, deadline};
  } else if (request.grace) {
    notice->deadline = std::min(notice->deadline, deadline);
  }
  if (notice == allocation->requested_notice) {
    return core::MakeUnchangedResult("allocation", request.precondition,
                                     allocation->object_version);
  }
  ALLOT_RETURN_IF_ERROR(
      core::CheckPrecondition("allocation", request.precondition, allocation->object_version));
  core::SetRequestedNotice(state, *allocation, notice);
  core::ReconcileStaleNotices(state);
  core::IncrementAllocationVersion(state, *allocation);
  return MutationResult{true, allocation->object_version};
}

}  // namespace allot
