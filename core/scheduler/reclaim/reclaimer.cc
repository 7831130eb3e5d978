#include "allot/core/scheduler/reclaim/reclaimer.h"

#include <algorithm>
#include <iterator>
#include <ranges>

#include "allot/core/fairness/self_and_ancestors.h"
#include "allot/core/scheduler/demand/eligibility.h"
#include "allot/core/state/notices.h"
#include "allot/core/state/offers.h"

namespace allot::core {
namespace {

bool HasMatchingAllocation(const Victim& victim, auto predicate) {
  return std::ranges::any_of(victim, [&](const ResourceGrant* member) {
    return member->grant_state == GrantState::kAllocated &&
           predicate(static_cast<const Allocation&>(*member));
  });
}

bool HasUnmetGuarantee(const Role& role) {
  for (const Role* ancestor : SelfAndAncestors(role)) {
    const auto is_unmet = [](const QuotaEntry& row) { return row.consumed < row.guarantee; };
    if (ancestor->has_quota && std::ranges::any_of(ancestor->quota, is_unmet)) return true;
  }
  return false;
}

// Lower stages claim first. The gangs of `claimant` claim after those under its descendants'
// guarantees, which could preempt them.
int GetClaimStage(const Role& claimant) {
  if (claimant.descendant_guarantees.empty()) return 0;
  int stage = static_cast<int>(kMaxRoleDepth) + 1;
  for (const Role* role = &claimant; !role->IsRoot(); role = role->parent_role()) --stage;
  return stage;
}

// Resets the victim state of each allocation in `overdue` from its notice, and clears `overdue`.
void UnmarkOverdueVictims(const ClusterState& state, std::vector<Uid>& overdue,
                          ReclaimSnapshot& snapshot) {
  for (const Uid uid : std::exchange(overdue, {})) {
    if (const Allocation* allocation = state.allocations().Find(uid))
      snapshot.SyncWithNotice(*allocation);
  }
}

// Returns the resource names that a gang is owed, and that other holds need without being owed
// them.
ResourceQuantities ListContestedNames(const ClusterState& state, const HoldTable& holds,
                                      const Entitlement& entitlement) {
  ResourceQuantities names;
  for (const Entitlement::UnmetGuarantee& owed : entitlement.unmet_guarantees) {
    const Scalar held_amount = holds.GetQuotaHeldFrom(nullptr, state.role_tree().root(), owed.name);
    if (held_amount.is_positive()) names[owed.name].amount = held_amount;
  }
  return names;
}

// Adds a gang to `claim`. A gang without victims of its own may use the resources that other
// claims' victims free, but must not invalidate those claims, or claims would be created and
// dropped in a livelock. In that case returns false, and erases `claim` if it has no other gang.
bool TryAddGangToClaim(const ClusterState& state, const HoldTable& holds, ReclaimSnapshot& snapshot,
                       ReclaimHold& claim, const GangAssignment& assignments, bool has_victims) {
  const ResourceQuantities contested =
      has_victims ? ResourceQuantities() : ListContestedNames(state, holds, *claim.entitlement);
  const bool had_headroom = !contested.empty() && snapshot.DoClaimsFitQuota(contested, &claim);
  for (const UnitAssignment& assignment : assignments) snapshot.AddAssignment(claim, assignment);
  if (!had_headroom || snapshot.DoClaimsFitQuota(contested, &claim)) return true;
  for (const UnitAssignment& assignment : assignments)
    snapshot.AdjustHeldUnits(claim, *assignment.agent, assignment.part, -1);
  claim.unit_count == 0 ? snapshot.EraseClaim(claim)
                        : snapshot.SetEntitlement(claim, claim.entitlement);
  return false;
}

void WithdrawNotices(ClusterState& state, const Victim& victim) {
  for (ResourceGrant* member : victim) {
    if (member->grant_state != GrantState::kAllocated) continue;
    auto& allocation = static_cast<Allocation&>(*member);
    if (HasGuaranteeNotice(allocation)) MergeAndSetNotice(state, allocation, std::nullopt);
  }
}

}  // namespace

void Reclaimer::RequestReview() {
  if (!state_.options().enable_claims) return;
  const bool has_guarantees = !state_.role_tree().root().descendant_guarantees.empty();
  if ((has_guarantees && registry_.waiting_unit_count() > 0) ||
      state_.notices().guarantee_count() > 0 || !holds_.claims().empty()) {
    timer_.RequestReview(state_.now());
  } else if (!has_guarantees && victims_.IsInUse() && !timer_.is_running()) {
    victims_.Clear();
    snapshot_.index().Clear();
  }
}

void Reclaimer::OnHoldChanged(const Demand& demand) {
  if (is_committing_) return;
  // The hold that was being replanned has changed.
  replanning_demands_.erase(demand.uid());
  if (ReclaimHold* claim = snapshot_.FindClaim(demand)) snapshot_.EraseClaim(*claim);
  if (demand.HasClaim()) claims_to_import_.insert(demand.uid());
}

void Reclaimer::RunReview(CycleBudget& budget) {
  ImportClaims();
  if (!timer_.is_running()) BeginReview();
  snapshot_.RebaseQuota();
  const bool is_complete = AdvanceReview(budget);
  CommitPlan(budget);
  timer_.AddSteps(budget.consumed());
  if (!is_complete) return;
  selectors_ = {};
  reviewed_gang_steps_ = {};
  timer_.EndReview(state_.now());
}

void Reclaimer::ImportClaims() {
  for (const Uid uid : std::exchange(claims_to_import_, {})) {
    Demand* demand = registry_.Find(uid);
    if (demand == nullptr || !demand->HasClaim()) continue;
    ReclaimHold& claim = snapshot_.CreateClaim(*demand, demand->hold->arrival_sequence);
    for (const auto& [agent, units, part] : demand->hold->agent_assignments)
      snapshot_.AdjustHeldUnits(claim, *agent, part, units);
    if (timer_.is_running()) tasks_.push_front({uid});
  }
}

void Reclaimer::BeginReview() {
  timer_.BeginReview();
  stage_ = Stage::kExistingClaims;
  is_awaiting_reconnect_ = false;
  last_reviewed_notice_ = {};
  lending_tracker_.EndUnclaimedRecalls();
  snapshot_.ClearEntitlements();
  UnmarkOverdueVictims(state_, overdue_victims_, snapshot_);
  for (const auto& [arrival_sequence, demand] : holds_.claims()) tasks_.push_back({demand->uid()});
}

bool Reclaimer::AdvanceReview(CycleBudget& budget) {
  if (!RunTasks(budget)) return false;
  if (stage_ == Stage::kExistingClaims) {
    stage_ = Stage::kNewClaims;
    EnqueueOwedDemands(budget);
    if (!RunTasks(budget)) return false;
  }
  stage_ = Stage::kNotices;
  CommitPlan(budget);
  // The commit may have changed a demand that has a claim of its own.
  return claims_to_import_.empty() && ReviewNotices(budget);
}

bool Reclaimer::RunTasks(CycleBudget& budget) {
  while (!tasks_.empty()) {
    const Task task = tasks_.front();
    Demand* demand = registry_.Find(task.demand);
    budget.Consume(CycleBudget::kOfferCheckCost);
    if (demand != nullptr && task.max_gangs > 0 && !AddGangsToClaim(*demand, task, budget))
      return false;
    tasks_.pop_front();
    if (task.arrival_sequence != ArrivalSequence{} && replanning_demands_.erase(task.demand) > 0)
      changed_demands_.insert(task.demand);
    ReclaimHold* claim =
        demand != nullptr && task.max_gangs == 0 ? snapshot_.FindClaim(*demand) : nullptr;
    if (claim != nullptr && !claim->entitlement) CheckClaim(*claim, budget);
    if (budget.IsExhausted()) return tasks_.empty();
  }
  return true;
}

bool Reclaimer::CanClaim(const Demand& demand) {
  if (demand.waiting_unit_count() == 0 || demand.scheduling_class()->IsInfeasible()) return false;
  if (IsSchedulable(state_, demand)) return true;
  if (!IsAwaitingReconnect(state_, demand, registry_.reconnect_deadline())) return false;
  is_awaiting_reconnect_ = is_awaiting_reconnect_ || !demand.HasClaim();
  timer_.ScheduleReviewAt(registry_.reconnect_deadline());
  return demand.HasClaim();
}

void Reclaimer::CheckClaim(ReclaimHold& claim, CycleBudget& budget) {
  const Demand& demand = *claim.demand;
  const uint32_t gang_size = demand.request().size;
  const uint32_t gang_count = CountGangs(demand.request(), snapshot_.GetAgentAssignments(claim));
  budget.Consume(CycleBudget::kGrantCost + (CycleBudget::kAgentVisitCost * claim.unit_count));
  if (CanClaim(demand) && gang_count > 0 && gang_count <= demand.gang_count()) {
    std::optional<Entitlement> entitlement =
        ComputeEntitlement(demand.request(), gang_count, snapshot_.claimed_quota());
    if (entitlement && IsClaimValid(claim, *entitlement, budget)) {
      return snapshot_.SetEntitlement(claim, std::move(entitlement));
    }
  }
  tasks_.push_front({demand.uid(), std::max(1U, (claim.unit_count + gang_size - 1) / gang_size),
                     claim.arrival_sequence});
  replanning_demands_.insert(demand.uid());
  snapshot_.EraseClaim(claim);
}

bool Reclaimer::IsClaimValid(ReclaimHold& claim, const Entitlement& entitlement,
                             CycleBudget& budget) {
  const Demand& demand = *claim.demand;
  if (entitlement.ListOwedNames() != std::get<Claim>(demand.hold->kind).owed_names) return false;
  const PostReclaimView view(state_, holds_, snapshot_, demand, entitlement);
  for (const auto& [key, agent] : claim.agents) {
    const ReclaimSnapshot::HeldUnits& held_units =
        snapshot_.GetHeldUnitsOnAgent(*agent).at({claim.arrival_sequence, key.second});
    if (!held_units.fits || !held_units.request().MatchesAgent(*agent) ||
        !view.IsAgentAllowed(*agent))
      return false;
  }
  if (!demand.request().IsSimple() &&
      !IsValidPlan(state_, demand.request(), snapshot_.GetAgentAssignments(claim),
                   total_capacity_.index(), AvailableResources::FromTotal, budget)) {
    return false;
  }
  return std::ranges::all_of(
      snapshot_.ComputePooledAmounts(claim), [&](const NamedAmount& required) {
        const auto has_headroom_now = [&] {
          return snapshot_.GetHeadroomBeforeEviction(demand, required.name).amount >=
                 required.amount;
        };
        if (std::ranges::count(entitlement.free_only, required.name) > 0 && !has_headroom_now())
          return false;
        const QuotaHeadroom headroom_after_eviction =
            snapshot_.GetHeadroomAfterEviction(demand, required.name);
        if (headroom_after_eviction.amount >= required.amount) return true;
        // The cluster's headroom may grow as victims are evicted. Until that headroom blocks
        // grants, rescinded offers would only be made again.
        const QuotaEntry cluster = state_.role_tree().root().quota.Get(required.name);
        return headroom_after_eviction.limiting_role->IsRoot() &&
               !state_.offers().by_age().empty() &&
               (cluster.committed == cluster.consumed || has_headroom_now());
      });
}

void Reclaimer::ForEachQueueWithUnmetGuarantee(
    CycleBudget& budget, absl::FunctionRef<bool(const FrameworkQueue&)> visit) {
  // The sorter does not count a lending role as owed for gangs whose recall is suspended or whose
  // feasibility is unchecked.
  const LeafPredicate search{
      .any_of = subtree_flag::kWaitingUnits,
      .guarantee_only = !lending_tracker_.HasSuspendedRecall() && !queue_.HasUncheckedClasses()};
  state_.sorter().TraverseLeaves(search, [&](const Node& leaf_node) {
    budget.Consume(1);
    const bool may_be_owed = HasUnmetGuarantee(*static_cast<const FrameworkRole&>(leaf_node).role);
    return (!may_be_owed || visit(*queue_.FindFrameworkQueue(leaf_node))) && !budget.IsExhausted();
  });
}

void Reclaimer::EnqueueOwedDemands(CycleBudget& budget) {
  struct OwedDemand {
    const Demand* demand = nullptr;
    int stage = 0;
  };
  std::vector<OwedDemand> owed;
  CycleBudget unbounded_budget(std::numeric_limits<size_t>::max());
  ForEachQueueWithUnmetGuarantee(unbounded_budget, [&](const FrameworkQueue& queue) {
    const auto queue_begin = std::ssize(owed);
    for (const auto& [order, head] : queue.heads()) {
      if (!head->scheduling_class()->IsFeasible()) continue;
      const auto entitlement = ComputeEntitlement(head->request(), 1, snapshot_.claimed_quota());
      if (!entitlement) continue;
      const int stage = GetClaimStage(*entitlement->claimant);
      SchedulingQueue::ForEachMemberFromHead(
          *head, [&](const Demand& demand) { owed.push_back({&demand, stage}); });
    }
    std::ranges::sort(owed.begin() + queue_begin, owed.end(), {},
                      [](const OwedDemand& entry) { return entry.demand->queue_entry->order; });
    budget.Consume(CycleBudget::kOfferCheckCost * queue.heads().size());
    return true;
  });
  std::ranges::stable_sort(owed, {}, &OwedDemand::stage);
  for (const auto& [demand, stage] : owed) tasks_.push_back({demand->uid(), demand->gang_count()});
  budget.Consume(unbounded_budget.consumed() + owed.size());
}

bool Reclaimer::AddGangsToClaim(Demand& demand, const Task& task, CycleBudget& budget) {
  if (!CanClaim(demand)) return true;
  const GangRequest& request = demand.request();
  ReclaimHold* claim = snapshot_.FindClaim(demand);
  const uint32_t max_units = std::min(task.max_gangs, demand.gang_count()) * request.size;
  while (max_units > 0 && (claim == nullptr || claim->unit_count < max_units)) {
    // All gangs of a claim have the same entitlement. Any others claim after these have started.
    const std::optional<Entitlement> entitlement =
        ComputeEntitlement(request, 1, snapshot_.claimed_quota());
    if (!entitlement || (claim != nullptr && claim->entitlement != entitlement)) break;
    std::unique_ptr<VictimSelector>& selector = GetOrCreateSelector(demand, *entitlement);
    if (selector == nullptr) break;
    if (!victims_.UpdateWithinBudget(budget) || !snapshot_.index().UpdateWithinBudget(budget))
      return false;

    GangAssignment assignments;
    const size_t victim_count = selected_victims_.size();
    const VictimSelector::Outcome outcome =
        selector->SelectVictims(demand, budget, assignments, selected_victims_);
    if (outcome == VictimSelector::Outcome::kOutOfBudget) return false;
    if (outcome == VictimSelector::Outcome::kNotFound) {
      selector = selector->MakeAlternativeSelector();
      continue;
    }
    if (claim == nullptr) claim = &CreateAdmittedClaim(demand, task, *entitlement);
    if (!TryAddGangToClaim(state_, holds_, snapshot_, *claim, assignments,
                           selected_victims_.size() > victim_count)) {
      selector = nullptr;
      break;
    }
    changed_demands_.insert(demand.uid());
    budget.Consume(4 * CycleBudget::kGrantCost * assignments.size());
    if (budget.IsExhausted()) return false;
  }
  return true;
}

ReclaimHold& Reclaimer::CreateAdmittedClaim(Demand& demand, const Task& task,
                                            const Entitlement& entitlement) {
  ReclaimHold& claim = snapshot_.CreateClaim(demand, task.arrival_sequence != ArrivalSequence{}
                                                         ? task.arrival_sequence
                                                         : registry_.GenerateArrivalSequence());
  snapshot_.SetEntitlement(claim, entitlement);
  ++state_.counters().claims_made;
  return claim;
}

std::unique_ptr<VictimSelector>& Reclaimer::GetOrCreateSelector(const Demand& demand,
                                                                const Entitlement& entitlement) {
  const bool needs_own_selector = demand.framework_role()->framework.active_filter_count > 0 ||
                                  (demand.hold != nullptr && !demand.HasClaim());
  const auto [entry, is_new] = selectors_.try_emplace(
      {demand.scheduling_class()->serial, needs_own_selector ? demand.uid() : Uid{}});
  std::unique_ptr<VictimSelector>& selector = entry->second;
  if (is_new || (selector != nullptr && selector->entitlement() != entitlement)) {
    selector = std::make_unique<VictimSelector>(state_, holds_, victims_, snapshot_, entitlement);
  }
  return selector;
}

// An overdue notice is retained while any claim exists, although other victims are selected
// instead.
bool Reclaimer::ReviewNotices(CycleBudget& budget) {
  if (is_awaiting_reconnect_) return true;
  // A victim that is unmarked because of an overdue holder would be selected again by the next
  // review.
  UnmarkOverdueVictims(state_, overdue_victims_, snapshot_);
  VictimMinimizer minimizer(state_, holds_, snapshot_, budget, changed_demands_);
  std::vector<Victim> unneeded;
  bool is_complete = true;
  for (auto it = state_.notices().allocations().upper_bound(last_reviewed_notice_);
       it != state_.notices().allocations().end(); ++it) {
    budget.Consume(1);
    last_reviewed_notice_ = it->first;
    const Uid gang = it->second->GetGangMember().gang;
    if (HasGuaranteeNotice(*it->second) &&
        (gang == Uid{} || reviewed_gang_steps_.emplace(gang, it->second->GetGrowthStep()).second)) {
      Victim victim = GetVictimOfGrant(state_, *it->second);
      if (!IsVictimNeeded(victim, minimizer)) {
        snapshot_.UnmarkVictim(victim);
        unneeded.push_back(std::move(victim));
      } else if (gang != Uid{}) {
        EvictRemainingMembers(std::move(victim));
      }
    }
    if (budget.IsExhausted()) {
      is_complete = std::next(it) == state_.notices().allocations().end();
      break;
    }
  }
  CommitClaims();
  for (const Victim& victim : unneeded) WithdrawNotices(state_, victim);
  return is_complete;
}

void Reclaimer::EvictRemainingMembers(Victim victim) {
  std::ranges::move(GetDependentGrowthSteps(state_, victim), std::back_inserter(victims_to_evict_));
  victims_to_evict_.push_back(std::move(victim));
}

bool Reclaimer::IsVictimNeeded(const Victim& victim, VictimMinimizer& minimizer) const {
  if (snapshot_.IsPreemptedWithGang(victim)) return true;
  if (HasMatchingAllocation(
          victim, [](const Allocation& allocation) { return allocation.notice_is_final; }))
    return true;
  if (HasMatchingAllocation(victim, [](const Allocation& allocation) {
        return HasGuaranteeNotice(allocation) && IsOverdue(allocation);
      })) {
    return !snapshot_.claims().empty();
  }
  const VictimMinimizer::VictimStatus status = minimizer.TryUnmarkVictim(victim);
  return status != VictimMinimizer::VictimStatus::kNotNeeded &&
         minimizer.IsBorrowed(victim, status);
}

void Reclaimer::CommitPlan(CycleBudget& budget) {
  // The claims' loan recalls affect the available quota.
  if (!selected_victims_.empty()) CommitClaims();
  // A later victim may have made an earlier one unnecessary, and vice versa.
  VictimMinimizer minimizer(state_, holds_, snapshot_, budget, changed_demands_);
  for (Victim& victim : std::views::reverse(selected_victims_)) {
    if (minimizer.TryUnmarkVictim(victim) == VictimMinimizer::VictimStatus::kNotNeeded)
      victim.clear();
  }
  std::ranges::move(selected_victims_, std::back_inserter(victims_to_evict_));
  selected_victims_.clear();
  CommitClaims();

  std::vector<uint64_t> offers;
  const Notice notice{Notice::Cause::kGuarantee, state_.now() + state_.options().reclaim_grace};
  for (const Victim& victim : std::exchange(victims_to_evict_, {})) {
    for (ResourceGrant* member : victim) {
      if (member->grant_state == GrantState::kOffered) {
        snapshot_.ClearVictimState(*member);
        offers.push_back(static_cast<Offer*>(member)->serial);
      } else if (auto& allocation = static_cast<Allocation&>(*member);
                 !allocation.notice || HasOverdueOwnNotice(allocation)) {
        MergeAndSetNotice(state_, allocation, notice);
      } else if (IsOverdue(allocation)) {
        overdue_victims_.push_back(allocation.object_version.uid);
      }
    }
  }
  for (const uint64_t serial : offers) {
    Offer* offer = state_.offers().Find(serial);
    if (offer != nullptr) RescindOffer(state_, *offer, Rescinded::Cause::kReclaimed);
  }
  if (!offers.empty()) snapshot_.RebaseQuota();
}

void Reclaimer::CommitClaims() {
  is_committing_ = true;
  for (const Uid uid : std::exchange(changed_demands_, {})) {
    Demand* demand = registry_.Find(uid);
    if (demand == nullptr) continue;
    const ReclaimHold* claim = snapshot_.FindClaim(*demand);
    if (replanning_demands_.contains(uid) || (claim != nullptr && !claim->entitlement)) continue;
    if (claim == nullptr) {
      if (demand->HasClaim()) holds_.DropHold(*demand);
      continue;
    }
    holds_.SetHold(*demand, {.arrival_sequence = claim->arrival_sequence,
                             .agent_assignments = snapshot_.GetAgentAssignments(*claim),
                             .kind = Claim{claim->entitlement->ListOwedNames()}});
  }
  is_committing_ = false;
  snapshot_.RebaseQuota();  // Committed claims recall loans, which changes the quota.
}

}  // namespace allot::core
