#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"

#include "allot/core/containers/intrusive_list.h"
#include "allot/core/offers/demand_scheduler_interface.h"
#include "allot/core/scheduler/demand/scheduling_class.h"

namespace allot::core {

// Which passes have tried a framework role's waiting units since the last event that could make
// them fit.
enum class PassProgress : uint8_t { kUntried, kFirstPassDone, kBothPassesDone };

// The demands of one framework role.
class FrameworkQueue {
 public:
  using Demands = absl::btree_map<DemandOrder, Demand*>;

  FrameworkQueue(FrameworkRole& framework_role, bool is_ranked)
      : framework_role_(&framework_role), is_ranked_(is_ranked) {}
  FrameworkQueue(const FrameworkQueue&) = delete;
  FrameworkQueue& operator=(const FrameworkQueue&) = delete;

  // Returns the key of the waiting `demand` in heads_by_duration().
  static DemandOrder GetDurationOrder(const Demand& demand) {
    const Duration duration =
        demand.queue_entry->equivalence_class->scheduling_class->request.duration;
    DemandOrder order = demand.queue_entry->order;
    order.duration = duration == Duration::zero() ? Duration::max() : duration;
    return order;
  }

  FrameworkRole* framework_role() const { return framework_role_; }
  // The first member of each equivalence class.
  const Demands& heads() const { return heads_; }
  // heads(), shortest first. Empty except under BackfillOrder::kShortest.
  const Demands& heads_by_duration() const { return heads_by_duration_; }
  const Demands& not_bypassed() const { return not_bypassed_; }
  // Includes the demands with a hold other than a claim.
  const Demands& bypassed() const { return bypassed_; }

  // Placement marks, valid for one sweep.
  PassProgress pass_progress() const { return pass_progress_; }
  // Returns the first demand to try in `pass`. All earlier demands did not fit.
  const std::optional<DemandOrder>& GetResumePosition(AllocationPass pass) const {
    return resume_at_.at(static_cast<size_t>(pass));
  }

 private:
  friend class SchedulingQueue;

  FrameworkRole* framework_role_;
  bool is_ranked_;
  size_t demand_count_ = 0;
  Demands heads_;
  Demands heads_by_duration_;
  Demands not_bypassed_;
  Demands bypassed_;
  absl::btree_set<ArrivalSequence> feasible_arrivals_;

  bool is_marked_ = false;
  PassProgress pass_progress_ = PassProgress::kUntried;
  bool is_selected_ = false;
  std::array<std::optional<DemandOrder>, 2> resume_at_;  // Indexed by pass.
  ListLink<FrameworkQueue> marked_link_;
};

}  // namespace allot::core
