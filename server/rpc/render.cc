#include "allot/server/rpc/render.h"

#include <algorithm>
#include <variant>

#include "allot/core/base/text.h"
#include "allot/protos/convert/resources.h"
#include "allot/protos/convert/time.h"
#include "allot/server/engine/build_info.h"
#include "allot/server/engine/engine.h"

namespace allot::server {
namespace {

constexpr size_t kMaxListedHoldAgents = 100;

static_assert(ToWireEnum<v1::Notice::Reason>(Notice::Cause::kCancelled) ==
              v1::Notice::REASON_CANCELLED);
static_assert(ToWireEnum<v1::DemandState>(DemandState::kCancelled) == v1::DEMAND_STATE_CANCELLED);
static_assert(ToWireEnum<v1::Run::State>(Run::State::kCancelled) == v1::Run::STATE_CANCELLED);
static_assert(ToWireEnum<v1::Change::Type>(WatchChange::Type::kRemoved) ==
              v1::Change::TYPE_REMOVED);
static_assert(ToWireEnum<v1::Lost::Reason>(Lost::Cause::kAgentLost) == v1::Lost::REASON_AGENT_LOST);
static_assert(ToWireEnum<v1::Rescinded::Reason>(Rescinded::Cause::kReclaimed) ==
              v1::Rescinded::REASON_RECLAIMED);
static_assert(ToWireEnum<v1::AttributeTest::Op>(AttributeTest::Op::kNotMatches) ==
              v1::AttributeTest::OP_NOT_MATCHES);
static_assert(ToWireEnum<v1::HistoryEntry::Ending>(Ending::kDependencyFailed) ==
              v1::HistoryEntry::ENDING_DEPENDENCY_FAILED);
static_assert(ToWireEnum<v1::Placement>(Placement::kSpread) == v1::PLACEMENT_SPREAD);
static_assert(ToWireEnum<v1::Warning::Kind>(Warning::Kind::kUnknownResource) ==
              v1::Warning::KIND_UNKNOWN_RESOURCE);
// DrainState has no offset: DrainState::kNone maps to UNSPECIFIED.
static_assert(static_cast<int>(DrainState::kDrained) == v1::DRAIN_STATE_DRAINED);

template <typename Message>
void SetObjectVersion(const ObjectVersion& object_version, Message& message) {
  message.set_uid(static_cast<uint64_t>(object_version.uid));
  message.set_version(object_version.version);
}

void SetStringMap(const Labels& labels, google::protobuf::Map<std::string, std::string>* message) {
  for (const auto& [key, value] : labels) (*message)[key] = value;
}

void SetAmounts(const Amounts& amounts, v1::Amounts* message) {
  ToMessage(amounts.regular, amounts.revocable, message);
}

void SetConstraints(const Constraints& constraints, v1::Constraints& message) {
  for (const auto& group : constraints) {
    v1::ConstraintGroup& tests = *message.add_groups();
    for (const AttributeTest& test : group) {
      v1::AttributeTest& entry = *tests.add_tests();
      entry.set_attribute(test.attribute);
      entry.set_op(ToWireEnum<v1::AttributeTest::Op>(test.op));
      entry.set_value(test.value);
    }
  }
}

void SetSpec(const FrameworkSpec& spec, v1::FrameworkSpec& message) {
  for (const RolePath& role : spec.roles) message.add_roles(role.str());
  message.set_on_demand(spec.on_demand);
  message.set_revocable(spec.revocable);
  message.set_shared(spec.shared);
  for (const std::string& name : spec.scarce) message.add_scarce(name);
  for (const Quantities& alternative : spec.min_offer) {
    ToMessage(alternative, message.mutable_min_offer()->add_alternatives());
  }
  if (!spec.constraints.empty()) SetConstraints(spec.constraints, *message.mutable_constraints());
  message.set_max_offers(spec.max_offers);
  message.set_devices(spec.devices);
  message.set_only_calls_count(spec.only_calls_count);
  if (spec.release_after != Duration{}) {
    ToMessage(spec.release_after, message.mutable_release_after());
  }
  SetStringMap(spec.labels, message.mutable_labels());
}

void SetGangMember(GangMember member, const MemberDetails& details, v1::GangMember& message) {
  message.set_gang_uid(static_cast<uint64_t>(member.gang));
  message.set_index(member.index);
  message.set_part(details.part);
  message.set_part_index(details.part_index);
  message.set_growth_step(details.growth_step);
}

void SetWaitingQuantities(const WaitingQuantities& waiting, v1::WaitingQuantities& message) {
  ToMessage(waiting.capacity, message.mutable_capacity());
  ToMessage(waiting.quota, message.mutable_quota());
  ToMessage(waiting.hold, message.mutable_hold());
  ToMessage(waiting.infeasible, message.mutable_infeasible());
  ToMessage(waiting.framework, message.mutable_framework());
}

template <typename Message>
void SetRunTry(RunTry run, Message& unit) {
  if (run.try_number == 0) return;
  unit.mutable_run()->set_index(run.index);
  unit.mutable_run()->set_try_number(run.try_number);
}

void SetOutcome(const RunOutcome& outcome, v1::Outcome& message) {
  message.set_exit_code(outcome.exit_code);
  message.set_message(outcome.message);
}

void SetRunOnce(const RunOnce& run_once, v1::RunOnce& message) {
  message.set_max_running(run_once.max_running);
  message.set_max_tries(run_once.max_tries);
  message.set_exempt_preempted_tries(run_once.exempts_preempted_tries);
  for (const auto& [demand, any_end] : run_once.after) {
    v1::Dependency& entry = *message.add_after();
    entry.set_demand_id(demand.str());
    entry.set_any_end(any_end);
  }
}

void SetProgress(const RunProgress& progress, v1::RunProgress& message) {
  message.set_pending(progress.pending);
  message.set_running(progress.running);
  message.set_succeeded(progress.succeeded);
  message.set_failed(progress.failed);
  message.set_lost(progress.lost);
  message.set_cancelled(progress.cancelled);
  if (progress.cancelled_at) ToMessage(*progress.cancelled_at, message.mutable_cancel_time());
  for (const DemandId& demand_id : progress.awaited_dependencies)
    message.add_awaited_demand_ids(demand_id.str());
  message.set_failed_dependency_id(progress.failed_dependency.str());
  if (progress.finished) ToMessage(*progress.finished, message.mutable_finish_time());
}

v1::Agent& GetMutableObject(const AgentView& /*view*/, v1::Change& change) {
  return *change.mutable_agent();
}
v1::Role& GetMutableObject(const RoleView& /*view*/, v1::Change& change) {
  return *change.mutable_role();
}
v1::Framework& GetMutableObject(const FrameworkView& /*view*/, v1::Change& change) {
  return *change.mutable_framework();
}
v1::Demand& GetMutableObject(const DemandView& /*view*/, v1::Change& change) {
  return *change.mutable_demand();
}
v1::Allocation& GetMutableObject(const AllocationView& /*view*/, v1::Change& change) {
  return *change.mutable_allocation();
}

void SetSpec(const DemandSpec& spec, v1::DemandSpec& message) {
  message.set_role(spec.role.str());
  if (spec.parts.empty()) ToMessage(spec.unit, message.mutable_unit());
  for (const PartSpec& part : spec.parts) {
    v1::GangPart& entry = *message.add_parts();
    entry.set_name(part.name);
    ToMessage(part.unit, entry.mutable_unit());
    entry.set_count(part.count);
    if (!part.constraints.empty()) SetConstraints(part.constraints, *entry.mutable_constraints());
  }
  message.set_grow_step(spec.grow_step);
  message.set_within(spec.within);
  message.set_prefer_within(spec.prefer_within);
  message.set_one_per_agent(spec.one_per_agent);
  message.set_count(spec.count);
  message.set_gang_size(spec.gang);
  message.set_priority(spec.priority);
  if (!spec.constraints.empty()) SetConstraints(spec.constraints, *message.mutable_constraints());
  message.set_agent_id(spec.agent.str());
  message.set_placement(ToWireEnum<v1::Placement>(spec.placement));
  message.set_spread_over(spec.spread_over);
  message.set_revocable(spec.revocable);
  message.set_auto_accept(spec.auto_accept);
  if (spec.once) SetRunOnce(*spec.once, *message.mutable_once());
  if (spec.duration != Duration{}) ToMessage(spec.duration, message.mutable_duration());
  SetStringMap(spec.labels, message.mutable_labels());
}

struct EventRenderer {
  void operator()(const Offered& event) const {
    RenderMessage(event.offer, *message.mutable_offered());
  }
  void operator()(const Allocated& event) const {
    RenderMessage(event.allocation, *message.mutable_allocated());
  }
  void operator()(const Rescinded& event) const {
    message.mutable_rescinded()->set_offer_id(event.offer.ToString());
    message.mutable_rescinded()->set_reason(ToWireEnum<v1::Rescinded::Reason>(event.cause));
  }
  void operator()(const Lost& event) const {
    SetAllocationIdentity(event, *message.mutable_lost())
        .set_reason(ToWireEnum<v1::Lost::Reason>(event.cause));
    if (event.outcome) SetOutcome(*event.outcome, *message.mutable_lost()->mutable_outcome());
  }
  void operator()(const Reclaim& event) const {
    RenderMessage(event.notice,
                  *SetAllocationIdentity(event, *message.mutable_reclaim()).mutable_notice());
  }
  void operator()(const Withdrawn& event) const {
    SetAllocationIdentity(event, *message.mutable_withdrawn());
  }
  void operator()(const AllocationSet& event) const {
    RenderMessage(event.allocation, *message.mutable_allocation_changed());
  }
  void operator()(const DemandSet& event) const {
    RenderMessage(*event.demand, *message.mutable_demand_changed());
  }
  void operator()(const DemandRemoved& event) const {
    message.mutable_demand_removed()->set_demand_id(event.demand.str());
    message.mutable_demand_removed()->set_uid(static_cast<uint64_t>(event.uid));
  }
  // This event terminates the feed and is never sent.
  void operator()(const FrameworkRemoved& /*event*/) const {}

  template <typename AllocationEvent, typename Message>
  static Message& SetAllocationIdentity(const AllocationEvent& event, Message& event_message) {
    event_message.set_allocation_id(event.allocation.str());
    event_message.set_uid(static_cast<uint64_t>(event.uid));
    return event_message;
  }

  v1::Event& message;
};

}  // namespace

void RenderMessage(const AgentView& agent, v1::Agent& message) {
  message.set_id(agent.profile->id.str());
  SetObjectVersion(agent.object_version, message);
  message.set_hostname(agent.profile->hostname);
  SetStringMap(agent.profile->attributes, message.mutable_attributes());
  for (const std::string& value : agent.profile->domain) message.add_domain(value);
  message.set_boot_id(agent.boot_id);
  message.set_active(agent.active);
  message.set_drain_state(static_cast<v1::DrainState>(agent.drain));
  if (agent.drain_deadline) ToMessage(*agent.drain_deadline, message.mutable_drain_deadline());
  if (agent.drain_start_time)
    ToMessage(*agent.drain_start_time, message.mutable_drain_start_time());
  message.set_drain_reason(agent.drain_reason);
  ToMessage(agent.total, message.mutable_total());
  ToMessage(agent.free, message.mutable_free());
  ToMessage(agent.offered, message.mutable_offered());
  ToMessage(agent.allocated, message.mutable_allocated());
  ToMessage(agent.deficit, message.mutable_deficit());
  message.set_offer_count(agent.offer_count);
  message.set_allocation_count(agent.allocation_count);
  if (agent.heartbeat_timeout != Duration{})
    ToMessage(agent.heartbeat_timeout, message.mutable_heartbeat_timeout());
  if (agent.silent_since) ToMessage(*agent.silent_since, message.mutable_silent_since());
  message.set_health_problem(agent.health_problem);
  for (const std::string& principal : agent.profile->runs_jobs_for)
    message.add_runs_jobs_for(principal);
}

void RenderMessage(const AllocationView& allocation, v1::Allocation& message) {
  message.set_id(allocation.id.str());
  SetObjectVersion(allocation.object_version, message);
  message.set_framework_id(allocation.framework.str());
  message.set_role(allocation.role.str());
  message.set_agent_id(allocation.agent->id.str());
  message.set_hostname(allocation.agent->hostname);
  ToMessage(allocation.resources, message.mutable_resources());
  if (!allocation.labels.empty()) SetStringMap(allocation.labels, message.mutable_labels());
  message.set_demand_id(allocation.demand.str());
  ToMessage(allocation.created, message.mutable_create_time());
  if (allocation.end) ToMessage(*allocation.end, message.mutable_end_time());
  if (allocation.notice) RenderMessage(*allocation.notice, *message.mutable_notice());
  if (allocation.member.gang != Uid{})
    SetGangMember(allocation.member, allocation.member_details, *message.mutable_gang_member());
  for (const std::string& value : allocation.agent->domain) message.add_domain(value);
  SetRunTry(allocation.run, message);
  message.set_agent_unreachable(allocation.agent_unreachable);
}

void RenderMessage(const Notice& notice, v1::Notice& message) {
  message.set_reason(ToWireEnum<v1::Notice::Reason>(notice.cause));
  ToMessage(notice.deadline, message.mutable_deadline());
}

void RenderMessage(const Warning& warning, v1::Warning& message) {
  message.set_kind(ToWireEnum<v1::Warning::Kind>(warning.kind));
  message.set_resource(warning.resource);
  message.set_message(warning.message);
}

void RenderMessage(const ClusterView& cluster, v1::Cluster& message) {
  RenderMessages(cluster.warnings, *message.mutable_warnings());
  SetAmounts(cluster.total, message.mutable_total());
  SetAmounts(cluster.offered, message.mutable_offered());
  SetAmounts(cluster.allocated, message.mutable_allocated());
  SetAmounts(cluster.free, message.mutable_free());
  ToMessage(cluster.guaranteed, message.mutable_guaranteed());
  ToMessage(cluster.shortfall, message.mutable_shortfall());
  message.set_agent_count(cluster.agent_count);
  message.set_inactive_agent_count(cluster.inactive_agent_count);
  message.set_drained_agent_count(cluster.drained_agent_count);
  message.set_framework_count(cluster.framework_count);
  message.set_inactive_framework_count(cluster.inactive_framework_count);
  message.set_role_count(cluster.role_count);
  message.set_offer_count(cluster.offer_count);
  message.set_allocation_count(cluster.allocation_count);
  message.set_demand_count(cluster.demand_count);
  message.set_waiting_units(cluster.waiting_units);
  message.set_hold_count(cluster.hold_count);
  message.set_notice_count(cluster.notice_count);
  message.set_overdue_notice_count(cluster.overdue_notice_count);
  message.set_filter_count(cluster.filter_count);
  for (const std::string& level : cluster.topology) message.add_topology(level);
  message.set_later_drain_count(cluster.later_drain_count);
  message.set_unreachable_agent_count(cluster.unreachable_agent_count);
  message.set_unhealthy_agent_count(cluster.unhealthy_agent_count);
  message.set_loss_paused(cluster.loss_paused);
  for (const std::string& name : cluster.item_names) message.add_item_names(name);
  if (cluster.planned_start)
    ToMessage(*cluster.planned_start, message.mutable_planned_start_time());
  SetWaitingQuantities(cluster.waiting_for, *message.mutable_waiting_for());
}

void RenderMessage(const DemandView& demand, v1::Demand& message) {
  message.set_id(demand.id.str());
  SetObjectVersion(demand.object_version, message);
  message.set_framework_id(demand.framework.str());
  SetSpec(demand.spec, *message.mutable_spec());
  message.set_offered_units(demand.offered);
  message.set_allocated_units(demand.allocated);
  message.set_waiting_units(demand.waiting);
  message.set_state(ToWireEnum<v1::DemandState>(demand.state));
  if (demand.progress) SetProgress(*demand.progress, *message.mutable_progress());
  message.set_payload_bytes(demand.payload_bytes);
  message.set_payload_principal(demand.payload_principal);
  if (demand.effective_duration != Duration{})
    ToMessage(demand.effective_duration, message.mutable_effective_duration());
  if (demand.waiting_since) ToMessage(*demand.waiting_since, message.mutable_waiting_since());
  if (!demand.hold) return;
  v1::Hold& hold = *message.mutable_hold();
  hold.set_for_guarantee(demand.hold->for_guarantee);
  for (size_t i = 0; i < std::min(demand.hold->agents.size(), kMaxListedHoldAgents); ++i) {
    hold.add_agent_ids(demand.hold->agents[i].str());
  }
  hold.set_units(demand.hold->units);
  if (demand.hold->expires) ToMessage(*demand.hold->expires, hold.mutable_expire_time());
  if (demand.hold->planned_start)
    ToMessage(*demand.hold->planned_start, hold.mutable_planned_start_time());
}

void RenderMessage(const Event& event, v1::Event& message) {
  std::visit(EventRenderer{message}, event.payload);
}

void RenderMessage(const Finding& finding, v1::Finding& message) {
  message.set_framework_id(finding.framework.str());
  message.set_role(finding.role.str());
  message.set_demand_id(finding.demand.str());
  message.set_would_be_offered(finding.would_be_offered);
  message.set_summary(finding.summary);
  for (const Gate& gate : finding.gates) {
    v1::Gate& entry = *message.add_gates();
    entry.set_name(gate.name);
    entry.set_blocks(gate.blocks);
    entry.set_detail(gate.detail);
  }
  message.set_agent_count(finding.agent_count);
  message.set_passing_agent_count(finding.passing_agent_count);
  for (const FailedCheck& failure : finding.failures) {
    v1::FailedCheck& entry = *message.add_failures();
    entry.set_check(failure.check);
    entry.set_agent_count(failure.agent_count);
    entry.set_detail(failure.detail);
    for (const AgentId& agent : failure.example_agent_ids) entry.add_example_agent_ids(agent.str());
  }
  for (const Holder& holder : finding.holders) {
    v1::Holder& entry = *message.add_holders();
    entry.set_role(holder.role.str());
    ToMessage(holder.held, entry.mutable_held());
  }
  for (const DeclineReason& decline : finding.declines) {
    v1::DeclineReason& entry = *message.add_declines();
    entry.set_reason(decline.reason);
    entry.set_count(decline.count);
    entry.set_last_agent_id(decline.last_agent.str());
  }
}

void RenderMessage(const FrameworkView& framework, v1::Framework& message) {
  message.set_id(framework.id.str());
  SetObjectVersion(framework.object_version, message);
  SetSpec(framework.spec, *message.mutable_spec());
  message.set_owner(framework.owner);
  message.set_epoch(framework.epoch);
  message.set_active(framework.active);
  message.set_listening(framework.listening);
  for (const FrameworkRoleView& role : framework.roles) {
    v1::FrameworkRole& entry = *message.add_roles();
    entry.set_role(role.role.str());
    entry.set_dropped(!role.subscribed);
    entry.set_suppressed(role.suppressed);
    if (role.backed_off_until) ToMessage(*role.backed_off_until, entry.mutable_backed_off_until());
    entry.set_dominant_share(role.share);
    SetAmounts(role.offered, entry.mutable_offered());
    SetAmounts(role.allocated, entry.mutable_allocated());
  }
  SetAmounts(framework.offered, message.mutable_offered());
  SetAmounts(framework.allocated, message.mutable_allocated());
  message.set_offer_count(framework.offer_count);
  message.set_allocation_count(framework.allocation_count);
  message.set_demand_count(framework.demand_count);
  message.set_filter_count(framework.filter_count);
}

void RenderMessage(const HistoryEntry& entry, v1::HistoryEntry& message) {
  message.set_uid(static_cast<uint64_t>(entry.uid));
  message.set_framework_id(entry.framework.str());
  message.set_allocation_id(entry.id.str());
  message.set_demand_id(entry.demand.str());
  message.set_name(entry.name);
  message.set_array(entry.array);
  message.set_user(entry.user);
  message.set_role(entry.role.str());
  message.set_agent_id(entry.agent.str());
  ToMessage(entry.resources, message.mutable_resources());
  message.set_gang_uid(static_cast<uint64_t>(entry.gang));
  SetRunTry(entry.run, message);
  message.set_unstarted_runs(entry.unstarted_runs);
  ToMessage(entry.wait_time, message.mutable_wait());
  if (entry.HasStarted()) ToMessage(entry.ended - entry.run_time, message.mutable_start_time());
  ToMessage(entry.ended, message.mutable_end_time());
  if (entry.limit > Duration::zero()) ToMessage(entry.limit, message.mutable_time_limit());
  message.set_ending(ToWireEnum<v1::HistoryEntry::Ending>(entry.ending));
  if (entry.outcome) SetOutcome(*entry.outcome, *message.mutable_outcome());
}

void RenderMessage(const HoldingView& grant, v1::Holding& message) {
  message.set_agent_id(grant.agent.str());
  ToMessage(grant.offered, message.mutable_offered());
  ToMessage(grant.allocated, message.mutable_allocated());
}

void RenderMessage(const OfferView& offer, v1::Offer& message) {
  message.set_id(offer.id.ToString());
  message.set_framework_id(offer.framework.str());
  message.set_role(offer.role.str());
  message.set_agent_id(offer.agent->id.str());
  message.set_hostname(offer.agent->hostname);
  if (!offer.agent->attributes.empty())
    SetStringMap(offer.agent->attributes, message.mutable_attributes());
  ToMessage(offer.resources, message.mutable_resources());
  if (offer.expires) ToMessage(*offer.expires, message.mutable_expire_time());
  message.set_demand_id(offer.demand.str());
  if (offer.gang) message.set_gang_id(offer.gang->ToString());
  message.set_gang_size(offer.gang_size);
  if (offer.member.gang != Uid{})
    SetGangMember(offer.member, offer.member_details, *message.mutable_gang_member());
  for (const std::string& value : offer.agent->domain) message.add_domain(value);
  SetRunTry(offer.run, message);
}

void RenderMessage(const RoleView& role, v1::Role& message) {
  message.set_name(role.role.str());
  SetObjectVersion(role.object_version, message);
  message.set_weight(role.config.weight);
  ToMessage(role.config.guarantee, message.mutable_guarantee());
  ToMessage(role.config.limit, message.mutable_limit());
  message.set_lend(role.config.lend);
  if (role.config.default_duration != Duration{})
    ToMessage(role.config.default_duration, message.mutable_default_duration());
  if (role.config.max_duration != Duration{})
    ToMessage(role.config.max_duration, message.mutable_max_duration());
  if (role.effective_default_duration != Duration{})
    ToMessage(role.effective_default_duration, message.mutable_effective_default_duration());
  if (role.effective_max_duration != Duration{})
    ToMessage(role.effective_max_duration, message.mutable_effective_max_duration());
  message.set_dominant_share(role.dominant_share);
  message.set_dominant_resource(role.dominant_resource);
  if (role.average_share) message.set_average_share(*role.average_share);
  SetAmounts(role.offered, message.mutable_offered());
  SetAmounts(role.allocated, message.mutable_allocated());
  ToMessage(role.reserved, message.mutable_reserved());
  ToMessage(role.consumed, message.mutable_consumed());
  ToMessage(role.shortfall, message.mutable_shortfall());
  ToMessage(role.waiting, message.mutable_waiting());
  message.set_framework_count(role.framework_count);
  SetWaitingQuantities(role.waiting_for, *message.mutable_waiting_for());
}

void RenderMessage(const Run& run, v1::Run& message) {
  message.set_index(run.index);
  message.set_state(ToWireEnum<v1::Run::State>(run.state));
  message.set_tries(run.tries);
  message.set_preempted_tries(run.preempted_tries);
  if (run.outcome && run.end) SetOutcome(*run.outcome, *message.mutable_outcome());
  message.set_agent_id(run.agent.str());
  ToMessage(run.start, message.mutable_start_time());
  if (run.end) ToMessage(*run.end, message.mutable_end_time());
}

void RenderMessage(const VolumesView& volumes, v1::AgentVolumes& message) {
  message.set_agent_id(volumes.agent->id.str());
  message.set_hostname(volumes.agent->hostname);
  ToMessage(volumes.volumes, message.mutable_volumes());
  ToMessage(volumes.allocated, message.mutable_allocated());
}

void RenderMessage(const WatchChange& change, v1::Change& message) {
  message.set_type(ToWireEnum<v1::Change::Type>(change.type));
  message.set_revision(change.revision);
  if (change.type < WatchChange::Type::kSet) return;
  std::visit([&](const auto& view) { RenderMessage(*view, GetMutableObject(*view, message)); },
             change.object);
}

void RenderServerStatus(const Engine& engine, v1::Server& message) {
  const EngineStatus status = engine.GetStatus();
  message.set_version(GetVersion());
  message.set_policy(engine.allocator_options().policy);
  message.set_store(status.store.backend);
  message.set_term(status.store.term);
  if (status.leadership_duration) ToMessage(*status.leadership_duration, message.mutable_uptime());
  message.set_leader(status.leadership_duration.has_value());
  message.set_leader_address(EscapeUnprintable(status.store.leader_address));
  message.set_lag(status.store.lag);
  message.set_store_problem(EscapeUnprintable(status.store.error_message));
}

}  // namespace allot::server
