#pragma once

#include <chrono>
#include <string>
#include <variant>

#include "allot/server/access/access_control.h"
#include "allot/server/engine/admission_controller.h"
#include "allot/server/engine/engine.h"
#include "allot/server/forecast/forecast_limits.h"
#include "allot/server/store/backends.h"

namespace allot::server {

// The values of allotd's command-line flags.
struct Settings {
  std::string listen = "127.0.0.1:7456";
  std::string metrics_listen = "127.0.0.1:7457";
  bool no_metrics = false;
  bool framework_metrics = false;
  int rpc_threads = 1;
  Duration heartbeat_interval = std::chrono::seconds(15);
  std::string log_level = "info";

  // The backend is etcd if `etcd.endpoints` is non-empty, memory if `in_memory` is set, and
  // otherwise SQLite.
  EtcdOptions etcd;
  bool in_memory = false;
  std::string data_dir;
  // If set, allotd only restores this backup.
  std::string restore;

  AccessOptions access;
  ForecastLimits forecasts;
  AdmissionLimits admission;
  EngineOptions engine;
};

struct ExitCode {
  int value = 0;
};

// Returns an ExitCode if it printed the help, the version or a usage error.
std::variant<Settings, ExitCode> ParseFlags(int argc, const char* const* argv);

}  // namespace allot::server
