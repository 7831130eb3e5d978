#include "allot/core/scheduler/placement/backtracking_search.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"

namespace allot::core {
namespace {

constexpr size_t kMaxSearchAgents = 1'024;
constexpr size_t kMaxSearchSteps = 20'000;

// Tries the agents with the lowest quota cost first.
class QuotaConstrainedSearch {
 public:
  QuotaConstrainedSearch(PlacementBuilder& builder, const CapacityView& view, CycleBudget& budget)
      : builder_(builder),
        view_(view),
        budget_(budget),
        remaining_unit_count_(builder.remaining_unit_count()) {}

  std::optional<GangAssignment> Run() {
    absl::flat_hash_set<const Agent*> seen;
    builder_.ForEachCandidate([&](Agent& agent) {
      if (builder_.CanUseAgent(agent) && seen.insert(&agent).second)
        CollectAssignmentsOnAgent(agent);
      return remaining_unit_count_ > 0;
    });
    std::ranges::stable_sort(candidates_by_agent_, {}, [&](const GangAssignment& assignments) {
      return ComputeQuotaCost(assignments[0]);
    });
    if (candidates_by_agent_.size() > kMaxSearchAgents)
      candidates_by_agent_.resize(kMaxSearchAgents);
    size_t unit_count = 0;
    for (const GangAssignment& assignments : candidates_by_agent_) unit_count += assignments.size();
    if (!SearchFromAgent(0, unit_count, builder_.headroom())) return std::nullopt;
    return std::move(selected_);
  }

 private:
  // Accepts assignments that consume no quota immediately, and appends the others to
  // `candidates_by_agent_`.
  void CollectAssignmentsOnAgent(Agent& agent) {
    AvailableResources available = view_.GetAvailableResources(agent);
    ResourceQuantities headroom = builder_.headroom();
    GangAssignment quota_consuming;
    for (uint32_t remaining_on_agent = builder_.part().GetMaxUnitsPerAgent();
         remaining_on_agent > 0 && quota_consuming.size() < remaining_unit_count_;
         --remaining_on_agent) {
      budget_.Consume(CycleBudget::kOfferCheckCost);
      SelectionResult selection =
          SelectUnitResources(builder_.state().kind_registry(), builder_.part(), available,
                              {.headroom = &headroom, .pool_last = true});
      if (!selection.IsComplete() || view_.IsRejectedByFilter(agent, selection.slices)) break;
      available.Subtract(selection.slices);
      UnitAssignment assignment{&agent, std::move(selection.slices), builder_.part_index()};
      ChargeHeadroom(headroom, assignment.slices);
      if (ComputeQuotaCost(assignment) > 0) {
        quota_consuming.push_back(std::move(assignment));
      } else {
        selected_.push_back(std::move(assignment));
        --remaining_unit_count_;
      }
    }
    if (!quota_consuming.empty()) candidates_by_agent_.push_back(std::move(quota_consuming));
  }

  // Returns the largest fraction of the headroom of any resource name that `assignment` consumes.
  double ComputeQuotaCost(const UnitAssignment& assignment) const {
    double cost = 0;
    for (const auto& [name, amount] : SumPooledQuantities(assignment.slices)) {
      if (const NamedAmount* headroom = builder_.headroom().Find(name)) {
        cost = std::max(cost, amount.ToDouble() / headroom->amount.ToDouble());
      }
    }
    return cost;
  }

  // Tries increasing unit counts on the agent at `agent_index`, starting at 1, and then a count of
  // 0. `unit_count` is the number of candidate units on this and all later agents.
  bool SearchFromAgent(size_t agent_index, size_t unit_count, const ResourceQuantities& headroom) {
    if (remaining_unit_count_ == 0) return true;
    if (unit_count < remaining_unit_count_ || ++step_count_ > kMaxSearchSteps) return false;
    budget_.Consume(CycleBudget::kOfferCheckCost);
    const GangAssignment& assignments = candidates_by_agent_[agent_index];
    const size_t previous_size = selected_.size();
    ResourceQuantities remaining_headroom = headroom;
    for (const UnitAssignment& assignment : assignments) {
      if (!ChargeHeadroom(remaining_headroom, assignment.slices)) break;
      selected_.push_back(assignment);
      --remaining_unit_count_;
      if (SearchFromAgent(agent_index + 1, unit_count - assignments.size(), remaining_headroom))
        return true;
    }
    remaining_unit_count_ += selected_.size() - previous_size;
    selected_.resize(previous_size);
    return SearchFromAgent(agent_index + 1, unit_count - assignments.size(), headroom);
  }

  PlacementBuilder& builder_;
  const CapacityView& view_;
  CycleBudget& budget_;
  size_t remaining_unit_count_;
  std::vector<GangAssignment> candidates_by_agent_;
  GangAssignment selected_;
  size_t step_count_ = 0;
};

// Depth-first search over agents, and over parts on each agent. Tries unit counts in descending
// order.
class MultiPartSearch {
 public:
  MultiPartSearch(PlacementBuilder& builder, const CapacityView& view, CycleBudget& budget)
      : builder_(builder), request_(builder.request()), view_(view), budget_(budget) {}

  std::optional<GangAssignment> Run() {
    for (const UnitRequest& part : request_.parts) remaining_by_part_.push_back(part.count);
    if (request_.size > kMaxSearchAgents || !CollectCandidateAgents() ||
        !SearchFromCandidate(0, builder_.headroom()))
      return std::nullopt;
    return std::move(selected_);
  }

 private:
  using CountsByPart = absl::InlinedVector<uint32_t, 4>;

  struct CandidateAgent {
    Agent* agent = nullptr;
    CountsByPart max_units;         // Units of each part that fit if no other part is on the agent.
    CountsByPart suffix_max_units;  // `max_units` summed over this and all later candidates.
  };

  // Stops after twice the gang size of agents for each part: no part needs more alternatives than
  // the gang has units.
  bool CollectCandidateAgents() {
    absl::flat_hash_set<const Agent*> seen;
    for (const uint32_t part : request_.order) {
      builder_.BeginPart(part, request_.parts[part].count);
      uint32_t found_count = 0;
      builder_.ForEachCandidate([&](Agent& agent) {
        if (!builder_.CanPlaceUnitOn(agent)) return true;
        if (seen.insert(&agent).second) AddCandidateAgent(agent);
        return ++found_count < 2 * request_.size;
      });
    }
    if (candidates_.empty() || candidates_.size() > kMaxSearchAgents) return false;
    CountsByPart sums(request_.parts.size());
    for (CandidateAgent& candidate : std::views::reverse(candidates_)) {
      std::ranges::transform(sums, candidate.max_units, sums.begin(), std::plus());
      candidate.suffix_max_units = sums;
    }
    return true;
  }

  void AddCandidateAgent(Agent& agent) {
    CandidateAgent& candidate = candidates_.emplace_back(&agent);
    for (const UnitRequest& part : request_.parts) {
      candidate.max_units.push_back(part.MatchesAgent(agent)
                                        ? CountFittingUnits(builder_.state().kind_registry(), part,
                                                            view_.GetAvailableResources(agent),
                                                            part.count)
                                        : 0);
      budget_.Consume(CycleBudget::kOfferCheckCost * (1 + candidate.max_units.back()));
    }
  }

  bool SearchFromCandidate(size_t candidate_index, const ResourceQuantities& headroom) {
    if (selected_.size() == request_.size) return true;
    return candidate_index < candidates_.size() &&
           std::ranges::equal(remaining_by_part_, candidates_[candidate_index].suffix_max_units,
                              std::less_equal()) &&
           AssignUnits(candidate_index, 0,
                       view_.GetAvailableResources(*candidates_[candidate_index].agent), headroom);
  }

  // Assigns units of the parts from `first_part` onward to the candidate, then continues with the
  // next candidate.
  bool AssignUnits(size_t candidate_index, uint32_t first_part, const AvailableResources& available,
                   const ResourceQuantities& headroom) {
    Agent& agent = *candidates_[candidate_index].agent;
    for (uint32_t part = first_part; part < remaining_by_part_.size(); ++part) {
      if (remaining_by_part_[part] == 0 || candidates_[candidate_index].max_units[part] == 0)
        continue;
      if (++step_count_ > kMaxSearchSteps) return false;
      budget_.Consume(CycleBudget::kOfferCheckCost);
      SelectionResult selection =
          SelectUnitResources(builder_.state().kind_registry(), request_.parts[part], available,
                              {.headroom = &headroom, .pool_last = true});
      if (!selection.IsComplete() || view_.IsRejectedByFilter(agent, selection.slices)) continue;
      AvailableResources remaining_resources = available;
      remaining_resources.Subtract(selection.slices);
      ResourceQuantities remaining_headroom = headroom;
      ChargeHeadroom(remaining_headroom, selection.slices);
      selected_.push_back({&agent, std::move(selection.slices), part});
      --remaining_by_part_[part];
      if (AssignUnits(candidate_index, part, remaining_resources, remaining_headroom)) return true;
      ++remaining_by_part_[part];
      selected_.pop_back();
    }
    return ++step_count_ <= kMaxSearchSteps && SearchFromCandidate(candidate_index + 1, headroom);
  }

  PlacementBuilder& builder_;
  const GangRequest& request_;
  const CapacityView& view_;
  CycleBudget& budget_;
  CountsByPart remaining_by_part_;
  std::vector<CandidateAgent> candidates_;
  GangAssignment selected_;
  size_t step_count_ = 0;
};

}  // namespace

std::optional<GangAssignment> SearchPlacementWithinQuota(PlacementBuilder& builder,
                                                         const CapacityView& view,
                                                         CycleBudget& budget) {
  return QuotaConstrainedSearch(builder, view, budget).Run();
}

std::optional<GangAssignment> SearchMultiPartPlacement(PlacementBuilder& builder,
                                                       const CapacityView& view,
                                                       CycleBudget& budget) {
  return MultiPartSearch(builder, view, budget).Run();
}

}  // namespace allot::core
