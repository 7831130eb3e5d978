#include "allot/core/scheduler/queue/scheduling_queue.h"

#include <limits>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"

#include "allot/core/base/fingerprint.h"
#include "allot/core/resources/notation.h"
#include "allot/core/state/framework_role.h"

namespace allot::core {
namespace {

void AppendConstraints(const Constraints& constraints, std::string& key) {
  key += "\n";
  for (const auto& conjunction : constraints) {
    for (const AttributeTest& test : conjunction) {
      absl::StrAppend(&key, static_cast<int>(test.op), test.attribute.size(), ":", test.attribute,
                      test.value.size(), ":", test.value);
    }
    key += "|";
  }
}

// Serializes every property that determines where the gang fits, except its role.
std::string BuildGangKey(const Options& options, const Demand& demand) {
  const DemandSpec& spec = demand.spec();
  const NextRequest& next_request = demand.next_request();
  std::string key = absl::StrCat(next_request.size, spec.revocable ? "r\n" : "\n",
                                 ToString(spec.unit), "\n", spec.agent.str(),
                                 next_request.kind == NextRequest::Kind::kGrowth ? "\ng" : "\n");
  if (spec.one_per_agent) key += "1";
  AppendConstraints(spec.constraints, key);
  AppendConstraints(demand.framework_role()->framework.spec.constraints, key);
  for (const PartSpec& part : spec.parts) {
    absl::StrAppend(&key, "\n", part.count, " ", ToString(part.unit));
    AppendConstraints(part.constraints, key);
  }
  if (!spec.parts.empty() && next_request.kind != NextRequest::Kind::kGang)
    absl::StrAppend(&key, "\np", next_request.part);
  if (const std::optional<TopologyLevel> level =
          ResolveTopologyLevel(options.topology, spec.within)) {
    absl::StrAppend(&key, "\nw", static_cast<int>(*level), " ",
                    next_request.gang_location
                        ? static_cast<uint64_t>(next_request.gang_location->GetDomain(*level).id)
                        : 0);
  }
  return key;
}

DemandOrder ComputeDemandOrder(const Demand& demand) {
  return {demand.next_request().kind != NextRequest::Kind::kReplacement,
          {},
          -int64_t{demand.spec().priority},
          demand.uid()};
}

// Rounds up, because a claim that has lost an agent remains until the next review.
uint32_t CountClaimedGangs(const Demand& demand) {
  if (!demand.HasClaim()) return 0;
  const uint32_t gang_size = demand.request().size;
  return std::max(1U, (demand.hold->CountUnits() + gang_size - 1) / gang_size);
}

std::pair<Uid, DemandOrder> GetMemberKey(const Demand& demand) {
  return {demand.framework_role()->framework.object_version.uid, demand.queue_entry->order};
}

constexpr DemandOrder kFirstOrder{false, {}, std::numeric_limits<int64_t>::min()};
constexpr DemandOrder kLastOrder{true, {}, std::numeric_limits<int64_t>::max()};

}  // namespace

SchedulingClass& SchedulingQueue::AcquireClass(const Demand& demand) {
  const DemandSpec& spec = demand.spec();
  const std::string gang_key = BuildGangKey(state_.options(), demand);
  const Duration duration = ComputeEffectiveDuration(*demand.framework_role()->role, spec.duration);
  std::string key = absl::StrCat(spec.role.str(), spec.auto_accept ? "\na" : "\no", gang_key, "\n",
                                 duration.count());
  SchedulingClass* scheduling_class = FindOrNull(classes_by_key_, key);
  if (scheduling_class == nullptr) {
    auto new_class = std::make_unique<SchedulingClass>(
        MakeGangRequest(state_, *demand.framework_role(), spec, demand.selectors(),
                        demand.next_request()),
        std::move(key), Fingerprint().Add(gang_key).value(), ++last_class_serial_);
    scheduling_class = new_class.get();

    classes_by_key_.emplace(scheduling_class->key, std::move(new_class));
  }
  ++scheduling_class->membership.GetMutable().reference_count;
  return *scheduling_class;
}

void SchedulingQueue::ReleaseClass(SchedulingClass& scheduling_class) {
  if (--scheduling_class.membership.GetMutable().reference_count == 0)
    classes_by_key_.erase(classes_by_key_.find(scheduling_class.key));
}

void SchedulingQueue::AddDemand(Demand& demand) {
  std::unique_ptr<FrameworkQueue>& queue = framework_queues_[demand.framework_role()];
  if (queue == nullptr) {
    queue = std::make_unique<FrameworkQueue>(*demand.framework_role(),
                                             IsRanked(*demand.framework_role()));
  }
  ++queue->demand_count_;
  demand.queue_entry.GetMutable().queue = queue.get();
}

void SchedulingQueue::RemoveDemand(Demand& demand) {
  FrameworkQueue& queue = *std::exchange(demand.queue_entry.GetMutable().queue, nullptr);
  if (--queue.demand_count_ > 0) return;
  if (queue.is_marked_) marked_queues_.Erase(queue);
  framework_queues_.erase(queue.framework_role_);
}

void SchedulingQueue::UpdateDemand(Demand& demand) {
  QueueEntry& entry = demand.queue_entry.GetMutable();
  FrameworkQueue& queue = *entry.queue;
  SchedulingClass* const old_class =
      entry.equivalence_class != nullptr ? entry.equivalence_class->scheduling_class : nullptr;
  SchedulingClass* const new_class =
      demand.waiting_unit_count() > 0 ? demand.scheduling_class() : nullptr;
  const bool needs_regrouping =
      old_class != new_class ||
      (new_class != nullptr &&
       (entry.order != ComputeDemandOrder(demand) ||
        (entry.equivalence_class->holder != nullptr) != (demand.hold != nullptr)));
  if (needs_regrouping) UpdateEquivalenceClass(demand, new_class);
  if (old_class != nullptr) {
    old_class->membership.GetMutable().gang_count -= entry.gang_count;
    old_class->membership.GetMutable().claimed_gang_count -= entry.claimed_gang_count;
  }
  entry.gang_count = queue.is_ranked_ ? demand.gang_count() : 0;
  entry.claimed_gang_count = std::min(entry.gang_count, CountClaimedGangs(demand));
  if (new_class != nullptr) {
    new_class->membership.GetMutable().gang_count += entry.gang_count;
    new_class->membership.GetMutable().claimed_gang_count += entry.claimed_gang_count;
  }
  if (old_class != new_class) MoveDemandBetweenClasses(demand, old_class, new_class);
  if (new_class != nullptr) lending_tracker_.UpdateRecalls(*new_class);
  if (old_class != nullptr && old_class != new_class) lending_tracker_.UpdateRecalls(*old_class);

  UpdateArrivalIndex(demand);
  UpdateBypassIndex(demand, entry.is_head);
  if (needs_regrouping && new_class != nullptr) ++unblock_version_;
  PublishQueueToSorter(queue);
}

void SchedulingQueue::OnFeasibilityChanged(SchedulingClass& scheduling_class) {
  ++unblock_version_;
  lending_tracker_.UpdateRecalls(scheduling_class);
  for (Demand& demand : scheduling_class.membership->waiting_demands) {
    UpdateDemand(demand);
    MarkNodeDirty(*demand.framework_role());
  }
}

void SchedulingQueue::OnFrameworkRoleChanged(FrameworkRole& framework_role) {
  FrameworkQueue* queue = FindFrameworkQueue(framework_role);
  if (queue == nullptr) return;
  if (std::exchange(queue->is_ranked_, IsRanked(framework_role)) != IsRanked(framework_role)) {
    for (const auto& [order, head] : queue->heads_) {
      ForEachMemberFromHead(*head, [&](Demand& demand) { UpdateDemand(demand); });
    }
  }
  if (queue->heads_.empty()) return;
  ++unblock_version_;
  PublishQueueToSorter(*queue);
}

const Demand* SchedulingQueue::FindLongestWaiting() const {
  const Demand* longest = nullptr;
  for (const DemandsByArrival& demands : by_arrival_) {
    if (!demands.empty() && (longest == nullptr ||
                             demands.begin()->first < longest->pending_state().arrival_sequence)) {
      longest = demands.begin()->second;
    }
  }
  return longest;
}

bool SchedulingQueue::ForEachFrameworkQueue(const EquivalenceClass& equivalence_class,
                                            absl::FunctionRef<bool(FrameworkQueue&)> visit) {
  for (auto it = equivalence_class.members->begin(); it != equivalence_class.members->end();
       it = equivalence_class.members->upper_bound({it->first.first, kLastOrder})) {
    if (!visit(*it->second->queue_entry->queue)) return false;
  }
  return true;
}

Demand* SchedulingQueue::FindHead(const EquivalenceClass& equivalence_class,
                                  const FrameworkRole& framework_role) {
  const auto first = equivalence_class.members->lower_bound(
      {framework_role.framework.object_version.uid, kFirstOrder});
  return first != equivalence_class.members->end() &&
                 first->second->framework_role() == &framework_role
             ? first->second
             : nullptr;
}

void SchedulingQueue::ForEachMemberFromHead(const Demand& head,
                                            absl::FunctionRef<void(Demand&)> visit) {
  const auto& members = *head.queue_entry->equivalence_class->members;
  for (auto it = members.find(GetMemberKey(head));
       it != members.end() && it->second->framework_role() == head.framework_role(); ++it) {
    visit(*it->second);
  }
}

void SchedulingQueue::ForEachDemandAheadOf(
    const QueuePosition& position, LeafPredicate search,
    const FrameworkQueue::Demands& (FrameworkQueue::*get_demands)() const,
    absl::FunctionRef<bool(Demand&)> visit) {
  // Selects the leaf of `position`, so that the traversal visits it even if it does not match.
  FrameworkRole* const last_leaf = position.framework_role;
  const SubtreeFlags previous_flag =
      last_leaf != nullptr ? last_leaf->own_flags & subtree_flag::kSelected : 0;
  if (last_leaf != nullptr)
    Sorter::SetOwnFlags(*last_leaf, subtree_flag::kSelected, subtree_flag::kSelected);
  search.any_of |= subtree_flag::kSelected;
  state_.sorter().TraverseLeaves(search, [&](const Node& leaf_node) {
    if (const FrameworkQueue* queue = FindFrameworkQueue(leaf_node)) {
      for (const auto& [order, demand] : (queue->*get_demands)()) {
        if ((&leaf_node == last_leaf && order >= position.order) || !visit(*demand)) return false;
      }
    }
    return &leaf_node != last_leaf;
  });
  if (last_leaf != nullptr) Sorter::SetOwnFlags(*last_leaf, subtree_flag::kSelected, previous_flag);
}

void SchedulingQueue::MarkQueue(FrameworkQueue& queue, PassProgress pass_progress,
                                bool is_selected) {
  if (!std::exchange(queue.is_marked_, true)) marked_queues_.PushBack(queue);
  queue.pass_progress_ = pass_progress;
  queue.is_selected_ = is_selected;
  PublishQueueToSorter(queue);
}

void SchedulingQueue::SetResumePosition(FrameworkQueue& queue, AllocationPass pass,
                                        const DemandOrder& position) {
  MarkQueue(queue, queue.pass_progress_, queue.is_selected_);
  queue.resume_at_.at(static_cast<size_t>(pass)) = position;
}

void SchedulingQueue::ClearMarks() {
  while (FrameworkQueue* queue = marked_queues_.front()) {
    marked_queues_.Erase(*queue);
    queue->is_marked_ = queue->is_selected_ = false;
    queue->pass_progress_ = PassProgress::kUntried;
    queue->resume_at_ = {};
    PublishQueueToSorter(*queue);
  }
}

void SchedulingQueue::UpdateEquivalenceClass(Demand& demand, SchedulingClass* scheduling_class) {
  QueueEntry& entry = demand.queue_entry.GetMutable();
  if (EquivalenceClass* equivalence_class = entry.equivalence_class) {
    const bool was_head = entry.is_head;
    SetHead(demand, false);
    equivalence_class->members.GetMutable().erase(GetMemberKey(demand));
    if (equivalence_class->members->empty()) {
      unschedulable_index_.Remove(*equivalence_class);
    } else if (Demand* next =
                   was_head ? FindHead(*equivalence_class, *demand.framework_role()) : nullptr) {
      SetHead(*next, true);
    }
    entry.equivalence_class = nullptr;
    entry.holder_class.reset();
  }
  if (scheduling_class == nullptr) return;

  if (demand.hold != nullptr)
    entry.holder_class = std::make_unique<EquivalenceClass>(scheduling_class, &demand);
  EquivalenceClass& equivalence_class =
      demand.hold != nullptr ? *entry.holder_class : scheduling_class->shared_class;
  entry.equivalence_class = &equivalence_class;
  entry.order = ComputeDemandOrder(demand);
  if (equivalence_class.members->empty()) unschedulable_index_.Add(equivalence_class);
  Demand* head = FindHead(equivalence_class, *demand.framework_role());
  equivalence_class.members.GetMutable().emplace(GetMemberKey(demand), &demand);
  if (head != nullptr && head->queue_entry->order < entry.order) return;
  if (head != nullptr) SetHead(*head, false);
  SetHead(demand, true);
}

void SchedulingQueue::MoveDemandBetweenClasses(Demand& demand, SchedulingClass* from,
                                               SchedulingClass* to) {
  if (from != nullptr) {
    from->membership.GetMutable().waiting_demands.Erase(demand);
    if (from->membership->waiting_demands.empty()) {
      waiting_classes_.erase(from->serial);
      unchecked_classes_.erase(from->serial);
      if (from->request.IsConstrained()) --constrained_class_count_;
      if (waiting_classes_.empty()) max_unit_summary_ = {};
    }
  }
  if (to == nullptr) return;
  if (to->membership->waiting_demands.empty()) {
    waiting_classes_.emplace(to->serial, to);
    unchecked_classes_.emplace(to->serial, to);
    if (to->request.IsConstrained()) ++constrained_class_count_;
    max_unit_summary_ |= to->request.min_unit_summary;
  }
  to->membership.GetMutable().waiting_demands.PushBack(demand);
}

void SchedulingQueue::SetHead(Demand& demand, bool is_head) {
  QueueEntry& entry = demand.queue_entry.GetMutable();
  if (std::exchange(entry.is_head, is_head) == is_head) return;
  const auto update_index = [&](FrameworkQueue::Demands& heads, const DemandOrder& order) {
    if (is_head) {
      heads.emplace(order, &demand);
    } else {
      heads.erase(order);
    }
  };
  update_index(entry.queue->heads_, entry.order);
  if (state_.options().backfill_order == BackfillOrder::kShortest) {
    update_index(entry.queue->heads_by_duration_, FrameworkQueue::GetDurationOrder(demand));
  }
  UpdateBypassIndex(demand, is_head);
  if (state_.sorter().policy().DependsOnPlacementFailures())
    MarkNodeDirty(*demand.framework_role());
}

void SchedulingQueue::UpdateArrivalIndex(Demand& demand) {
  QueueEntry& entry = demand.queue_entry.GetMutable();
  const ArrivalSequence arrival_sequence =
      demand.waiting_unit_count() > 0 ? demand.pending_state().arrival_sequence : ArrivalSequence{};
  const bool feasible = demand.waiting_unit_count() > 0 && demand.scheduling_class()->IsFeasible();
  if (entry.arrival_sequence == arrival_sequence && entry.feasible == feasible) return;
  if (entry.arrival_sequence != ArrivalSequence{})
    by_arrival_[entry.feasible ? 1 : 0].erase(entry.arrival_sequence);
  // Inserts before erasing, so that a set with one element retains its allocation.
  if (feasible) entry.queue->feasible_arrivals_.insert(arrival_sequence);
  if (entry.feasible) entry.queue->feasible_arrivals_.erase(entry.arrival_sequence);
  entry.arrival_sequence = arrival_sequence;
  entry.feasible = feasible;
  DemandsByArrival& demands = by_arrival_[feasible ? 1 : 0];
  if (arrival_sequence != ArrivalSequence{})
    demands.emplace_hint(demands.end(), arrival_sequence, &demand);
}

void SchedulingQueue::UpdateBypassIndex(Demand& demand, bool is_head) const {
  using enum QueueEntry::BypassState;
  QueueEntry& entry = demand.queue_entry.GetMutable();
  auto bypass_state = kUntracked;
  if (is_head && state_.options().hold_after > Duration::zero() &&
      demand.scheduling_class()->IsFeasible()) {
    if (demand.pending_state().is_bypassed || (demand.hold != nullptr && !demand.HasClaim())) {
      bypass_state = kBypassed;
    } else if (!entry.is_bypass_check_suspended) {
      bypass_state = kNotBypassed;
    }
  }
  if (entry.bypass_state == bypass_state) return;
  FrameworkQueue& queue = *entry.queue;
  if (entry.bypass_state == kBypassed) queue.bypassed_.erase(entry.order);
  if (entry.bypass_state == kNotBypassed) queue.not_bypassed_.erase(entry.order);
  if (bypass_state == kBypassed) queue.bypassed_.emplace(entry.order, &demand);
  if (bypass_state == kNotBypassed) queue.not_bypassed_.emplace(entry.order, &demand);
  entry.bypass_state = bypass_state;
}

void SchedulingQueue::PublishQueueToSorter(FrameworkQueue& queue) {
  SubtreeFlags flags = 0;
  if (!queue.heads_.empty() && CanReceiveGrants(*queue.framework_role_)) {
    flags = subtree_flag::kWaitingUnits;
    if (queue.pass_progress_ != PassProgress::kBothPassesDone)
      flags |= subtree_flag::kSchedulableUnits;
    if (queue.pass_progress_ == PassProgress::kUntried) flags |= subtree_flag::kUntriedUnits;
    if (queue.is_selected_) flags |= subtree_flag::kCandidateUnits;
    if (!queue.not_bypassed_.empty()) flags |= subtree_flag::kNotBypassed;
    if (!queue.bypassed_.empty()) flags |= subtree_flag::kBypassed;
  }
  Sorter::SetOwnFlags(*queue.framework_role_, subtree_flag::kDemandMask, flags);
  Sorter::SetLongestWait(*queue.framework_role_, queue.feasible_arrivals_.empty()
                                                     ? kNoWait
                                                     : *queue.feasible_arrivals_.begin());
}

}  // namespace allot::core
