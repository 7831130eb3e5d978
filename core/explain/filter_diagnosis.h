#pragma once

// Runs the per-agent checks of one open framework role, or one demand, on every agent, for Explain.

#include <cstddef>
#include <optional>
#include <vector>

#include "allot/core/api/allocator_impl.h"
#include "allot/core/explain/gates.h"
#include "allot/core/explanation.h"

namespace allot::core {

struct FilterDiagnosis {
  size_t agent_count = 0;
  size_t passing_count = 0;
  // By descending `agent_count`. Each `detail` starts with a plural verb.
  std::vector<FailedCheck> failures;
  // For each of `failures`, the limit that it reports, if any.
  std::vector<std::optional<QuotaLimit>> failure_limits;
  // The condition that blocks the whole gang, regardless of which agents pass.
  std::optional<Gate> gate;
  // Set if any agent fails because of insufficient resources. Lists the resource names involved.
  std::optional<std::vector<NameId>> insufficient_names;
};

// If `only_agent` is not null, all other agents are ignored.
FilterDiagnosis DiagnoseOffers(const AllocatorImpl& impl, const FrameworkRole& framework_role,
                               const Agent* only_agent);
FilterDiagnosis DiagnoseDemand(AllocatorImpl& impl, const Demand& demand, const Agent* only_agent);

}  // namespace allot::core
