#pragma once

#include <map>
#include <string>

#include "allot/client/mirror.h"
#include "allot/client/web/server/amounts.h"
#include "allot/client/web/server/share_time_series.h"
#include "allot/v1/cluster.pb.h"

namespace allot::web {

// The cached cluster state, limited to what the caller is authorized to see.
struct ClusterSnapshot {
  client::Mirror objects;
  // The remaining fields are refreshed about once a second, so they may lack a new role.
  api::GetClusterResponse summary;
  Amounts total;
  std::map<std::string, Amounts> fair_shares;
  ShareTimeSeries share_series;
};

}  // namespace allot::web
