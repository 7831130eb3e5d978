#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "allot/core/ids.h"
#include "allot/server/engine/admission_controller.h"
#include "allot/server/forecast/forecast_limits.h"
#include "allot/server/rpc/call_observer.h"
#include "allot/server/rpc/change_encoder.h"
#include "allot/server/rpc/server_call.h"
#include "allot/server/rpc/worker_pool.h"

namespace allot::server {

class AccessControl;
class Call;
class Engine;
class ForecastService;
class Router;
class Store;

// Every referenced object must outlive the service.
struct ServiceDependencies {
  Engine& engine;
  Store& store;
  AccessControl& access;
  AdmissionController& admission;
  CallObserver& observer;
  Duration heartbeat_interval;
  ForecastLimits forecast_limits;
};

// Implements allot.v1.AllocatorService: authorizes each call, passes it to its handler and the
// writer, and sends the reply. Must outlive its calls. Thread-safe.
class Service {
 public:
  explicit Service(const ServiceDependencies& dependencies);
  ~Service();

  // Never blocks.
  void HandleCall(std::shared_ptr<ServerCall> server_call);

 private:
  absl::Status DispatchCall(const std::shared_ptr<Call>& call);
  absl::Status StartBackup(const std::shared_ptr<Call>& call);

  const ServiceDependencies dependencies_;
  const std::unique_ptr<Router> router_;
  const std::unique_ptr<ForecastService> forecast_service_;
  std::atomic<size_t> active_backup_count_ = 0;
  // Processes large messages, so that they do not delay small calls.
  WorkerPool bulk_workers_;
  ChangeEncoder change_encoder_;
  // A separate pool, so that watchers do not delay other calls.
  WorkerPool watch_workers_;
  WorkerPool backup_workers_;
};

}  // namespace allot::server
