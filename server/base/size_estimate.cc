#include "allot/server/base/size_estimate.h"

#include <variant>

namespace allot::server {
namespace {

// Covers a view's numeric fields, timestamps and field tags.
constexpr size_t kFixedOverheadBytes = 160;

// A message contains each resource twice: as an entry and in the text form.
size_t EstimateFieldSize(const Resources& resources) {
  size_t bytes = 0;
  for (const Resource& entry : resources) {
    bytes += 48 + 2 * entry.kind.name().size() + 4 * entry.kind.marks().size();
    if (entry.value.type() == ValueType::kRanges) {
      for (const Range& range : entry.value.ranges().ranges())
        bytes += range.end < 65'536 ? 24 : 68;
    } else if (entry.value.type() == ValueType::kSet) {
      for (const std::string& item : entry.value.items().items()) bytes += 32 + 2 * item.size();
    }
  }
  return bytes;
}

size_t EstimateFieldSize(const Labels& labels) {
  size_t bytes = 0;
  for (const auto& [key, value] : labels) bytes += 32 + key.size() + value.size();
  return bytes;
}

template <typename NameMap>
size_t EstimateNameMapSize(const NameMap& amounts) {
  size_t bytes = 0;
  for (const auto& [name, amount] : amounts) bytes += 32 + name.size();
  return bytes;
}

size_t EstimateFieldSize(const Amounts& amounts) {
  return EstimateNameMapSize(amounts.regular) + EstimateNameMapSize(amounts.revocable);
}

size_t EstimateFieldSize(const Constraints& constraints) {
  size_t bytes = 0;
  for (const auto& group : constraints) {
    for (const AttributeTest& test : group) bytes += 32 + test.attribute.size() + test.value.size();
  }
  return bytes;
}

size_t EstimateFieldSize(const AgentProfile& agent) {
  return agent.id.str().size() + agent.hostname.size() + EstimateFieldSize(agent.attributes);
}

template <typename... Names>
size_t SumNameLengths(const Names&... names) {
  return (names.str().size() + ...);
}

}  // namespace

size_t EstimateSize(const AgentView& agent) {
  size_t string_bytes =
      agent.boot_id.size() + agent.drain_reason.size() + agent.health_problem.size();
  for (const std::string& principal : agent.profile->runs_jobs_for)
    string_bytes += 4 + principal.size();
  return kFixedOverheadBytes + EstimateFieldSize(*agent.profile) + string_bytes +
         EstimateFieldSize(agent.total) + EstimateFieldSize(agent.free) +
         EstimateFieldSize(agent.offered) + EstimateFieldSize(agent.allocated) +
         EstimateFieldSize(agent.deficit);
}

size_t EstimateSize(const AllocationView& allocation) {
  return kFixedOverheadBytes + allocation.agent->hostname.size() +
         EstimateFieldSize(allocation.resources) + EstimateFieldSize(allocation.labels) +
         SumNameLengths(allocation.framework, allocation.id, allocation.role, allocation.demand,
                        allocation.agent->id);
}

size_t EstimateSize(const DemandView& demand) {
  const DemandSpec& spec = demand.spec;
  size_t bytes =
      kFixedOverheadBytes + SumNameLengths(demand.framework, demand.id, spec.role, spec.agent) +
      spec.spread_over.size() + EstimateFieldSize(spec.unit) + EstimateFieldSize(spec.constraints) +
      EstimateFieldSize(spec.labels) + demand.payload_principal.size();
  for (const PartSpec& part : spec.parts) {
    bytes +=
        32 + part.name.size() + EstimateFieldSize(part.unit) + EstimateFieldSize(part.constraints);
  }
  if (spec.once) {
    // Counted twice, because each dependency may also appear in the list of awaited demands.
    for (const Dependency& dependency : spec.once->after)
      bytes += 2 * (32 + SumNameLengths(dependency.demand));
  }
  if (demand.hold) {
    for (const AgentId& agent : demand.hold->agents) bytes += 32 + SumNameLengths(agent);
  }
  return bytes;
}

size_t EstimateSize(const Event& event) {
  size_t bytes = sizeof(Event);
  if (const auto* offered = std::get_if<Offered>(&event.payload))
    bytes += EstimateSize(offered->offer);
  if (const auto* allocated = std::get_if<Allocated>(&event.payload))
    bytes += EstimateSize(allocated->allocation);
  if (const auto* changed = std::get_if<AllocationSet>(&event.payload))
    bytes += EstimateSize(changed->allocation);
  if (const auto* changed = std::get_if<DemandSet>(&event.payload))
    bytes += sizeof(DemandView) + EstimateSize(*changed->demand);
  if (const auto* lost = std::get_if<Lost>(&event.payload); lost != nullptr && lost->outcome)
    bytes += lost->outcome->message.size();
  return bytes;
}

size_t EstimateSize(const Explanation& explanation) {
  size_t bytes = explanation.summary.size();
  for (const Finding& finding : explanation.findings) {
    // The factor 3 accounts for the gates and failures from which the summary is built.
    bytes += kFixedOverheadBytes + 3 * finding.summary.size();
    for (const Holder& holder : finding.holders) bytes += EstimateNameMapSize(holder.held);
    for (const DeclineReason& decline : finding.declines) bytes += 64 + decline.reason.size();
  }
  return bytes;
}

size_t EstimateSize(const FrameworkView& framework) {
  const FrameworkSpec& spec = framework.spec;
  size_t bytes = kFixedOverheadBytes + SumNameLengths(framework.id) + framework.owner.size() +
                 EstimateFieldSize(spec.constraints) + EstimateFieldSize(spec.labels) +
                 EstimateFieldSize(framework.offered) + EstimateFieldSize(framework.allocated);
  for (const std::string& name : spec.scarce) bytes += 32 + name.size();
  for (const Quantities& alternative : spec.min_offer) bytes += EstimateNameMapSize(alternative);
  for (const FrameworkRoleView& role : framework.roles) {
    bytes += 64 + 2 * SumNameLengths(role.role) + EstimateFieldSize(role.offered) +
             EstimateFieldSize(role.allocated);
  }
  return bytes;
}

size_t EstimateSize(const HistoryEntry& entry) {
  return kFixedOverheadBytes +
         SumNameLengths(entry.framework, entry.id, entry.demand, entry.role, entry.agent) +
         entry.name.size() + entry.array.size() + entry.user.size() +
         EstimateFieldSize(entry.resources) + (entry.outcome ? entry.outcome->message.size() : 0);
}

size_t EstimateSize(const HoldingView& grant) {
  return kFixedOverheadBytes + SumNameLengths(grant.agent) + EstimateFieldSize(grant.offered) +
         EstimateFieldSize(grant.allocated);
}

size_t EstimateSize(const OfferView& offer) {
  return kFixedOverheadBytes + SumNameLengths(offer.framework, offer.role, offer.demand) +
         EstimateFieldSize(*offer.agent) + EstimateFieldSize(offer.resources);
}

size_t EstimateSize(const RoleView& role) {
  return kFixedOverheadBytes + SumNameLengths(role.role) + role.dominant_resource.size() +
         EstimateNameMapSize(role.config.guarantee) + EstimateNameMapSize(role.config.limit) +
         EstimateFieldSize(role.offered) + EstimateFieldSize(role.allocated) +
         EstimateNameMapSize(role.reserved) + EstimateNameMapSize(role.consumed) +
         EstimateNameMapSize(role.shortfall) + EstimateNameMapSize(role.waiting);
}

size_t EstimateSize(const PayloadRecord& record) {
  return kFixedOverheadBytes + record.payload.data.size() + record.payload.principal.size();
}

size_t EstimateSize(const Run& run) {
  return kFixedOverheadBytes + SumNameLengths(run.agent) +
         (run.outcome ? run.outcome->message.size() : 0);
}

size_t EstimateSize(const UsagePage& page) { return EstimateSize(page.items); }

size_t EstimateSize(const UsageRow& row) {
  return kFixedOverheadBytes + SumNameLengths(row.account.role) + row.account.user.size() +
         EstimateNameMapSize(row.used);
}

size_t EstimateSize(const VolumesView& volumes) {
  return kFixedOverheadBytes + SumNameLengths(volumes.agent->id) + volumes.agent->hostname.size() +
         EstimateFieldSize(volumes.volumes) + EstimateFieldSize(volumes.allocated);
}

}  // namespace allot::server
