#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "allot/core/history.h"
#include "allot/core/state/cluster_state.h"

namespace allot::core {

// A log of recently ended work, bounded by entry count, bytes and age. Entries are stored in
// chunks, which reduces the number of records that a busy cluster writes and erases.
class HistoryLog final : public ClusterStateObserver {
 public:
  explicit HistoryLog(ClusterState& state);

  Page<HistoryEntry> ListEntries(const HistoryFilter& filter, PageRequest page) const;

  void TakeChanges(Changes& changes);
  // Until Resume() is called, entries are added only from stored records.
  void ApplyChanges(const Changes& changes);
  void Resume() { is_loading_ = false; }

 private:
  struct Chunk : HistoryRecord {
    size_t bytes = 0;
  };

  void AddEntry(HistoryEntry&& entry);
  void AppendChunk(const HistoryRecord& record);
  // Moves `open_entries_` into a new chunk, and evicts the chunks that exceed a limit.
  void SealChunk();
  void EvictOldestChunk();

  void OnAllocationEnding(const Allocation& allocation, const Lost& lost) override;
  void OnRunsAbandoned(const Framework& framework, const DemandRecord& demand,
                       uint32_t run_count) override;

  ClusterState& state_;
  std::deque<Chunk> chunks_;
  size_t unsaved_chunk_count_ = 0;  // The number of trailing chunks not yet stored.
  size_t entry_count_ = 0;
  size_t byte_count_ = 0;
  uint64_t next_number_ = 1;  // The number of the first element of `open_entries_`.
  std::vector<HistoryEntry> open_entries_;
  std::vector<HistoryEntryNumber> evicted_chunks_;
  bool is_loading_ = false;
};

}  // namespace allot::core
