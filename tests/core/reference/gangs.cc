#include <algorithm>

#include "re2/re2.h"

#include "allot/tests/core/reference/model.h"

namespace allot::reference {
namespace {

bool EvaluateAttributeTest(const AttributeTest& test, const Labels& attributes) {
  using enum AttributeTest::Op;
  const auto found = attributes.find(test.attribute);
  bool matches = found != attributes.end();
  if (test.op == kEquals || test.op == kNotEquals) matches = matches && found->second == test.value;
  if (test.op == kMatches || test.op == kNotMatches) {
    static std::map<std::string, RE2> compiled;
    matches = matches && RE2::FullMatch(found->second,
                                        compiled.try_emplace(test.value, test.value).first->second);
  }
  return matches != (test.op == kAbsent || test.op == kNotEquals || test.op == kNotMatches);
}

// Backtracking search that tries every eligible agent for each unit of a gang.
class ExhaustivePlacer {
 public:
  ExhaustivePlacer(const ModelState& state, const Demand& demand, const PendingRequest& request,
                   const FreeByAgent& free, const Limits& headroom)
      : state_(state),
        demand_(demand),
        request_(request),
        free_(free.begin(), free.end()),
        headroom_(headroom) {}

  bool CanPlaceGang() {
    return PlaceUnits(0, 0, {},
                      request_.anchor_agent ? std::optional(GetAgentDomain(*request_.anchor_agent))
                                            : std::nullopt);
  }

 private:
  std::string GetAgentDomain(const AgentId& agent) const {
    return GetDomainKey(state_, demand_.spec.within, agent);
  }

  // Places the units from index `unit` onward. Units of the same part take agents in index order,
  // starting at `first_agent_index`, to skip symmetric placements.
  bool PlaceUnits(size_t unit, size_t first_agent_index, const Quantities& taken,
                  const std::optional<std::string>& domain) {
    if (std::ranges::any_of(
            taken, [&](const auto& entry) { return entry.second > headroom_.Get(entry.first); }))
      return false;
    if (unit == request_.parts.size()) return true;
    const uint32_t part = request_.parts[unit];
    if (demand_.spec.one_per_agent && unit > 0) ++first_agent_index;
    for (size_t agent_index = unit > 0 && request_.parts[unit - 1] == part ? first_agent_index : 0;
         agent_index < free_.size(); ++agent_index) {
      auto& [agent, remaining] = free_[agent_index];
      if (!IsAgentEligible(state_, demand_, part, agent) ||
          (domain && GetAgentDomain(agent) != *domain))
        continue;
      const std::optional<Resources> selected =
          SelectWholeUnit(state_, demand_.spec, part, remaining, /*prefer_revocable=*/true);
      if (!selected) continue;
      Quantities new_taken = taken;
      new_taken += SumPooledResources(state_, agent, *selected);
      const Resources previous_remaining =
          std::exchange(remaining, remaining.Difference(*selected));
      if (PlaceUnits(unit + 1, agent_index, new_taken, GetAgentDomain(agent))) return true;
      remaining = previous_remaining;
    }
    return false;
  }

  const ModelState& state_;
  const Demand& demand_;
  const PendingRequest& request_;
  std::vector<std::pair<AgentId, Resources>> free_;
  const Limits& headroom_;
};

// Returns the part of the gang member with the given `index`.
uint32_t GetMemberPart(const DemandSpec& spec, uint32_t index) {
  std::vector<uint32_t> parts;
  for (uint32_t part = 0; part < spec.parts.size(); ++part)
    parts.insert(parts.end(), spec.parts[part].count, part);
  return parts.empty() ? 0 : parts[std::min<size_t>(index, parts.size() - 1)];
}

// The agents of a gang's members, by index.
using Members = std::map<uint32_t, AgentId>;

// Returns a request for the missing member with the lowest index, plus the other missing members of
// its growth step.
PendingRequest BuildMemberRequest(const DemandSpec& spec, const Members& members,
                                  uint32_t remaining_count) {
  uint32_t index = 0;
  while (members.contains(index)) ++index;
  PendingRequest request{.parts = {GetMemberPart(spec, index)},
                         .count = 1,
                         .is_replacement = index < spec.gang,
                         .is_growth = index >= spec.gang,
                         .anchor_agent = members.begin()->second};
  while (request.is_growth && (++index - spec.gang) % spec.grow_step != 0) {
    if (!members.contains(index) && request.size() < remaining_count)
      request.parts.push_back(request.parts[0]);
  }
  return request;
}

// A copy of the cluster with no grants, in which one gang of a single demand is waiting.
class EmptyCluster {
 public:
  explicit EmptyCluster(const ModelState& state)
      : state_(state),
        empty_{.options = state.options,
               .now = state.now,
               .agents = state.agents,
               .frameworks = state.frameworks,
               .configs = state.configs} {
    for (auto& [id, agent] : empty_.agents) agent.scheduled_drain.reset();
  }

  // The result is valid until the next call.
  const ModelState& BuildStateForDemand(const Demand& demand) {
    empty_.demands.resize(1);
    Demand& waiting = empty_.demands.front() = demand;
    waiting.request_override.emplace(ComputePendingRequest(state_, demand)).count = 1;
    waiting.revokes_lent_quota = true;
    waiting.max_revoking_gangs = 1;
    return empty_;
  }

 private:
  const ModelState& state_;
  ModelState empty_;
};

PendingRequest BuildGangRequest(const DemandSpec& spec, uint32_t count) {
  PendingRequest request{.count = count};
  for (uint32_t index = 0; index < spec.gang; ++index)
    request.parts.push_back(GetMemberPart(spec, index));
  return request;
}

// Returns a request for replacement members if any are missing, and otherwise for whole gangs.
PendingRequest BuildReplacementOrGangRequest(const DemandSpec& spec,
                                             const std::map<Uid, Members>& present,
                                             const std::set<Uid>& reclaimed,
                                             uint32_t remaining_count) {
  uint32_t missing = 0;
  PendingRequest request;
  for (const auto& [gang, members] : present) {
    const auto missing_in_gang = static_cast<uint32_t>(spec.gang - members.size());
    missing += missing_in_gang;
    if (missing_in_gang == 0 || remaining_count == 0 || reclaimed.contains(gang)) continue;
    const uint32_t previous_count = request.count;
    if (!request.is_replacement) request = BuildMemberRequest(spec, members, remaining_count);
    request.count = std::min(previous_count + missing_in_gang, remaining_count);
  }
  if (request.is_replacement) {
    if (!spec.parts.empty() || !spec.within.empty() || !spec.prefer_within.empty())
      request.count = 1;
    return request;
  }
  const uint32_t gang_count = (remaining_count - std::min(remaining_count, missing)) / spec.gang;
  return BuildGangRequest(spec, spec.IsElastic() ? std::min(gang_count, 1U) : gang_count);
}

PendingRequest ComputeStandingRequest(const ModelState& state, const Demand& demand) {
  const DemandSpec& spec = demand.spec;
  uint32_t remaining_count = spec.count;
  std::map<Uid, Members> present;
  std::set<Uid> reclaimed;
  bool has_offer = false;
  for (const Grant& unit : state.grants) {
    if (unit.framework_role.framework != demand.framework || unit.demand != demand.id) continue;
    remaining_count -= std::min(remaining_count, 1U);
    has_offer = has_offer || !unit.allocated;
    if (unit.gang != Uid{}) present[unit.gang][unit.index] = unit.agent;
    if (unit.is_notice_irrevocable ||
        (unit.notice && unit.notice->cause == Notice::Cause::kGuarantee)) {
      reclaimed.insert(unit.gang);
    }
  }
  if (spec.IsElastic() && !present.empty()) {
    if (remaining_count == 0 || has_offer || !reclaimed.empty()) return {};
    return BuildMemberRequest(spec, present.begin()->second, remaining_count);
  }
  return BuildReplacementOrGangRequest(spec, present, reclaimed, remaining_count);
}

}  // namespace

PendingRequest ComputePendingRequest(const ModelState& state, const Demand& demand) {
  if (demand.request_override) return *demand.request_override;
  if (demand.spec.once) {
    return BuildGangRequest(demand.spec,
                            static_cast<uint32_t>(ListStartableRuns(state, demand).size()));
  }
  return ComputeStandingRequest(state, demand);
}

bool TrackUnreplacedMembers(ModelState& state) {
  bool is_ambiguous = false;
  for (Demand& demand : state.demands) {
    if (demand.spec.once || demand.spec.IsElastic() || demand.spec.gang == 1) continue;
    std::set<Uid> gangs;
    int64_t unit_count = 0;
    for (const Grant& unit : state.grants) {
      if (unit.framework_role.framework != demand.framework || unit.demand != demand.id) continue;
      gangs.insert(unit.gang);
      ++unit_count;
    }
    const int64_t missing_count = (std::ssize(gangs) * demand.spec.gang) - unit_count;
    const int64_t lacking_count = demand.spec.count - unit_count;
    demand.had_unreplaced_members =
        missing_count > lacking_count || (demand.had_unreplaced_members && missing_count > 0);
    is_ambiguous |= demand.had_unreplaced_members && missing_count > 1 && lacking_count > 0;
  }
  return is_ambiguous;
}

bool IsConstraintSatisfied(const Agent& agent, const Constraints& constraints) {
  return constraints.empty() || std::ranges::any_of(constraints, [&](const auto& group) {
           return std::ranges::all_of(group, [&](const AttributeTest& test) {
             return EvaluateAttributeTest(test, agent.attributes);
           });
         });
}

std::optional<Time> ComputeUnitEndTime(const ModelState& state, const Demand& demand) {
  Duration requested_duration = demand.spec.duration;
  Duration max_duration = Duration::max();
  for (std::optional<RolePath> role = demand.spec.role; role; role = role->GetParent()) {
    const RoleConfig config =
        state.configs.contains(*role) ? state.configs.at(*role) : RoleConfig();
    if (requested_duration == Duration()) requested_duration = config.default_duration;
    if (config.max_duration > Duration())
      max_duration = std::min(max_duration, config.max_duration);
  }
  const Duration duration =
      requested_duration == Duration() ? max_duration : std::min(requested_duration, max_duration);
  return duration == Duration::max() || !demand.spec.auto_accept
             ? std::nullopt
             : std::optional(state.now + duration);
}

bool IsAgentEligible(const ModelState& state, const Demand& demand, uint32_t part,
                     const AgentId& agent) {
  const Agent& machine = state.agents.at(agent);
  if (!demand.spec.parts.empty() &&
      !IsConstraintSatisfied(machine, demand.spec.parts[part].constraints))
    return false;
  for (const Resource& entry : GetUnitResources(demand.spec, part)) {
    const std::string& name = entry.kind.name();
    const std::string resource = GetBaseResourceName(state.options, name);
    if (resource != name &&
        !IsConstraintSatisfied(machine,
                               {{{state.options.count_by.at(resource), AttributeTest::Op::kEquals,
                                  name.substr(resource.size() + 1)}}})) {
      return false;
    }
  }
  if (machine.scheduled_drain &&
      ComputeUnitEndTime(state, demand).value_or(Time::max()) > *machine.scheduled_drain)
    return false;
  return machine.IsInService(state.now) &&
         IsConstraintSatisfied(machine, demand.spec.constraints) &&
         IsConstraintSatisfied(machine, state.frameworks.at(demand.framework).spec.constraints) &&
         (demand.spec.agent.empty() || demand.spec.agent == agent);
}

std::string GetDomainKey(const ModelState& state, const std::string& level, const AgentId& agent) {
  if (level.empty()) return "";
  const Labels& attributes = state.agents.at(agent).attributes;
  std::string path;
  for (const std::string& attribute : state.options.topology) {
    if (!attributes.contains(attribute)) break;
    path += "/" + attributes.at(attribute);
    if (attribute == level) return path;
  }
  return agent.str();
}

FreeByAgent ComputeFreeByAgent(const ModelState& state) {
  FreeByAgent free;
  for (const auto& [id, agent] : state.agents) free[id] = ComputeFreeResources(state, id);
  return free;
}

Limits ComputeDemandHeadroom(const ModelState& state, const Demand& demand) {
  const Quantities required =
      ComputeRequiredQuota(state, demand.spec, ComputePendingRequest(state, demand).parts);
  Limits headroom;
  const auto add_headroom = [&](const std::string& name) {
    if (headroom.Get(name) == Scalar::Unbounded() &&
        required.Get(GetBaseResourceName(state.options, name)).is_positive())
      headroom.Set(name, ComputeQuotaHeadroom(state, demand.spec.role, name).headroom);
  };
  for (const auto& [name, amount] : required) add_headroom(name);
  for (const auto& [role, config] : state.configs) {
    for (const auto& [name, amount] : config.guarantee) add_headroom(name);
    for (const auto& [name, bound] : config.limit) add_headroom(name);
  }
  return headroom;
}

bool CanFit(const ModelState& state, const Demand& demand, const PendingRequest& request,
            const FreeByAgent& free, const Limits& headroom) {
  return ExhaustivePlacer(state, demand, request, free, headroom).CanPlaceGang();
}

void UpdateFeasibility(ModelState& state) {
  if (state.demands.empty()) return;
  EmptyCluster cluster(state);
  for (Demand& demand : state.demands) {
    const PendingRequest request = ComputePendingRequest(state, demand);
    demand.feasible = false;
    if (request.count > 0) {
      const ModelState& empty = cluster.BuildStateForDemand(demand);
      demand.feasible = CanFit(empty, demand, request, ComputeFreeByAgent(empty),
                               ComputeDemandHeadroom(empty, demand));
    }
    demand.revokes_lent_quota = demand.feasible && !IsSuppressed(state, demand);
  }
}

}  // namespace allot::reference
