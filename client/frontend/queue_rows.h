#pragma once

#include <vector>

#include "allot/v1/allocations.pb.h"
#include "allot/v1/forecast.pb.h"
#include "allot/v1/frameworks.pb.h"
#include "allot/v1/jobs.pb.h"
#include "allot/v1/roles.pb.h"

namespace allot::frontend {

// The server's list results, restricted to what the caller may view.
struct QueueListings {
  std::vector<v1::Demand> jobs;  // Includes non-job demands. Oldest first per framework.
  std::vector<v1::Allocation> allocations;
  std::vector<v1::Role> roles;
  std::vector<v1::Framework> frameworks;
  std::vector<v1::ExpectedStart> starts;
};

// Returns one entry per job. Queue positions are assigned round-robin across users, ordered by role
// share and then by the user's own share.
v1::JobQueue BuildJobQueue(const QueueListings& listings);

// Formats the resources that one gang requests: "4 x gpus:8", or "cpus:1 + 4 x gpus:8" for a gang
// with parts.
std::string FormatGangRequirements(const v1::DemandSpec& spec);

}  // namespace allot::frontend
