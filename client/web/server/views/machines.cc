#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"

#include "allot/client/frontend/format.h"
#include "allot/client/web/server/views/natural_sort.h"
#include "allot/client/web/server/views/views.h"
#include "allot/core/base/text.h"

namespace allot::web {
namespace {

constexpr size_t kTilesPerPage = 200;
constexpr int kMaxRacksInView = 1'500;
constexpr int kMaxSlotsPerTile = 32;  // An agent with more devices is shown as one bar.
constexpr size_t kAllocationsPerPage = 100;

std::string GetRackName(const api::Agent& agent) {
  if (!agent.domain().empty()) return absl::StrJoin(agent.domain(), " / ");
  const auto rack = agent.attributes().find("rack");
  return rack == agent.attributes().end() ? "" : rack->second;
}

double SumNonRevocable(const api::Resources& resources, const std::string& name) {
  double sum = 0;
  for (const api::Resource& entry : resources.entries()) {
    if (entry.name() == name && !entry.revocable()) sum += frontend::ComputeEntryAmount(entry);
  }
  return sum;
}

bool IsInService(const api::Agent& agent) {
  return agent.active() && !agent.has_silent_since() && agent.health_problem().empty() &&
         agent.drain_state() == api::DRAIN_STATE_UNSPECIFIED;
}

// Sets `resources` and `resource` in `view`. Model names such as gpus/A100 are excluded, because
// no resource entry has such a name.
void ChooseResource(const ClusterSnapshot& snapshot, const Query& query, v1::Machines& view) {
  for (const auto& [name, amount] : snapshot.total) {
    if (!IsModelResourceName(name)) view.add_resources(name);
  }
  for (const std::string& name : snapshot.summary.cluster().item_names()) {
    if (!snapshot.total.contains(name)) view.add_resources(name);
  }
  for (const std::string& name :
       {query.GetParameter("resource"), std::string("gpus"), std::string("cpus")}) {
    if (std::ranges::count(view.resources(), name) > 0) return view.set_resource(name);
  }
  if (!view.resources().empty()) view.set_resource(view.resources(0));
}

// Returns the agents that have an allocation whose role satisfies `matches_role`. Returns an empty
// set unless `is_enabled`.
absl::flat_hash_set<absl::string_view> FindAgentsByRole(const ClusterSnapshot& snapshot,
                                                        bool is_enabled, const auto& matches_role) {
  absl::flat_hash_set<absl::string_view> agents;
  if (!is_enabled) return agents;
  for (const auto& [key, allocation] : snapshot.objects.allocations) {
    if (matches_role(allocation.role())) agents.insert(allocation.agent_id());
  }
  return agents;
}

struct RackAgents {
  v1::Machines::Rack summary;
  std::vector<const api::Agent*> agents;
};

std::vector<RackAgents> CollectMatchingRacks(const ClusterSnapshot& snapshot, const Query& query,
                                             const std::string& resource) {
  const std::string show = query.GetParameter("show");
  const std::optional rack_filter = query.FindParameter("rack");
  const bool has_role_filter = !query.GetParameter("role").empty();
  const auto role_filter_agents = FindAgentsByRole(
      snapshot, has_role_filter, [&](const auto& role) { return query.MatchesRole(role); });
  const auto role_search_agents =
      FindAgentsByRole(snapshot, !query.GetParameter("q").empty(),
                       [&](const auto& role) { return query.MatchesSearch({role}); });

  absl::flat_hash_map<std::string, RackAgents> racks_by_name;
  for (const auto& [id, agent] : snapshot.objects.agents) {
    const std::string name = GetRackName(agent);
    const auto matches_search = [&](const auto& attribute) {
      return query.MatchesSearch({attribute.second});
    };
    if ((rack_filter && name != *rack_filter) ||
        (has_role_filter && !role_filter_agents.contains(id)))
      continue;
    if (!query.MatchesSearch({id, agent.hostname()}) && !role_search_agents.contains(id) &&
        std::ranges::none_of(agent.attributes(), matches_search)) {
      continue;
    }
    if (show == "out" && IsInService(agent)) continue;
    if (show == "free" && !(IsInService(agent) && SumNonRevocable(agent.free(), resource) > 0))
      continue;
    auto& [summary, agents] = racks_by_name[name];
    agents.push_back(&agent);
    summary.set_out_of_service_count(summary.out_of_service_count() + (IsInService(agent) ? 0 : 1));
    summary.set_total(summary.total() + SumNonRevocable(agent.total(), resource));
    summary.set_allocated(summary.allocated() + SumNonRevocable(agent.allocated(), resource));
  }
  std::vector<RackAgents> racks;
  for (auto& [name, rack] : racks_by_name) {
    rack.summary.set_name(name);
    rack.summary.set_machine_count(rack.agents.size());
    racks.push_back(std::move(rack));
  }
  std::ranges::sort(racks, NaturalLess(), [](const RackAgents& rack) -> const std::string& {
    return rack.summary.name();
  });
  return racks;
}

// Returns the fraction of `slot` that `resources` contains.
double ComputeSlotFraction(const api::Resources& resources, const v1::Machines::Slot& slot,
                           const v1::Machines::Tile& tile) {
  if (tile.total() == 0) return 0;
  if (slot.name().empty()) return SumNonRevocable(resources, tile.resource()) / tile.total();
  double fraction = 0;
  for (const api::Resource& entry : resources.entries()) {
    if (entry.name() != tile.resource() || entry.revocable()) continue;
    if (entry.device() == slot.name()) fraction += entry.scalar();
    if (std::ranges::count(entry.set().items(), slot.name()) > 0) fraction = 1;
  }
  return fraction;
}

// Builds a tile without the per-role fractions. If the agent has none of `resource`, the tile shows
// its CPUs.
v1::Machines::Tile BuildMachineTile(const api::Agent& agent, const std::string& resource) {
  v1::Machines::Tile tile;
  tile.set_id(agent.id());
  for (std::string& condition : frontend::ListAgentConditions(agent))
    tile.add_conditions(std::move(condition));
  const bool should_use_cpus =
      SumNonRevocable(agent.total(), resource) == 0 && SumNonRevocable(agent.total(), "cpus") > 0;
  tile.set_resource(should_use_cpus ? "cpus" : resource);
  tile.set_total(SumNonRevocable(agent.total(), tile.resource()));
  tile.set_allocated(SumNonRevocable(agent.allocated(), tile.resource()));

  std::set<std::string, NaturalLess> names;
  for (const api::Resource& entry : agent.total().entries()) {
    if (entry.name() != tile.resource() || entry.revocable()) continue;
    if (!entry.device().empty()) names.insert(entry.device());
    names.insert(entry.set().items().begin(), entry.set().items().end());
  }
  if (names.empty() || names.size() > kMaxSlotsPerTile) names = {""};
  for (const std::string& name : names) {
    v1::Machines::Slot& slot = *tile.add_slots();
    slot.set_name(name);
    slot.set_allocated(ComputeSlotFraction(agent.allocated(), slot, tile));
    slot.set_offered(ComputeSlotFraction(agent.offered(), slot, tile));
  }
  return tile;
}

void AddAllocationToTile(const api::Allocation& allocation, v1::Machines::Tile& tile) {
  for (v1::Machines::Slot& slot : *tile.mutable_slots()) {
    const double fraction = ComputeSlotFraction(allocation.resources(), slot, tile);
    if (fraction == 0) continue;
    const auto found = std::ranges::find(*slot.mutable_role_fractions(), allocation.role(),
                                         &v1::Machines::RoleFraction::role);
    v1::Machines::RoleFraction& part =
        found == slot.mutable_role_fractions()->end() ? *slot.add_role_fractions() : *found;
    part.set_role(allocation.role());
    part.set_fraction(part.fraction() + fraction);
  }
}

}  // namespace

v1::Machines BuildMachinesView(const ClusterSnapshot& snapshot, const Query& query) {
  v1::Machines view;
  ChooseResource(snapshot, query, view);
  std::vector<RackAgents> racks = CollectMatchingRacks(snapshot, query, view.resource());
  view.set_rack_count(racks.size());
  size_t agent_count = 0;
  for (const RackAgents& rack : racks) agent_count += rack.agents.size();
  size_t remaining_offset =
      query.ComputePageOffset(agent_count, kTilesPerPage, *view.mutable_paging());

  absl::flat_hash_map<absl::string_view, v1::Machines::Tile*> tiles;
  for (auto& [summary, agents] : racks) {
    const size_t skipped_count = std::min(remaining_offset, agents.size());
    const size_t shown_count =
        std::min(agents.size() - skipped_count, kTilesPerPage - tiles.size());
    remaining_offset -= skipped_count;
    if (shown_count == 0 && view.racks_size() >= kMaxRacksInView) continue;
    v1::Machines::Rack& rack = *view.add_racks() = summary;
    if (shown_count > 0) std::ranges::sort(agents, NaturalLess(), &api::Agent::id);
    for (const api::Agent* agent : std::span(agents).subspan(skipped_count, shown_count))
      tiles[agent->id()] = &(*rack.add_tiles() = BuildMachineTile(*agent, view.resource()));
  }
  for (const auto& [key, allocation] : snapshot.objects.allocations) {
    if (const auto tile = tiles.find(allocation.agent_id()); tile != tiles.end())
      AddAllocationToTile(allocation, *tile->second);
  }
  return view;
}

absl::StatusOr<v1::Machine> BuildMachineView(const ClusterSnapshot& snapshot, const Query& query) {
  const std::string id = query.GetParameter("id");
  const auto agent = snapshot.objects.agents.find(id);
  if (agent == snapshot.objects.agents.end())
    return absl::NotFoundError("machine " + QuoteText(id) + " does not exist");
  v1::Machine view;
  *view.mutable_agent() = agent->second;
  for (std::string& condition : frontend::ListAgentConditions(agent->second))
    view.add_conditions(std::move(condition));
  std::vector<const api::Allocation*> allocations;
  for (const auto& [key, allocation] : snapshot.objects.allocations) {
    if (allocation.agent_id() == id) allocations.push_back(&allocation);
  }
  std::ranges::sort(allocations, {}, &api::Allocation::uid);
  for (const auto* allocation :
       query.GetPage(allocations, kAllocationsPerPage, *view.mutable_paging()))
    *view.add_allocations() = *allocation;
  return view;
}

}  // namespace allot::web
