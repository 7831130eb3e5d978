#include "absl/time/clock.h"

#include "allot/client/frontend/format.h"
#include "allot/client/frontend/queue_rows.h"
#include "allot/client/web/server/views/views.h"

namespace allot::web {
namespace {

using Alert = v1::Overview::Alert;
using AlertsByKind = std::map<Alert::Kind, Alert>;

constexpr size_t kMaxRoleAllocations = 10;
constexpr int kMaxExamplesPerAlert = 3;

void AddLargestRoleAllocations(const ClusterSnapshot& snapshot, v1::Overview& overview) {
  std::map<std::string, Amounts> direct_amounts;
  for (const auto& [name, role] : snapshot.objects.roles) {
    AddAmounts(direct_amounts[name], role.allocated().regular());
    SubtractAmounts(direct_amounts[GetParentRole(name)], role.allocated().regular());
  }
  std::vector<std::pair<double, std::string>> roles_by_share;
  for (const auto& [name, amounts] : direct_amounts) {
    if (!amounts.empty())
      roles_by_share.emplace_back(ComputeDominantShare(amounts, snapshot.total), name);
  }
  overview.set_allocated_role_count(roles_by_share.size());
  std::ranges::stable_sort(roles_by_share, std::greater(), &std::pair<double, std::string>::first);
  roles_by_share.resize(std::min(roles_by_share.size(), kMaxRoleAllocations));
  for (const auto& [share, name] : roles_by_share) {
    v1::Overview::RoleAllocation& allocation = *overview.add_role_allocations();
    allocation.set_role(name);
    allocation.set_share(share);
    allocation.mutable_allocated()->insert(direct_amounts[name].begin(),
                                           direct_amounts[name].end());
  }
}

// `describe` is called only for the first kMaxExamplesPerAlert alerts of each kind.
void AddAlert(AlertsByKind& alerts, Alert::Kind kind, const std::string& subject,
              const auto& describe) {
  Alert& alert = alerts[kind];
  alert.set_kind(kind);
  alert.set_count(alert.count() + 1);
  if (alert.examples_size() == kMaxExamplesPerAlert) return;
  Alert::Example& example = *alert.add_examples();
  example.set_subject(subject);
  example.set_detail(describe());
}

void CollectServerAlerts(const api::GetClusterResponse& summary, AlertsByKind& alerts) {
  const auto add_alert = [&](const std::string& text) {
    AddAlert(alerts, Alert::KIND_SERVER, "", [&] { return text; });
  };
  const api::Cluster& cluster = summary.cluster();
  if (!summary.server().store_problem().empty()) add_alert(summary.server().store_problem());
  if (cluster.loss_paused()) {
    add_alert(
        "too many machines are unreachable, so their allocations are not being marked as lost");
  }
  if (!cluster.shortfall().amounts().empty()) {
    add_alert("total guarantees exceed cluster capacity by " +
              frontend::FormatAmounts(cluster.shortfall().amounts()));
  }
  for (const api::Warning& warning : cluster.warnings()) {
    if (warning.kind() != api::Warning::KIND_SHORTFALL) add_alert(warning.message());
  }
}

void CollectMachineAlerts(const client::Mirror& objects, AlertsByKind& alerts) {
  for (const auto& [id, agent] : objects.agents) {
    if (agent.has_silent_since()) {
      AddAlert(alerts, Alert::KIND_UNREACHABLE_MACHINE, id, [&] {
        return "last heartbeat " + frontend::FormatRelativeTime(agent.silent_since());
      });
    }
    if (!agent.health_problem().empty())
      AddAlert(alerts, Alert::KIND_UNHEALTHY_MACHINE, id, [&] { return agent.health_problem(); });
  }
}

void CollectWorkloadAlerts(const client::Mirror& objects, AlertsByKind& alerts) {
  const absl::Time now = absl::Now();
  for (const auto& [key, allocation] : objects.allocations) {
    if (!allocation.has_notice() || frontend::ToAbslTime(allocation.notice().deadline()) > now)
      continue;
    AddAlert(alerts, Alert::KIND_OVERDUE_NOTICE, allocation.agent_id(), [&] {
      return absl::StrCat(frontend::FormatQualifiedId(allocation.framework_id(), allocation.id()),
                          " in role ", allocation.role(), ": ",
                          frontend::FormatNotice(allocation.notice()));
    });
  }
  for (const auto& [name, role] : objects.roles) {
    const Amounts unmet = GetUnmetGuarantee(role);
    if (unmet.empty()) continue;
    AddAlert(alerts, Alert::KIND_UNMET_GUARANTEE, name, [&] {
      return "is waiting for " +
             frontend::FormatAmounts(frontend::AmountMap(unmet.begin(), unmet.end())) +
             " of its guarantee";
    });
  }
  for (const auto& [key, demand] : objects.demands) {
    if (demand.state() != api::DEMAND_STATE_INFEASIBLE) continue;
    AddAlert(alerts, Alert::KIND_INFEASIBLE_WORK,
             frontend::FormatQualifiedId(demand.framework_id(), demand.id()),
             [&] { return "requests " + frontend::FormatGangRequirements(demand.spec()); });
  }
}

}  // namespace

v1::Overview BuildOverviewView(const ClusterSnapshot& snapshot, const Query& /*query*/) {
  v1::Overview overview;
  *overview.mutable_cluster() = snapshot.summary.cluster();
  AddLargestRoleAllocations(snapshot, overview);
  AlertsByKind alerts;
  CollectServerAlerts(snapshot.summary, alerts);
  CollectMachineAlerts(snapshot.objects, alerts);
  CollectWorkloadAlerts(snapshot.objects, alerts);
  for (const auto& [kind, alert] : alerts) *overview.add_alerts() = alert;
  return overview;
}

}  // namespace allot::web
