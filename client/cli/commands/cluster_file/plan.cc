#include "allot/client/cli/commands/cluster_file/plan.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "allot/client/cli/commands/cluster_file/conversions.h"
#include "allot/client/cli/commands/cluster_file/quota.h"
#include "allot/client/cli/input/user_input.h"
#include "allot/client/cli/input/value_parsers.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/resources/notation.h"
#include "allot/protos/convert/resources.h"
#include "allot/protos/convert/time.h"

namespace allot::cli {
namespace {

using Action = Difference::Action;

std::string FormatDiffValue(double number) { return FormatShortestDouble(number); }
std::string FormatDiffValue(Duration duration) {
  return duration == Duration::zero() ? "" : FormatDuration(duration);
}
std::string FormatDiffValue(bool value) { return value ? "true" : "false"; }
std::string FormatDiffValue(const std::string& text) { return text; }
std::string FormatDiffValue(const Labels& pairs) {
  return absl::StrJoin(pairs, ",", absl::PairFormatter("="));
}
template <typename Amounts>
std::string FormatDiffValue(const Amounts& amounts) {
  return ToString(amounts);
}

// Returns whether `current` and `desired` differ, and if so appends the field to `difference`.
template <typename T>
bool RecordFieldDiff(const char* field, const T& current, const T& desired,
                     Difference& difference) {
  if (current == desired) return false;
  const bool is_new = difference.action == Action::kAdd;
  difference.fields.push_back(
      {field, is_new ? "" : FormatDiffValue(current), FormatDiffValue(desired)});
  return true;
}

// Returns `base`, overridden by the fields that `entry` specifies.
RoleConfig MergeRoleEntry(const RoleConfig& base, const RoleEntry& entry) {
  return {.weight = entry.weight.value_or(base.weight),
          .guarantee = entry.guarantee.value_or(base.guarantee),
          .limit = entry.limit.value_or(base.limit),
          .lend = entry.lend.value_or(base.lend),
          .default_duration = entry.default_duration.value_or(base.default_duration),
          .max_duration = entry.max_duration.value_or(base.max_duration)};
}

RoleStep BuildRoleStep(const RoleConfig& current, const RoleConfig& desired,
                       Difference difference) {
  v1::RoleUpdate update;
  update.set_name(difference.name);
  if (RecordFieldDiff("weight", current.weight, desired.weight, difference))
    update.set_weight(desired.weight);
  if (RecordFieldDiff("guarantee", current.guarantee, desired.guarantee, difference)) {
    ToMessage(desired.guarantee, update.mutable_guarantee());
  }
  if (RecordFieldDiff("limit", current.limit, desired.limit, difference))
    ToMessage(desired.limit, update.mutable_limit());
  if (RecordFieldDiff("lend", current.lend, desired.lend, difference))
    update.set_lend(desired.lend);
  if (RecordFieldDiff("default_duration", current.default_duration, desired.default_duration,
                      difference)) {
    ToMessage(desired.default_duration, update.mutable_default_duration());
  }
  if (RecordFieldDiff("max_duration", current.max_duration, desired.max_duration, difference)) {
    ToMessage(desired.max_duration, update.mutable_max_duration());
  }
  return {std::move(difference), std::move(update)};
}

// Adds the role steps to `plan`, and returns the roles that result from applying `plan`.
RolesByName PlanRoles(const std::vector<RoleEntry>& entries, const LiveCluster& live, bool prune,
                      Plan& plan) {
  RolesByName desired_roles = live.roles;
  std::set<absl::string_view> listed;
  for (const RoleEntry& entry : entries) {
    listed.insert(entry.name);
    const bool exists = live.roles.contains(entry.name);
    const RoleConfig current = exists ? live.roles.at(entry.name) : RoleConfig();
    const RoleConfig desired = MergeRoleEntry(prune ? RoleConfig() : current, entry);
    if (current == desired) {
      ++plan.unchanged_count;
      continue;
    }
    desired_roles[entry.name] = desired;
    plan.roles.push_back(BuildRoleStep(
        current, desired,
        {exists ? Action::kChange : Action::kAdd, "role", entry.name, {}, entry.location}));
  }
  for (const auto& [name, current] : live.roles) {
    if (!prune || listed.contains(name)) continue;
    desired_roles[name] = RoleConfig();
    plan.roles.push_back(BuildRoleStep(current, RoleConfig(), {Action::kRemove, "role", name}));
  }
  std::ranges::sort(plan.roles, {}, [](const RoleStep& step) -> const std::string& {
    return step.difference.name;
  });
  plan.guarantee_reductions = ComputeGuaranteeReductions(live.roles, desired_roles);
  return desired_roles;
}

absl::StatusOr<Quantities> ComputePlannedShortfall(const RolesByName& roles,
                                                   const ClusterFile& file, const LiveCluster& live,
                                                   bool prune) {
  ALLOT_ASSIGN_OR_RETURN(Quantities shortfall, SumTopLevelGuarantees(roles));
  // Each agent's total after the plan is applied.
  std::map<absl::string_view, const Resources*> totals;
  if (!prune || !file.agents) {
    for (const auto& [id, agent] : live.agents) totals[id] = &agent.total;
  }
  if (file.agents) {
    for (const AgentEntry& entry : *file.agents) {
      if (entry.resources) {
        totals[entry.id] = &*entry.resources;
      } else if (live.agents.contains(entry.id)) {
        totals[entry.id] = &live.agents.at(entry.id).total;
      }
    }
  }
  for (const auto& [id, total] : totals) {
    for (const auto& [kind, value] : *total) {
      if (!kind.revocable())
        shortfall.Add(kind.name(), -std::min(shortfall.Get(kind.name()), value.GetAmount()));
    }
  }
  return shortfall;
}

Resources SelectRevocable(const Resources& total) {
  return total.FilterEntries([](const Resource& entry) { return entry.kind.revocable(); });
}

// The result's total comes from `entry`. If `entry` has no revocable resources, those of
// `current` are retained, unless `prune` is set.
LiveAgent ComputeDesiredAgent(const LiveAgent& current, const AgentEntry& entry, bool prune) {
  const LiveAgent base = prune ? LiveAgent{.hostname = entry.id} : current;
  LiveAgent desired{.hostname = entry.hostname.value_or(base.hostname),
                    .total = entry.resources.value_or(current.total),
                    .attributes = entry.attributes.value_or(base.attributes),
                    .active = entry.active.value_or(base.active)};
  if (desired.hostname.empty()) desired.hostname = entry.id;
  if (SelectRevocable(desired.total).empty()) desired.total.Add(SelectRevocable(base.total));
  return desired;
}

v1::UpdateAgentRequest BuildAgentUpdate(const LiveAgent& current, const LiveAgent& desired,
                                        Difference& difference) {
  v1::UpdateAgentRequest update;
  const Resources declared = desired.total.ToDeclared();
  if (RecordFieldDiff("resources", current.total.ToDeclared(), declared, difference)) {
    ToMessageWithoutText(declared, update.mutable_declared());
  }
  const Resources revocable = SelectRevocable(desired.total);
  if (RecordFieldDiff("revocable", SelectRevocable(current.total), revocable, difference)) {
    ToMessageWithoutText(revocable, update.mutable_revocable());
  }
  if (RecordFieldDiff("hostname", current.hostname, desired.hostname, difference))
    update.set_hostname(desired.hostname);
  if (RecordFieldDiff("attributes", current.attributes, desired.attributes, difference)) {
    update.mutable_attributes()->mutable_values()->insert(desired.attributes.begin(),
                                                          desired.attributes.end());
  }
  if (RecordFieldDiff("active", current.active, desired.active, difference))
    update.set_active(desired.active);
  return update;
}

absl::Status PlanAgentRequests(const LiveAgent& current, const LiveAgent& desired, AgentStep& step,
                               std::vector<std::string>& warnings) {
  Difference& difference = step.difference;
  v1::UpdateAgentRequest update = BuildAgentUpdate(current, desired, difference);
  if (!difference.fields.empty()) {
    update.set_agent_id(difference.name);
    update.mutable_precondition()->set_uid(current.uid);
    step.update = std::move(update);
  }
  ALLOT_ASSIGN_OR_RETURN(const MissingConversions missing,
                         FindMissingConversions(desired.total, current.total));
  if (!missing.unmatched_volumes.empty()) {
    warnings.push_back(
        absl::StrCat(difference.location, ": agent ", QuoteText(difference.name), " keeps volume ",
                     FormatAbbreviated(missing.unmatched_volumes),
                     ", which differs from 'resources'; apply does not shrink or replace volumes"));
  }
  if (missing.operations.empty()) return absl::OkStatus();
  v1::ConvertResourcesRequest& convert = step.convert.emplace();
  convert.set_agent_id(difference.name);
  convert.mutable_precondition()->set_uid(current.uid);
  convert.mutable_precondition()->set_version(current.version);
  for (const Operation& operation : missing.operations) {
    ToMessage(operation, convert.add_operations());
    const std::string amount =
        operation.amount.is_zero() ? "" : " by " + operation.amount.ToString();
    difference.fields.push_back(
        {ToString(operation.type), "", ToString(operation.resources) + amount});
  }
  return absl::OkStatus();
}

// An inactive agent is added without resources. One UpdateAgent request then declares the resources
// and deactivates the agent, so that no resources are granted between the two requests.
void PlanAddition(const LiveAgent& desired, AgentStep& step) {
  v1::AddAgentRequest& add = step.add.emplace();
  add.set_agent_id(step.difference.name);
  add.set_hostname(desired.hostname);
  add.mutable_attributes()->insert(desired.attributes.begin(), desired.attributes.end());
  ToMessageWithoutText(desired.active ? desired.total : Resources(), add.mutable_resources());
  if (!desired.active) return;
  step.update.reset();
  step.convert.reset();
}

absl::Status PlanAgent(const AgentEntry& entry, const LiveCluster& live, bool prune, Plan& plan) {
  const auto found = live.agents.find(entry.id);
  const bool is_new = found == live.agents.end();
  if (is_new && !entry.resources) {
    return absl::InvalidArgumentError(
        "agent " + QuoteText(entry.id) +
        " does not exist, so 'resources' is required; add a value such as \"cpus:4\"");
  }
  const LiveAgent current = is_new ? LiveAgent{.hostname = entry.id} : found->second;
  const LiveAgent desired = ComputeDesiredAgent(current, entry, prune);
  AgentStep step{{is_new ? Action::kAdd : Action::kChange, "agent", entry.id, {}, entry.location}};
  ALLOT_RETURN_IF_ERROR(PlanAgentRequests(current, desired, step, plan.warnings));
  if (is_new) PlanAddition(desired, step);
  for (const std::string& warning : LintResources(desired.total.Difference(current.total))) {
    plan.warnings.push_back(
        absl::StrCat(entry.location, ": agent ", QuoteText(entry.id), ": ", warning));
  }
  if (step.add || step.update || step.convert) {
    plan.agents.push_back(std::move(step));
  } else {
    ++plan.unchanged_count;
  }
  return absl::OkStatus();
}

absl::Status PlanRemoval(const std::string& id, const LiveAgent& agent, bool force, Plan& plan) {
  const auto volume_count = std::ranges::count_if(
      agent.total, [](const Resource& entry) { return entry.kind.spec().volume.has_value(); });
  if (!force && (agent.allocation_count > 0 || volume_count > 0)) {
    return absl::FailedPreconditionError(
        absl::StrCat("agent ", QuoteText(id), " cannot be pruned because it has ",
                     FormatCount(agent.allocation_count, "allocation"), " and ",
                     FormatCount(volume_count, "volume"),
                     "; add it to the cluster file, or use --force to remove it"));
  }
  AgentStep& step = plan.removals.emplace_back(AgentStep{{Action::kRemove, "agent", id}});
  v1::RemoveAgentRequest& remove = step.remove.emplace();
  remove.set_agent_id(id);
  remove.set_force(force);
  remove.mutable_precondition()->set_uid(agent.uid);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Plan> MakePlan(const ClusterFile& file, const LiveCluster& live,
                              PlanOptions options) {
  Plan plan;
  const RolesByName roles =
      file.roles ? PlanRoles(*file.roles, live, options.prune, plan) : live.roles;
  plan.shortfall = ComputePlannedShortfall(roles, file, live, options.prune);
  if (!file.agents) return plan;
  std::vector<absl::Status> results;
  std::set<absl::string_view> listed;
  for (const AgentEntry& entry : *file.agents) {
    listed.insert(entry.id);
    results.push_back(PrefixError(entry.location, PlanAgent(entry, live, options.prune, plan)));
  }
  for (const auto& [id, agent] : live.agents) {
    if (options.prune && !listed.contains(id))
      results.push_back(PlanRemoval(id, agent, options.force, plan));
  }
  std::erase(results, absl::OkStatus());
  ALLOT_RETURN_IF_ERROR(CombineErrors(results));
  return plan;
}

}  // namespace allot::cli
