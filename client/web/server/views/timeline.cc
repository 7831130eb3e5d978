#include <set>
#include <tuple>

#include "absl/container/flat_hash_map.h"

#include "allot/client/frontend/forecast_client.h"
#include "allot/client/frontend/format.h"
#include "allot/client/frontend/queue_rows.h"
#include "allot/client/web/server/views/natural_sort.h"
#include "allot/client/web/server/views/views.h"
#include "allot/core/base/text.h"
#include "allot/core/job_names.h"
#include "allot/protos/convert/time.h"

namespace allot::web {
namespace {

using Bar = v1::Timeline::Bar;
using google::protobuf::Timestamp;

constexpr size_t kBarsPerPage = 20;
constexpr int kMaxAgentIdsPerBar = 3;

// One row of a timeline section: the time, the object's uid, and the object. A row without a time
// has InfiniteFuture(), and sorts last.
template <typename Object>
using TimelineRow = std::tuple<absl::Time, uint64_t, const Object*>;

template <typename Object>
std::span<TimelineRow<Object>> SelectSortedPage(std::vector<TimelineRow<Object>>& rows,
                                                const Query& query, const std::string& name,
                                                v1::Timeline::Section& section) {
  const std::span page = query.GetPage(rows, kBarsPerPage, *section.mutable_paging(), name);
  const auto first = rows.begin() + (page.data() - rows.data());
  std::nth_element(rows.begin(), first, rows.end());
  std::partial_sort(first, first + page.size(), rows.end());
  return page;
}

std::string FormatBarTitle(const std::string& framework, const std::string& id,
                           const frontend::StringMap& labels) {
  const auto name = labels.find(kNameLabel);
  return frontend::FormatQualifiedId(framework, id) +
         (name == labels.end() ? "" : " " + name->second);
}

std::string FormatBarTitle(const api::Demand& demand) {
  return FormatBarTitle(demand.framework_id(), demand.id(), demand.spec().labels());
}

std::string FormatBarTitle(const api::Allocation& allocation) {
  return FormatBarTitle(allocation.framework_id(),
                        allocation.demand_id().empty() ? allocation.id() : allocation.demand_id(),
                        allocation.labels());
}

void SetBarAgents(const auto& ids, Bar& bar) {
  bar.set_agent_count(ids.size());
  for (const std::string& id : ids) {
    if (bar.agent_ids_size() < kMaxAgentIdsPerBar) bar.add_agent_ids(id);
  }
}

// Returns the notice's deadline, or else the end time. Null if the allocation has neither.
const Timestamp* FindAllocationEndTime(const api::Allocation& allocation) {
  if (allocation.has_notice()) return &allocation.notice().deadline();
  return allocation.has_end_time() ? &allocation.end_time() : nullptr;
}

using HoldsByAgent = std::multimap<absl::string_view, const api::Demand*>;

HoldsByAgent IndexPlannedHolds(const client::Mirror& objects) {
  HoldsByAgent holds;
  for (const auto& [key, demand] : objects.demands) {
    if (!demand.hold().has_planned_start_time()) continue;
    for (const std::string& agent : demand.hold().agent_ids()) holds.emplace(agent, &demand);
  }
  return holds;
}

// Returns the demand that `allocation` was backfilled ahead of: the demand holds its agent, was
// already waiting, and has a planned start no earlier than the allocation's end. Null if there is
// none.
const api::Demand* FindOvertakenDemand(const api::Allocation& allocation,
                                       const HoldsByAgent& holds) {
  const auto [first, last] = holds.equal_range(allocation.agent_id());
  const auto found = std::find_if(first, last, [&](const auto& hold) {
    const api::Demand& demand = *hold.second;
    return allocation.has_end_time() &&
           (demand.id() != allocation.demand_id() ||
            demand.framework_id() != allocation.framework_id()) &&
           frontend::ToAbslTime(allocation.create_time()) >=
               frontend::ToAbslTime(demand.waiting_since()) &&
           frontend::ToAbslTime(allocation.end_time()) <=
               frontend::ToAbslTime(demand.hold().planned_start_time());
  });
  return found == last ? nullptr : found->second;
}

Bar BuildRunningBar(const std::vector<const api::Allocation*>& members, const HoldsByAgent& holds) {
  const api::Allocation& first_member = *members.front();
  Bar bar;
  bar.set_kind(Bar::KIND_RUNNING);
  bar.set_uid(first_member.uid());
  bar.set_title(FormatBarTitle(first_member));
  bar.set_role(first_member.role());
  *bar.mutable_start_time() = first_member.create_time();
  if (const Timestamp* end = FindAllocationEndTime(first_member)) *bar.mutable_end_time() = *end;
  api::Resources total_resources;
  std::set<std::string, NaturalLess> agents;
  for (const api::Allocation* allocation : members) {
    total_resources.mutable_entries()->MergeFrom(allocation->resources().entries());
    agents.insert(allocation->agent_id());
    if (const api::Demand* overtaken = FindOvertakenDemand(*allocation, holds)) {
      bar.set_kind(Bar::KIND_BACKFILL);
      bar.set_detail("ahead of " + FormatBarTitle(*overtaken));
    }
  }
  bar.set_resource_summary(frontend::FormatResourceTotals(total_resources));
  SetBarAgents(agents, bar);
  if (first_member.has_notice() &&
      first_member.notice().reason() != api::Notice::REASON_TIME_LIMIT) {
    bar.set_kind(Bar::KIND_RECLAIMED);
    bar.set_detail(
        frontend::FormatEnumName(api::Notice::Reason_Name(first_member.notice().reason())));
  }
  return bar;
}

// Gang members with the same end time share one bar.
void AddRunningBars(const client::Mirror& objects, const Query& query,
                    v1::Timeline::Section& section) {
  const bool has_search = !query.GetParameter("q").empty();
  const auto matches_search = [&](const api::Allocation* allocation) {
    return !has_search || query.MatchesSearch({FormatBarTitle(*allocation), allocation->role(),
                                               allocation->agent_id()});
  };
  std::vector<TimelineRow<api::Allocation>> rows;
  absl::flat_hash_map<std::pair<uint64_t, absl::Time>, std::vector<const api::Allocation*>> gangs;
  for (const auto& [key, allocation] : objects.allocations) {
    if (!query.MatchesRole(allocation.role())) continue;
    const absl::Time end = FindAllocationEndTime(allocation)
                               ? frontend::ToAbslTime(*FindAllocationEndTime(allocation))
                               : absl::InfiniteFuture();
    if (allocation.has_gang_member()) {
      gangs[{allocation.gang_member().gang_uid(), end}].push_back(&allocation);
    } else if (matches_search(&allocation)) {
      rows.emplace_back(end, allocation.uid(), &allocation);
    }
  }
  for (const auto& [key, members] : gangs) {
    if (std::ranges::any_of(members, matches_search))
      rows.emplace_back(key.second, members.front()->uid(), members.front());
  }
  const HoldsByAgent holds = IndexPlannedHolds(objects);
  for (const auto& [end, uid, allocation] : SelectSortedPage(rows, query, "running", section)) {
    *section.add_bars() = BuildRunningBar(allocation->has_gang_member()
                                              ? gangs[{allocation->gang_member().gang_uid(), end}]
                                              : std::vector{allocation},
                                          holds);
  }
}

void AddWaitingBars(const client::Mirror& objects, const Query& query,
                    const ForecastResult& forecast, v1::Timeline::Section& section) {
  const auto find_expected_start = [&](const api::Demand& demand) -> const api::ExpectedStart& {
    const auto found = forecast.starts_by_demand_uid.find(demand.uid());
    return found == forecast.starts_by_demand_uid.end() ? api::ExpectedStart::default_instance()
                                                        : found->second;
  };
  const auto get_start_time = [&](const api::Demand& demand) {
    if (find_expected_start(demand).has_expected_start_time())
      return frontend::ToAbslTime(find_expected_start(demand).expected_start_time());
    return demand.hold().has_planned_start_time()
               ? frontend::ToAbslTime(demand.hold().planned_start_time())
               : absl::InfiniteFuture();
  };
  std::vector<TimelineRow<api::Demand>> rows;
  for (const auto& [key, demand] : objects.demands) {
    if (!frontend::HasPendingStart(demand) || !query.MatchesRole(demand.spec().role())) continue;
    const auto matches_search = [&](const std::string& agent) {
      return query.MatchesSearch({agent});
    };
    if (query.MatchesSearch({FormatBarTitle(demand), demand.spec().role()}) ||
        std::ranges::any_of(demand.hold().agent_ids(), matches_search))
      rows.emplace_back(get_start_time(demand), demand.uid(), &demand);
  }
  for (const auto& [start, uid, demand] : SelectSortedPage(rows, query, "waiting", section)) {
    Bar& bar = *section.add_bars();
    bar.set_kind(demand->has_hold() ? Bar::KIND_HOLD : Bar::KIND_EXPECTED);
    bar.set_uid(uid);
    bar.set_title(FormatBarTitle(*demand));
    bar.set_role(demand->spec().role());
    bar.set_resource_summary(frontend::FormatGangRequirements(demand->spec()));
    SetBarAgents(demand->hold().agent_ids(), bar);
    if (start == absl::InfiniteFuture()) {
      bar.set_detail(find_expected_start(*demand).reason());
      continue;
    }
    ToMessage(absl::ToChronoTime(start), bar.mutable_start_time());
    if (demand->has_effective_duration()) {
      ToMessage(absl::ToChronoTime(start + frontend::ToAbslDuration(demand->effective_duration())),
                bar.mutable_end_time());
    }
  }
}

void AddDrainBars(const client::Mirror& objects, const Query& query,
                  v1::Timeline::Section& section) {
  std::vector<TimelineRow<api::Agent>> rows;
  for (const auto& [id, agent] : objects.agents) {
    if (!agent.has_drain_start_time() && agent.drain_state() == api::DRAIN_STATE_UNSPECIFIED)
      continue;
    if (query.MatchesSearch({id, agent.drain_reason()}))
      rows.emplace_back(frontend::ToAbslTime(agent.drain_start_time()), agent.uid(), &agent);
  }
  for (const auto& [start, uid, agent] : SelectSortedPage(rows, query, "drains", section)) {
    Bar& bar = *section.add_bars();
    bar.set_kind(Bar::KIND_DRAIN);
    bar.set_uid(uid);
    bar.set_title(agent->id());
    bar.set_resource_summary(FormatCount(agent->allocation_count(), "allocation"));
    if (agent->has_drain_start_time()) *bar.mutable_start_time() = agent->drain_start_time();
    bar.set_detail(agent->drain_reason());
  }
}

}  // namespace

v1::Timeline BuildTimelineView(const ClusterSnapshot& snapshot, const Query& query,
                               const ForecastResult& forecast) {
  v1::Timeline view;
  *view.mutable_forecast() = forecast.status;
  AddRunningBars(snapshot.objects, query, *view.mutable_running());
  AddWaitingBars(snapshot.objects, query, forecast, *view.mutable_waiting());
  AddDrainBars(snapshot.objects, query, *view.mutable_drains());
  return view;
}

}  // namespace allot::web
