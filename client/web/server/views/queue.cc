#include "allot/client/frontend/forecast_client.h"
#include "allot/client/frontend/format.h"
#include "allot/client/frontend/queue_rows.h"
#include "allot/client/web/server/views/views.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::web {
namespace {

constexpr size_t kQueueRowsPerPage = 50;

// Includes all waiting demands, because a queue position also depends on the demands that are
// filtered out.
frontend::QueueListings CollectQueueListings(const client::Mirror& objects,
                                             const ForecastResult& forecast, bool include_started) {
  std::vector<const api::Demand*> queued;
  for (const auto& [key, demand] : objects.demands) {
    if (frontend::HasPendingStart(demand) ||
        (include_started && (demand.allocated_units() > 0 || demand.spec().has_once())))
      queued.push_back(&demand);
  }
  std::ranges::sort(queued, {}, &api::Demand::uid);

  frontend::QueueListings listings;
  for (const api::Demand* demand : queued) {
    listings.jobs.push_back(*demand);
    if (const auto start = forecast.starts_by_demand_uid.find(demand->uid());
        start != forecast.starts_by_demand_uid.end())
      listings.starts.push_back(start->second);
  }
  // These allocations determine a job's displayed reason, such as a pending notice.
  for (const auto& [key, allocation] : objects.allocations) {
    if (allocation.has_run() && (allocation.has_notice() || allocation.agent_unreachable()))
      listings.allocations.push_back(allocation);
  }
  for (const auto& [name, role] : objects.roles) listings.roles.push_back(role);
  for (const auto& [id, framework] : objects.frameworks) listings.frameworks.push_back(framework);
  return listings;
}

}  // namespace

v1::Queue BuildQueueView(const ClusterSnapshot& snapshot, const Query& query,
                         const ForecastResult& forecast) {
  const std::string show = query.GetParameter("show");
  const api::JobQueue queue =
      frontend::BuildJobQueue(CollectQueueListings(snapshot.objects, forecast, show == "all"));
  std::vector<const api::JobEntry*> entries;
  for (const api::JobEntry& entry : queue.entries()) {
    if (show == "infeasible" && entry.demand_state() != api::DEMAND_STATE_INFEASIBLE) continue;
    const std::string qualified_id =
        frontend::FormatQualifiedId(entry.framework_id(), entry.demand_id());
    if (query.MatchesRole(entry.role()) &&
        query.MatchesSearch({qualified_id, entry.name(), entry.user(), entry.role()}))
      entries.push_back(&entry);
  }
  std::ranges::stable_sort(entries, {}, [](const auto* entry) {
    return std::pair(entry->position() == 0, entry->position());
  });

  v1::Queue view;
  *view.mutable_forecast() = forecast.status;
  for (const api::JobEntry* entry :
       query.GetPage(entries, kQueueRowsPerPage, *view.mutable_paging())) {
    const api::Demand& demand =
        snapshot.objects.demands.at({entry->framework_id(), entry->demand_id()});
    v1::Queue::Row& row = *view.add_rows();
    *row.mutable_entry() = *entry;
    row.set_qualified_id(frontend::FormatQualifiedId(demand.framework_id(), demand.id()));
    row.set_resource_summary(frontend::FormatGangRequirements(demand.spec()));
    row.set_waiting_units(demand.waiting_units());
    row.set_allocated_units(demand.allocated_units());
  }
  return view;
}

absl::StatusOr<api::ExplainResponse> FetchExplanation(const RpcContext& context,
                                                      const Query& query) {
  api::ExplainRequest request;
  ALLOT_RETURN_IF_ERROR(ValidateName("framework", query.GetParameter("framework")));
  ALLOT_RETURN_IF_ERROR(ValidateName("demand", query.GetParameter("demand")));
  request.set_framework_id(query.GetParameter("framework"));
  request.set_demand_id(query.GetParameter("demand"));
  return context.client.Explain(request, context.options);
}

}  // namespace allot::web
