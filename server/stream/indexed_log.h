#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <utility>

namespace allot::server {

// The most recent entries of a sequence, indexed from 0 in arrival order. `EntryType` has the field
// `bytes`, its estimated size. A subclass decides when entries are evicted.
template <typename EntryType>
class IndexedLog {
 public:
  // Returns whether a subscriber can resume at `next_index` without missing an entry.
  bool CanResumeAt(uint64_t next_index) const {
    return first_index_ <= next_index && next_index <= GetEndIndex();
  }
  const EntryType& operator[](uint64_t index) const { return entries_[index - first_index_]; }
  // Returns the index that the next appended entry will have.
  uint64_t GetEndIndex() const { return first_index_ + entries_.size(); }
  size_t bytes() const { return bytes_; }

  // Evicts the oldest entries until the size is at most `max_bytes`.
  void TrimToSize(size_t max_bytes) {
    while (bytes_ > max_bytes) EvictOldest();
  }

 protected:
  uint64_t first_index() const { return first_index_; }

  void AppendEntry(EntryType&& entry) {
    bytes_ += entry.bytes;
    entries_.push_back(std::move(entry));
  }

  void EvictOldest() {
    bytes_ -= entries_.front().bytes;
    entries_.pop_front();
    ++first_index_;
  }

 private:
  std::deque<EntryType> entries_;
  uint64_t first_index_ = 0;
  size_t bytes_ = 0;
};

}  // namespace allot::server
