// Checks that the random workloads exercise every demand field that affects scheduling.

#include <cstdint>
#include <map>
#include <string>

#include "gtest/gtest.h"

#include "allot/tests/core/properties/random_workload.h"

namespace allot::reference {
namespace {

// For each field, whether it has had a non-default value. The structured bindings below stop
// compiling when a field is added: generate the field in RandomWorkload, and then list it here.
using FieldCoverage = std::map<std::string, bool>;

void RecordCoverage(const PartSpec& spec, FieldCoverage& coverage) {
  [[maybe_unused]] const auto& [name, unit, count, constraints] = spec;
  coverage["parts.unit"] |= !unit.empty();
  coverage["parts.count"] |= count > 1;
  coverage["parts.constraints"] |= !constraints.empty();
}

void RecordCoverage(const RunOnce& spec, FieldCoverage& coverage) {
  const auto& [max_running, max_tries, after, exempts_preempted_tries] = spec;
  coverage["once.max_running"] |= max_running > 0;
  coverage["once.max_tries"] |= max_tries != RunOnce::kDefaultTries;
  coverage["once.after"] |= !after.empty();
  coverage["once.exempts_preempted_tries"] |= exempts_preempted_tries;
}

void RecordCoverage(const DemandSpec& spec, FieldCoverage& coverage) {
  // `labels` does not affect scheduling.
  [[maybe_unused]] const auto& [role, unit, count, gang, priority, constraints, agent, placement,
                                spread_over, revocable, auto_accept, labels, duration, parts,
                                grow_step, within, prefer_within, once, one_per_agent] = spec;
  coverage["role"] |= !role.is_star();
  coverage["unit"] |= !unit.empty();
  coverage["count"] |= count > gang;
  coverage["gang"] |= gang > 1;
  coverage["priority"] |= priority != 0;
  coverage["constraints"] |= !constraints.empty();
  coverage["agent"] |= !agent.empty();
  coverage["placement"] |= placement != Placement::kPack;
  coverage["spread_over"] |= !spread_over.empty();
  coverage["revocable"] |= revocable;
  coverage["auto_accept"] |= auto_accept;
  coverage["duration"] |= duration > Duration();
  coverage["parts"] |= !parts.empty();
  coverage["grow_step"] |= grow_step > 0;
  coverage["within"] |= !within.empty();
  coverage["prefer_within"] |= !prefer_within.empty();
  coverage["once"] |= once.has_value();
  coverage["one_per_agent"] |= one_per_agent && gang > 1;
  for (const PartSpec& part : parts) RecordCoverage(part, coverage);
  if (once) RecordCoverage(*once, coverage);
}

TEST(RandomWorkloadTest, AllocatesUnitsWithEveryDemandField) {
  FieldCoverage coverage;
  RecordCoverage(DemandSpec{.parts = {PartSpec()}, .once = RunOnce()}, coverage);
  for (auto& [field, is_covered] : coverage) is_covered = false;
  for (uint64_t seed = 1; seed <= 60; ++seed) {
    RandomWorkload workload(seed, GetFeaturesWithEveryField(seed));
    for (int step = 0; step < 40; ++step) {
      workload.RunRandomAction();
      workload.RunUntilIdle();
      for (const DemandView& demand : testing::ListAllDemands(workload.allocator())) {
        if (demand.allocated > 0) RecordCoverage(demand.spec, coverage);
      }
    }
  }
  for (const auto& [field, is_covered] : coverage) EXPECT_TRUE(is_covered) << field;
}

}  // namespace
}  // namespace allot::reference
