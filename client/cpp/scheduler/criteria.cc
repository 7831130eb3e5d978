#include <cmath>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "allot/client/matcher.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/resources/notation.h"

namespace allot::client {
namespace {

std::optional<std::string> FindOfferAttribute(const v1::Offer& offer, const std::string& name) {
  if (name == "hostname") return offer.hostname();
  const auto found = offer.attributes().find(name);
  if (found == offer.attributes().end()) return std::nullopt;
  return found->second;
}

}  // namespace

Criterion AtLeast(std::string name, double amount, Revocable revocable) {
  return Criterion::Taking([name = std::move(name), amount, revocable](Candidate& candidate) {
    return candidate.Take(name, amount, revocable);
  });
}

Criterion MinCpus(double cpus) { return AtLeast("cpus", cpus); }

Criterion MinMemory(double mebibytes) { return AtLeast("mem", mebibytes); }

Criterion Ports(size_t count) { return AtLeast("ports", static_cast<double>(count)); }

Criterion Exactly(std::string resources) {
  return Criterion::Taking([resources = std::move(resources)](Candidate& candidate) {
    return candidate.TakeExactly(resources);
  });
}

absl::StatusOr<std::vector<Criterion>> Needs(absl::string_view amounts) {
  ALLOT_ASSIGN_OR_RETURN(const Quantities quantities, ParseQuantities(amounts));
  if (quantities.empty()) {
    return absl::InvalidArgumentError(
        "the resource requirements must include a positive amount, such as cpus:1, but are " +
        QuoteText(amounts));
  }
  std::vector<Criterion> criteria;
  for (const auto& [name, amount] : quantities) {
    criteria.push_back(AtLeast(name, amount.ToDouble()));
  }
  return criteria;
}

Criterion HasAttribute(std::string name, std::set<std::string> values) {
  return Criterion::Testing(
      [name = std::move(name), values = std::move(values)](const Candidate& candidate) {
        const std::optional<std::string> value = FindOfferAttribute(candidate.offer(), name);
        if (value && (values.empty() || values.contains(*value))) return Verdict::Holds();
        return Verdict::Fails(absl::StrCat("needs ", name, values.empty() ? "" : " = ",
                                           absl::StrJoin(values, " or "), ", but the agent has ",
                                           value.value_or("no such attribute")));
      });
}

Criterion AvoidAgents(std::set<std::string> agents) {
  return Criterion::Testing([agents = std::move(agents)](const Candidate& candidate) {
    const v1::Offer& offer = candidate.offer();
    const bool is_avoided = agents.contains(offer.agent_id()) || agents.contains(offer.hostname());
    return is_avoided ? Verdict::Fails("the agent is excluded by the scheduler") : Verdict::Holds();
  });
}

Criterion MaxTotalCpus(double limit) {
  return Criterion::Testing([limit](const Candidate& candidate) {
    const double running_cpus = candidate.running().cpus;
    // Compare in thousandths, as the allocator does, so that 3 * 0.1 does not exceed 0.3.
    if (std::round((running_cpus + candidate.Taken("cpus")) * 1000) <= std::round(limit * 1000)) {
      return Verdict::Holds();
    }
    return Verdict::Fails(absl::StrCat("would exceed the limit of ", limit, " cpus, of which ",
                                       running_cpus, " are in use"));
  });
}

Criterion MaxExecutors(size_t limit) {
  return Criterion::Testing([limit](const Candidate& candidate) {
    if (candidate.running().executors < limit) return Verdict::Holds();
    return Verdict::Fails(absl::StrCat("the executor limit of ", limit, " is reached"));
  });
}

}  // namespace allot::client
