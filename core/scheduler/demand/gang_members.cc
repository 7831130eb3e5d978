#include "allot/core/scheduler/demand/gang_members.h"

#include <algorithm>
#include <span>

namespace allot::core {
namespace {

uint32_t GetGrowthStep(const DemandSpec& spec, uint32_t index) {
  return index < spec.gang || !spec.IsElastic() ? 0 : 1 + ((index - spec.gang) / spec.grow_step);
}

std::vector<GangMember> ListMissingMembersInLowestStep(const ClusterState& state,
                                                       const Demand& demand, Uid gang) {
  const DemandSpec& spec = demand.spec();
  const auto members = state.gangs().GetMembers(gang);
  std::vector<bool> present(members.size() + demand.finished_members().size() + spec.grow_step);
  const auto mark_member_present = [&](uint32_t index) {
    if (index < present.size()) present[index] = true;
  };
  for (const ResourceGrant* member : members) mark_member_present(member->GetGangMember().index);
  std::ranges::for_each(demand.finished_members(), mark_member_present);
  const auto first =
      static_cast<uint32_t>(std::find(present.begin(), present.end(), false) - present.begin());
  const uint32_t step = GetGrowthStep(spec, first);
  const uint32_t end = step == 0 ? first + 1 : spec.gang + (step * spec.grow_step);
  std::vector<GangMember> missing;
  for (uint32_t index = first; index < end && missing.size() < demand.CountMissingUnits();
       ++index) {
    if (!present[index]) missing.push_back({gang, index});
  }
  return missing;
}

}  // namespace

uint32_t GetPartOfMember(const DemandSpec& spec, uint32_t index) {
  uint32_t part = 0;
  for (; part + 1 < spec.parts.size() && index >= spec.parts[part].count; ++part)
    index -= spec.parts[part].count;
  return part;
}

MemberDetails GetMemberDetails(const DemandSpec& spec, uint32_t index) {
  MemberDetails details{.growth_step = GetGrowthStep(spec, index)};
  if (spec.parts.empty()) return details;
  const uint32_t part = GetPartOfMember(spec, index);
  details.part = spec.parts[part].name;
  details.part_index = index;
  for (const PartSpec& earlier_part : std::span(spec.parts).first(part))
    details.part_index -= earlier_part.count;
  return details;
}

Uid GetElasticGang(const Demand& demand) {
  return demand.allocations().empty() ? Uid{} : demand.allocations().back()->GetGangMember().gang;
}

std::vector<GangMember> GetNextJoiningMembers(const ClusterState& state, const Demand& demand) {
  if (demand.CountMissingUnits() == 0) return {};
  if (demand.spec().IsElastic()) {
    const Uid gang = GetElasticGang(demand);
    return state.gangs().Contains(gang) ? ListMissingMembersInLowestStep(state, demand, gang)
                                        : std::vector<GangMember>();
  }
  const std::optional<GangMember> missing_member = demand.missing_members().FindFirstOpenMember();
  return missing_member ? std::vector{*missing_member} : std::vector<GangMember>();
}

NextRequest MakeNextRequest(const ClusterState& state, const Demand& demand,
                            const std::vector<GangMember>& joining) {
  const DemandSpec& spec = demand.spec();
  if (joining.empty()) return {.size = spec.gang};
  const auto [gang, index] = joining.front();
  NextRequest next_request{.kind = GetGrowthStep(spec, index) > 0 ? NextRequest::Kind::kGrowth
                                                                  : NextRequest::Kind::kReplacement,
                           .size = static_cast<uint32_t>(joining.size()),
                           .part = GetPartOfMember(spec, index)};
  if (spec.within.empty() && spec.prefer_within.empty()) return next_request;
  if (const auto members = state.gangs().GetMembers(gang); !members.empty()) {
    next_request.gang_location =
        std::ranges::min(members, {}, &ResourceGrant::GetGangMember)->agent->topology_path;
  }
  return next_request;
}

ResourceQuantities ComputeFullGangResources(const Demand& demand) {
  const GangRequest& request = demand.request();
  const uint32_t additional_units =
      demand.spec().count - std::min(demand.spec().count, request.size);
  ResourceQuantities total = request.total;
  for (const auto& [name, amount] : request.parts.back().unit.total)
    total[name].amount += MultiplySaturating(amount, additional_units);
  return total;
}

}  // namespace allot::core
