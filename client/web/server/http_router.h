#pragma once

#include <stop_token>

#include "allot/client/client.h"
#include "allot/client/web/server/cluster_watcher.h"
#include "allot/client/web/server/forecast_cache.h"
#include "allot/client/web/server/hosts.h"
#include "allot/client/web/server/http_server.h"

namespace allot::web {

// Routes the web UI's HTTP requests. All are read-only, and none reads a job's payload.
// Thread-safe.
class HttpRouter {
 public:
  HttpRouter(const client::Client& client, AllowedHosts hosts)
      : client_(client),
        hosts_(std::move(hosts)),
        cluster_watcher_(client),
        forecast_cache_(client) {}

  HttpResponse HandleRequest(const HttpRequest& request);

  v1::ConnectionState GetConnectionState() const { return cluster_watcher_.GetConnectionState(); }

  // Cancels all current and future RPCs that requests make.
  void CancelCalls() { stop_.request_stop(); }

 private:
  HttpResponse RouteRequest(const HttpRequest& request);
  absl::StatusOr<HttpResponse> ServeSnapshotView(absl::string_view view, const Query& query);
  absl::StatusOr<HttpResponse> ServeView(absl::string_view view, const Query& query);

  const client::Client client_;
  const AllowedHosts hosts_;
  std::stop_source stop_;
  ClusterWatcher cluster_watcher_;
  ForecastCache forecast_cache_;
};

}  // namespace allot::web
