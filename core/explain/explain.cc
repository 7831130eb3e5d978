#include <algorithm>
#include <ranges>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "allot/core/allocator.h"
#include "allot/core/api/allocator_impl.h"
#include "allot/core/api/lookup.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/explain/blocking_holds.h"
#include "allot/core/explain/filter_diagnosis.h"
#include "allot/core/explain/gates.h"

namespace allot::core {
namespace {

constexpr size_t kMaxFindings = 50;
constexpr size_t kMaxChecksPerRequest = 100'000;  // At least one finding is always computed.
constexpr size_t kMaxHolders = 5;
constexpr size_t kMaxSummaryClauses = 3;

// An open framework role, or a demand.
struct ExplainTarget {
  const FrameworkRole* framework_role = nullptr;
  const Demand* demand = nullptr;
};

// Returns the roles with the largest share of any of `names`, or of any resource if `names` is
// empty.
std::vector<Holder> FindTopHolders(const ClusterState& state, const std::vector<NameId>& names) {
  const auto is_relevant = [&](const SubtreeUsage& usage) {
    return names.empty() || std::ranges::find(names, usage.name) != names.end();
  };
  std::vector<std::pair<double, const Role*>> roles_by_share;
  for (const auto& [path, role] : state.role_tree().roles()) {
    if (role->own_group == nullptr) continue;
    double max_share = 0;
    for (const SubtreeUsage& usage : role->own_group->usage) {
      const Scalar total =
          std::max(state.resource_names()[usage.name].GetTotal(), usage.GetTotal());
      if (is_relevant(usage))
        max_share = std::max(max_share, usage.GetTotal().ToDouble() / total.ToDouble());
    }
    if (max_share > 0) roles_by_share.emplace_back(max_share, role.get());
  }
  std::ranges::stable_sort(roles_by_share, std::greater(),
                           [](const auto& entry) { return entry.first; });
  std::vector<Holder> holders;
  for (const auto& [max_share, role] :
       std::span(roles_by_share).first(std::min(roles_by_share.size(), kMaxHolders))) {
    Holder& holder = holders.emplace_back(role->path);
    for (const SubtreeUsage& usage : role->own_group->usage) {
      if (is_relevant(usage))
        holder.held.Set(state.resource_names()[usage.name].text, usage.GetTotal());
    }
  }
  return holders;
}

// `predicate` starts with a plural verb. Converts that verb to the singular if `agent_count` is 1.
std::string ConjugatePredicate(size_t agent_count, std::string predicate) {
  if (agent_count != 1) return predicate;
  const std::string verb = predicate.substr(0, predicate.find(' '));
  std::string singular = verb + (verb == "do" || verb.ends_with('s') ? "es" : "s");
  if (verb == "are") singular = "is";
  if (verb == "have") singular = "has";
  return predicate.replace(0, verb.size(), singular);
}

std::string FormatAgentCount(size_t count, size_t total_count) {
  if (count != total_count)
    return absl::StrCat(FormatWithCommas(count), " of ", FormatCount(total_count, "agent"));
  if (total_count == 1) return "the agent";
  return total_count == 2 ? "both agents" : "all " + FormatCount(total_count, "agent");
}

// Such as "1,480 of 1,523 agents fail `model = A10`; the other 43 are blocked by ...".
std::string DescribeFailures(const Finding& finding) {
  std::vector<std::string> clauses;
  size_t remaining_count = finding.agent_count - finding.passing_agent_count;
  for (const FailedCheck& failed : finding.failures) {
    if (clauses.size() == kMaxSummaryClauses) break;
    std::string count_text = FormatWithCommas(failed.agent_count);
    if (clauses.empty()) {
      count_text = FormatAgentCount(failed.agent_count, finding.agent_count);
    } else if (failed.agent_count == remaining_count && finding.passing_agent_count == 0) {
      count_text = absl::StrCat("the other ", remaining_count == 1 ? "one" : count_text);
    }
    clauses.push_back(absl::StrCat(count_text, " ", failed.detail));
    remaining_count -= failed.agent_count;
  }
  if (remaining_count > 0) {
    clauses.push_back(remaining_count == 1
                          ? "1 fails for another reason"
                          : FormatWithCommas(remaining_count) + " fail for other reasons");
  }
  return absl::StrJoin(clauses, "; ");
}

// `failure_limits[i]` is the limit, if any, that `finding.failures[i]` reports.
std::string SummarizeFinding(const ClusterState& state, const Finding& finding,
                             const ExplainTarget& target,
                             std::span<const QuotaLimit> blocking_limits,
                             std::span<const std::optional<QuotaLimit>> failure_limits) {
  const std::string target_name = absl::StrCat(
      target.demand == nullptr ? "" : absl::StrCat("Demand `", finding.demand.str(), "` of "), "`",
      finding.framework.str(), "` in `", finding.role.str(), "`");
  const auto usage_gate = std::ranges::find(finding.gates, "usage", &Gate::name);
  if (finding.would_be_offered) {
    return absl::StrCat(
        target_name,
        " would be offered resources, unless higher-ranked frameworks take them first: ",
        FormatAgentCount(finding.passing_agent_count, finding.agent_count), " ",
        ConjugatePredicate(finding.passing_agent_count, "pass every check"),
        usage_gate != finding.gates.end() ? "; " + usage_gate->detail : "", ".");
  }
  std::vector<std::string> causes;
  for (const Gate& gate : finding.gates) {
    if (gate.blocks) causes.push_back(gate.detail);
  }
  // For the "infeasible" and "part" gates, the per-agent failures are reported too.
  const bool is_blocked =
      finding.passing_agent_count > 0 || std::ranges::any_of(finding.gates, [](const Gate& gate) {
        return gate.blocks && gate.name != "infeasible" && gate.name != "part";
      });
  // Limits are listed before the per-agent failures, since free agent capacity cannot resolve a
  // limit.
  for (const QuotaLimit& limit : blocking_limits) {
    const bool is_in_failures =
        std::ranges::count(failure_limits | std::views::take(kMaxSummaryClauses), limit) > 0;
    if (!limit.role->IsRoot() && (is_blocked || !is_in_failures))
      causes.push_back(MakeQuotaGate(state, limit).detail);
  }
  if (!is_blocked)
    causes.push_back(finding.agent_count == 0 ? "there are no agents" : DescribeFailures(finding));
  const auto is_hold_failure = [](const FailedCheck& failed) { return failed.check == "hold"; };
  const auto hold_gate = std::ranges::find(finding.gates, "held_for_others", &Gate::name);
  if (hold_gate != finding.gates.end() &&
      (is_blocked || std::ranges::none_of(finding.failures | std::views::take(kMaxSummaryClauses),
                                          is_hold_failure))) {
    causes.push_back(hold_gate->detail);
  }
  const auto planned_start_gate = std::ranges::find(finding.gates, "planned_start", &Gate::name);
  if (planned_start_gate != finding.gates.end()) causes.push_back(planned_start_gate->detail);
  if (usage_gate != finding.gates.end()) causes.push_back(usage_gate->detail);
  const size_t unanswered_count = target.framework_role->framework.offers.size();
  if (unanswered_count > 0 && std::ranges::count(finding.gates, "offer_cap", &Gate::name) == 0) {
    causes.push_back("the framework has " + FormatCount(unanswered_count, "unanswered offer"));
  }
  return absl::StrCat(target_name,
                      " cannot be granted resources now: ", absl::StrJoin(causes, "; "), ".");
}

Finding BuildFinding(AllocatorImpl& impl, const ExplainTarget& target, const Agent* only_agent) {
  const auto [framework_role, demand] = target;
  const std::vector<QuotaLimit> blocking_limits =
      ListBlockingLimits(impl.state, *framework_role, demand);
  FilterDiagnosis diagnosis;
  if (demand != nullptr) {
    diagnosis = DiagnoseDemand(impl, *demand, only_agent);
  } else if (only_agent != nullptr || !framework_role->framework.spec.on_demand) {
    diagnosis = DiagnoseOffers(impl, *framework_role, only_agent);
  }
  for (FailedCheck& failed : diagnosis.failures)
    failed.detail = ConjugatePredicate(failed.agent_count, failed.detail);
  Finding finding{.framework = framework_role->framework.id,
                  .role = framework_role->role->path,
                  .demand = demand != nullptr ? demand->id : DemandId(),
                  .gates = CollectGates(impl, *framework_role, demand, blocking_limits),
                  .agent_count = diagnosis.agent_count,
                  .passing_agent_count = diagnosis.passing_count,
                  .failures = std::move(diagnosis.failures),
                  .declines = {framework_role->decline_reasons.rbegin(),
                               framework_role->decline_reasons.rend()}};
  if (diagnosis.gate) finding.gates.push_back(*diagnosis.gate);
  if (demand != nullptr && only_agent == nullptr &&
      (diagnosis.passing_count == 0 || diagnosis.gate)) {
    if (std::optional<Gate> gate =
            DescribeBlockingHolds(impl.state, impl.demand_scheduler, *demand))
      finding.gates.push_back(*std::move(gate));
  }
  if (diagnosis.insufficient_names)
    finding.holders = FindTopHolders(impl.state, *diagnosis.insufficient_names);
  finding.would_be_offered =
      diagnosis.passing_count > 0 && std::ranges::none_of(finding.gates, &Gate::blocks);
  finding.summary =
      SummarizeFinding(impl.state, finding, target, blocking_limits, diagnosis.failure_limits);
  return finding;
}

// Adds the waiting demands of `framework_role`, or all its demands if none is waiting, or the
// framework role itself if it has no demands.
void AddTargets(const DemandRegistry& registry, const FrameworkRole& framework_role,
                std::vector<ExplainTarget>& targets) {
  std::vector<const Demand*> demands;
  for (const Demand& demand : registry.GetFrameworkDemands(framework_role.framework)) {
    if (demand.framework_role() == &framework_role) demands.push_back(&demand);
  }
  if (std::ranges::any_of(demands, &Demand::waiting_unit_count)) {
    std::erase_if(demands, [](const Demand* demand) { return demand->waiting_unit_count() == 0; });
    std::ranges::sort(demands, {}, [](const Demand* demand) { return demand->queue_entry->order; });
  }
  for (const Demand* demand : demands) targets.push_back({&framework_role, demand});
  if (demands.empty()) targets.push_back({&framework_role});
}

void AddSubtreeTargets(const DemandRegistry& registry, const Node& node,
                       std::vector<ExplainTarget>& targets) {
  if (node.kind == Node::Kind::kLeaf)
    AddTargets(registry, static_cast<const FrameworkRole&>(node), targets);
  node.ForEachChild([&](const Node& child) { AddSubtreeTargets(registry, child, targets); });
}

absl::StatusOr<std::vector<ExplainTarget>> ResolveTargets(const AllocatorImpl& impl,
                                                          const ExplainRequest& request) {
  const ClusterState& state = impl.state;
  const DemandRegistry& registry = impl.demand_scheduler.registry();
  std::vector<ExplainTarget> targets;
  if (request.framework.empty()) {
    if (!request.role || !request.demand.empty()) {
      return absl::InvalidArgumentError(
          request.demand.empty()
              ? "the request must set `role` or `framework`"
              : "`demand` " + QuoteText(request.demand.str()) +
                    " requires `framework`; specify the framework that owns the demand");
    }
    if (const Role* role = state.role_tree().Find(*request.role))
      AddSubtreeTargets(registry, *role, targets);
    return targets;
  }
  ALLOT_ASSIGN_OR_RETURN(const Framework* framework, RequireFramework(state, request.framework));
  if (!request.demand.empty()) {
    ALLOT_ASSIGN_OR_RETURN(const Demand* demand,
                           RequireDemand(registry, *framework, request.demand));
    return std::vector<ExplainTarget>{{demand->framework_role(), demand}};
  }
  for (const auto& [role, framework_role] : framework->framework_roles) {
    if (!request.role || role.IsWithin(*request.role))
      AddTargets(registry, *framework_role, targets);
  }
  return targets;
}

std::string SummarizeExplanation(const Explanation& explanation, const ExplainRequest& request) {
  const auto& findings = explanation.findings;
  if (findings.empty()) {
    return request.framework.empty() ? absl::StrCat("No framework is subscribed to role `",
                                                    request.role->str(), "` or its descendants.")
                                     : absl::StrCat("Framework `", request.framework.str(),
                                                    "` is not subscribed to role `",
                                                    request.role->str(), "` or its descendants.");
  }
  const auto offerable = std::ranges::find_if(findings, &Finding::would_be_offered);
  const std::string& main_summary =
      (offerable != findings.end() ? *offerable : findings.front()).summary;
  const size_t other_count = findings.size() + explanation.omitted - 1;
  if (other_count == 0) return main_summary;
  return absl::StrCat(main_summary, other_count == 1 ? " There is " : " There are ",
                      FormatCount(other_count, "other finding"), ".");
}

}  // namespace
}  // namespace allot::core

namespace allot {

absl::StatusOr<Explanation> Allocator::Explain(const ExplainRequest& request) const {
  const core::ClusterState& state = impl_->state;
  ALLOT_ASSIGN_OR_RETURN(const std::vector<core::ExplainTarget> targets,
                         core::ResolveTargets(*impl_, request));
  const core::Agent* only_agent = nullptr;
  if (!request.agent.empty()) {
    ALLOT_ASSIGN_OR_RETURN(only_agent, core::RequireAgent(state, request.agent));
  }
  const size_t cost =
      1 + state.role_tree().roles().size() + (only_agent != nullptr ? 0 : state.agents().size());
  const size_t max_findings =
      std::clamp<size_t>(core::kMaxChecksPerRequest / cost, 1, core::kMaxFindings);

  // Updates feasibility as the next cycle would, since feasibility determines the quota that
  // lending roles recall.
  core::CycleBudget budget(core::kMaxChecksPerRequest);
  impl_->demand_scheduler.UpdateFeasibility(budget);
  if (state.role_tree().decayed_usage().IsEnabled()) impl_->state.sorter().RefreshFlags();

  Explanation explanation;
  for (const core::ExplainTarget& target :
       std::span(targets).first(std::min(max_findings, targets.size()))) {
    const Finding& finding =
        explanation.findings.emplace_back(core::BuildFinding(*impl_, target, only_agent));
    explanation.would_be_offered = explanation.would_be_offered || finding.would_be_offered;
  }
  explanation.omitted = targets.size() - explanation.findings.size();
  explanation.summary = core::SummarizeExplanation(explanation, request);
  return explanation;
}

}  // namespace allot
