#include "allot/server/metrics/series.h"

#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "allot/server/engine/build_info.h"

namespace allot::server {
namespace {

using prometheus::MetricFamily;
using SeriesLabels = std::vector<prometheus::ClientMetric::Label>;

// By Prometheus convention, the name of a counter, and of no other metric, ends with "_total".
MetricFamily MakeFamily(const char* name, const char* help) {
  return {.name = name,
          .help = help,
          .type = std::string_view(name).ends_with("_total") ? prometheus::MetricType::Counter
                                                             : prometheus::MetricType::Gauge};
}

MetricFamily& AddFamily(MetricFamilies& families, const char* name, const char* help) {
  return families.emplace_back(MakeFamily(name, help));
}

template <typename Number>
void AddSample(MetricFamily& family, Number value, SeriesLabels labels = {}) {
  prometheus::ClientMetric& series = family.metric.emplace_back();
  series.label = std::move(labels);
  series.gauge.value = series.counter.value = static_cast<double>(value);
}

// A metric that consists of one sample without labels. A duration is exported in seconds.
struct UnlabeledMetric {
  UnlabeledMetric(const char* name, const char* help, uint64_t count)
      : name(name), help(help), value(static_cast<double>(count)) {}
  UnlabeledMetric(const char* name, const char* help, std::chrono::duration<double> duration)
      : name(name), help(help), value(duration.count()) {}

  const char* name;
  const char* help;
  double value;
};

void AddUnlabeledMetrics(MetricFamilies& families, std::initializer_list<UnlabeledMetric> metrics) {
  for (const auto& [name, help, value] : metrics) AddSample(AddFamily(families, name, help), value);
}

void AddOutcomeSamples(MetricFamily& family,
                       std::initializer_list<std::pair<const char*, uint64_t>> counts) {
  for (const auto& [outcome, count] : counts) AddSample(family, count, {{"outcome", outcome}});
}

// `base_labels` identifies the role or framework that `amount` belongs to.
void AddAmountSample(MetricFamily& family, const SeriesLabels& base_labels,
                     const std::string& resource, const char* state, bool revocable,
                     Scalar amount) {
  SeriesLabels labels;
  labels.reserve(base_labels.size() + 3);
  labels.assign(base_labels.begin(), base_labels.end());
  labels.push_back({"resource", resource});
  labels.push_back({"state", state});
  labels.push_back({"revocable", revocable ? "true" : "false"});
  AddSample(family, amount.ToDouble(), std::move(labels));
}

template <typename NameMap>
void AddAmountSamples(MetricFamily& family, const SeriesLabels& base_labels, const char* state,
                      const NameMap& amounts, bool revocable = false) {
  for (const auto& [name, amount] : amounts)
    AddAmountSample(family, base_labels, name, state, revocable, amount);
}

template <typename View>
void AddGrantSamples(MetricFamily& family, const SeriesLabels& base_labels, const View& view) {
  AddAmountSamples(family, base_labels, "offered", view.offered.regular);
  AddAmountSamples(family, base_labels, "offered", view.offered.revocable, true);
  AddAmountSamples(family, base_labels, "allocated", view.allocated.regular);
  AddAmountSamples(family, base_labels, "allocated", view.allocated.revocable, true);
}

// Exports all four states for every resource name, so that ratio queries need not handle missing
// series.
void AddClusterAmountSamples(MetricFamily& family, const ClusterView& cluster, bool revocable) {
  const auto field = revocable ? &Amounts::revocable : &Amounts::regular;
  Quantities names = cluster.total.*field;
  // Revocable resources can stay allocated after leaving the total.
  names += cluster.allocated.*field;
  for (const auto& [name, sum] : names) {
    for (const auto& [state, amounts] : {std::pair("total", &cluster.total),
                                         {"offered", &cluster.offered},
                                         {"allocated", &cluster.allocated},
                                         {"free", &cluster.free}})
      AddAmountSample(family, {}, name, state, revocable, (amounts->*field).Get(name));
  }
}

// `base_labels` identifies the role, and is empty for the whole cluster.
void AddWaitingSamples(MetricFamily& family, const SeriesLabels& base_labels,
                       const WaitingQuantities& waiting) {
  for (const auto& [cause, amounts] : {std::pair("capacity", &waiting.capacity),
                                       {"quota", &waiting.quota},
                                       {"hold", &waiting.hold},
                                       {"infeasible", &waiting.infeasible},
                                       {"framework", &waiting.framework}}) {
    for (const auto& [name, amount] : *amounts) {
      SeriesLabels labels = base_labels;
      labels.push_back({"resource", name});
      labels.push_back({"cause", cause});
      AddSample(family, amount.ToDouble(), std::move(labels));
    }
  }
}

void AddResourceSeries(const ClusterView& cluster, MetricFamilies& families) {
  MetricFamily& resources = AddFamily(families, "allot_resources", "Cluster resources, by state.");
  AddClusterAmountSamples(resources, cluster, false);
  AddClusterAmountSamples(resources, cluster, true);
  MetricFamily& shortfall = AddFamily(families, "allot_guarantee_shortfall",
                                      "Amount by which the sum of the guarantees exceeds capacity, "
                                      "which excludes free resources on drained agents.");
  for (const auto& [name, sum] : cluster.guaranteed) {
    AddSample(shortfall, cluster.shortfall.Get(name).ToDouble(), {{"resource", name}});
  }
  MetricFamily& ineffective_quota =
      AddFamily(families, "allot_quota_without_effect",
                "1 for each resource that has a quota but is not counted toward quota.");
  for (const Warning& warning : cluster.warnings)
    AddSample(ineffective_quota, 1, {{"resource", warning.resource}});
  AddWaitingSamples(AddFamily(families, "allot_waiting_resources",
                              "Resources requested by waiting units, by cause."),
                    {}, cluster.waiting_for);
}

void AddCountSeries(const ClusterView& cluster, MetricFamilies& families) {
  AddUnlabeledMetrics(
      families,
      {{"allot_agents", "Registered agents.", cluster.agent_count},
       {"allot_inactive_agents", "Deactivated agents.", cluster.inactive_agent_count},
       {"allot_unreachable_agents", "Agents that have missed their heartbeat timeout.",
        cluster.unreachable_agent_count},
       {"allot_unhealthy_agents", "Agents that report a health problem.",
        cluster.unhealthy_agent_count},
       {"allot_loss_paused",
        "1 while so many agents are unreachable that marking their allocations lost is "
        "suspended.",
        cluster.loss_paused},
       {"allot_drained_agents", "Agents that are draining or drained.",
        cluster.drained_agent_count},
       {"allot_later_drains", "Agents with a drain scheduled for a future time.",
        cluster.later_drain_count},
       {"allot_frameworks", "Registered frameworks.", cluster.framework_count},
       {"allot_inactive_frameworks",
        "Frameworks that are inactive because they let an offer expire while unresponsive.",
        cluster.inactive_framework_count},
       {"allot_roles", "Roles that are configured or in use, and their ancestors.",
        cluster.role_count},
       {"allot_allocations", "Current allocations.", cluster.allocation_count},
       {"allot_outstanding_offers", "Offers that have not been accepted or declined yet.",
        cluster.offer_count},
       {"allot_oldest_offer_age_seconds",
        "Age of the oldest outstanding offer, or 0 if there is none.", cluster.oldest_offer_age},
       {"allot_filters", "Unexpired filters.", cluster.filter_count},
       {"allot_timers", "Pending timers for filters, offers and deadlines.", cluster.timer_count},
       {"allot_demands", "Current demands.", cluster.demand_count},
       {"allot_runs", "Runs of all run-once demands, including unstarted runs.", cluster.run_count},
       {"allot_payload_bytes", "Total size of all demand payloads.", cluster.payload_bytes},
       {"allot_waiting_units", "Units that demands are waiting for.", cluster.waiting_units},
       {"allot_longest_wait_seconds", "Longest current wait of any demand for a unit.",
        cluster.longest_wait},
       {"allot_holds", "Demands that have a hold.", cluster.hold_count},
       {"allot_planned_start_timestamp_seconds",
        "Planned start as a Unix timestamp, or 0 if there is none.",
        cluster.planned_start.value_or(Time()).time_since_epoch()},
       {"allot_overstaying_allocations", "Allocations that are past their end time.",
        cluster.expired_allocation_count},
       {"allot_pending_notices", "Allocations that have a reclaim notice.", cluster.notice_count},
       {"allot_overdue_notices", "Reclaim notices that are past their deadline.",
        cluster.overdue_notice_count},
       {"allot_resource_names", "Distinct resource names in use.", cluster.resource_name_count},
       {"allot_resource_kinds", "Distinct resource kinds in use.", cluster.resource_kind_count}});
}

void AddCounterSeries(const AllocatorCounters& counters, MetricFamilies& families) {
  AddUnlabeledMetrics(families,
                      {{"allot_offers_made_total", "Offers made.", counters.offers_made}});
  AddOutcomeSamples(AddFamily(families, "allot_offers_ended_total", "Offers ended, by outcome."),
                    {{"accepted", counters.offers_accepted},
                     {"declined", counters.offers_declined},
                     {"expired", counters.offers_expired},
                     {"rescinded", counters.offers_rescinded}});
  AddUnlabeledMetrics(
      families,
      {{"allot_agents_lost_total", "Times that an unreachable agent lost its allocations.",
        counters.agents_lost},
       {"allot_units_placed_total", "Units granted to demands.", counters.units_placed},
       {"allot_units_backfilled_total", "Units granted while another demand had a planned start.",
        counters.units_backfilled},
       {"allot_unit_wait_seconds_total", "Sum of the wait times of all granted units.",
        counters.total_unit_wait_time}});
  AddOutcomeSamples(
      AddFamily(families, "allot_run_tries_ended_total", "Run tries that ended, by outcome."),
      {{"succeeded", counters.runs_succeeded},
       {"failed", counters.runs_failed},
       {"retried", counters.runs_retried},
       {"lost", counters.runs_lost},
       {"cancelled", counters.runs_cancelled}});
  AddUnlabeledMetrics(families,
                      {{"allot_notices_sent_total", "Reclaim notices sent.", counters.notices_sent},
                       {"allot_notices_withdrawn_total", "Reclaim notices withdrawn.",
                        counters.notices_withdrawn}});
}

}  // namespace

void AddServerSeries(const ServerStatus& server, MetricFamilies& families) {
  const StoreStatus& store = server.engine.store;
  AddSample(AddFamily(families, "allot_build_info", "Always 1. The labels describe this server."),
            1, {{"version", GetVersion()}, {"policy", server.policy}, {"store", store.backend}});
  AddUnlabeledMetrics(
      families,
      {{"allot_leader", "1 while this server is the leader and is serving.",
        server.engine.leadership_duration.has_value()},
       {"allot_term", "Latest leadership term that this server has observed.", store.term},
       {"allot_standby_lag_entries",
        "Log entries that this standby has not yet applied. An entry holds up to 512 KiB of "
        "one commit.",
        store.lag},
       {"allot_store_healthy", "0 while the store is unreachable or not writable.",
        store.error_message.empty()},
       {"allot_access_up_to_date", "0 while the access file or a TLS file on disk is invalid.",
        server.access_up_to_date},
       {"allot_queued_calls", "Calls that have been admitted and have not completed.",
        server.in_flight.call_count},
       {"allot_queued_bytes", "Memory used by requests and unsent responses.",
        server.in_flight.bytes},
       {"allot_readers", "Open streams and long polls.", server.in_flight.stream_count}});
}

void AddClusterSeries(const ClusterView& cluster, const FeedStats& feeds, const WatchStats& watches,
                      Revision revision, MetricFamilies& families) {
  AddResourceSeries(cluster, families);
  AddCountSeries(cluster, families);
  AddCounterSeries(cluster.counters, families);
  AddUnlabeledMetrics(
      families,
      {{"allot_revision", "Revision of the durable state.", revision},
       {"allot_feed_backlog_bytes", "Size of the events buffered for framework feeds.",
        feeds.backlog_bytes},
       {"allot_feed_snapshots_total", "Feed snapshots started.", feeds.snapshot_count},
       {"allot_watchers", "Open Watch streams.", watches.watcher_count},
       {"allot_watch_log_bytes", "Size of the changes buffered for watchers.", watches.log_bytes},
       {"allot_watch_snapshots_total", "Watch snapshots started.", watches.snapshot_count}});
}

MetricFamilies MakeEmptyRoleFamilies() {
  return {MakeFamily("allot_role_dominant_share",
                     "Dominant share of a role's subtree, before division by its weight."),
          MakeFamily("allot_role_weight", "Fair-share weight of a role."),
          MakeFamily("allot_role_resources", "Resources and quota of a role's subtree, by state."),
          MakeFamily("allot_role_waiting_resources",
                     "Resources requested by the waiting units of a role's subtree, by cause."),
          MakeFamily("allot_role_average_share",
                     "Dominant share of the decayed average usage of a role's subtree.")};
}

void AddRoleSeries(const RoleView& role, MetricFamilies& role_families) {
  const SeriesLabels base_labels = {{"role", role.role.str()}};
  AddSample(role_families[0], role.dominant_share, base_labels);
  AddSample(role_families[1], role.config.weight, base_labels);
  if (role.average_share) AddSample(role_families[4], *role.average_share, base_labels);
  AddWaitingSamples(role_families[3], base_labels, role.waiting_for);
  MetricFamily& resources = role_families[2];
  AddGrantSamples(resources, base_labels, role);
  AddAmountSamples(resources, base_labels, "reserved", role.reserved);
  AddAmountSamples(resources, base_labels, "guarantee", role.config.guarantee);
  AddAmountSamples(resources, base_labels, "limit", role.config.limit);
  AddAmountSamples(resources, base_labels, "shortfall", role.shortfall);
  AddAmountSamples(resources, base_labels, "waiting", role.waiting);

  // Always export `consumed` for a resource that has quota, so that queries can compare the two.
  std::set<std::string> names;
  for (const auto& [name, amount] : role.consumed) names.insert(name);
  for (const auto& [name, amount] : role.config.guarantee) names.insert(name);
  for (const auto& [name, amount] : role.config.limit) names.insert(name);
  for (const std::string& name : names) {
    AddAmountSample(resources, base_labels, name, "consumed", false, role.consumed.Get(name));
  }
}

void AddUsageSeries(const std::map<RolePath, ResourceTime>& usage_by_subtree,
                    MetricFamilies& families) {
  MetricFamily& family =
      AddFamily(families, "allot_role_resource_seconds_total",
                "Resources allocated to a role's subtree, integrated over time.");
  for (const auto& [role, used] : usage_by_subtree) {
    for (const auto& [name, product] : used) {
      AddSample(family, ResourceTime::ToSeconds(product),
                {{"role", role.str()}, {"resource", name}});
    }
  }
}

MetricFamilies MakeEmptyFrameworkFamilies() {
  return {
      MakeFamily("allot_framework_dominant_share", "Dominant share of a framework in a role."),
      MakeFamily("allot_framework_resources", "Resources of a framework in a role, by state."),
      MakeFamily("allot_framework_outstanding_offers",
                 "Offers that a framework has not accepted or declined yet."),
      MakeFamily("allot_framework_allocations", "Current allocations of a framework."),
      MakeFamily(
          "allot_framework_active",
          "0 while a framework is inactive because it let an offer expire while unresponsive.")};
}

void AddFrameworkSeries(const FrameworkView& framework, MetricFamilies& framework_families) {
  for (const FrameworkRoleView& role : framework.roles) {
    const SeriesLabels base_labels = {{"framework", framework.id.str()}, {"role", role.role.str()}};
    AddSample(framework_families[0], role.share, base_labels);
    AddGrantSamples(framework_families[1], base_labels, role);
  }
  const SeriesLabels base_labels = {{"framework", framework.id.str()}};
  AddSample(framework_families[2], framework.offer_count, base_labels);
  AddSample(framework_families[3], framework.allocation_count, base_labels);
  AddSample(framework_families[4], framework.active, base_labels);
}

}  // namespace allot::server
