#pragma once

#include <string>

#include "absl/status/statusor.h"

#include "allot/client/client.h"
#include "allot/client/web/server/cluster_snapshot.h"
#include "allot/client/web/server/forecast_cache.h"
#include "allot/client/web/server/query.h"
#include "allot/web/v1/views.pb.h"

// The views of the web UI. Lists are paginated, so the response size does not grow with the
// cluster. Each comment gives the view's query parameters, in addition to the common ones of Query.

namespace allot::web {

v1::Overview BuildOverviewView(const ClusterSnapshot& snapshot, const Query& query);
// Parameters: `resource`, `team` (the role to chart), and `show` ("waiting" or "quota").
v1::Teams BuildTeamsView(const ClusterSnapshot& snapshot, const Query& query);
// Parameters: `resource`, `rack`, and `show` ("free" or "out").
v1::Machines BuildMachinesView(const ClusterSnapshot& snapshot, const Query& query);
// Parameter: `id`, the agent id.
absl::StatusOr<v1::Machine> BuildMachineView(const ClusterSnapshot& snapshot, const Query& query);
// Parameter: `show` ("infeasible", or "all" to include running and finished demands).
v1::Queue BuildQueueView(const ClusterSnapshot& snapshot, const Query& query,
                         const ForecastResult& forecast);
// Parameters: `running`, `waiting` and `drains`, each the page number of that section.
v1::Timeline BuildTimelineView(const ClusterSnapshot& snapshot, const Query& query,
                               const ForecastResult& forecast);

// The remaining views call the server instead of reading the snapshot.
struct RpcContext {
  const client::Client& client;
  client::CallOptions options;
};

// Parameters: `framework` and `demand`.
absl::StatusOr<api::ExplainResponse> FetchExplanation(const RpcContext& context,
                                                      const Query& query);
// Parameters: `since`, `until`, `by` and `user`, as for `allot usage`.
absl::StatusOr<api::ListUsageResponse> FetchUsageView(const RpcContext& context,
                                                      const Query& query);
absl::StatusOr<std::string> FetchUsageCsv(const RpcContext& context, const Query& query);
// Parameters: `agent` and `at`, as for `allot agent drain`; or `role` and the options of `allot
// role set`.
absl::StatusOr<v1::WhatIf> FetchWhatIfView(const RpcContext& context, const Query& query);

}  // namespace allot::web
