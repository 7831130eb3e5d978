#include "allot/core/explain/gates.h"

#include <algorithm>
#include <chrono>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

#include "allot/core/base/text.h"
#include "allot/core/fairness/shares.h"
#include "allot/core/offers/explain_messages.h"

namespace allot::core {
namespace {

std::string FormatSecondsUntil(const ClusterState& state, Time time) {
  return absl::StrCat(std::chrono::ceil<std::chrono::seconds>(time - state.now()).count(), " s");
}

Gate MakeBlockingGate(const char* name, std::string detail) {
  return {name, /*blocks=*/true, std::move(detail)};
}

Gate MakeNonBlockingGate(const char* name, std::string detail) {
  return {name, /*blocks=*/false, std::move(detail)};
}

void AddGrantGates(const FrameworkRole& framework_role, std::vector<Gate>& gates) {
  const Framework& framework = framework_role.framework;
  if (!framework_role.subscribed) {
    gates.push_back(
        MakeBlockingGate("suppressed", "the framework is no longer subscribed to this role"));
  }
  if (framework_role.suppressed) {
    gates.push_back(MakeBlockingGate("suppressed",
                                     "the framework has suppressed this role, and must revive it"));
  }
  if (!framework.active) {
    gates.push_back(MakeBlockingGate(
        "inactive",
        "the framework let an offer expire unanswered, and is inactive until its next call"));
  }
  if (framework.blocking_notice_count > 0) {
    gates.push_back(MakeBlockingGate(
        "overdue_notice", absl::StrCat("the framework has not released ",
                                       FormatCount(framework.blocking_notice_count, "allocation"),
                                       " whose reclaim notice is overdue")));
  }
}

void AddOfferGates(const AllocatorImpl& impl, const FrameworkRole& framework_role,
                   size_t required_offer_count, std::vector<Gate>& gates) {
  const Framework& framework = framework_role.framework;
  if (!framework.listening) {
    gates.push_back(MakeBlockingGate(
        "not_listening", "the framework has not read its events since the server started"));
  }
  if (framework_role.IsBackedOff()) {
    gates.push_back(MakeBlockingGate(
        "backed_off",
        absl::StrCat("the framework declined too many offers, and is backed off for another ",
                     FormatSecondsUntil(
                         impl.state, impl.open_offers.filters().GetBackoffEndTime(framework_role)),
                     " unless it revives")));
  }
  const size_t outstanding_count = framework.offers.size();
  if (outstanding_count > 0 && outstanding_count + required_offer_count > framework.offer_limit) {
    gates.push_back(MakeBlockingGate(
        "offer_cap",
        absl::StrCat("the framework has ", FormatCount(outstanding_count, "unanswered offer"),
                     ", and its offer cap is ", FormatWithCommas(framework.offer_limit))));
  }
}

std::string DescribeNoWaitingUnits(const Demand& demand) {
  if (demand.HasPartialGangRemainder())
    return ", but units are granted only in whole gangs of " + FormatWithCommas(demand.spec().gang);
  return demand.spec().IsElastic() && demand.offered_unit_count() > 0
             ? ", and can grow only after its offers are answered"
             : " of a gang that is being reclaimed";
}

std::string DescribeNoRequestedUnits(const Demand& demand) {
  const DemandSpec& spec = demand.spec();
  if (!spec.once) {
    return spec.count == 0 ? "its count is 0"
                           : absl::StrCat("it already has the ", FormatCount(spec.count, "unit"),
                                          " that it requested");
  }
  const JobStatus& job_status = demand.job()->status();
  if (!job_status.failed_dependency.empty()) {
    return "it will never run, because its dependency " +
           QuoteText(job_status.failed_dependency.str()) + " did not succeed";
  }
  if (job_status.cancelled) return "it has been cancelled";
  if (job_status.finished) return "it has finished";
  for (size_t i = 0; i < job_status.awaited_dependencies.size(); ++i) {
    const auto& [id, any_end] = spec.once->after[i];
    if (job_status.awaited_dependencies[i] != Uid{}) {
      return absl::StrCat("it is waiting for ", QuoteText(id.str()),
                          any_end ? " to finish" : " to succeed");
    }
  }
  const uint32_t max_running = spec.once->max_running;
  return max_running > 0 &&
                 max_running < spec.GetRunCount() - demand.job()->runs().CountFinishedRuns()
             ? absl::StrCat("it has reached its limit of ", FormatCount(max_running, "run"),
                            " at a time")
             : "all its runs have been granted";
}

void AddDemandGates(const ClusterState& state, const Demand& demand, std::vector<Gate>& gates) {
  const DemandSpec& spec = demand.spec();
  if (demand.CountMissingUnits() == 0) {
    gates.push_back(MakeBlockingGate(
        demand.job() != nullptr && demand.job()->HasPendingDependencies() ? "dependency"
                                                                          : "no_demand",
        DescribeNoRequestedUnits(demand)));
  }
  if (demand.CountMissingUnits() > 0 && demand.waiting_unit_count() == 0) {
    gates.push_back(MakeBlockingGate(
        "gang", absl::StrCat("it is missing ", FormatCount(demand.CountMissingUnits(), "unit"),
                             DescribeNoWaitingUnits(demand))));
  }
  if (spec.auto_accept &&
      !state.CanAddAllocations(demand.framework_role()->framework, demand.request().size)) {
    gates.push_back(MakeBlockingGate(
        "limit",
        "the cluster, or this principal, has reached the maximum number of allocations "
        "(--max-allocations)"));
  }
  if (demand.hold == nullptr && demand.waiting_unit_count() > 0 &&
      demand.pending_state().hold_suspended_until > state.now()) {
    gates.push_back(MakeNonBlockingGate(
        "hold", "its hold accumulated no resources, so it is suspended for another " +
                    FormatSecondsUntil(state, demand.pending_state().hold_suspended_until)));
  }
  if (demand.hold == nullptr) return;
  std::set<const Agent*> held_agents;
  for (const Hold::AgentAssignment& assignment : demand.hold->agent_assignments)
    held_agents.insert(assignment.agent);
  const size_t agent_count = held_agents.size();
  if (demand.HasPlannedStart()) {
    const Duration time_until_start =
        std::chrono::ceil<std::chrono::seconds>(*demand.hold->GetPlannedStartTime() - state.now());
    return gates.push_back(MakeNonBlockingGate(
        "planned_start",
        time_until_start > Duration::zero()
            ? absl::StrCat("it is planned to start on ", FormatCount(agent_count, "agent"), " in ",
                           FormatDuration(time_until_start),
                           ", when the allocations that block it have ended")
            : "its planned start time has passed, and it is waiting for allocations that are past "
              "their end time"));
  }
  gates.push_back(MakeNonBlockingGate(
      "hold",
      absl::StrCat("resources that become free ",
                   agent_count > 0 ? "on " + FormatCount(agent_count, "agent") : "under its limit",
                   " are held for it, ",
                   demand.HasClaim() ? "because its guarantee is being reclaimed"
                                     : "because it has waited too long")));
}

// Returns a sibling that is requesting resources and ranks ahead of `node` only because of decayed
// past usage, or null.
const Node* FindSiblingAheadByUsage(const ClusterState& state, const Node& node) {
  const DecayedUsageTracker& decayed_usage = state.role_tree().decayed_usage();
  const double current_share = ComputeDominantShare(node, state.resource_names()) / node.weight;
  const double blended_share = decayed_usage.ComputeBlendedShare(node) / node.weight;
  const Node* ahead = nullptr;
  node.parent->ForEachChild([&](const Node& other) {
    if (ahead == nullptr &&
        (other.summary.flags & (subtree_flag::kOpen | subtree_flag::kWaitingUnits)) != 0 &&
        ComputeDominantShare(other, state.resource_names()) / other.weight >= current_share &&
        decayed_usage.ComputeBlendedShare(other) / other.weight < blended_share) {
      ahead = &other;
    }
  });
  return ahead;
}

void AddUsageGate(const ClusterState& state, const FrameworkRole& framework_role,
                  std::vector<Gate>& gates) {
  const auto format_node_name = [](const Node& node, const char* fallback) {
    return node.kind == Node::Kind::kRole
               ? absl::StrCat("`", static_cast<const Role&>(node).path.str(), "`")
               : fallback;
  };
  const auto format_percent = [&](const Node& node) {
    return absl::StrFormat("%.3g%%",
                           100 * state.role_tree().decayed_usage().ComputeDecayedShare(node));
  };
  for (const Node* node = &framework_role; node->parent != nullptr; node = node->parent) {
    if (const Node* ahead = FindSiblingAheadByUsage(state, *node)) {
      return gates.push_back(MakeNonBlockingGate(
          "usage", absl::StrCat(format_node_name(*ahead, "another framework"),
                                " ranks higher because of past usage: it has averaged ",
                                format_percent(*ahead), " of the cluster, and ",
                                format_node_name(*node, "this one"), " ", format_percent(*node))));
    }
  }
}

}  // namespace

std::vector<QuotaLimit> ListBlockingLimits(const ClusterState& state,
                                           const FrameworkRole& framework_role,
                                           const Demand* demand) {
  std::vector<std::pair<std::string, NameId>> names(state.resource_names().ids().begin(),
                                                    state.resource_names().ids().end());
  std::ranges::sort(names);
  std::vector<QuotaLimit> limits;
  for (const auto& [text, name] : names) {
    const QuotaHeadroom headroom =
        ComputeHeadroom(*framework_role.role, name, state.resource_names());
    const QuotaEntry root_quota = state.role_tree().root().quota.Get(name);
    if (headroom.limiting_role->IsRoot() && root_quota.committed == root_quota.consumed) continue;
    const bool is_insufficient =
        demand == nullptr
            ? headroom.amount.is_zero()
            : headroom.amount < GetMinPoolAmount(demand->request(), name, state.resource_names());
    if (is_insufficient) limits.push_back({headroom.limiting_role, name});
  }
  return limits;
}

Gate MakeQuotaGate(const ClusterState& state, const QuotaLimit& limit) {
  return {limit.role->IsRoot() ? "headroom" : "limit", /*blocks=*/false,
          "it is blocked by " + DescribeQuotaLimit(state, *limit.role, limit.name)};
}

std::vector<Gate> CollectGates(const AllocatorImpl& impl, const FrameworkRole& framework_role,
                               const Demand* demand,
                               const std::vector<QuotaLimit>& blocking_limits) {
  const ClusterState& state = impl.state;
  std::vector<Gate> gates;
  AddGrantGates(framework_role, gates);
  if (demand != nullptr) {
    if (!demand->spec().auto_accept)
      AddOfferGates(impl, framework_role, demand->request().size, gates);
    AddDemandGates(state, *demand, gates);
  } else if (framework_role.framework.spec.on_demand) {
    gates.push_back(MakeBlockingGate("no_demand",
                                     "the framework is on-demand, and has no demand in this role"));
  } else {
    AddOfferGates(impl, framework_role, 1, gates);
  }
  for (const QuotaLimit& limit : blocking_limits) gates.push_back(MakeQuotaGate(state, limit));
  const bool is_competing = demand != nullptr
                                ? demand->waiting_unit_count() > 0 && demand->hold == nullptr
                                : framework_role.CanReceiveOpenOffers();
  if (is_competing && state.role_tree().decayed_usage().IsEnabled())
    AddUsageGate(state, framework_role, gates);
  return gates;
}

}  // namespace allot::core
