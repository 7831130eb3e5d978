#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "allot/core/ids.h"
#include "allot/core/resources/quantities.h"

namespace allot {

enum class AgentOrder : uint8_t { kShuffled, kById };

// The order in which a framework's demands are tried while another demand has a planned start.
enum class BackfillOrder : uint8_t { kQueue, kShortest };

// The narrowest level of every topology.
inline constexpr const char* kAgentLevel = "agent";
inline constexpr size_t kMaxTopologyLevels = 8;

inline constexpr double kMinWeight = 1e-9;
inline constexpr double kMaxWeight = 1e9;

// A call that would exceed one of these limits is rejected with Reason::kLimitExceeded, unless the
// field's comment says otherwise.
struct ObjectLimits {
  size_t max_agents = 250'000;
  size_t max_frameworks = 100'000;
  size_t max_roles = 100'000;  // Includes implicit ancestors.
  size_t max_allocations = 5'000'000;
  size_t max_demands = 500'000;
  size_t max_runs = 5'000'000;  // Over all run-once demands, including unstarted runs.
  size_t max_payload_bytes = size_t{256} << 20U;
  size_t max_resource_names = 1'024;
  // At the limit, evicts from the principal with the most records.
  size_t max_idempotency_records = 100'000;
  size_t max_accounts_per_day = 10'000;  // Further accounts are aggregated under kOtherUsers.
  // When either limit is exceeded, the oldest history entries are evicted.
  size_t max_history_entries = 100'000;
  size_t max_history_bytes = size_t{64} << 20U;
  size_t max_roles_per_framework = 1'024;
  size_t max_constraint_tests = 64;  // Over all groups of one framework or demand.
  size_t max_min_offer_alternatives = 16;
  size_t max_unit_entries = 64;
  size_t max_units_per_demand = 5'000'000;
  size_t max_gang_size = 10'000;
  size_t max_gang_parts = 16;
  size_t max_runs_per_demand = 100'000;
  size_t max_dependencies = 256;
  size_t max_bytes_per_payload = 65'536;
  size_t max_demands_per_call = 1'000;
  // The size in bytes of a regular expression, and of its compiled program.
  size_t max_regex_bytes = 1'024;
  size_t max_regex_memory = 65'536;
};

// The maximum size of AgentProfile::runs_jobs_for.
inline constexpr size_t kMaxPrincipalsPerAgent = 4'096;

// The retention periods of request ids, and of the epoch of a framework that timed out.
inline constexpr Duration kRequestIdRetention = std::chrono::hours(1);
inline constexpr Duration kEpochRetention = std::chrono::hours(24 * 30);
// The number of previous boots retained per agent.
inline constexpr size_t kMaxRetainedBoots = 8;

// The defaults are the server's defaults. A zero duration disables the corresponding feature.
struct Options {
  std::string policy = "drf";  // One of ListPolicyNames().
  AgentOrder agent_order = AgentOrder::kShuffled;
  BackfillOrder backfill_order = BackfillOrder::kQueue;
  uint64_t seed = 0;

  // An offer must cover one of these alternatives, unless its framework sets its own `min_offer`.
  std::vector<Quantities> min_offer;
  std::set<std::string> scarce;
  std::set<std::string> exclude_from_fairness;
  std::set<std::string> count_items;
  // Maps a resource name to the agent attribute that holds its model.
  std::map<std::string, std::string> count_by;
  // The agent attributes that define the topology levels, widest first.
  std::vector<std::string> topology;

  Duration offer_timeout = std::chrono::seconds(30);
  // Zero means unlimited. A framework can set a lower limit.
  size_t max_offers_per_framework = 0;
  size_t max_filters_per_framework = 10'000;

  // A decline without `refuse_for` creates a filter for `default_refusal`, which doubles on each
  // repetition up to `max_refusal`.
  Duration default_refusal = std::chrono::seconds(5);
  Duration max_refusal = std::chrono::minutes(10);
  // Lower bound on the duration of a decline's filter.
  Duration min_refusal = std::chrono::seconds(1);
  // A framework role that has only declined for `default_refusal`, at least three times, receives
  // no offers for this period. The period doubles on each repetition up to `max_refusal`.
  Duration back_off = std::chrono::seconds(1);
  // The minimum interval between revives that remove filters; an earlier revive is deferred.
  Duration revive_interval = std::chrono::seconds(1);

  // A bypassed demand becomes eligible for a hold after waiting for `hold_after`, and any other
  // demand after `max_wait`. A zero `hold_after` disables these holds.
  Duration hold_after = std::chrono::seconds(60);
  Duration max_wait = std::chrono::hours(24);
  // The interval at which a hold is replanned.
  Duration hold_timeout = std::chrono::minutes(10);
  // The time from a notice to its deadline, unless a drain specifies its own. Zero means that the
  // notice is due immediately.
  Duration reclaim_grace = std::chrono::seconds(60);
  // The minimum interval between reclaim reviews for guarantees. A review also runs before a grant
  // that a claim could preempt. Zero means after every cycle.
  Duration reclaim_interval = std::chrono::milliseconds(100);
  // Has no flag. Disabled in the comparison with the reference model, which does not model claims.
  bool enable_claims = true;
  // A run-once demand is removed this long after it has finished.
  Duration keep_finished = std::chrono::hours(24);
  // An agent with a heartbeat timeout loses its allocations after `lost_after` without a heartbeat.
  // At most one agent is lost per `loss_interval`.
  Duration lost_after = std::chrono::minutes(10);
  Duration loss_interval = std::chrono::seconds(1);

  // The half-life of the exponentially decayed past usage that counts in a node's rank.
  Duration usage_half_life{};
  // The retention periods of usage records (in whole days) and of history entries.
  Duration keep_usage = std::chrono::days(400);
  Duration keep_history = std::chrono::days(30);

  ObjectLimits object_limits;
};

}  // namespace allot
