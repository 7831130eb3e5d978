#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"

#include "allot/core/specs.h"

namespace allot::core {

// The runs of one run-once demand. Only runs that have been offered or started use memory.
class JobArrayState {
 public:
  const absl::btree_map<uint32_t, Run>& started() const { return started_; }
  // Returns one past the highest started index.
  uint32_t GetStartedIndexEnd() const {
    return started_.empty() ? 0 : started_.rbegin()->first + 1;
  }
  // Counts only runs that have been started.
  uint32_t CountInState(Run::State state) const { return counts_.at(static_cast<size_t>(state)); }
  uint32_t CountFinishedRuns() const {
    return CountInState(Run::State::kSucceeded) + CountInState(Run::State::kFailed) +
           CountInState(Run::State::kLost) + CountInState(Run::State::kCancelled);
  }
  // Returns the number of runs that can be granted now, within `max_running`.
  uint32_t CountStartableRuns(const DemandSpec& spec) const;

  // Returns the pending run with the lowest index. It counts as offered until StartMember() or
  // RequeueRun().
  RunTry TakeNextRun();
  void RequeueRun(uint32_t index);
  // Call for each gang member. Returns whether the run has changed.
  bool StartMember(uint32_t index, GangMember member, const AgentId& agent, Time now);
  // The first member that fails or ends without an outcome determines the result of the try.
  // Returns whether this member determined the result.
  bool EndMember(uint32_t index, const std::optional<RunOutcome>& outcome);
  // Marks the current try as lost, regardless of the outcomes that its members report.
  void DiscardOutcome(uint32_t index);
  // Marks the current try as preempted, unless a member has already determined the try's result.
  // Returns whether the run has changed.
  bool MarkPreempted(uint32_t index);
  // Call after the last member has ended. Returns the new state of the run.
  Run::State EndTry(uint32_t index, const RunOnce& spec, bool cancelled, Time now);
  // Cancels the runs that await a retry, and returns their indexes. No run may be offered.
  std::vector<uint32_t> CancelRetries();

  // Inserts or replaces a run that was read from a record.
  void LoadRun(const Run& run);

 private:
  void SetState(Run& run, Run::State state);

  absl::btree_map<uint32_t, Run> started_;
  std::array<uint32_t, 6> counts_{};
  uint32_t offered_count_ = 0;
  // The pending runs are `requeued_` plus all indexes from `next_unused_index_` onward.
  absl::btree_set<uint32_t> requeued_;
  uint32_t next_unused_index_ = 0;
};

}  // namespace allot::core
