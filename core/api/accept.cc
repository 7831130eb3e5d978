// Accept: validates a whole batch against its offers, and then applies it.

#include <algorithm>
#include <deque>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"

#include "allot/core/allocator.h"
#include "allot/core/api/allocator_impl.h"
#include "allot/core/api/lookup.h"
#include "allot/core/api/object_limits.h"
#include "allot/core/api/validation.h"
#include "allot/core/base/durations.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/errors.h"
#include "allot/core/resources/devices.h"
#include "allot/core/resources/notation.h"
#include "allot/core/state/allocations.h"
#include "allot/core/state/offers.h"
#include "allot/core/state/time_limits.h"

namespace allot::core {
namespace {

uint64_t ComputeRequestFingerprint(const NewAllocation& item) {
  Fingerprint request_hash;
  for (const OfferId& offer : item.offers) request_hash.Add(offer.term).Add(offer.serial);
  request_hash.Add(item.resources ? item.resources->fingerprint() : 0);
  AddLabelsToFingerprint(request_hash, item.labels);
  if (item.duration != Duration::zero()) request_hash.Add(item.duration.count());
  return request_hash.value();
}

class AcceptPlan {
 public:
  AcceptPlan(AllocatorImpl& impl, Framework& framework)
      : state_(impl.state),
        filters_(impl.open_offers.filters()),
        registry_(impl.demand_scheduler.registry()),
        framework_(framework) {}

  absl::Status AddAllocation(const NewAllocation& item) {
    ALLOT_RETURN_IF_ERROR(ValidateName("allocation id", item.id.str()));
    ALLOT_RETURN_IF_ERROR(ValidateLabels("label", item.labels));
    if (!ids_.insert(item.id.str()).second) {
      return absl::InvalidArgumentError(absl::StrCat(
          "allocation id ", QuoteText(item.id.str()),
          " appears more than once in the request; give each allocation a distinct id"));
    }
    const uint64_t request_hash = ComputeRequestFingerprint(item);
    if (const Allocation* existing = FindOrNull(framework_.allocations_by_id, item.id.str())) {
      if (existing->request_fingerprint != request_hash) {
        return MakeError(Reason::kAlreadyExists,
                         absl::StrCat("allocation ", QuoteText(item.id.str()),
                                      " already exists and was created by a different request; use "
                                      "another allocation id"));
      }
      steps_.push_back({.item = &item, .duplicate_of = existing});
      return absl::OkStatus();
    }
    ALLOT_ASSIGN_OR_RETURN(OfferRemainder * remainder, ResolveOffers(item));
    Resources resources = item.resources ? *item.resources : remainder->remaining;
    ALLOT_RETURN_IF_ERROR(SubtractResources(*remainder, resources));
    ALLOT_ASSIGN_OR_RETURN(const Duration duration, ResolveDuration(item, *remainder));
    steps_.push_back({&item, nullptr, remainder, std::move(resources), request_hash, duration});
    ++new_allocation_count_;
    return absl::OkStatus();
  }

  absl::Status CheckBatch() const {
    for (const Offer* offer : offers_) {
      // Skips an offer whose predecessor in the gang is in the batch, so that a complete gang is
      // checked only once.
      if (offer->gang_size == 0 || (offer->serial > offer->gang_first_serial &&
                                    remainder_by_serial_.contains(offer->serial - 1))) {
        continue;
      }
      for (uint64_t member = 0; member < offer->gang_size; ++member) {
        if (remainder_by_serial_.contains(offer->gang_first_serial + member)) continue;
        return MakeError(
            Reason::kGangIncomplete,
            absl::StrCat("offer ", state_.GetOfferId(*offer).ToString(), " belongs to a gang of ",
                         offer->gang_size, " offers; accept all of them in one call"));
      }
    }
    if (new_allocation_count_ == 0) return absl::OkStatus();
    return CheckPrincipalShare(
        "allocations", kAllocationLimitRemedy, state_.allocations().size() + new_allocation_count_,
        state_.options().object_limits.max_allocations, framework_.principal_usage,
        [&] { return framework_.principal_usage->allocation_count + new_allocation_count_; });
  }

  std::vector<MutationResult> Apply(std::optional<Duration> refuse_for) {
    for (Offer* offer : offers_) {
      ++state_.counters().offers_accepted;
      filters_.ResetBackoff(*offer->framework_role);
      offer->framework_role->decline_reasons.clear();
      if (offer->demand.empty()) EndOffer(state_, *offer, OfferEndReason::kAccepted);
    }
    std::vector<MutationResult> results;
    results.reserve(steps_.size());
    for (Step& step : steps_) {
      results.push_back(step.duplicate_of != nullptr
                            ? MutationResult{false, step.duplicate_of->object_version}
                            : MutationResult{true, CreateAllocation(step).object_version});
    }
    if (!refuse_for) return results;
    for (OfferRemainder& remainder : remainders_) {
      filters_.AddFilter(*remainder.framework_role, *remainder.agent,
                         remainder.remaining.Difference(remainder.shared_taken), refuse_for);
    }
    return results;
  }

 private:
  // The unaccepted part of one unit offer, or of the open offers of one framework role on one
  // agent.
  struct OfferRemainder {
    FrameworkRole* framework_role = nullptr;
    Agent* agent = nullptr;
    Offer* unit_offer = nullptr;
    Resources remaining;  // Keeps one copy of a shared volume, however many allocations use it.
    Resources shared_taken;
  };

  struct Step {
    const NewAllocation* item = nullptr;
    const Allocation* duplicate_of = nullptr;
    const OfferRemainder* source = nullptr;
    Resources resources;
    uint64_t request_hash = 0;
    Duration duration{};
  };

  // Rejects a duration longer than the unit was offered for, since the offer may have depended on
  // its end time.
  absl::StatusOr<Duration> ResolveDuration(const NewAllocation& item,
                                           const OfferRemainder& remainder) const {
    const Role& role = *remainder.framework_role->role;
    const Duration default_duration =
        remainder.unit_offer != nullptr
            ? registry_.Find(framework_, remainder.unit_offer->demand)->request().duration
            : ComputeEffectiveDuration(role, {});
    if (item.duration == Duration::zero()) return default_duration;
    ALLOT_RETURN_IF_ERROR(CheckDuration("duration", item.duration));
    ALLOT_RETURN_IF_ERROR(CheckMaxDuration(role, item.duration));
    if (remainder.unit_offer == nullptr || default_duration == Duration::zero() ||
        item.duration <= default_duration)
      return item.duration;
    return MakeFieldError(
        Reason::kDurationTooLong, "duration",
        absl::StrCat(FormatDuration(item.duration), " exceeds the ",
                     FormatDuration(default_duration), " that the unit of demand ",
                     QuoteText(remainder.unit_offer->demand.str()),
                     " was offered for; request at most that duration"));
  }

  absl::StatusOr<OfferRemainder*> ResolveOffers(const NewAllocation& item) {
    if (item.offers.empty()) {
      return absl::InvalidArgumentError(absl::StrCat("allocation ", QuoteText(item.id.str()),
                                                     " needs at least one offer in `offer_ids`"));
    }
    OfferRemainder* remainder = nullptr;
    for (const OfferId id : item.offers) {
      Offer* offer = FindOffer(state_, framework_, id);
      if (offer == nullptr) return MakeMissingOfferError(state_, id);
      if (!offer->demand.empty() && remainder_by_serial_.contains(offer->serial)) {
        return absl::InvalidArgumentError(
            absl::StrCat("offer ", id.ToString(),
                         " is for a single demand unit, and cannot be used more than once"));
      }
      OfferRemainder& merged = MergeOffer(*offer);
      if (remainder != nullptr && remainder != &merged) {
        return absl::InvalidArgumentError(
            absl::StrCat("offers ", item.offers.front().ToString(), " and ", id.ToString(),
                         " cannot be combined; an allocation can combine only open offers for the "
                         "same agent and role"));
      }
      remainder = &merged;
    }
    return remainder;
  }

  OfferRemainder& MergeOffer(Offer& offer) {
    OfferRemainder*& merged = remainder_by_serial_[offer.serial];
    if (merged != nullptr) return *merged;
    const bool is_unit = !offer.demand.empty();
    OfferRemainder* unit_remainder = nullptr;
    OfferRemainder*& remainder =
        is_unit ? unit_remainder : open_remainders_[{offer.framework_role, offer.agent}];
    if (remainder == nullptr) {
      remainder = &remainders_.emplace_back(offer.framework_role, offer.agent,
                                            is_unit ? &offer : nullptr, offer.resources);
    } else {
      remainder->remaining.Add(offer.resources.FilterEntries([&](const Resource& entry) {
        return !entry.kind.shared() || !remainder->remaining.Contains(entry);
      }));
    }
    offers_.push_back(&offer);
    merged = remainder;
    return *remainder;
  }

  static absl::Status SubtractResources(OfferRemainder& remainder, const Resources& resources) {
    if (resources.empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat("the allocation on agent ", QuoteText(remainder.agent->id.str()),
                       " would have no resources; to accept none, decline the offer"));
    }
    if (!remainder.remaining.Subtract(resources).ok()) {
      return MakeError(Reason::kInsufficientResources,
                       absl::StrCat("the requested resources exceed the remainder of the offer by ",
                                    FormatAbbreviated(resources.Difference(remainder.remaining)),
                                    GetDeviceErrorHint(resources, remainder.remaining)));
    }
    for (const Resource& entry : resources) {
      if (!entry.kind.shared()) continue;
      remainder.remaining.Add(entry);
      remainder.shared_taken.Add(entry);
    }
    return absl::OkStatus();
  }

  // Ends a unit's offer immediately before creating its allocation, so that the demand does not
  // become waiting in between.
  const Allocation& CreateAllocation(Step& step) {
    AllocationDetails details{.id = step.item->id,
                              .labels = step.item->labels,
                              .request_fingerprint = step.request_hash,
                              .end = ComputeEndTime(state_.now(), step.duration)};
    if (Offer* unit_offer = step.source->unit_offer) {
      details.demand = unit_offer->demand;
      if (unit_offer->unit_metadata != nullptr)
        details.unit_metadata = std::make_unique<TaskMetadata>(*unit_offer->unit_metadata);
      EndOffer(state_, *unit_offer, OfferEndReason::kAccepted);
    }
    const ResourceSlices slices = ToResourceSlices(state_, *step.source->agent, step.resources);
    SubtractFromFree(state_, *step.source->agent, slices);
    const Allocation& allocation =
        InsertAllocation(state_, state_.GenerateUid(), *step.source->framework_role,
                         *step.source->agent, slices, std::move(details));
    NotifyAllocationChanged(state_, allocation);
    return allocation;
  }

  ClusterState& state_;
  DeclineFilterTable& filters_;
  const DemandRegistry& registry_;
  Framework& framework_;
  absl::flat_hash_set<absl::string_view> ids_;
  std::vector<Step> steps_;
  size_t new_allocation_count_ = 0;
  std::deque<OfferRemainder> remainders_;
  std::vector<Offer*> offers_;
  absl::flat_hash_map<uint64_t, OfferRemainder*> remainder_by_serial_;
  absl::flat_hash_map<std::pair<const FrameworkRole*, const Agent*>, OfferRemainder*>
      open_remainders_;
};

}  // namespace
}  // namespace allot::core

namespace allot {

absl::StatusOr<std::vector<MutationResult>> Allocator::Accept(const Caller& caller,
                                                              const AcceptRequest& request) {
  core::ClusterState& state = impl_->state;
  ALLOT_ASSIGN_OR_RETURN(core::Framework * framework, core::AdmitCaller(state, caller));
  ALLOT_RETURN_IF_ERROR(core::CheckDuration("refuse_for", request.refuse_for));

  core::AcceptPlan plan(*impl_, *framework);
  std::vector<std::pair<size_t, absl::Status>> failures;
  for (size_t index = 0; index < request.allocations.size(); ++index) {
    absl::Status status = plan.AddAllocation(request.allocations[index]);
    if (!status.ok()) failures.emplace_back(index, std::move(status));
  }
  if (!failures.empty()) return MakeBatchError("allocations", failures);
  ALLOT_RETURN_IF_ERROR(plan.CheckBatch());

  std::vector<MutationResult> results = plan.Apply(request.refuse_for);
  for (const OfferId id : request.declined) {
    core::Offer* offer = core::FindOffer(state, *framework, id);
    if (offer != nullptr) impl_->open_offers.DeclineOffer(*offer, request.refuse_for, "");
  }
  return results;
}

}  // namespace allot
