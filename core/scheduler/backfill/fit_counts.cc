#include "allot/core/scheduler/backfill/fit_counts.h"

#include <algorithm>

namespace allot::core {

void FitCounts::SetUnitCount(const Agent& agent, uint32_t part, uint32_t unit_count) {
  const DomainId domain = request_.GetDomainId(agent);
  auto& by_part = counts_by_domain_[domain];
  by_part.resize(request_.parts.size());
  by_part[part] += unit_count;
  by_part[part] -= std::exchange(counts_by_agent_[{&agent, part}], unit_count);
  if (std::ranges::equal(by_part, request_.parts, std::greater_equal(), {}, &UnitRequest::count)) {
    sufficient_domains_.insert(domain);
  } else {
    sufficient_domains_.erase(domain);
  }
}

bool FitCounts::HasSurplus() const {
  return sufficient_domains_.size() > 1 ||
         std::ranges::any_of(sufficient_domains_, [&](DomainId domain) {
           return !std::ranges::equal(counts_by_domain_.at(domain), request_.parts, {}, {},
                                      &UnitRequest::count);
         });
}

}  // namespace allot::core
