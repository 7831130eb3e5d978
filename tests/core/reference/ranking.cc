#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>
#include <tuple>
#include <utility>

#include "absl/numeric/int128.h"

#include "allot/tests/core/reference/model.h"

namespace allot::reference {
namespace {

// An exact rational number, so that equal shares compare equal.
struct Fraction {
  absl::int128 numerator = 0;
  absl::int128 denominator = 1;

  bool operator<(const Fraction& other) const {
    return numerator * other.denominator < other.numerator * denominator;
  }
};

bool IsInSubtree(const FrameworkRole& framework_role, const Node& node) {
  if (node.kind == Node::NodeKind::kRole) return framework_role.role.IsWithin(node.role);
  return framework_role.role == node.role &&
         (node.kind == Node::NodeKind::kOwnGroup || framework_role.framework == node.framework);
}

void AddScalars(const Resources& resources, Quantities& sum) {
  for (const Resource& entry : resources) {
    if (entry.value.is_scalar()) sum.Add(entry.kind.name(), entry.value.scalar());
  }
}

// Sums the grants in the subtree of `node`. A shared volume counts once per agent.
Quantities SumSubtreeGrants(const ModelState& state, const Node& node, bool include_offers = true) {
  Quantities granted;
  std::set<std::pair<AgentId, Kind>> shared_volumes;
  for (const Grant& grant : state.grants) {
    if (!IsInSubtree(grant.framework_role, node) || (!include_offers && !grant.allocated)) continue;
    for (const auto& [kind, value] : grant.resources) {
      if (value.is_scalar() && (!kind.shared() || shared_volumes.emplace(grant.agent, kind).second))
        granted.Add(kind.name(), value.scalar());
    }
  }
  return granted;
}

double GetWeight(const ModelState& state, const Node& node) {
  const bool weighted = node.kind == Node::NodeKind::kRole && state.configs.contains(node.role);
  return weighted ? state.configs.at(node.role).weight : 1;
}

using Fractions = std::map<std::string, double>;

bool IsCountedInShares(const ModelState& state, const Quantities& total, const std::string& name) {
  return !state.options.exclude_from_fairness.contains(name) && !total.Get(name).is_zero();
}

Fractions ComputeGrantedFractions(const ModelState& state, const Quantities& total,
                                  const Node& node) {
  Fractions fractions;
  for (const auto& [name, granted] : SumSubtreeGrants(state, node)) {
    if (IsCountedInShares(state, total, name))
      fractions[name] = granted.ToDouble() / total.Get(name).ToDouble();
  }
  return fractions;
}

// If `usage_half_life` is set, replaces each fraction with the mean of itself and the node's
// decayed average.
Fractions BlendWithAverage(const ModelState& state, const Quantities& total, const Node& node,
                           Fractions fractions) {
  if (state.options.usage_half_life == Duration::zero()) return fractions;
  if (state.averages.contains(node)) {
    for (const auto& [name, average] : state.averages.at(node)) {
      if (IsCountedInShares(state, total, name))
        fractions[name] += average / total.Get(name).ToDouble();
    }
  }
  for (auto& [name, fraction] : fractions) fraction /= 2;
  return fractions;
}

// Converts an inexact `share` to a Fraction. Shares that agree in 30 significant bits compare
// equal.
Fraction RoundShare(double share) {
  int exponent = 0;
  const double mantissa = std::round(std::ldexp(std::frexp(share, &exponent), 30));
  return {absl::int128(std::ldexp(mantissa, exponent + 50)), 1};
}

Fraction ComputeShare(const ModelState& state, const Quantities& total, const Node& node) {
  if (state.options.usage_half_life > Duration::zero()) {
    double max_fraction = 0;
    for (const auto& [name, fraction] :
         BlendWithAverage(state, total, node, ComputeGrantedFractions(state, total, node)))
      max_fraction = std::max(max_fraction, fraction);
    return RoundShare(max_fraction / GetWeight(state, node));
  }
  Fraction share;
  for (const auto& [name, granted] : SumSubtreeGrants(state, node)) {
    if (!IsCountedInShares(state, total, name)) continue;
    share = std::max(share, Fraction{granted.thousandths(), total.Get(name).thousandths()});
  }
  share.denominator *= std::llround(1000 * GetWeight(state, node));
  return share;
}

std::string GetNodeName(const Node& node) {
  if (node.kind == Node::NodeKind::kFramework) return node.framework.str();
  return node.role.str() + (node.kind == Node::NodeKind::kOwnGroup ? "/." : "");
}

// Returns the nodes from the top-level role down to the framework.
std::vector<Node> BuildNodePath(const FrameworkRole& framework_role) {
  std::vector<Node> path;
  path.reserve(5);
  path.push_back({Node::NodeKind::kFramework, framework_role.role, framework_role.framework});
  path.push_back({Node::NodeKind::kOwnGroup, framework_role.role});
  for (std::optional<RolePath> role = framework_role.role; role; role = role->GetParent()) {
    path.push_back({Node::NodeKind::kRole, *role});
  }
  std::ranges::reverse(path);
  return path;
}

// Returns the lowest arrival sequence of the feasible waiting demands in the subtree of `node`.
uint64_t FindOldestArrival(const ModelState& state, const Node& node) {
  uint64_t oldest = std::numeric_limits<uint64_t>::max();
  for (const Demand& demand : state.demands) {
    if (demand.feasible && IsInSubtree({demand.spec.role, demand.framework}, node) &&
        ComputePendingRequest(state, demand).count > 0) {
      oldest = std::min(oldest, demand.arrival_sequence);
    }
  }
  return oldest;
}

// Dynamic hierarchical DRF, implemented directly from its definition.
class HdrfCalculator {
 public:
  HdrfCalculator(const ModelState& state, const Quantities& total) : state_(state), total_(total) {
    Quantities granted;
    for (const Grant& grant : state.grants) AddScalars(grant.resources, granted);
    for (const auto& [name, amount] : granted) {
      if (amount >= total.Get(name)) exhausted_.insert(name);
    }
    for (const auto& [id, framework] : state.frameworks) {
      for (const RolePath& role : framework.spec.roles) {
        const std::vector<Node> path = BuildNodePath({role, id});
        for (size_t i = 1; i < path.size(); ++i) children_[path[i - 1]].insert(path[i]);
      }
    }
  }

  Fraction ComputeShare(const Node& node) const {
    const Fractions blended = BlendWithAverage(state_, total_, node, ComputeUsage(node).fractions);
    return RoundShare(FindMaxFraction(node, blended) / GetWeight(state_, node));
  }

 private:
  struct Usage {
    std::map<std::string, double> fractions;
    double share = 0;
    bool blocked = true;
  };

  bool IsBlocked(const FrameworkRole& framework_role) const {
    const auto can_make_progress = [&](const Demand& demand) {
      if (FrameworkRole{demand.spec.role, demand.framework} != framework_role || !demand.feasible)
        return false;
      const PendingRequest request = ComputePendingRequest(state_, demand);
      return request.count > 0 &&
             std::ranges::none_of(
                 ComputeRequiredQuota(state_, demand.spec, request.parts),
                 [&](const auto& required) { return exhausted_.contains(required.first); });
    };
    return state_.unschedulable.contains(framework_role) ||
           state_.frameworks.at(framework_role.framework)
               .suppressed.contains(framework_role.role) ||
           std::ranges::none_of(state_.demands, can_make_progress);
  }

  double FindMaxFraction(const Node& node, const Fractions& fractions) const {
    double max_fraction = 0;
    for (const auto& [name, fraction] : fractions) {
      if (node.kind == Node::NodeKind::kFramework || !exhausted_.contains(name))
        max_fraction = std::max(max_fraction, fraction);
    }
    return max_fraction;
  }

  Usage ComputeUsage(const Node& node) const {
    Usage usage =
        node.kind == Node::NodeKind::kFramework ? ComputeLeafUsage(node) : SumChildUsage(node);
    usage.share = FindMaxFraction(node, usage.fractions);
    return usage;
  }

  Usage ComputeLeafUsage(const Node& node) const {
    return {.fractions = ComputeGrantedFractions(state_, total_, node),
            .blocked = IsBlocked({node.role, node.framework})};
  }

  Usage SumChildUsage(const Node& node) const {
    Usage sum;
    std::vector<std::pair<Usage, double>> children;
    double min_weighted_share = std::numeric_limits<double>::infinity();
    for (const Node& child : children_.at(node)) {
      const auto& [usage, weight] =
          children.emplace_back(ComputeUsage(child), GetWeight(state_, child));
      if (!usage.blocked) min_weighted_share = std::min(min_weighted_share, usage.share / weight);
      sum.blocked = sum.blocked && usage.blocked;
    }
    for (const auto& [usage, weight] : children) {
      const double scale =
          usage.blocked || usage.share == 0 ? 1 : min_weighted_share * weight / usage.share;
      for (const auto& [name, fraction] : usage.fractions) sum.fractions[name] += fraction * scale;
    }
    return sum;
  }

  const ModelState& state_;
  const Quantities& total_;
  std::set<std::string> exhausted_;
  std::map<Node, std::set<Node>> children_;
};

Quantities SumAgentTotals(const ModelState& state) {
  Quantities total;
  for (const auto& [id, agent] : state.agents) AddScalars(agent.total, total);
  return total;
}

}  // namespace

std::set<RolePath> ListExistingRoles(const ModelState& state) {
  std::set<RolePath> roles;
  const auto add_with_ancestors = [&](std::optional<RolePath> role) {
    while (role && roles.insert(*role).second) role = role->GetParent();
  };
  for (const auto& [role, config] : state.configs) {
    if (config != RoleConfig()) add_with_ancestors(role);
  }
  for (const auto& [id, framework] : state.frameworks) {
    for (const RolePath& role : framework.spec.roles) add_with_ancestors(role);
  }
  for (const auto& [id, agent] : state.agents) {
    for (const Resource& entry : agent.total) {
      if (entry.kind.reserved()) add_with_ancestors(entry.kind.reserved_for());
    }
  }
  return roles;
}

std::vector<FrameworkRole> ComputeRanking(const ModelState& state) {
  std::vector<std::vector<Node>> paths;
  for (const auto& [id, framework] : state.frameworks) {
    for (const RolePath& role : framework.spec.roles) {
      if (!framework.suppressed.contains(role)) paths.push_back(BuildNodePath({role, id}));
    }
  }
  const Quantities total = SumAgentTotals(state);
  std::optional<HdrfCalculator> hdrf;
  if (state.options.policy == "hdrf") hdrf.emplace(state, total);

  using SortKey = std::tuple<Fraction, uint64_t, uint64_t, std::string>;
  std::map<Node, SortKey> sort_keys;
  const auto get_sort_key = [&](const Node& node) -> const SortKey& {
    const auto [entry, is_new] = sort_keys.try_emplace(node);
    if (is_new) {
      entry->second = {hdrf ? hdrf->ComputeShare(node) : ComputeShare(state, total, node),
                       FindOldestArrival(state, node),
                       state.grant_counts.contains(node) ? state.grant_counts.at(node) : 0,
                       GetNodeName(node)};
    }
    return entry->second;
  };
  // Two framework roles are ordered like the sibling nodes at which their paths diverge.
  std::ranges::sort(paths, [&](const std::vector<Node>& left, const std::vector<Node>& right) {
    const auto [left_node, right_node] = std::ranges::mismatch(left, right);
    return left_node != left.end() && get_sort_key(*left_node) < get_sort_key(*right_node);
  });
  std::vector<FrameworkRole> ranking;
  ranking.reserve(paths.size());
  for (const auto& path : paths) ranking.push_back({path.back().role, path.back().framework});
  return ranking;
}

bool HaveEqualShares(const ModelState& state, const FrameworkRole& left,
                     const FrameworkRole& right) {
  const Quantities total = SumAgentTotals(state);
  const Fraction left_share = ComputeShare(state, total, BuildNodePath(left).back());
  const Fraction right_share = ComputeShare(state, total, BuildNodePath(right).back());
  return !(left_share < right_share) && !(right_share < left_share);
}

void CountGrant(ModelState& state, const FrameworkRole& framework_role) {
  for (const Node& node : BuildNodePath(framework_role)) ++state.grant_counts[node];
}

void AdvanceModelTime(ModelState& state, Time until) {
  const std::chrono::duration<double> elapsed = until - std::exchange(state.now, until);
  if (state.options.usage_half_life == Duration::zero()) return;
  for (const Grant& grant : state.grants) {
    for (const Node& node : BuildNodePath(grant.framework_role)) {
      for (const auto& [name, amount] : grant.resources.ToQuantities())
        state.averages[node].try_emplace(name);
    }
  }
  for (auto& [node, averages] : state.averages) {
    const Quantities allocated = SumSubtreeGrants(state, node, /*include_offers=*/false);
    for (auto& [name, average] : averages) {
      const double granted = allocated.Get(name).ToDouble();
      average =
          granted + ((average - granted) * std::pow(2, -elapsed / state.options.usage_half_life));
    }
  }
}

void EraseRemovedNodes(ModelState& state) {
  std::erase_if(state.averages, [&](const auto& entry) {
    const Node& node = entry.first;
    return node.kind == Node::NodeKind::kFramework && !state.frameworks.contains(node.framework);
  });
  const std::set<RolePath> roles = ListExistingRoles(state);
  std::erase_if(state.grant_counts, [&](const auto& entry) {
    const Node& node = entry.first;
    return !roles.contains(node.role) ||
           (node.kind == Node::NodeKind::kFramework && !state.frameworks.contains(node.framework));
  });
}

}  // namespace allot::reference
