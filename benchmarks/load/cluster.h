#pragma once

#include <string>

#include "allot/benchmarks/load/connection.h"

// Helpers that set up a scenario's cluster.
namespace allot::load {

std::string MakeAgentId(int64_t index);
std::string MakeFrameworkId(int64_t index);

// Adds `units` times cpus:1;mem:1024 to `resources`.
void AddUnitResources(int units, v1::Resources& resources);

// Returns a request for an agent with capacity for `units` units, plus a disk, ports and two
// attributes.
v1::AddAgentRequest MakeAddAgentRequest(int64_t index, int units);

// Returns a request for framework `index`, in its own role under one of 100 top-level roles.
v1::AddFrameworkRequest MakeAddFrameworkRequest(int64_t index, bool on_demand = false);

// Makes `count` pipelined calls that must succeed. `make_request` builds the request for an index.
template <typename Response, typename Request>
void CallForEach(Connection& connection, int count, const Request& make_request) {
  int next_index = 0;
  connection.RunPipeline(64, [&](const auto& done) {
    if (next_index == count) return false;
    connection.StartCheckedCall<Response>(make_request(next_index++),
                                          [&done](const Response& /*reply*/) { done(); });
    return true;
  });
}

// Adds `frameworks` frameworks without readers, and `agents` agents of `units` units each. On each
// agent, `allocated_units` units are allocated to those frameworks, one unit per allocation.
void PopulateCluster(Connection& connection, int agents, int frameworks, int units,
                     int allocated_units);

}  // namespace allot::load
