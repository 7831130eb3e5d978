// Allocator::RunCycle(): satisfies guarantees, shares the remaining resources, emits the events,
// and then reviews the demands that still wait. If the budget is limited, each slice of agents gets
// both passes before the next slice starts.

#include <algorithm>
#include <span>
#include <vector>

#include "allot/core/allocator.h"
#include "allot/core/api/allocator_impl.h"
#include "allot/core/offers/offer_generator.h"

namespace allot::core {
namespace {

class AllocationCycle {
 public:
  AllocationCycle(AllocatorImpl& impl, CycleBudget& budget, Placer& placer)
      : state_(impl.state),
        demand_scheduler_(impl.demand_scheduler),
        dirty_agents_(impl.open_offers.dirty_agents()),
        budget_(budget),
        placer_(placer),
        offer_generator_(state_, impl.open_offers, budget, placer, impl.demand_scheduler.holds()) {}

  // Returns true if all pending work was completed.
  bool Run() {
    if (!placer_.PlaceClaims()) return false;
    dirty_agents_.BeginCycle();
    bool finished = false;
    do {
      finished = RunSlice();
    } while (!finished && !budget_.IsExhausted() && !demand_scheduler_.is_barrier_raised());
    return finished;
  }

  size_t visited_agent_count() const { return visited_agent_count_; }

 private:
  // Returns an agent count that stays within the budget even if every framework role rejects every
  // agent.
  size_t ComputeSliceSize() {
    constexpr size_t kMinSliceSize = 16;
    if ((state_.sorter().RefreshFlags() & subtree_flag::kOpen) == 0) return Allocator::kNoBudget;
    return std::max(kMinSliceSize,
                    budget_.limit() / (CycleBudget::kGrantCost + state_.role_tree().leaf_count()));
  }

  bool RunSlice() {
    const std::vector<DirtyAgentSet::AgentVisit> visits =
        dirty_agents_.TakeNextBatch(ComputeSliceSize());
    visited_agent_count_ += visits.size();
    budget_.Consume(1 + visits.size());

    const bool has_unmet_guarantee =
        subtree_flag::ExtractGuaranteeBits(state_.sorter().RefreshFlags()) != 0;
    const bool complete = (!has_unmet_guarantee || RunPass(AllocationPass::kGuarantees, visits)) &&
                          RunPass(AllocationPass::kEveryone, visits);
    if (!complete) {
      for (const DirtyAgentSet::AgentVisit& visit : visits) dirty_agents_.MarkDirty(*visit.agent);
    }
    dirty_agents_.EndBatch();
    return complete && dirty_agents_.is_last_batch();
  }

  bool RunPass(AllocationPass pass, std::span<const DirtyAgentSet::AgentVisit> visits) {
    placer_.BeginPass(pass);
    const bool can_offer =
        !visits.empty() && (state_.sorter().RefreshFlags() & subtree_flag::kOpen) != 0;
    if (pass == AllocationPass::kEveryone && can_offer && placer_.RaiseBarrierForOffers())
      return false;
    if (!offer_generator_.GenerateOffers(visits, pass)) return false;
    return !dirty_agents_.is_last_batch() || placer_.PlaceRemaining();
  }

  ClusterState& state_;
  const DemandScheduler& demand_scheduler_;
  DirtyAgentSet& dirty_agents_;
  CycleBudget& budget_;
  Placer& placer_;
  OfferGenerator offer_generator_;
  size_t visited_agent_count_ = 0;
};

}  // namespace
}  // namespace allot::core

namespace allot {

CycleReport Allocator::RunCycle(size_t budget) {
  core::CycleBudget cycle_budget(budget);
  CycleReport report;
  // A review of claims can interrupt placement, which then resumes in the next iteration.
  for (bool should_continue = true;
       should_continue && impl_->demand_scheduler.PrepareCycle(cycle_budget);) {
    const uint64_t previous_serial = impl_->state.offers().last_serial();
    core::Placer placer = impl_->demand_scheduler.MakePlacer(cycle_budget);
    core::AllocationCycle cycle(*impl_, cycle_budget, placer);
    const bool finished = cycle.Run();
    impl_->open_offers.EndCycle();
    const uint64_t offer_count = impl_->state.offers().last_serial() - previous_serial;
    report.offer_count += offer_count;
    report.unit_count += placer.placed_unit_count();
    report.visited_agent_count += cycle.visited_agent_count();
    const bool is_interrupted = impl_->demand_scheduler.is_barrier_raised();
    impl_->demand_scheduler.FinishCycle(placer, finished,
                                        offer_count + placer.placed_unit_count() > 0, cycle_budget);
    should_continue = is_interrupted && !cycle_budget.IsExhausted();
  }
  return report;
}

}  // namespace allot
