#include "allot/benchmarks/load/cluster.h"

#include "allot/benchmarks/load/server_under_test.h"

namespace allot::load {
namespace {

void AddScalar(const char* name, double amount, v1::Resources& resources) {
  v1::Resource& entry = *resources.add_entries();
  entry.set_name(name);
  entry.set_scalar(amount);
}

}  // namespace

std::string MakeAgentId(int64_t index) { return absl::StrCat(kIdPrefix, "n", index); }

std::string MakeFrameworkId(int64_t index) { return absl::StrCat(kIdPrefix, "f", index); }

void AddUnitResources(int units, v1::Resources& resources) {
  AddScalar("cpus", units, resources);
  AddScalar("mem", units * 1'024, resources);
}

v1::AddAgentRequest MakeAddAgentRequest(int64_t index, int units) {
  v1::AddAgentRequest request;
  request.set_agent_id(MakeAgentId(index));
  (*request.mutable_attributes())["rack"] = absl::StrCat("r", index % 1'000);
  (*request.mutable_attributes())["zone"] = absl::StrCat("z", index % 3);
  v1::Resources& resources = *request.mutable_resources();
  AddUnitResources(units, resources);
  AddScalar("disk", 409'600, resources);
  v1::Resource& ports = *resources.add_entries();
  ports.set_name("ports");
  v1::Range& range = *ports.mutable_ranges()->add_ranges();
  range.set_begin(31'000);
  range.set_end(32'000);
  return request;
}

v1::AddFrameworkRequest MakeAddFrameworkRequest(int64_t index, bool on_demand) {
  v1::AddFrameworkRequest request;
  request.set_framework_id(MakeFrameworkId(index));
  v1::FrameworkSpec& spec = *request.mutable_spec();
  spec.add_roles(absl::StrCat("team", index % 100, "/job", index));
  spec.set_on_demand(on_demand);
  // Avoids offers of only disk and ports, which are unusable without a unit.
  spec.mutable_min_offer()->add_alternatives()->set_text("cpus:1;mem:1G");
  return request;
}

void PopulateCluster(Connection& connection, int agents, int frameworks, int units,
                     int allocated_units) {
  CallForEach<v1::AddFrameworkResponse>(connection, frameworks,
                                        [](int index) { return MakeAddFrameworkRequest(index); });
  CallForEach<v1::AddAgentResponse>(connection, agents, [&](int index) {
    v1::AddAgentRequest request = MakeAddAgentRequest(index, units);
    for (int i = 0; i < allocated_units; ++i) {
      const int64_t serial = int64_t{index} * allocated_units + i;
      v1::AdoptedAllocation& allocation = *request.add_allocations();
      allocation.set_framework_id(MakeFrameworkId(serial % frameworks));
      allocation.set_id(absl::StrCat("task-", serial));
      AddUnitResources(1, *allocation.mutable_resources());
    }
    return request;
  });
}

}  // namespace allot::load
