#include <ranges>

#include "allot/client/web/server/fair_share.h"
#include "allot/client/web/server/views/views.h"

namespace allot::web {
namespace {

constexpr size_t kTeamsPerPage = 50;

// Returns the amounts of unused guarantees that other roles are using.
Amounts ComputeLentAmounts(const ClusterSnapshot& snapshot) {
  // A role's guarantee includes those of its descendants, so take the larger of its own unused
  // amount and the sum over its children.
  std::map<std::string, Amounts> unused_by_children;
  for (const auto& [path, role] : std::views::reverse(snapshot.objects.roles)) {
    Amounts unused = unused_by_children[path];
    for (const auto& [name, amount] : role.shortfall().amounts())
      unused[name] = std::max(unused[name], amount);
    AddAmounts(unused_by_children[GetParentRole(path)], unused);
  }
  Amounts lent = unused_by_children[""];
  SubtractAmounts(lent, snapshot.summary.cluster().free().regular());
  return lent;
}

// A role with no guarantee for resource `name` is covered by the nearest ancestor that has one.
double ComputeUsageAboveGuarantee(const api::Role& role, const std::string& name,
                                  const ClusterSnapshot& snapshot) {
  const double consumed = GetAmount(role.consumed().amounts(), name);
  const double guarantee = GetAmount(role.guarantee().amounts(), name);
  const auto parent = snapshot.objects.roles.find(GetParentRole(role.name()));
  if (guarantee > 0 || parent == snapshot.objects.roles.end()) return consumed - guarantee;
  return std::min(consumed, ComputeUsageAboveGuarantee(parent->second, name, snapshot));
}

v1::Teams::Team BuildTeamRow(const api::Role& role, const ClusterSnapshot& snapshot,
                             const std::string& resource, const Amounts& lent) {
  v1::Teams::Team team;
  *team.mutable_role() = role;
  const auto fair = snapshot.fair_shares.find(role.name());
  *team.mutable_share() =
      ComputeRoleShare(role, fair == snapshot.fair_shares.end() ? Amounts() : fair->second,
                       resource, snapshot.total);
  // No limit is shown for dominant shares, since a limit on one resource does not bound them.
  if (role.limit().amounts().contains(resource))
    team.set_limit(role.limit().amounts().at(resource));

  const Amounts unmet = GetUnmetGuarantee(role);
  team.mutable_unmet_guarantee()->insert(unmet.begin(), unmet.end());
  Amounts unused_guarantee(role.shortfall().amounts().begin(), role.shortfall().amounts().end());
  SubtractAmounts(unused_guarantee, unmet);
  team.mutable_unused_guarantee()->insert(unused_guarantee.begin(), unused_guarantee.end());
  for (const auto& [name, amount] : lent) {
    const double excess = ComputeUsageAboveGuarantee(role, name, snapshot);
    if (excess > kAmountEpsilon) (*team.mutable_borrowed())[name] = std::min(excess, amount);
  }
  return team;
}

std::vector<const api::Role*> CollectMatchingRoles(const ClusterSnapshot& snapshot,
                                                   const Query& query) {
  const std::string show = query.GetParameter("show");
  std::vector<const api::Role*> roles;
  for (const auto& [name, role] : snapshot.objects.roles) {
    const bool has_quota = !role.guarantee().amounts().empty() || !role.limit().amounts().empty();
    if (show == "waiting" && role.waiting().amounts().empty()) continue;
    if (show == "quota" && !has_quota) continue;
    if (query.MatchesRole(name) && query.MatchesSearch({name})) roles.push_back(&role);
  }
  // Sort "/" before all other characters, so that "a/b" directly follows "a" and precedes "a-b".
  const auto get_sort_key = [](char c) { return c == '/' ? 0 : static_cast<unsigned char>(c); };
  std::ranges::sort(roles, [&](const api::Role* a, const api::Role* b) {
    return std::ranges::lexicographical_compare(a->name(), b->name(), {}, get_sort_key,
                                                get_sort_key);
  });
  return roles;
}

}  // namespace

v1::Teams BuildTeamsView(const ClusterSnapshot& snapshot, const Query& query) {
  v1::Teams teams;
  teams.mutable_totals()->insert(snapshot.total.begin(), snapshot.total.end());
  if (snapshot.total.contains(query.GetParameter("resource")))
    teams.set_resource(query.GetParameter("resource"));

  const Amounts lent = ComputeLentAmounts(snapshot);
  std::vector<const api::Role*> roles = CollectMatchingRoles(snapshot, query);
  for (const api::Role* role : query.GetPage(roles, kTeamsPerPage, *teams.mutable_paging()))
    *teams.add_teams() = BuildTeamRow(*role, snapshot, teams.resource(), lent);
  if (teams.teams().empty()) return teams;

  const auto first_active_team = std::ranges::find_if(
      teams.teams(), [](const auto& team) { return team.share().fair_share() > 0; });
  const auto selected_role = snapshot.objects.roles.find(query.GetParameter("team"));
  *teams.mutable_selected_team() =
      selected_role == snapshot.objects.roles.end()
          ? (first_active_team == teams.teams().end() ? teams.teams(0) : *first_active_team)
          : BuildTeamRow(selected_role->second, snapshot, teams.resource(), lent);
  const auto samples =
      snapshot.share_series.GetSeries({teams.selected_team().role().name(), teams.resource()});
  teams.mutable_samples()->Add(samples.begin(), samples.end());
  return teams;
}

}  // namespace allot::web
