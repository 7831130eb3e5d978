#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "allot/core/changed_objects.h"
#include "allot/core/config/options.h"
#include "allot/core/events.h"
#include "allot/core/explanation.h"
#include "allot/core/history.h"
#include "allot/core/records.h"
#include "allot/core/requests.h"
#include "allot/core/usage.h"
#include "allot/core/views.h"

namespace allot {

namespace core {
struct AllocatorImpl;
}  // namespace core

// A framework under one of its roles.
struct RankedFrameworkRole {
  RolePath role;
  FrameworkId framework;
};

struct CycleReport {
  size_t offer_count = 0;
  size_t unit_count = 0;
  size_t visited_agent_count = 0;
};

// The framework fields that authorization and event feeds need.
struct FrameworkIdentity {
  Uid uid{};
  std::string owner;
  uint64_t epoch = 0;
};

// Identifies a stream or poll that reads a framework's events.
struct SubscriptionHandle {
  Uid framework{};
  bool is_own = true;
};

inline DemandId MakeNumberedDemandId(Uid uid) {
  return DemandId(std::to_string(static_cast<uint64_t>(uid)));
}

// Returns the valid values of Options::policy.
std::vector<std::string> ListPolicyNames();

// Returns InvalidArgument, naming the option, if an Allocator cannot be constructed from `options`.
absl::Status ValidateOptions(const Options& options);

// The allocator: a deterministic state machine with no threads, clock or I/O. Not thread-safe.
//
// Mutations update the cluster state and mark the affected objects dirty; RunCycle() generates the
// offers. The resulting events and changed records accumulate until TakeEvents() and TakeChanges().
// A rejected call changes nothing, and mutations are idempotent unless noted. Errors carry a Reason
// (errors.h).
class Allocator {
 public:
  static constexpr size_t kNoBudget = std::numeric_limits<size_t>::max();

  // `options` must pass ValidateOptions().
  explicit Allocator(Options options, Time now = {});
  Allocator(Allocator&&) noexcept;
  Allocator& operator=(Allocator&&) noexcept;
  ~Allocator();

  // Time and cycles.

  // Sets the current time for subsequent calls and runs the expired timers. Time never decreases.
  void AdvanceTo(Time now);
  // Returns the earliest timer deadline, or nullopt if no timer is set.
  std::optional<Time> GetNextTimerDeadline() const;
  // Returns whether RunCycle() has pending work.
  bool HasWork() const;
  // Runs an incremental cycle, with the same result as a full cycle. `budget` is in steps of
  // roughly 50 ns. If it is exhausted, HasWork() stays true and the next call resumes the cycle.
  CycleReport RunCycle(size_t budget = kNoBudget);
  // Updates the fair-share order of all roles and frameworks. A cycle does this lazily; call it
  // first to measure the sorting time separately. Returns the number of nodes re-ranked because the
  // cluster totals changed.
  size_t SortRoleTree();
  // Determines which demands are feasible. Each cycle starts with this step; until it has run, a
  // new demand's state does not reflect its feasibility.
  void UpdateFeasibility();
  // Makes the next cycle evaluate every agent for every framework role, whether or not it has
  // changed.
  void RequestFullCycle();

  // Events and changed records.

  EventList TakeEvents();
  // Returns the current value of each record that has changed since the last call, without
  // duplicates.
  Changes TakeChanges();
  // Like TakeChanges(), but discards the records. For a caller without a store.
  void DiscardChanges();
  // Starts tracking the objects that calls and cycles change, or stops if `tracking` is nullopt.
  void SetChangeTracking(std::optional<ChangeTrackingOptions> tracking);
  // Returns the objects changed since the last call. `changes` must cover the same interval.
  ChangedObjects TakeChangedObjects(const Changes& changes);
  // Loads stored records, or replicates those of another allocator. Produces no events or changes.
  // No mutation may be called between this and Resume(). Returns DataLoss if the records are
  // inconsistent; the allocator is then unusable.
  absl::Status ApplyChanges(const Changes& changes);
  // Ends loading or replication. New offer ids carry `term` (initially 0), inactivity timeouts
  // restart at `now`, and the next cycle is a full cycle.
  void Resume(uint64_t term, Time now);

  // Idempotency. For a mutation with a request id, call FindIdempotencyRecord() before it, and
  // AddIdempotencyRecord() after it succeeds.

  // Returns the result of `request` if it has already been applied, otherwise nullopt. Fails if a
  // different request used the same id.
  absl::StatusOr<std::optional<ObjectVersion>> FindIdempotencyRecord(
      const RequestKey& request) const;
  void AddIdempotencyRecord(const RequestKey& request, ObjectVersion result);
  // The highest uid assigned so far.
  Uid last_uid() const;

  // Agents.

  absl::StatusOr<MutationResult> AddAgent(const NewAgent& request);
  absl::StatusOr<MutationResult> UpdateAgent(const AgentUpdate& request);
  absl::StatusOr<MutationResult> RemoveAgent(const AgentRemoval& request);
  absl::StatusOr<MutationResult> DrainAgent(const AgentDrain& request);
  absl::StatusOr<MutationResult> ConvertResources(const AgentConversion& request);
  // Modifies no stored record.
  absl::StatusOr<HeartbeatResult> Heartbeat(const AgentHeartbeat& request);

  // Frameworks. Every call by the framework itself, as identified by `caller`, counts as framework
  // activity.

  absl::StatusOr<MutationResult> AddFramework(const NewFramework& request);
  absl::StatusOr<MutationResult> UpdateFramework(const Caller& caller,
                                                 const FrameworkUpdate& request);
  absl::StatusOr<MutationResult> RemoveFramework(const Caller& caller,
                                                 ObjectVersion precondition = {});
  // Empty `roles` means all of the framework's roles.
  absl::StatusOr<MutationResult> Suppress(const Caller& caller, const std::vector<RolePath>& roles);
  absl::StatusOr<MutationResult> Revive(const Caller& caller, const std::vector<RolePath>& roles);
  // Registers a stream or poll. A framework receives no offer before its first reader, and does not
  // time out while one of its own readers is attached. Pass the result to DetachReader() when the
  // reader closes, even if the framework has been removed.
  absl::StatusOr<SubscriptionHandle> AttachReader(const Caller& caller);
  void DetachReader(SubscriptionHandle reader);
  // Subscribes `framework` to every subsequent change of its allocations and demands.
  void EnableAllEvents(Uid framework);
  absl::StatusOr<MutationResult> KeepAlive(const Caller& caller);

  // Offers and allocations.

  // Atomic. Returns one result per allocation, in request order; `changed` is false for a retry.
  absl::StatusOr<std::vector<MutationResult>> Accept(const Caller& caller,
                                                     const AcceptRequest& request);
  // `changed` is false if the offer had already ended. Declining one offer of a gang ends all of
  // the gang's offers.
  absl::StatusOr<MutationResult> Decline(const Caller& caller, const OfferDecline& request);
  absl::StatusOr<MutationResult> UpdateAllocation(const Caller& caller,
                                                  const AllocationUpdate& request);
  absl::StatusOr<MutationResult> Release(const Caller& caller, const AllocationRelease& request);
  absl::StatusOr<MutationResult> ReclaimAllocation(const AllocationReclaim& request);

  // Demands and roles.

  // Creates or replaces the demand. Its role cannot change while it holds units.
  absl::StatusOr<MutationResult> SetDemand(const Caller& caller, const DemandId& id,
                                           const DemandSpec& spec, ObjectVersion precondition = {});
  absl::StatusOr<MutationResult> SetDemand(const Caller& caller, const DemandUpdate& update);
  // Creates a demand whose id is MakeNumberedDemandId() of its uid. Idempotent only through
  // FindIdempotencyRecord().
  absl::StatusOr<MutationResult> AddNumberedDemand(const Caller& caller, DemandUpdate update);
  // Atomic. Returns one result per element of `updates`, in order.
  absl::StatusOr<std::vector<MutationResult>> SetDemands(const Caller& caller,
                                                         const std::vector<DemandUpdate>& updates);
  // Adds `count_change` to the demand's count. Idempotent only through FindIdempotencyRecord().
  absl::StatusOr<MutationResult> AdjustDemand(const Caller& caller, const DemandId& id,
                                              int32_t count_change,
                                              ObjectVersion precondition = {});
  // Only for run-once demands. `grace` defaults to Options::reclaim_grace.
  absl::StatusOr<MutationResult> CancelDemand(const Caller& caller, const DemandId& id,
                                              std::optional<Duration> grace = {},
                                              ObjectVersion precondition = {});
  absl::StatusOr<MutationResult> RemoveDemand(const Caller& caller, const DemandId& id,
                                              ObjectVersion precondition = {});
  // Atomic.
  absl::StatusOr<SetRolesResult> SetRoles(const std::vector<RoleUpdate>& updates,
                                          bool validate_only = false);

  // Queries.

  const Options& options() const;
  ClusterView GetCluster() const;
  // Returns a warning for each resource name whose quota currently has no effect.
  std::vector<Warning> ListWarnings() const;
  absl::StatusOr<AgentView> GetAgent(const AgentId& id) const;
  absl::StatusOr<FrameworkView> GetFramework(const FrameworkId& id) const;
  std::optional<FrameworkIdentity> FindFrameworkIdentity(const FrameworkId& id) const;
  absl::StatusOr<AllocationView> GetAllocation(const FrameworkId& framework,
                                               const AllocationId& id) const;
  absl::StatusOr<DemandView> GetDemand(const FrameworkId& framework, const DemandId& id) const;
  // The result is empty if the demand has no payload.
  absl::StatusOr<PayloadRecord> GetPayload(const FrameworkId& framework, const DemandId& id) const;
  // Returns the hostname of the agent of gang member 0 in the latest try of `run`, or an empty
  // string if there is none.
  std::string GetFirstHostname(const FrameworkId& framework, const DemandId& id,
                               uint32_t run) const;
  bool HasDemandUnitOnAgent(const AgentId& agent, const FrameworkId& framework,
                            const DemandId& id) const;
  // Each returns nullopt if no object has `uid`.
  std::optional<AgentView> FindAgent(Uid uid) const;
  std::optional<FrameworkView> FindFramework(Uid uid) const;
  std::optional<DemandView> FindDemand(Uid uid) const;
  std::optional<AllocationView> FindAllocation(Uid uid) const;

  // A filter that names a nonexistent framework or agent matches nothing.
  Page<AgentView> ListAgents(const AgentFilter& filter, PageRequest page) const;
  Page<FrameworkView> ListFrameworks(const FrameworkFilter& filter, PageRequest page) const;
  Page<AllocationView> ListAllocations(const AllocationFilter& filter, PageRequest page) const;
  Page<DemandView> ListDemands(const DemandFilter& filter, PageRequest page) const;
  Page<OfferView> ListOffers(const FrameworkId& framework, PageRequest page) const;
  // Lists the runs that have started, ordered by index.
  absl::StatusOr<Page<Run>> ListRuns(const FrameworkId& framework, const DemandId& id,
                                     PageRequest page) const;
  // Lists volumes grouped by agent. If `framework` is set, lists only the volumes that one of its
  // roles can use.
  Page<VolumesView> ListVolumes(const FrameworkId& framework, PageRequest page) const;
  // Lists the resources offered and allocated to `framework`, grouped by agent.
  Page<HoldingView> ListHoldings(const FrameworkId& framework, PageRequest page) const;
  // Lists up to `size` roles that follow `after`, in pre-order. If `within` is set, lists only that
  // subtree.
  std::vector<RoleView> ListRoles(const std::optional<RolePath>& within,
                                  const std::optional<RolePath>& after, size_t size) const;

  // Lists approximately `size` rows, starting at account `from`. Includes the usage of running
  // allocations.
  UsagePage ListUsage(const UsageQuery& query, const std::optional<Account>& from,
                      size_t size) const;
  // Lists entries by descending end time.
  Page<HistoryEntry> ListHistory(const HistoryFilter& filter, PageRequest page) const;
  UnavailableSet GetUnavailableSet() const;
  // A copy that receives the original's heuristic state after Resume() makes the same placement
  // decisions as the original.
  HeuristicState GetHeuristicState() const;
  void SetHeuristicState(const HeuristicState& heuristic_state);
  // Returns the total number of agents, frameworks, allocations, demands and started runs, which
  // determines the size of a copy.
  size_t CountObjects() const;

  // Lists the framework roles that are neither suppressed nor inactive, best-ranked first.
  std::vector<RankedFrameworkRole> ListRankedFrameworkRoles();
  absl::StatusOr<Explanation> Explain(const ExplainRequest& request) const;
  // Recomputes every cached aggregate. Returns an Internal error that names the first mismatch.
  // Slow.
  absl::Status CheckInvariants() const;

 private:
  std::unique_ptr<core::AllocatorImpl> impl_;
};

}  // namespace allot
