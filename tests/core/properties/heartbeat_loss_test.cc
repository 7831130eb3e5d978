// Checks the handling of missed heartbeats against a model that records only each agent's last
// heartbeat time.

#include <map>
#include <set>

#include "gtest/gtest.h"

#include "allot/tests/core/harness/audited_allocator.h"
#include "allot/tests/core/harness/generator.h"
#include "allot/tests/core/harness/literals.h"
#include "allot/tests/core/harness/seeds.h"
#include "allot/tests/core/harness/test_options.h"

namespace allot::testing {
namespace {

class HeartbeatLossWorkload {
 public:
  static constexpr Duration kTick = std::chrono::seconds(1);
  static constexpr Duration kMaxHeartbeatTimeout = 5 * kTick;
  static constexpr Duration kLostAfter = 12 * kTick;
  static constexpr Duration kLossInterval = 3 * kTick;

  explicit HeartbeatLossWorkload(uint64_t seed)
      : random_(GenerateBytes(seed, 4'000)), audited_(MakeOptions(), GetComparisonInterval(seed)) {
    RequireOk(allocator().AddFramework(
        {FrameworkId("f"), {.roles = {MakeRole("r")}, .on_demand = true}}));
    RequireOk(allocator().SetDemand({FrameworkId("f")}, DemandId("d"),
                                    {.role = MakeRole("r"),
                                     .unit = MakeResources("cpus:1"),
                                     .count = 99,
                                     .auto_accept = true}));
    for (size_t count = 1 + random_.PickIndex(7); count > 0; --count) {
      const AgentId id(std::to_string(count));
      const Duration timeout = random_.Pick({0, 3, 3, 5}) * kTick;
      RequireOk(allocator().AddAgent(
          {.profile = {id}, .resources = MakeResources("cpus:2"), .heartbeat_timeout = timeout}));
      machines_[id] = {timeout, audited_.now()};
    }
    audited_.RunCycle();
  }

  int loss_count() const { return loss_count_; }
  int pause_count() const { return pause_count_; }

  void RunTick() {
    if (random_.SampleOneIn(60)) {
      audited_.FailOver();
      for (auto& [id, machine] : machines_) machine.last_heartbeat = audited_.now();
    }
    const std::map<AgentId, size_t> previous_counts = CountAllocationsByAgent();
    audited_.AdvanceTime(kTick);
    CheckLosses(previous_counts, CountAllocationsByAgent());
    for (auto& [id, machine] : machines_) {
      if (random_.SampleOneIn(machine.is_up ? 30 : 20)) machine.is_up = !machine.is_up;
      if (!machine.is_up) continue;
      RequireOk(allocator().Heartbeat({id}));
      machine.last_heartbeat = audited_.now();
      EXPECT_TRUE(allocator().TakeChanges().empty()) << "a heartbeat produced a record change";
    }
    CheckGrants();
  }

 private:
  struct Machine {
    Duration timeout{};
    Time last_heartbeat;
    bool is_up = true;
  };

  static Options MakeOptions() {
    Options options = MakeTestOptions();
    options.lost_after = kLostAfter;
    options.loss_interval = kLossInterval;
    return options;
  }

  Allocator& allocator() { return audited_.allocator(); }

  bool IsUnreachable(const AgentId& id, Duration min_duration = {}) const {
    const Machine& machine = machines_.at(id);
    return machine.timeout > Duration() &&
           audited_.now() - machine.last_heartbeat >= std::max(machine.timeout, min_duration);
  }

  bool AreTooManyUnreachable() const {
    int monitored_count = 0;
    int unreachable_count = 0;
    for (const auto& [id, machine] : machines_) {
      monitored_count += machine.timeout > Duration() ? 1 : 0;
      unreachable_count += IsUnreachable(id) ? 1 : 0;
    }
    return monitored_count >= 3 && unreachable_count > monitored_count / 3.0;
  }

  std::map<AgentId, size_t> CountAllocationsByAgent() {
    std::map<AgentId, size_t> counts;
    for (const AgentView& agent : ListAllAgents(allocator()))
      counts[agent.profile->id] = agent.allocation_count;
    return counts;
  }

  void CheckLosses(const std::map<AgentId, size_t>& previous_counts,
                   const std::map<AgentId, size_t>& current_counts) {
    const Time now = audited_.now();
    const bool paused = AreTooManyUnreachable();
    if (paused) last_paused_ = now;
    EXPECT_EQ(allocator().GetCluster().loss_paused, paused);
    bool is_any_loss_overdue = false;
    for (const auto& [id, count] : current_counts) {
      is_any_loss_overdue |= count > 0 && IsUnreachable(id, kLostAfter);
      if (count == previous_counts.at(id)) continue;
      EXPECT_TRUE(count == 0 && IsUnreachable(id, kLostAfter) && !paused) << id.str();
      EXPECT_GE(now, last_loss_ + kLossInterval);
      last_loss_ = now;
      ++loss_count_;
    }
    if (!is_any_loss_overdue) return;
    pause_count_ += paused ? 1 : 0;
    EXPECT_TRUE(now < last_paused_ + kMaxHeartbeatTimeout || now < last_loss_ + kLossInterval)
        << "an agent loss is delayed without cause";
  }

  void CheckGrants() {
    const std::map<AgentId, size_t> previous_counts = CountAllocationsByAgent();
    audited_.RunCycle();
    for (const AgentView& agent : ListAllAgents(allocator())) {
      const AgentId& id = agent.profile->id;
      EXPECT_EQ(agent.silent_since.has_value(), IsUnreachable(id));
      EXPECT_EQ(agent.allocation_count, IsUnreachable(id) ? previous_counts.at(id) : 2);
    }
    for (const AllocationView& allocation : ListAllAllocations(allocator()))
      EXPECT_EQ(allocation.agent_unreachable, IsUnreachable(allocation.agent->id));
  }

  Generator random_;
  AuditedAllocator audited_;
  std::map<AgentId, Machine> machines_;
  Time last_loss_ = Time() - kLostAfter;
  Time last_paused_ = last_loss_;
  int loss_count_ = 0;
  int pause_count_ = 0;
};

TEST(HeartbeatLossTest, StopsGrantsAtTimeoutAndLosesAllocationsAfterLostAfter) {
  int loss_count = 0;
  int pause_count = 0;
  ForEachSeed(12, [&](uint64_t seed) {
    HeartbeatLossWorkload workload(seed);
    for (int tick = 0; tick < 150 && !HasFailure(); ++tick) workload.RunTick();
    loss_count += workload.loss_count();
    pause_count += workload.pause_count();
  });
  EXPECT_GT(loss_count, 0);
  EXPECT_GT(pause_count, 0);
}

}  // namespace
}  // namespace allot::testing
