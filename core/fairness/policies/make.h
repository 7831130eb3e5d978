#pragma once

#include <memory>

#include "allot/core/fairness/policy.h"

namespace allot::core {

template <typename Policy>
std::unique_ptr<RankingPolicy> MakePolicy(const PolicyContext& context) {
  return std::make_unique<Policy>(context);
}

}  // namespace allot::core
