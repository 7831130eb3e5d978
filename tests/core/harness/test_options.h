#pragma once

#include "allot/core/config/options.h"

namespace allot::testing {

// Returns options that visit agents in id order and disable offer expiry, back-off, rate limits and
// holds.
inline Options MakeTestOptions() {
  return {.agent_order = AgentOrder::kById,
          .offer_timeout = {},
          .min_refusal = {},
          .back_off = {},
          .revive_interval = {},
          .hold_after = {},
          .reclaim_interval = {}};
}

}  // namespace allot::testing
