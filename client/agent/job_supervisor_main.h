#pragma once

#include "allot/client/agent/cgroups.h"
#include "allot/client/agent/job_plan.h"
#include "allot/client/agent/state_directory.h"
#include "allot/client/agent/user_mapping.h"

namespace allot::agent {

// The machine-wide facilities that jobs run with.
struct JobEnvironment {
  UserMapping user_mapping;
  StateDirectory state_directory;
  Cgroups cgroups;
};

// Turns this process into the job's supervisor, which is independent of the daemon. Writes the
// job's exit status to the state directory, and exits.
[[noreturn]] void SuperviseJobAndExit(const JobEnvironment& job_environment, const JobPlan& plan,
                                      int command_fd);

}  // namespace allot::agent
