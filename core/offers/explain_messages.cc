#include "allot/core/offers/explain_messages.h"

#include "absl/strings/str_cat.h"

namespace allot::core {
namespace {

// Returns the child role of `role` that consumes the most of `name`, or null if none consumes any.
const Role* FindLargestConsumer(const Role& role, NameId name) {
  const Role* largest = nullptr;
  Scalar max_consumed;
  role.ForEachChild([&](const Node& node) {
    if (node.kind != Node::Kind::kRole) return;
    const auto& child = static_cast<const Role&>(node);
    const Scalar consumed = child.quota.Get(name).consumed;
    if (consumed <= max_consumed) return;
    max_consumed = consumed;
    largest = &child;
  });
  return largest;
}

// Returns the descendant of `role` with the largest unmet guarantee of its own for `name`, or null.
const Role* FindLargestUnmetGuarantee(const Role& role, NameId name) {
  const Role* largest = nullptr;
  role.ForEachChild([&](const Node& node) {
    if (node.kind != Node::Kind::kRole) return;
    const auto& child = static_cast<const Role&>(node);
    const QuotaEntry quota = child.quota.Get(name);
    if (quota.committed == quota.consumed) return;
    for (const Role* candidate : {&child, FindLargestUnmetGuarantee(child, name)}) {
      const Scalar unmet =
          candidate == nullptr ? Scalar() : candidate->quota.Get(name).GetUnmetGuarantee();
      if (unmet > (largest == nullptr ? Scalar() : largest->quota.Get(name).GetUnmetGuarantee()))
        largest = candidate;
    }
  });
  return largest;
}

}  // namespace

const char* DescribeUnofferableAgent(const Agent& agent) {
  if (!agent.active) return "are inactive";
  if (agent.unreachable) return "are unreachable";
  if (!agent.healthy) return "are unhealthy";
  return agent.drain_deadline ? "are drained"
                              : "accept only work that ends before a scheduled drain";
}

std::string DescribePlannedStartConflict(const std::string& holder) {
  return "accept only work that ends before the planned start of " + holder;
}

std::string DescribeConstraintFailure(const AgentSelector& selector, const Agent& agent) {
  return absl::StrCat("fail `", ToString(*selector.FindFirstFailedTest(*agent.profile)), "`",
                      selector.HasAlternatives() ? " and all alternative constraint groups" : "");
}

std::string DescribeQuotaLimit(const ClusterState& state, const Role& limiting_role, NameId name) {
  const QuotaEntry quota = limiting_role.quota.Get(name);
  std::string text = absl::StrCat(
      limiting_role.IsRoot() ? "the headroom required for guarantees"
                             : absl::StrCat("the limit on `", limiting_role.path.str(), "`"),
      " (", state.resource_names()[name].text, ": ", quota.consumed.ToString(), " of ",
      GetEffectiveLimit(limiting_role, quota, state.resource_names()).ToString(), " consumed");
  if (const Role* largest = FindLargestConsumer(limiting_role, name)) {
    absl::StrAppend(&text, ", including ", largest->quota.Get(name).consumed.ToString(), " by `",
                    largest->path.str(), "`");
  }
  if (const Role* unmet_role = FindLargestUnmetGuarantee(limiting_role, name)) {
    absl::StrAppend(&text, "; ", (quota.committed - quota.consumed).ToString(),
                    " more required for guarantees, including ",
                    unmet_role->quota.Get(name).GetUnmetGuarantee().ToString(), " for `",
                    unmet_role->path.str(), "`");
  }
  return text + ")";
}

}  // namespace allot::core
