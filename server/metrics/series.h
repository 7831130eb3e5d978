#pragma once

#include <map>
#include <vector>

#include "prometheus/metric_family.h"

#include "allot/core/usage.h"
#include "allot/core/views.h"
#include "allot/server/engine/admission_controller.h"
#include "allot/server/engine/engine.h"

// Converts views to Prometheus series. The series are rebuilt on each scrape, so none outlives the
// object that it describes.
namespace allot::server {

using MetricFamilies = std::vector<prometheus::MetricFamily>;

struct ServerStatus {
  EngineStatus engine;
  std::string policy;
  InFlightCounts in_flight;
  bool access_up_to_date = true;
};

// Adds the series that a standby also exports.
void AddServerSeries(const ServerStatus& server, MetricFamilies& families);
void AddClusterSeries(const ClusterView& cluster, const FeedStats& feeds, const WatchStats& watches,
                      Revision revision, MetricFamilies& families);

void AddUsageSeries(const std::map<RolePath, ResourceTime>& usage_by_subtree,
                    MetricFamilies& families);

// Create the families with MakeEmpty*Families(), then add one object at a time with Add*Series().
MetricFamilies MakeEmptyRoleFamilies();
void AddRoleSeries(const RoleView& role, MetricFamilies& role_families);
MetricFamilies MakeEmptyFrameworkFamilies();
void AddFrameworkSeries(const FrameworkView& framework, MetricFamilies& framework_families);

}  // namespace allot::server
