#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"

#include "allot/tests/core/harness/audited_allocator.h"
#include "allot/tests/core/harness/generator.h"

namespace allot::reference {

struct WorkloadFeatures {
  // Most demands have a duration, and their allocations are usually released at their end time.
  bool timed = false;
  // Racks, devices, models, parts and elastic gangs.
  bool hardware = false;
  // Run-once demands, heartbeat timeouts, and operator notices.
  bool once = false;
  // Revocable resources, demands pinned to one agent, and spreading over an attribute.
  bool rare_fields = false;
  // Roles that lend all their guaranteed GPUs to each other, and multi-agent jobs. Claims are
  // common.
  bool lending = false;
};

inline WorkloadFeatures GetFeaturesWithEveryField(uint64_t seed) {
  return {.timed = seed % 2 == 0, .hardware = true, .once = true, .rare_fields = true};
}

// Returns the time until a claim review that `reclaim_interval` may have delayed, or nullopt if
// there is none.
std::optional<Duration> GetReviewDelay(const Allocator& allocator, Time now);

// A small seeded cluster and a random sequence of framework and operator actions that combines all
// features. Logs each action for failure reports.
class RandomWorkload {
 public:
  // Every third seed enables `usage_half_life`.
  RandomWorkload(uint64_t seed, WorkloadFeatures features);

  const WorkloadFeatures& features() const { return features_; }
  // Number of events that may delay a planned start, excluding claims for a guarantee.
  int disruption_count() const { return disruption_count_; }
  bool has_moved_agents() const { return has_moved_agents_; }

  testing::AuditedAllocator& audited() { return audited_; }
  Allocator& allocator() { return audited_.allocator(); }
  testing::Generator& random() { return random_; }
  const std::string& log() const { return log_; }
  // Frameworks with identical demands, in arrival order. Each has the single demand "d".
  const std::vector<FrameworkId>& equal_demand_frameworks() const {
    return equal_demand_frameworks_;
  }

  // Performs one random action, other than a cycle or a restart.
  void RunRandomAction();
  // Runs cycles with the workload's cycle budget until the allocator has no work. Throws after
  // 2,000 cycles.
  void RunUntilIdle();
  void RestartOrFailOver();
  // Advances the clock by `duration`, but not past the next end time or planned start.
  void AdvanceTime(Duration duration);

  // Accepts all offers for demands, and declines open offers for the maximum duration.
  void RespondToOffers();
  void ReleaseNoticedAllocations();
  void AppendLog(const auto&... args) { absl::StrAppend(&log_, args..., "\n"); }
  // Releases the gang of `member`, or only `member` if it is in no gang. If `finished` is true and
  // the gang is complete or elastic, also lowers the demand's count.
  void ReleaseGang(const AllocationView& member, bool finished);

 private:
  RolePath PickRole();
  // Usually returns a role that is below its guarantee.
  RolePath PickRoleBelowGuarantee();
  DemandSpec GenerateDemandSpec(const RolePath& role);
  DemandSpec MakeGpuJobSpec(const RolePath& role);
  void AddRareFields(DemandSpec& spec);
  FrameworkId AddFramework(const RolePath& role, bool on_demand);

  void AddAgent();
  void ChangeAgent();
  void SetRole();
  void DivideGpusAmongTeams();
  void UpdateRevocableResources();
  void AddDemand();
  void AddEqualDemand();
  void ChangeDemand();
  void AddOpenFramework();
  void RespondToRandomOffer();
  void RespondToOffer(const OfferView& offer, bool accept);
  void ReleaseRandomAllocation();
  void AdvanceRandomTime();
  void ChangeEndTime();
  void ReclaimRandomAllocation();
  void ToggleHeartbeatTimeout();
  void ReleaseExpiredAllocations();

  const WorkloadFeatures features_;
  int disruption_count_ = 0;
  bool has_moved_agents_ = false;
  testing::Generator random_;
  testing::AuditedAllocator audited_;
  size_t budget_;
  DemandSpec equal_demand_spec_;
  std::vector<FrameworkId> equal_demand_frameworks_;
  uint64_t name_counter_ = 0;
  std::string log_;
};

}  // namespace allot::reference
