#pragma once

#include "absl/status/status.h"

#include "allot/client/agent/health.h"
#include "allot/client/agent/local_jobs.h"
#include "allot/client/agent/log.h"
#include "allot/client/agent/registration.h"
#include "allot/client/options.h"

namespace allot::agent {

struct DaemonSettings {
  client::ClientOptions connection;
  MachineInfo machine;
  HealthSettings health;
  // If true, runs jobs even if the server has no access file.
  bool trusts_any_principal = false;
};

// Registers this machine as an agent and sends heartbeats until SIGTERM or SIGINT, retrying through
// server outages. If `jobs` is not null, also runs jobs, which continue after it returns. Must be
// called before any thread starts.
absl::Status RunDaemon(const DaemonSettings& settings, LocalJobs* jobs, const Logger& log);

}  // namespace allot::agent
