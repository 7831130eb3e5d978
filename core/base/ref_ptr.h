#pragma once

#include <atomic>
#include <cstddef>
#include <utility>

#include "allot/core/base/prefetch.h"

namespace allot {

// A reference-counted copy-on-write pointer. Copies may be used on different threads. It is half
// the size of std::shared_ptr, which reduces the number of cache lines per agent.
template <typename T>
class RefPtr {
 public:
  RefPtr() = default;
  explicit RefPtr(T&& value) : block_(new ControlBlock{.value = std::move(value)}) {}
  RefPtr(const RefPtr& other) noexcept : block_(other.block_) {
    if (IsRefCounted()) block_->reference_count.fetch_add(1, std::memory_order_relaxed);
  }
  RefPtr(RefPtr&& other) noexcept : block_(std::exchange(other.block_, nullptr)) {}
  RefPtr& operator=(RefPtr other) noexcept {
    std::swap(block_, other.block_);
    return *this;
  }
  ~RefPtr() {
    if (IsRefCounted() && block_->reference_count.fetch_sub(1, std::memory_order_acq_rel) == 1)
      Destroy(block_);
  }

  explicit operator bool() const { return block_ != nullptr; }
  const T& operator*() const { return block_->value; }
  const T* operator->() const { return &block_->value; }

  // Returns an unshared value, copying it first if it is shared. Default-constructs the value if
  // the pointer is null.
  T& GetMutable() {
    if (block_ == nullptr) {
      block_ = new ControlBlock;
    } else if (block_->reference_count.load(std::memory_order_acquire) != 1) {
      *this = RefPtr(T(block_->value));
    }
    return block_->value;
  }

  // Disables reference counting, so the value is never freed. The value must not be shared yet.
  void MakeImmortal() { block_->reference_count = kImmortal; }

  // Prefetches the control block, which a copy accesses.
  void Prefetch() const { PrefetchLine(block_); }

  // Compares pointers, not values.
  friend bool operator==(const RefPtr&, const RefPtr&) = default;

 private:
  static constexpr size_t kImmortal = 0;

  struct ControlBlock {
    std::atomic<size_t> reference_count{1};
    T value;
  };

  bool IsRefCounted() const {
    return block_ != nullptr &&
           block_->reference_count.load(std::memory_order_relaxed) != kImmortal;
  }

  [[gnu::noinline]] static void Destroy(ControlBlock* block) { delete block; }

  ControlBlock* block_ = nullptr;
};

}  // namespace allot
