#pragma once

// A deliberately simple and slow reference model of the allocation rules, which the tests compare
// with the allocator. It caches nothing: every share, quota and free amount is recomputed from a
// ModelState. It shares only the resource algebra with the allocator.

#include <algorithm>
#include <cstdint>
#include <deque>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "allot/core/config/options.h"
#include "allot/core/resources/operation.h"
#include "allot/core/specs.h"

namespace allot::reference {

struct Agent {
  Resources total;
  Labels attributes;  // Includes `hostname`.
  bool active = true;
  bool drained = false;
  std::optional<Time> scheduled_drain;
  bool unhealthy = false;
  std::optional<Time> unreachable_at;  // Deadline for the next heartbeat.

  bool IsInService(Time now) const {
    return active && !drained && !unhealthy && now < unreachable_at.value_or(Time::max());
  }
};

struct Framework {
  FrameworkSpec spec;
  std::set<RolePath> suppressed;
};

struct FrameworkRole {
  RolePath role;
  FrameworkId framework;

  friend auto operator<=>(const FrameworkRole&, const FrameworkRole&) = default;
};

// An offer or an allocation.
struct Grant {
  FrameworkRole framework_role;
  AgentId agent;
  Resources resources;
  DemandId demand;
  bool allocated = false;
  // The id that the allocator assigned. Empty for an offer that the model has just created.
  std::string id;
  Uid gang{};
  std::optional<Notice> notice;
  bool is_notice_irrevocable = false;
  std::vector<std::string> claimed_resource_names;
  std::optional<Time> end;
  uint32_t index = 0;  // Member index within the gang.
  uint32_t growth_step = 0;
  RunTry run;
  bool is_lost = false;  // Ends because its agent is removed, not by a release.
};

struct Filter {
  FrameworkRole framework_role;
  AgentId agent;
  Resources resources;
  Time until;
};

// The next request of a demand: `count` gangs of the given parts. A replacement member is a gang of
// one.
struct PendingRequest {
  uint32_t size() const { return static_cast<uint32_t>(parts.size()); }

  std::vector<uint32_t> parts;  // The part index of each unit, in order.
  uint32_t count = 0;
  bool is_replacement = false;
  bool is_growth = false;
  std::optional<AgentId> anchor_agent;  // The first agent of the gang that the units join.
};

struct AgentAssignment {
  AgentId agent;
  uint32_t part = 0;
};

// State of a run in which at least one member has ended.
struct RunHistory {
  uint32_t tries_ended = 0;
  std::vector<std::optional<int32_t>> exit_codes;  // Current try's exit codes, in release order.
  std::set<uint32_t> preempted_tries;              // Try numbers.
  std::optional<bool> succeeded;                   // Set once the run has finished.
};

struct Demand {
  FrameworkId framework;
  DemandId id;
  DemandSpec spec;
  uint64_t arrival_sequence = 0;  // Orders waiting demands; a lower value means a longer wait.
  // `held_assignments` has one entry per unit of the demand's hold. If the hold is a claim,
  // `claimed_names` lists the resource names with an unmet guarantee.
  std::optional<std::vector<AgentAssignment>> held_assignments;
  std::vector<std::string> claimed_names;
  std::optional<Time> planned_start;
  // Maximum number of waiting gangs that may revoke lent quota. After a claim review, only gangs
  // with a claim do.
  uint32_t max_revoking_gangs = std::numeric_limits<uint32_t>::max();
  // Set by UpdateFeasibility().
  bool feasible = false;
  bool revokes_lent_quota = false;
  std::optional<PendingRequest> request_override;  // If set, replaces the computed request.
  // Whether `spec.count` has been too low to replace all missing members since the gangs were last
  // complete.
  bool had_unreplaced_members = false;
  // The remaining fields apply only to run-once demands.
  std::map<uint32_t, RunHistory> runs;
  std::vector<Dependency> pending_dependencies;
  bool dependency_failed = false;
  bool cancelled = false;
};

// A node of the sorter tree: a role, the group of frameworks directly in a role, or a framework in
// that group.
struct Node {
  enum class NodeKind : uint8_t { kRole, kOwnGroup, kFramework };

  NodeKind kind = NodeKind::kRole;
  RolePath role;
  FrameworkId framework;

  friend auto operator<=>(const Node&, const Node&) = default;
};

struct ModelState {
  Options options;
  Time now;
  std::map<AgentId, Agent> agents;
  std::map<FrameworkId, Framework> frameworks;
  std::map<RolePath, RoleConfig> configs;
  std::vector<Demand> demands;  // Oldest first.
  std::vector<Grant> grants;
  std::vector<Filter> filters;
  std::map<Node, uint64_t> grant_counts;
  std::map<Node, std::map<std::string, double>> averages;
  uint64_t last_arrival_sequence = 0;
  // During a cycle's second pass, the framework roles for which no gang fits.
  std::set<FrameworkRole> unschedulable;
};

// ranking.cc

// Returns every role that is configured or in use, and its ancestors.
std::set<RolePath> ListExistingRoles(const ModelState& state);
std::vector<FrameworkRole> ComputeRanking(const ModelState& state);
bool HaveEqualShares(const ModelState& state, const FrameworkRole& left,
                     const FrameworkRole& right);
void CountGrant(ModelState& state, const FrameworkRole& framework_role);
// Sets the time to `until` and updates the decayed usage averages.
void AdvanceModelTime(ModelState& state, Time until);
// Erases the grant counts of removed roles and frameworks, and the usage averages of removed
// frameworks.
void EraseRemovedNodes(ModelState& state);

// quota.cc

bool IsPooled(const Resource& entry);
Scalar ComputeConsumedQuota(const ModelState& state, const RolePath& role, const std::string& name);

struct QuotaHeadroom {
  Scalar unmet_guarantee;
  Scalar headroom = Scalar::Unbounded();
};

// The quota sums of one resource name. Valid until `state` changes.
class QuotaTable {
 public:
  QuotaTable(const ModelState& state, const std::string& name);

  QuotaHeadroom ComputeHeadroom(const RolePath& role) const;
  // Requires that `role` has a guarantee. For a lender, returns the part that is not lent.
  Scalar GetEffectiveGuarantee(const RolePath& role) const;

 private:
  struct RoleQuota {
    Scalar GetCommitted() const { return std::max(guarantee, used); }

    const RolePath* role = nullptr;  // Null for the root.
    size_t parent = 0;
    Scalar guarantee;
    Scalar limit;
    bool is_lent = false;
    Scalar consumed;
    Scalar used;
  };

  // Returns the row index of `role`, or of its nearest ancestor that has a row.
  size_t FindNearestRow(const RolePath& role) const;

  // The root, then each role with a guarantee or a limit, ancestors first. Other roles add their
  // amounts to the nearest ancestor's row.
  std::vector<RoleQuota> rows_;
};

QuotaHeadroom ComputeQuotaHeadroom(const ModelState& state, const RolePath& role,
                                   const std::string& name);
// Returns a copy of `state` without lending, in which each lender's guarantee is its current
// effective guarantee.
ModelState ResolveLentQuota(const ModelState& state);
bool IsValidQuota(const std::map<RolePath, RoleConfig>& configs);

// units.cc

// Sums `resources` by name. Ranges and sets contribute their item count.
Quantities SumAmounts(const Resources& resources);
// Strips the model from `name`: returns `gpus` for `gpus/A100`. Other names are returned unchanged.
std::string GetBaseResourceName(const Options& options, const std::string& name);
// Returns the quota names that `kind` counts under on `agent`: the resource name and, if any, its
// model-qualified name.
std::vector<std::string> GetQuotaNames(const ModelState& state, const AgentId& agent,
                                       const Kind& kind);
// Sums the pooled entries of `resources` under each name from GetQuotaNames().
Quantities SumPooledResources(const ModelState& state, const AgentId& agent,
                              const Resources& resources);
const Resources& GetUnitResources(const DemandSpec& spec, uint32_t part);
// Returns the quota that units of `parts` require. A unit that names a model counts under both the
// resource name and the model-qualified name.
Quantities ComputeRequiredQuota(const ModelState& state, const DemandSpec& spec,
                                const std::vector<uint32_t>& parts);
// Returns the resources that one unit takes from `free`, reservations first. The result is partial
// if `free` is insufficient.
Resources SelectPartialUnit(const ModelState& state, const DemandSpec& spec, uint32_t part,
                            const Resources& free);
// Like SelectPartialUnit(), but returns nullopt unless the whole unit fits. If `prefer_revocable`
// is true, revocable resources are selected before pooled ones, which minimizes quota use.
std::optional<Resources> SelectWholeUnit(const ModelState& state, const DemandSpec& spec,
                                         uint32_t part, const Resources& free,
                                         bool prefer_revocable = false);

// gangs.cc

PendingRequest ComputePendingRequest(const ModelState& state, const Demand& demand);
// Updates `had_unreplaced_members`. Returns whether a demand with that flag is now below its count
// and has several missing members; the rules do not specify which of them is replaced.
bool TrackUnreplacedMembers(ModelState& state);
bool IsConstraintSatisfied(const Agent& agent, const Constraints& constraints);
// Returns the end time of a unit that is granted now. Returns nullopt if the unit has no duration
// or is delivered as an offer, which may stay outstanding indefinitely.
std::optional<Time> ComputeUnitEndTime(const ModelState& state, const Demand& demand);
bool IsAgentEligible(const ModelState& state, const Demand& demand, uint32_t part,
                     const AgentId& agent);
// Returns a key that is equal for two agents if and only if they share a domain at `level`. An
// empty `level` gives the same key for all agents.
std::string GetDomainKey(const ModelState& state, const std::string& level, const AgentId& agent);

using FreeByAgent = std::map<AgentId, Resources>;

FreeByAgent ComputeFreeByAgent(const ModelState& state);
// Returns the quota headroom for each resource name that `demand` requests, and for each model of
// those names.
Limits ComputeDemandHeadroom(const ModelState& state, const Demand& demand);
// Returns whether one gang of `request` fits in `free` and `headroom`, by trying every assignment
// of units to agents.
bool CanFit(const ModelState& state, const Demand& demand, const PendingRequest& request,
            const FreeByAgent& free, const Limits& headroom);
// Computes `feasible` and `revokes_lent_quota` for every demand.
void UpdateFeasibility(ModelState& state);
inline bool IsSuppressed(const ModelState& state, const Demand& demand) {
  return state.frameworks.at(demand.framework).suppressed.contains(demand.spec.role);
}
// Moves `demand` to the end of the arrival order.
inline void RestartWait(ModelState& state, Demand& demand) {
  demand.arrival_sequence = ++state.last_arrival_sequence;
}

// runs.cc

// Returns the runs that could be granted now, in grant order.
std::vector<RunTry> ListStartableRuns(const ModelState& state, const Demand& demand);
// Returns nullopt until `demand` has finished.
std::optional<bool> HasSucceeded(const Demand& demand);
// Records the end of `unit`, an allocation that has already been removed from `state`.
void EndRunMember(const ModelState& state, Demand& demand, const Grant& unit,
                  std::optional<int32_t> exit_code);
// Marks as preempted the tries that have a member on `agent`, which has just been drained.
void PreemptRuns(ModelState& state, const AgentId& agent);
void CancelRuns(const ModelState& state, Demand& demand);
// Removes each pending dependency on a demand that has finished.
void ResolveDependencies(ModelState& state);

// cycle.cc

enum class Pass : uint8_t { kGuarantees, kEveryone };

// Returns the resources of `agent` that are neither offered nor allocated. Shared volumes always
// count as free.
Resources ComputeFreeResources(const ModelState& state, const AgentId& agent);
// Returns whether a cycle would grant anything to `framework_role` if it were ranked first.
bool CanGrant(const ModelState& state, const FrameworkRole& framework_role);
// Runs a cycle on the model. The rules do not specify a unit's agent, so the model chooses the
// framework role and the demand, and takes the agent and resources from the next offer or
// allocation in `placements`. Throws if that entry is for another demand or does not fit, or if any
// entry is left over.
//
// Sets `is_ambiguous` if the rules allow several outcomes: a grant that another grant enables may
// be made in this cycle or in the next.
void RunCycle(ModelState& state, std::deque<Grant> placements, bool& is_ambiguous);

// changes.cc

// Removes and returns the grant at `grant_index`. A demand that starts waiting as a result moves to
// the end of the arrival order, unless `rescinded` is true.
Grant EndGrant(ModelState& state, size_t grant_index, bool rescinded = false,
               std::optional<int32_t> exit_code = {});

// Each of these functions applies its change and returns true if the rules allow it, and otherwise
// returns false and changes nothing.

bool TrySetDeclaredResources(ModelState& state, const AgentId& agent, const Resources& declared);
bool TryApplyOperation(ModelState& state, size_t grant_index, const Operation& operation);

}  // namespace allot::reference
