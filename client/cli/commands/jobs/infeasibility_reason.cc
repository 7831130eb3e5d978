#include "allot/client/cli/commands/jobs/infeasibility_reason.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"

#include "allot/client/cli/input/user_input.h"
#include "allot/client/frontend/format.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/job_names.h"
#include "allot/protos/convert/resources.h"

namespace allot::cli {
namespace {

using ResourceTotals = std::map<std::string, Scalar>;

// Returns totals per resource name, counting range and set items. A model such as `gpus/A100`
// counts as its base resource.
absl::StatusOr<ResourceTotals> SumResourcesByName(const v1::Resources& message) {
  ALLOT_ASSIGN_OR_RETURN(const Resources resources, FromMessage(message, "resources"));
  ResourceTotals totals;
  for (const Resource& entry : resources) {
    Scalar& amount = totals[entry.kind.name().substr(0, entry.kind.name().find('/'))];
    amount = std::min(amount + entry.value.GetAmount(), kMaxTotal);
  }
  return totals;
}

bool IsInService(const v1::Agent& agent) {
  return agent.active() && !agent.has_silent_since() && agent.health_problem().empty() &&
         agent.drain_state() == v1::DRAIN_STATE_UNSPECIFIED;
}

// Returns "" if `max_available` covers `required` for every resource name.
std::string DescribeInsufficientResource(const ResourceTotals& required,
                                         const ResourceTotals& max_available) {
  std::vector<std::string> names;
  for (const auto& [name, amount] : max_available) names.push_back(name);
  for (const auto& [name, required_amount] : required) {
    if (!max_available.contains(name)) {
      return absl::StrCat("no machine has resource ", QuoteText(name),
                          FormatSpellingSuggestion(name, names));
    }
    if (max_available.at(name) >= required_amount) continue;
    return absl::StrCat("the job requests ", name, ":",
                        frontend::FormatAmount(name, required_amount.ToDouble()),
                        " per machine, but the largest machine has ",
                        frontend::FormatAmount(name, max_available.at(name).ToDouble()));
  }
  return "";
}

}  // namespace

absl::StatusOr<InfeasibilityReason> ExplainInfeasibility(const v1::DemandSpec& spec,
                                                         const std::string& user,
                                                         std::vector<v1::Agent> agents) {
  std::erase_if(agents, [&](const v1::Agent& agent) {
    return std::none_of(agent.runs_jobs_for().begin(), agent.runs_jobs_for().end(),
                        [&](const std::string& principal) {
                          return principal == user || principal == kAnyPrincipal;
                        });
  });
  if (agents.empty())
    return InfeasibilityReason{"no machine runs jobs for user " + QuoteText(user)};
  if (!spec.agent_id().empty()) {
    std::erase_if(agents, [&](const v1::Agent& agent) { return agent.id() != spec.agent_id(); });
    if (agents.empty()) {
      return InfeasibilityReason{absl::StrCat("--agent ", QuoteText(spec.agent_id()),
                                              " does not exist or does not run jobs for user ",
                                              QuoteText(user))};
    }
  }
  ALLOT_ASSIGN_OR_RETURN(const ResourceTotals required, SumResourcesByName(spec.unit()));
  ResourceTotals max_available;
  uint32_t fitting_agent_count = 0;
  uint32_t out_of_service_count = 0;
  for (const v1::Agent& agent : agents) {
    ALLOT_ASSIGN_OR_RETURN(const ResourceTotals totals, SumResourcesByName(agent.total()));
    for (const auto& [name, amount] : totals)
      max_available[name] = std::max(max_available[name], amount);
    if (!DescribeInsufficientResource(required, totals).empty()) continue;
    ++fitting_agent_count;
    if (!IsInService(agent)) ++out_of_service_count;
  }
  if (std::string reason = DescribeInsufficientResource(required, max_available); !reason.empty())
    return InfeasibilityReason{std::move(reason)};
  if (fitting_agent_count == 0)
    return InfeasibilityReason{"no single machine has all the resources in --resources"};
  if (fitting_agent_count < spec.gang_size()) {
    return InfeasibilityReason{absl::StrCat(
        "the job requests ", FormatCount(spec.gang_size(), "machine"), ", but only ",
        fitting_agent_count, fitting_agent_count == 1 ? " is" : " are", " large enough")};
  }
  if (out_of_service_count > 0) {
    return InfeasibilityReason{
        .message =
            absl::StrCat(FormatCount(out_of_service_count, "machine"), " that can fit the job ",
                         out_of_service_count == 1 ? "is" : "are", " out of service"),
        .is_transient = true};
  }
  return InfeasibilityReason{
      "the machines that are large enough do not match the job's constraints, resource models or "
      "--within, or their resources are reserved or guaranteed for other roles"};
}

}  // namespace allot::cli
