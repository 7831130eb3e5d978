#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "allot/core/base/prefetch.h"
#include "allot/core/containers/intrusive_list.h"
#include "allot/core/containers/owned_by.h"
#include "allot/core/jobs/job.h"
#include "allot/core/records.h"
#include "allot/core/scheduler/demand/equivalence_class.h"
#include "allot/core/scheduler/demand/hold.h"
#include "allot/core/scheduler/demand/missing_gang_members.h"
#include "allot/core/scheduler/placement/placement_strategy.h"

namespace allot::core {

class DemandPersistence;
class FrameworkQueue;
class HoldTable;

// A demand's position in the indexes of SchedulingQueue.
struct QueueEntry {
  enum class BypassState : uint8_t { kUntracked, kNotBypassed, kBypassed };

  FrameworkQueue* queue = nullptr;
  EquivalenceClass* equivalence_class = nullptr;  // Null unless the demand is waiting.
  std::unique_ptr<EquivalenceClass> holder_class;
  DemandOrder order;
  ArrivalSequence arrival_sequence{};
  uint32_t gang_count = 0;
  uint32_t claimed_gang_count = 0;
  bool feasible = false;
  bool is_head = false;  // First member of its equivalence class in its framework role.
  bool is_bypass_check_suspended = false;  // While set, no grant counts as bypassing the demand.
  BypassState bypass_state = BypassState::kUntracked;
};

// A framework's request for units, and the units granted to it so far.
class Demand {
 public:
  using Allocations = IntrusiveList<Allocation, &Allocation::demand_link>;

  Demand(Uid uid, DemandId demand_id) : id(std::move(demand_id)), object_version_{uid} {}

  const ObjectVersion& object_version() const { return object_version_; }
  Uid uid() const { return object_version_.uid; }
  FrameworkRole* framework_role() const { return framework_role_; }
  const DemandSpec& spec() const { return spec_; }
  const DemandSelectors& selectors() const { return selectors_; }
  const Payload* payload() const { return payload_.get(); }
  // Null unless the demand is run-once.
  const Job* job() const { return job_.get(); }

  const NextRequest& next_request() const { return next_request_; }
  // The class of next_request(). Null while records are being loaded.
  SchedulingClass* scheduling_class() const { return scheduling_class_; }
  // The request of scheduling_class(), which must not be null.
  const GangRequest& request() const { return *request_; }
  // The number of consecutive grants of request() that the demand is waiting for.
  uint32_t gang_count() const { return gang_count_; }
  // Units of whole gangs, plus units that join an existing gang.
  uint32_t waiting_unit_count() const { return waiting_unit_count_; }
  const PendingState& pending_state() const { return pending_state_; }

  uint32_t offered_unit_count() const { return offered_unit_count_; }
  // In order of creation.
  const Allocations& allocations() const { return allocations_; }
  const MissingGangMembers& missing_members() const { return missing_members_; }
  // Indexes of elastic gang members that must not run again.
  const std::vector<uint32_t>& finished_members() const { return finished_members_; }

  uint32_t CountAllocatedUnits() const { return static_cast<uint32_t>(allocations_.size()); }
  uint32_t CountGrantedUnits() const { return offered_unit_count_ + CountAllocatedUnits(); }
  uint32_t CountMissingUnits() const {
    return job_ != nullptr ? job_->CountStartableRuns() * spec_.gang
                           : spec_.count - std::min(spec_.count, CountGrantedUnits());
  }
  DemandCounts GetCounts() const {
    return {1, spec_.GetRunCount(), payload_ != nullptr ? payload_->data.size() : 0};
  }
  // Given that no unit is waiting, whether the missing units are a remainder of less than one gang,
  // which is never granted.
  bool HasPartialGangRemainder() const {
    return missing_members_.CountUnofferedMembers() == 0 &&
           !(spec_.IsElastic() && CountGrantedUnits() > 0);
  }
  bool HasStarvationHold() const { return hold != nullptr && hold->Is<StarvationHold>(); }
  bool HasPlannedStart() const { return hold != nullptr && hold->Is<PlannedStart>(); }
  bool HasClaim() const { return hold != nullptr && hold->Is<Claim>(); }

  // Omits the hold, which DemandPersistence converts.
  DemandRecord MakeRecordWithoutHold() const {
    return {.object_version = object_version_,
            .framework = framework_role_->framework.object_version.uid,
            .id = id,
            .spec = spec_,
            .pending_state = pending_state_,
            .vacancies = missing_members_.ListAll(),
            .finished = finished_members_,
            .job_status = job_ != nullptr ? job_->status() : JobStatus()};
  }
  void Prefetch() const { PrefetchFields(*this, *this); }

  const DemandId id;

  PtrOwnedBy<HoldTable, Hold> hold;
  // Quota withheld by a starvation hold or a claim.
  PtrOwnedBy<HoldTable, ResourceQuantities> held_quota;
  OwnedBy<SchedulingQueue, QueueEntry> queue_entry;
  // Replaces `hold` while records are being loaded.
  PtrOwnedBy<DemandPersistence, HoldRecord> stored_hold;

 private:
  friend class DemandRegistry;

  ObjectVersion object_version_;
  FrameworkRole* framework_role_ = nullptr;
  DemandSpec spec_;
  DemandSelectors selectors_;
  std::unique_ptr<Payload> payload_;
  std::unique_ptr<Job> job_;

  NextRequest next_request_;
  SchedulingClass* scheduling_class_ = nullptr;
  const GangRequest* request_ = nullptr;
  uint32_t gang_count_ = 0;
  uint32_t waiting_unit_count_ = 0;
  PendingState pending_state_;

  uint32_t offered_unit_count_ = 0;
  Allocations allocations_;
  MissingGangMembers missing_members_;
  std::vector<uint32_t> finished_members_;
  std::unique_ptr<SpreadCounts> spread_counts_;  // Built lazily.

  ListLink<Demand> framework_link_;
  ListLink<Demand> scheduling_class_link_;

 public:
  // These aliases must follow the links that they name.
  using FrameworkList = IntrusiveList<Demand, &Demand::framework_link_>;
  using SchedulingClassList = IntrusiveList<Demand, &Demand::scheduling_class_link_>;
};

}  // namespace allot::core
