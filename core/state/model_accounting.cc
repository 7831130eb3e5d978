#include "allot/core/state/model_accounting.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"

#include "allot/core/base/text.h"
#include "allot/core/state/grant_accounting.h"

namespace allot::core {
namespace {

void UpdateModelTotals(ClusterState& state, const Agent& agent, int sign) {
  agent.resources.ForEachEntry([&](const AgentResourceEntry& entry) {
    if (!entry.model) return;
    AddToClusterTotal(state, *entry.kind_info, *entry.model, entry.total.GetAmount() * sign,
                      /*is_conversion=*/false);
    Scalar& largest = state.resource_names()[*entry.model].max_per_agent;
    largest = std::max(largest, agent.capacity.Get(entry.kind_info->name()).amount);
  });
}

}  // namespace

std::vector<std::string> GetModelNames(const Options& options, const AgentProfile& agent) {
  std::vector<std::string> names;
  for (const auto& [resource, attribute] : options.count_by) {
    const std::string* model = FindAttribute(agent, attribute);
    if (model == nullptr || model->empty()) continue;
    std::string name = absl::StrCat(resource, "/", *model);
    if (ValidateName("model", name).ok()) names.push_back(std::move(name));
  }
  return names;
}

bool HasDifferentModels(const ClusterState& state, const Agent& agent,
                        const AgentProfile& profile) {
  return !std::ranges::equal(agent.resources.models(), GetModelNames(state.options(), profile), {},
                             [&](const AgentResources::Model& model) -> auto& {
                               return state.resource_names()[model.name.id()].text;
                             });
}

void UpdateAgentModels(ClusterState& state, Agent& agent) {
  std::vector<AgentResources::Model> models;
  for (const std::string& text : GetModelNames(state.options(), *agent.profile)) {
    NameRef name(state.resource_names(), text);
    const NameId resource = *state.resource_names()[name.id()].base_resource;
    models.push_back({resource, std::move(name)});
  }
  for (Allocation& allocation : agent.allocations) {
    state.NotifyObservers(&ClusterStateObserver::OnAllocationChanging, allocation);
    UpdateGrantUsage(state, allocation, ToResourceSlices(state, agent, allocation.resources), -1);
  }
  UpdateModelTotals(state, agent, -1);
  // The previous names must stay interned until the observers have dropped their references.
  const std::vector<AgentResources::Model> previous_models =
      agent.resources.SetModels(std::move(models));
  UpdateModelTotals(state, agent, 1);
  for (Allocation& allocation : agent.allocations) {
    UpdateGrantUsage(state, allocation, ToResourceSlices(state, agent, allocation.resources), 1);
    state.NotifyObservers(&ClusterStateObserver::OnAllocationChanged, allocation);
  }
}

void AddToClusterTotal(ClusterState& state, const InternedResourceKind& kind_info, NameId name,
                       Scalar amount, bool is_conversion) {
  if (!kind_info.counted) return;
  // Update the total first: that requests a sweep for roles blocked by capacity withheld for
  // guarantees, and the reservation could remove that condition by satisfying a guarantee.
  if (!is_conversion) state.role_tree().AddToTotal(name, kind_info.revocable, amount);
  if (kind_info.reserved_for != nullptr && !kind_info.revocable)
    state.role_tree().quota().AddReservedAmount(*kind_info.reserved_for, name, amount);
}

}  // namespace allot::core
