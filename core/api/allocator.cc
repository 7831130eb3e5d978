// Allocator construction, option validation and timers. The other methods are in core/api,
// core/explain and core/persistence.

#include "allot/core/allocator.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"

#include "allot/core/api/allocator_impl.h"
#include "allot/core/api/validation.h"
#include "allot/core/base/durations.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/state/agents.h"
#include "allot/core/state/frameworks.h"
#include "allot/core/state/heartbeats.h"
#include "allot/core/state/notices.h"

namespace allot {

std::vector<std::string> ListPolicyNames() { return core::ListRankingPolicyNames(); }

absl::Status ValidateOptions(const Options& options) {
  if (std::ranges::count(ListPolicyNames(), options.policy) == 0) {
    return absl::InvalidArgumentError("policy " + QuoteText(options.policy) +
                                      " does not exist; use one of " +
                                      absl::StrJoin(ListPolicyNames(), ", "));
  }
  for (const auto& [name, duration] : {std::pair("offer_timeout", options.offer_timeout),
                                       {"default_refusal", options.default_refusal},
                                       {"max_refusal", options.max_refusal},
                                       {"min_refusal", options.min_refusal},
                                       {"back_off", options.back_off},
                                       {"revive_interval", options.revive_interval},
                                       {"hold_after", options.hold_after},
                                       {"max_wait", options.max_wait},
                                       {"hold_timeout", options.hold_timeout},
                                       {"reclaim_grace", options.reclaim_grace},
                                       {"reclaim_interval", options.reclaim_interval},
                                       {"keep_finished", options.keep_finished},
                                       {"lost_after", options.lost_after},
                                       {"loss_interval", options.loss_interval},
                                       {"usage_half_life", options.usage_half_life},
                                       {"keep_usage", options.keep_usage},
                                       {"keep_history", options.keep_history}}) {
    ALLOT_RETURN_IF_ERROR(core::CheckDuration(name, duration));
  }
  if (options.usage_half_life > Duration::zero() && options.policy == "random") {
    return absl::InvalidArgumentError(
        "usage_half_life is " + FormatDuration(options.usage_half_life) +
        ", but policy 'random' ignores usage; set it to 0, or use another policy");
  }
  if (options.max_refusal < options.default_refusal) {
    return absl::InvalidArgumentError("max_refusal (" + FormatDuration(options.max_refusal) +
                                      ") must be at least default_refusal (" +
                                      FormatDuration(options.default_refusal) + ")");
  }
  if (options.max_filters_per_framework == 0) {
    return absl::InvalidArgumentError("max_filters_per_framework is 0, but must be at least 1");
  }
  for (const auto& [option, names] : {std::pair("scarce", &options.scarce),
                                      {"exclude_from_fairness", &options.exclude_from_fairness},
                                      {"count_items", &options.count_items}}) {
    for (const std::string& name : *names) ALLOT_RETURN_IF_ERROR(ValidateName(option, name));
  }
  for (const auto& [name, attribute] : options.count_by) {
    ALLOT_RETURN_IF_ERROR(ValidateName("count_by resource name", name));
    ALLOT_RETURN_IF_ERROR(ValidateName("count_by attribute", attribute));
  }
  return core::ValidateTopology(options.topology);
}

Allocator::Allocator(Options options, Time now)
    : impl_(std::make_unique<core::AllocatorImpl>(std::move(options), now)) {}
Allocator::Allocator(Allocator&&) noexcept = default;
Allocator& Allocator::operator=(Allocator&&) noexcept = default;
Allocator::~Allocator() = default;

const Options& Allocator::options() const { return impl_->state.options(); }

void Allocator::AdvanceTo(Time now) {
  core::ClusterState& state = impl_->state;
  state.AdvanceClock(now);
  state.role_tree().AdvanceTo(state.now());
  impl_->open_offers.RunTimers();
  impl_->demand_scheduler.EraseExpiredJobs();
  core::RemoveTimedOutFrameworks(state);
  core::RunHeartbeatTimers(state);
  core::RunDrainTimers(state);
  core::RunNoticeTimers(state);
}

std::optional<Time> Allocator::GetNextTimerDeadline() const {
  const core::ClusterState& state = impl_->state;
  // HasWork() reports a review that is already due.
  const Time next_review = impl_->demand_scheduler.GetNextReviewTime();
  const Time next = std::min({impl_->open_offers.GetNextTimerDeadline(),
                              state.frameworks().timeout_timers().GetNextDeadline(),
                              state.notices().GetNextTimerDeadline(),
                              state.agents().drain_timers().GetNextDeadline(),
                              state.heartbeats().GetNextTimerDeadline(),
                              impl_->demand_scheduler.registry().jobs().GetNextExpiryTime(),
                              next_review > state.now() ? next_review : core::kNever});
  return next == core::kNever ? std::nullopt : std::optional(next);
}

bool Allocator::HasWork() const {
  return impl_->open_offers.dirty_agents().HasWork() || impl_->demand_scheduler.HasWork();
}

size_t Allocator::SortRoleTree() { return impl_->state.sorter().SortAll(); }

void Allocator::UpdateFeasibility() {
  core::CycleBudget budget(kNoBudget);
  impl_->demand_scheduler.UpdateFeasibility(budget);
}

void Allocator::RequestFullCycle() {
  impl_->state.sorter().RequestSweep(impl_->state.role_tree().root());
}

EventList Allocator::TakeEvents() {
  impl_->change_tracker.EmitDemandEvents();
  return impl_->state.TakeEvents();
}

void Allocator::SetChangeTracking(std::optional<ChangeTrackingOptions> tracking) {
  impl_->change_tracker.SetTrackingOptions(tracking);
}

ChangedObjects Allocator::TakeChangedObjects(const Changes& changes) {
  return impl_->change_tracker.TakeChangedObjects(changes);
}

std::vector<RankedFrameworkRole> Allocator::ListRankedFrameworkRoles() {
  UpdateFeasibility();
  std::vector<RankedFrameworkRole> framework_roles;
  impl_->state.sorter().TraverseLeaves(
      {.any_of = core::subtree_flag::kRanked}, [&](const core::Node& node) {
        const auto& framework_role = static_cast<const core::FrameworkRole&>(node);
        framework_roles.push_back({framework_role.role->path, framework_role.framework.id});
        return true;
      });
  return framework_roles;
}

}  // namespace allot
