#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "allot/core/ids.h"

namespace allot::core {

inline constexpr Time kNever = Time::max();

// An item's index in a TimerHeap.
struct Timer {
  static constexpr uint32_t kUnset = std::numeric_limits<uint32_t>::max();

  bool IsSet() const { return index != kUnset; }

  uint32_t index = kUnset;
};

// A min-heap of items, ordered by deadline and then by insertion order. Cancel() removes the entry
// immediately, without a tombstone.
template <typename T, Timer T::* kTimer>
class TimerHeap {
 public:
  size_t size() const { return heap_.size(); }
  Time GetNextDeadline() const { return heap_.empty() ? kNever : heap_.front().deadline; }
  // Requires that the item's timer is set.
  Time GetDeadline(const T& item) const { return heap_[(item.*kTimer).index].deadline; }

  void Set(T& item, Time deadline) {
    Cancel(item);
    heap_.emplace_back();
    SiftEntry(heap_.size() - 1, {deadline, ++last_sequence_, &item});
  }

  void Cancel(T& item) {
    Timer& timer = item.*kTimer;
    if (!timer.IsSet()) return;
    const size_t hole = timer.index;
    timer = {};
    const Entry last = heap_.back();
    heap_.pop_back();
    if (hole < heap_.size()) SiftEntry(hole, last);
  }

  // Removes and returns the earliest item if its deadline is at or before `now`. Otherwise returns
  // null.
  T* PopExpired(Time now) {
    if (GetNextDeadline() > now) return nullptr;
    T* item = heap_.front().item;
    Cancel(*item);
    return item;
  }

 private:
  struct Entry {
    bool operator<(const Entry& other) const {
      return deadline != other.deadline ? deadline < other.deadline : sequence < other.sequence;
    }

    Time deadline;
    uint64_t sequence = 0;
    T* item = nullptr;
  };

  // Sifts the vacant index `hole` up or down to the heap position of `entry`, and stores `entry`
  // there.
  void SiftEntry(size_t hole, Entry entry) {
    while (hole > 0 && entry < heap_[(hole - 1) / 2]) {
      StoreEntry(hole, heap_[(hole - 1) / 2]);
      hole = (hole - 1) / 2;
    }
    for (size_t child = (2 * hole) + 1; child < heap_.size(); child = (2 * hole) + 1) {
      if (child + 1 < heap_.size() && heap_[child + 1] < heap_[child]) ++child;
      if (entry < heap_[child]) break;
      StoreEntry(hole, heap_[child]);
      hole = child;
    }
    StoreEntry(hole, entry);
  }

  void StoreEntry(size_t index, Entry entry) {
    heap_[index] = entry;
    (entry.item->*kTimer).index = static_cast<uint32_t>(index);
  }

  std::vector<Entry> heap_;
  uint64_t last_sequence_ = 0;
};

}  // namespace allot::core
