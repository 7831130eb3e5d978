#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "allot/core/ids.h"
#include "allot/core/views.h"

namespace allot {

// Selects a role subtree, a framework, or both; or a framework and one of its demands.
struct ExplainRequest {
  std::optional<RolePath> role;
  FrameworkId framework;
  DemandId demand;
  AgentId agent;  // Optional: evaluate only this agent.
};

// An agent-independent condition that blocks or restricts the grants to a framework role.
struct Gate {
  // One of: not_listening, inactive, suppressed, backed_off, offer_cap, overdue_notice,
  // no_demand, dependency, gang, part, infeasible, limit, headroom, hold, held_for_others,
  // planned_start, usage.
  std::string name;
  // False if the gate excludes only some resource names or agents.
  bool blocks = false;
  std::string detail;
};

// The agents whose first failed check is `check`.
struct FailedCheck {
  // One of: active, hold, constraints, scarce, usable, quota, min_offer, filter, fit.
  std::string check;
  size_t agent_count = 0;
  // Completes a sentence that starts with "N agents " or "1 agent ", such as "fail `model = A10`".
  std::string detail;
  std::vector<AgentId> example_agent_ids;
};

// A role that holds the missing resources directly, excluding its descendants.
struct Holder {
  RolePath role;
  Quantities held;
};

struct DeclineReason {
  std::string reason;
  size_t count = 0;
  AgentId last_agent;
};

// The Explain result for one framework role or one demand.
struct Finding {
  FrameworkId framework;
  RolePath role;
  DemandId demand;
  // True if no gate blocks and enough agents pass every check. The next cycle then grants
  // resources, unless higher-ranked framework roles take them first.
  bool would_be_offered = false;
  // A human-readable summary of one or two sentences.
  std::string summary;
  std::vector<Gate> gates;
  size_t agent_count = 0;
  size_t passing_agent_count = 0;
  std::vector<FailedCheck> failures;  // By descending `agent_count`.
  std::vector<Holder> holders;        // Largest first.
  std::vector<DeclineReason> declines;
};

struct Explanation {
  bool would_be_offered = false;  // True if set in any finding.
  std::string summary;
  std::vector<Finding> findings;
  // The number of framework roles or demands omitted to bound the cost. Query them by name.
  size_t omitted = 0;
};

}  // namespace allot
