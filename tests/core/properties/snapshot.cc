#include "allot/tests/core/properties/snapshot.h"

#include <algorithm>

namespace allot::reference {
namespace {

void AddRuns(const Changes& records, const DemandRecord& record, Demand& demand) {
  for (const auto& [uid, run] : records.runs) {
    if (uid == record.object_version.uid && run.state > Run::State::kRunning)
      demand.runs[run.index].succeeded = run.state == Run::State::kSucceeded;
  }
  for (size_t i = 0; i < record.job_status.awaited_dependencies.size(); ++i) {
    if (record.job_status.awaited_dependencies[i] != Uid{})
      demand.pending_dependencies.push_back(record.spec.once->after[i]);
  }
  demand.dependency_failed = !record.job_status.failed_dependency.empty();
  demand.cancelled = record.job_status.cancelled.has_value();
}

}  // namespace

ModelState CaptureModelState(testing::AuditedAllocator& audited) {
  const Allocator& allocator = audited.allocator();
  const Changes records = audited.ReadRecords();
  ModelState state{.options = allocator.options(), .now = audited.now()};
  for (const RoleRecord& role : records.roles) state.configs[role.role] = role.config;
  std::map<Uid, FrameworkId> frameworks;
  for (const FrameworkRecord& framework : records.frameworks) {
    state.frameworks[framework.id] = {framework.spec, framework.suppressed};
    frameworks[framework.object_version.uid] = framework.id;
  }
  std::map<Uid, AgentId> agents;
  for (const AgentView& agent : testing::ListAllAgents(allocator)) {
    state.agents[agent.profile->id] = {agent.total,
                                       agent.profile->attributes,
                                       agent.active,
                                       agent.drain != DrainState::kNone,
                                       agent.drain_start_time,
                                       !agent.health_problem.empty(),
                                       agent.silent_since};
    agents[agent.object_version.uid] = agent.profile->id;
  }
  for (const OfferView& offer : testing::ListAllOffers(allocator))
    state.grants.push_back(ToGrant(offer));
  for (const AllocationRecord& allocation : records.allocations) {
    state.grants.push_back({{allocation.role, frameworks.at(allocation.framework)},
                            agents.at(allocation.agent),
                            allocation.resources,
                            allocation.demand,
                            /*allocated=*/true,
                            allocation.id.str(),
                            allocation.member.gang,
                            allocation.notice,
                            allocation.notice_is_final,
                            allocation.claimed_resource_names,
                            allocation.end,
                            allocation.member.index,
                            allocation.member_details.growth_step,
                            allocation.run});
  }
  for (const DemandRecord& record : records.demands) {
    Demand& demand =
        state.demands.emplace_back(frameworks.at(record.framework), record.id, record.spec);
    if (record.spec.once) AddRuns(records, record, demand);
    demand.max_revoking_gangs = 0;
    if (!record.hold) continue;
    demand.claimed_names = record.hold->owed_names;
    demand.planned_start = record.hold->start;
    std::vector<AgentAssignment>& assignments = demand.held_assignments.emplace();
    for (const auto& [agent, units, part] : record.hold->agent_assignments) {
      assignments.insert(assignments.end(), units, {agents.at(agent), part});
    }
  }
  for (Demand& demand : state.demands) {
    const uint32_t gang_size =
        demand.claimed_names.empty() ? 0 : ComputePendingRequest(state, demand).size();
    if (gang_size > 0) demand.max_revoking_gangs = demand.held_assignments->size() / gang_size;
  }
  UpdateFeasibility(state);
  return state;
}

bool HasGuaranteeInAncestry(const ModelState& state, const RolePath& role) {
  return std::ranges::any_of(state.configs, [&](const auto& entry) {
    return role.IsWithin(entry.first) && !entry.second.guarantee.empty();
  });
}

bool CanReceiveGrants(const ModelState& state, const Demand& demand) {
  return !IsSuppressed(state, demand) &&
         std::ranges::none_of(state.grants, [&](const Grant& grant) {
           return grant.framework_role.framework == demand.framework && grant.notice &&
                  grant.notice->deadline <= state.now &&
                  (grant.notice->cause == Notice::Cause::kGuarantee ||
                   grant.notice->cause == Notice::Cause::kDeficit);
         });
}

}  // namespace allot::reference
