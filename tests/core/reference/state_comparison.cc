#include "allot/tests/core/reference/state_comparison.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "allot/tests/core/harness/audited_allocator.h"
#include "allot/tests/core/harness/literals.h"

namespace allot::reference {
namespace {

void RequireEqualText(const std::string& description, const std::string& expected,
                      const std::string& actual) {
  if (expected == actual) return;
  throw std::runtime_error(
      absl::StrCat(description, "\nmodel:\n", expected, "\nallocator:\n", actual));
}

bool AreEquivalent(const Grant& left, const Grant& right) {
  return left.allocated == right.allocated && left.resources == right.resources &&
         left.agent == right.agent && left.framework_role == right.framework_role &&
         left.demand == right.demand;
}

void RequireSameGrants(const ModelState& model, const Allocator& allocator) {
  std::vector<Grant> grants;
  for (const AllocationView& allocation : testing::ListAllAllocations(allocator))
    grants.push_back(ToGrant(allocation));
  for (const OfferView& offer : testing::ListAllOffers(allocator)) grants.push_back(ToGrant(offer));
  if (std::ranges::is_permutation(model.grants, grants, AreEquivalent)) return;
  std::multiset<std::string> expected;
  for (const Grant& grant : model.grants) expected.insert(FormatGrant(grant));
  std::multiset<std::string> actual;
  for (const Grant& grant : grants) actual.insert(FormatGrant(grant));
  RequireEqualText("the grants", absl::StrJoin(expected, "\n"), absl::StrJoin(actual, "\n"));
}

void RequireSameRuns(const Demand& demand, const Allocator& allocator) {
  const auto format_result = [](std::optional<bool> succeeded) {
    if (!succeeded) return "unfinished";
    return *succeeded ? "succeeded" : "failed";
  };
  std::string expected = format_result(HasSucceeded(demand));
  for (const auto& [index, run] : demand.runs) {
    if (!run.succeeded || run.tries_ended == 0) continue;
    absl::StrAppend(&expected, " ", index, " ", format_result(run.succeeded), " at try ",
                    run.tries_ended);
  }
  const DemandView view = testing::RequireOk(allocator.GetDemand(demand.framework, demand.id));
  std::string actual =
      format_result(view.progress->finished ? std::optional(view.state == DemandState::kSucceeded)
                                            : std::nullopt);
  for (const Run& run : testing::ListAllRuns(allocator, demand.framework, demand.id)) {
    if (run.state > Run::State::kRunning) {
      absl::StrAppend(&actual, " ", run.index, " ",
                      format_result(run.state == Run::State::kSucceeded), " at try ", run.tries);
    }
  }
  RequireEqualText("the runs of " + FormatDemandName(demand), expected, actual);
}

std::string FormatRanking(const auto& ranking) {
  return absl::StrJoin(ranking, " ", [](std::string* out, const auto& framework_role) {
    absl::StrAppend(out, framework_role.framework.str(), "@", framework_role.role.str());
  });
}

}  // namespace

Grant ToGrant(const OfferView& offer) {
  return {.framework_role = {offer.role, offer.framework},
          .agent = offer.agent->id,
          .resources = offer.resources,
          .demand = offer.demand,
          .id = offer.id.ToString(),
          .gang = offer.member.gang,
          .index = offer.member.index,
          .growth_step = offer.member_details.growth_step,
          .run = offer.run};
}

Grant ToGrant(const AllocationView& allocation) {
  return {.framework_role = {allocation.role, allocation.framework},
          .agent = allocation.agent->id,
          .resources = allocation.resources,
          .demand = allocation.demand,
          .allocated = true,
          .id = allocation.id.str(),
          .gang = allocation.member.gang,
          .index = allocation.member.index,
          .growth_step = allocation.member_details.growth_step,
          .run = allocation.run};
}

std::string FormatGrant(const Grant& grant) {
  return absl::StrCat(grant.agent.str(), grant.allocated ? " allocated to " : " offered to ",
                      grant.framework_role.framework.str(), "@", grant.framework_role.role.str(),
                      " ", grant.demand.str(), " ", ToString(grant.resources));
}

std::string FormatDemandName(const Demand& demand) {
  return absl::StrCat(demand.framework.str(), "/", demand.id.str());
}

namespace {

std::string FormatModelTime(std::optional<Time> time) {
  return time ? absl::StrCat(" at ", time->time_since_epoch() / std::chrono::seconds(1)) : "";
}

std::string FormatRoleAmounts(const std::map<RolePath, Scalar>& amounts) {
  return absl::StrJoin(amounts, "\n", [](std::string* out, const auto& entry) {
    absl::StrAppend(out, entry.first.str(), " ", entry.second.ToString());
  });
}

std::string FormatDemand(const ModelState& state, const Demand& demand) {
  const DemandSpec& spec = demand.spec;
  const PendingRequest request = ComputePendingRequest(state, demand);
  std::string text = absl::StrCat("demand ", FormatDemandName(demand), " in ", spec.role.str(),
                                  " requests ", request.count, " x");
  for (const uint32_t part : request.parts)
    absl::StrAppend(&text, " ", ToString(GetUnitResources(spec, part)));
  absl::StrAppend(&text, request.is_growth ? " to grow" : "", spec.within.empty() ? "" : " within ",
                  spec.within, spec.constraints.empty() ? "" : " constrained",
                  spec.agent.empty() ? "" : " on ", spec.agent.str(),
                  spec.revocable ? " revocable" : "", spec.one_per_agent ? " one_per_agent" : "",
                  demand.feasible ? " feasible" : "",
                  IsSuppressed(state, demand) ? " suppressed" : "");
  if (demand.held_assignments) text += " held on";
  for (const auto& [agent, part] : demand.held_assignments.value_or(std::vector<AgentAssignment>()))
    absl::StrAppend(&text, " ", agent.str(), "/", part);
  absl::StrAppend(&text, " ", absl::StrJoin(demand.claimed_names, ","),
                  FormatModelTime(demand.planned_start), "\n");
  return text;
}

}  // namespace

std::string FormatState(const ModelState& state) {
  std::string text = absl::StrCat("policy ", state.options.policy,
                                  FormatModelTime(std::optional(state.now)), "\n");
  for (const auto& [role, config] : state.configs) {
    absl::StrAppend(&text, "role ", role.str(), config.lend ? " lends " : " has ",
                    ToString(config.guarantee), " limit ", ToString(config.limit), "\n");
  }
  for (const auto& [id, agent] : state.agents) {
    absl::StrAppend(&text, "agent ", id.str(), " ", ToString(agent.total), " ",
                    absl::StrJoin(agent.attributes, ",", absl::PairFormatter("=")),
                    agent.drained ? " drained" : "", agent.active ? "" : " inactive", "\n");
  }
  for (const Grant& grant : state.grants) {
    absl::StrAppend(&text, reference::FormatGrant(grant), " ", grant.id, " gang ",
                    static_cast<uint64_t>(grant.gang), "/", grant.index, FormatModelTime(grant.end),
                    grant.claimed_resource_names.empty() ? "" : " claimed",
                    grant.notice ? " notice" : "",
                    grant.notice && grant.notice->deadline <= state.now ? " overdue" : "", "\n");
  }
  for (const Demand& demand : state.demands) {
    text += FormatDemand(state, demand);
  }
  return text;
}

void RequireSameState(const ModelState& model, Allocator& allocator) {
  RequireSameGrants(model, allocator);
  for (const Demand& demand : model.demands) {
    if (demand.spec.once) RequireSameRuns(demand, allocator);
  }
  for (const auto& [id, agent] : model.agents) {
    const AgentView view = testing::RequireOk(allocator.GetAgent(id));
    const Resources free = ComputeFreeResources(model, id);
    if (agent.total == view.total && free == view.free) continue;
    RequireEqualText("the total of " + id.str(), ToString(agent.total), ToString(view.total));
    RequireEqualText("the free resources of " + id.str(), ToString(free), ToString(view.free));
  }
  std::map<RolePath, Scalar> expected;
  for (const RolePath& role : ListExistingRoles(model))
    expected[role] = ComputeConsumedQuota(model, role, "cpus");
  std::map<RolePath, Scalar> actual;
  for (const RoleView& role : testing::ListAllRoles(allocator))
    actual[role.role] = role.consumed.Get("cpus");
  if (expected != actual)
    RequireEqualText("the CPUs consumed", FormatRoleAmounts(expected), FormatRoleAmounts(actual));
  RequireEqualText("the ranking", FormatRanking(ComputeRanking(model)),
                   FormatRanking(allocator.ListRankedFrameworkRoles()));
}

bool RequireSamePredictions(const ModelState& model, const Allocator& allocator) {
  bool is_any_grant_predicted = false;
  for (const auto& [id, framework] : model.frameworks) {
    const Explanation explanation = testing::RequireOk(allocator.Explain({.framework = id}));
    is_any_grant_predicted = is_any_grant_predicted || explanation.would_be_offered;
    for (const RolePath& role : framework.spec.roles) {
      const bool is_predicted = std::ranges::any_of(
          explanation.findings,
          [&](const Finding& finding) { return finding.role == role && finding.would_be_offered; });
      RequireEqualText(
          absl::StrCat("an offer to ", id.str(), "@", role.str(), ": ", explanation.summary),
          CanGrant(model, {role, id}) ? "yes" : "no", is_predicted ? "yes" : "no");
    }
  }
  return is_any_grant_predicted;
}

}  // namespace allot::reference
