// Recomputes the incrementally maintained totals from the offers and allocations, and compares
// them.

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"

#include "allot/core/allocator.h"
#include "allot/core/api/allocator_impl.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/resources/notation.h"

namespace allot::core {
namespace {

absl::Status VerifyCondition(bool condition, const auto&... message_parts) {
  return condition ? absl::OkStatus()
                   : absl::InternalError(absl::StrCat("invariant violated: ", message_parts...));
}

class InvariantChecker {
 public:
  explicit InvariantChecker(AllocatorImpl& impl) : impl_(impl), state_(impl.state) {}

  absl::Status CheckAll() {
    for (const auto& [uid, agent] : state_.agents()) ALLOT_RETURN_IF_ERROR(CheckAgent(*agent));
    for (const auto& [text, id] : state_.resource_names().ids()) {
      const ResourceNameTable::Entry& name = state_.resource_names()[id];
      ALLOT_RETURN_IF_ERROR(VerifyCondition(
          name.regular == regular_totals_.Get(id).amount &&
              name.revocable == revocable_totals_.Get(id).amount &&
              name.drained == drained_totals_.Get(id).amount,
          "the cluster total of resource '", text, "' differs from the sum over all agents"));
    }
    ALLOT_RETURN_IF_ERROR(CheckDemands());
    ALLOT_RETURN_IF_ERROR(CheckHolds());
    ALLOT_RETURN_IF_ERROR(CheckObjectCounts());
    return CheckNode(state_.role_tree().root());
  }

 private:
  // Checks that free + offered + allocated = total + deficit for each entry, and that no item is
  // granted twice.
  absl::Status CheckAgent(const Agent& agent) {
    std::map<const AgentResourceEntry*, Value> accounted;
    agent.resources.ForEachEntry([&](const AgentResourceEntry& agent_entry) {
      accounted[&agent_entry] = agent_entry.free;
      AccumulateTotal(agent_entry);
      if (agent.drain_deadline && agent_entry.kind_info->pooled)
        agent_entry.AddTo(drained_totals_, agent_entry.free.GetAmount());
    });
    std::set<std::pair<const AgentResourceEntry*, const Node*>> shared;
    const auto account_grant = [&](const ResourceGrant& grant) {
      for (const Resource& entry : grant.resources) {
        const AgentResourceEntry* agent_entry = agent.resources.Find(state_.kind_registry(), entry);
        if (agent_entry == nullptr || grant.agent != &agent) return false;
        AccumulateGrant(grant, *agent_entry, entry.value, shared);
        if (agent_entry->kind_info->shared) continue;
        Value unaccounted = entry.value;
        if (!unaccounted.is_scalar()) unaccounted.Remove(accounted[agent_entry]);
        if (unaccounted != entry.value) return false;
        accounted[agent_entry].Add(entry.value);
      }
      return !grant.resources.empty();
    };
    bool is_consistent = true;
    for (const Allocation& allocation : agent.allocations)
      is_consistent = account_grant(allocation) && is_consistent;
    for (const Offer& offer : agent.offers) is_consistent = account_grant(offer) && is_consistent;
    ALLOT_RETURN_IF_ERROR(VerifyCondition(
        is_consistent, "agent '", agent.id.str(),
        "' has a grant that is empty, overlaps another, or is not part of its resources"));
    ALLOT_RETURN_IF_ERROR(VerifyCondition(agent.IsOfferable() || agent.offers.empty(), "agent '",
                                          agent.id.str(),
                                          "' has outstanding offers, but is not offerable"));

    return CheckAgentEntries(agent, accounted);
  }

  static absl::Status CheckAgentEntries(
      const Agent& agent, const std::map<const AgentResourceEntry*, Value>& accounted) {
    bool has_free = false;
    for (const auto& [agent_entry, sum] : accounted) {
      Value expected = agent_entry->total;
      if (agent_entry->deficit != nullptr) expected.Add(*agent_entry->deficit);
      has_free = has_free || !agent_entry->free.empty();
      if (sum == expected && !expected.empty()) continue;
      return VerifyCondition(false, "agent '", agent.id.str(), "' has ", ToString(expected), " of ",
                             ToString(agent_entry->kind_info->kind),
                             ", but its free, offered and allocated amounts sum to ",
                             ToString(sum));
    }
    return VerifyCondition(has_free == agent.resources.HasFreeResources() &&
                               accounted.size() == agent.resources.entry_count(),
                           "the cached entry count or free flag of agent '", agent.id.str(),
                           "' does not match its resource entries");
  }

  void AccumulateTotal(const AgentResourceEntry& agent_entry) {
    const InternedResourceKind& info = *agent_entry.kind_info;
    kinds_.insert(&info);
    if (!info.counted) return;
    agent_entry.AddTo(info.revocable ? revocable_totals_ : regular_totals_,
                      agent_entry.total.GetAmount());
    if (info.reserved_for != nullptr && !info.revocable) {
      agent_entry.AddTo(direct_consumption_[info.reserved_for], agent_entry.total.GetAmount());
    }
  }

  // Allocations must be accumulated before offers, since a shared volume counts only for the first
  // grant that includes it.
  void AccumulateGrant(const ResourceGrant& grant, const AgentResourceEntry& agent_entry,
                       const Value& value,
                       std::set<std::pair<const AgentResourceEntry*, const Node*>>& shared) {
    const InternedResourceKind& info = *agent_entry.kind_info;
    if (!info.counted) return;
    for (const Node* node = grant.framework_role; node != nullptr; node = node->parent) {
      if (info.shared && !shared.emplace(&agent_entry, node).second) continue;
      agent_entry.ForEachName([&](NameId name) {
        usage_[node][name].GetAmount(grant.grant_state, info.revocable) += value.GetAmount();
      });
    }
    if (info.pooled)
      agent_entry.AddTo(direct_consumption_[grant.framework_role->role], value.GetAmount());
  }

  absl::Status CheckDemands() const {
    const DemandRegistry& registry = impl_.demand_scheduler.registry();
    std::map<const Demand*, uint32_t> granted_units;
    size_t gang_member_count = 0;
    const auto count_unit = [&](const ResourceGrant& unit) {
      ++granted_units[registry.Find(unit.framework_role->framework, unit.demand)];
      gang_member_count += unit.GetGangMember().gang != Uid{} ? 1 : 0;
    };
    for (const Offer& offer : state_.offers().by_age()) count_unit(offer);
    for (const auto& [uid, allocation] : state_.allocations()) count_unit(*allocation);
    for (const auto& [uid, members] : state_.gangs().by_uid()) gang_member_count -= members.size();
    ALLOT_RETURN_IF_ERROR(VerifyCondition(
        gang_member_count == 0,
        "the gang index does not match the gang members among offers and allocations"));

    uint64_t waiting_unit_count = 0;
    DemandCounts counts = state_.frameworks().demand_counts();
    for (const auto& [uid, demand] : registry.demands()) {
      const EquivalenceClass* equivalence_class = demand->queue_entry->equivalence_class;
      const bool is_queue_consistent =
          demand->waiting_unit_count() > 0
              ? equivalence_class != nullptr &&
                    equivalence_class->scheduling_class == demand->scheduling_class() &&
                    demand->queue_entry->arrival_sequence ==
                        demand->pending_state().arrival_sequence
              : equivalence_class == nullptr && demand->hold == nullptr;
      ALLOT_RETURN_IF_ERROR(VerifyCondition(
          demand->CountGrantedUnits() == granted_units[demand.get()] &&
              demand->waiting_unit_count() <= demand->CountMissingUnits() && is_queue_consistent,
          "the unit counts or queue entry of demand '", demand->id.str(),
          "' do not match its offers, allocations and waiting units"));
      waiting_unit_count += demand->waiting_unit_count();
      counts.Add(demand->GetCounts(), -1);
      if (demand->job() != nullptr) ALLOT_RETURN_IF_ERROR(CheckRuns(*demand));
    }
    ALLOT_RETURN_IF_ERROR(VerifyCondition(
        counts.demand_count == 0 && counts.run_count == 0 && counts.payload_bytes == 0,
        "the demand count, run count or payload byte count differs from the sum over all demands"));
    return VerifyCondition(waiting_unit_count == registry.waiting_unit_count(),
                           "the waiting unit count is ", registry.waiting_unit_count(),
                           ", but the demands have ", waiting_unit_count);
  }

  // Skipped while a review is pending, since an agent change may invalidate a hold until then.
  absl::Status CheckHolds() const {
    DemandScheduler& demand_scheduler = impl_.demand_scheduler;
    if (demand_scheduler.holds().empty() || !demand_scheduler.AreHoldsReviewed())
      return absl::OkStatus();
    CycleBudget budget(Allocator::kNoBudget);
    for (const auto& [uid, demand] : demand_scheduler.registry().demands()) {
      const Hold* hold = demand->hold.get();
      // A starvation hold has no agent assignments while it accumulates quota.
      if (hold == nullptr || (hold->agent_assignments.empty() && hold->Is<StarvationHold>())) {
        continue;
      }
      const uint32_t max_gang_count = hold->Is<Claim>() ? demand->gang_count() : 1;
      ALLOT_RETURN_IF_ERROR(VerifyCondition(
          CountGangs(demand->request(), hold->agent_assignments) <= max_gang_count &&
              IsValidPlan(state_, demand->request(), hold->agent_assignments,
                          demand_scheduler.total_capacity().index(), AvailableResources::FromTotal,
                          budget),
          "the hold of demand '", demand->id.str(), "' is not a valid placement of its gangs"));
    }
    return absl::OkStatus();
  }

  static absl::Status CheckRuns(const Demand& demand) {
    std::set<std::pair<uint32_t, uint32_t>> allocated;
    for (const Allocation& unit : demand.allocations())
      allocated.emplace(unit.GetRunTry().index, unit.GetRunTry().try_number);
    std::set<std::pair<uint32_t, uint32_t>> running;
    for (const auto& [index, run] : demand.job()->runs().started()) {
      if (run.state == Run::State::kRunning) running.emplace(index, run.tries);
    }
    return VerifyCondition(
        allocated == running &&
            running.size() == demand.job()->runs().CountInState(Run::State::kRunning) &&
            demand.job()->IsComplete() == demand.job()->status().finished.has_value(),
        "the run states of demand '", demand.id.str(),
        "' do not match its allocations or its job status");
  }

  // Returns the amount of `name`, capped at `unused_guarantee`, that waiting gangs under `lender`
  // recall. A gang counts only if `unused_guarantee` covers its whole request.
  Scalar ComputeRecalledAmount(const Role& lender, NameId name, Scalar unused_guarantee) const {
    Scalar recalled;
    for (const auto& [serial, scheduling_class] :
         impl_.demand_scheduler.queue().waiting_classes()) {
      const Scalar gang_amount = scheduling_class->request.GetPoolableAmount(name);
      if (scheduling_class->request.role->IsWithin(lender) && gang_amount <= unused_guarantee) {
        recalled =
            std::min(recalled + MultiplySaturating(gang_amount,
                                                   scheduling_class->recalls->recalling_gang_count),
                     unused_guarantee);
      }
    }
    return recalled;
  }

  absl::Status CheckObjectCounts() const {
    size_t offer_count = 0;
    size_t allocation_count = 0;
    size_t filter_count = 0;
    size_t live_filter_count = 0;
    for (const auto& [uid, framework] : state_.frameworks()) {
      offer_count += framework->offers.size();
      allocation_count += framework->allocations.size();
      filter_count += framework->filters.size();
      for (const DeclineFilter& filter : framework->filters)
        live_filter_count += filter.resources.empty() ? 0 : 1;
    }
    ALLOT_RETURN_IF_ERROR(VerifyCondition(offer_count == state_.offers().size(),
                                          "the offer table has ", state_.offers().size(),
                                          " offers, but the frameworks have ", offer_count));
    ALLOT_RETURN_IF_ERROR(VerifyCondition(
        allocation_count == state_.allocations().size(), "the allocation table has ",
        state_.allocations().size(), " allocations, but the frameworks have ", allocation_count));
    ALLOT_RETURN_IF_ERROR(VerifyCondition(kinds_.size() == state_.kind_registry().size(),
                                          "the registry has ", state_.kind_registry().size(),
                                          " resource kinds, but the agents have ", kinds_.size()));
    return VerifyCondition(filter_count == impl_.open_offers.filters().size() &&
                               live_filter_count == impl_.open_offers.filters().active_count(),
                           "the filter table's counts differ from the ", filter_count, " filters (",
                           live_filter_count, " active) that the frameworks have");
  }

  absl::Status CheckNode(const Node& node) {
    absl::Status status;
    node.ForEachChild([&](const Node& child) { status.Update(CheckNode(child)); });
    ALLOT_RETURN_IF_ERROR(status);
    const ResourceNameMap<SubtreeUsage>& expected = usage_[&node];
    for (const auto& [text, id] : state_.resource_names().ids()) {
      if (node.usage.Get(id).amounts == expected.Get(id).amounts) continue;
      return VerifyCondition(false, "the usage of resource '", text, "' in role tree node '",
                             node.label, "' differs from the sum of its grants");
    }
    return node.kind == Node::Kind::kRole ? CheckQuota(static_cast<const Role&>(node)) : status;
  }

  // Requires that the quota of the child roles has already been checked.
  absl::Status CheckQuota(const Role& role) {
    for (const auto& [text, id] : state_.resource_names().ids()) {
      Scalar consumed = direct_consumption_[&role].Get(id).amount;
      Scalar used = consumed;
      role.ForEachChild([&, name = id](const Node& child) {
        if (child.kind != Node::Kind::kRole) return;
        const QuotaEntry row = static_cast<const Role&>(child).quota.Get(name);
        consumed += row.consumed;
        used += row.committed;
      });
      Scalar guarantee = role.config.guarantee.Get(text);
      if (role.config.lend) {
        guarantee =
            std::min(guarantee, consumed + ComputeRecalledAmount(role, id, guarantee - consumed));
      }
      const QuotaEntry row = role.quota.Get(id);
      if (row.consumed != consumed || row.used != used ||
          row.committed != std::max(guarantee, used) || row.limit != role.config.limit.Get(text)) {
        return VerifyCondition(false, "the quota entry of role '", role.label, "' for resource '",
                               text, "' does not match its configuration and consumption");
      }
    }
    return absl::OkStatus();
  }

  AllocatorImpl& impl_;
  const ClusterState& state_;
  ResourceQuantities regular_totals_;
  ResourceQuantities revocable_totals_;
  ResourceQuantities drained_totals_;
  std::set<const InternedResourceKind*> kinds_;
  absl::flat_hash_map<const Node*, ResourceNameMap<SubtreeUsage>> usage_;
  absl::flat_hash_map<const Role*, ResourceQuantities> direct_consumption_;
};

}  // namespace
}  // namespace allot::core

namespace allot {

absl::Status Allocator::CheckInvariants() const {
  return core::InvariantChecker(*impl_).CheckAll();
}

}  // namespace allot
