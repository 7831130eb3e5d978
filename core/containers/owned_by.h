#pragma once

// Members that all code may read, but only one class may modify. They have no run-time overhead.

#include <cstddef>
#include <memory>

namespace allot::core {

// A value that only `Owner` can modify.
template <typename Owner, typename T>
class OwnedBy {
 public:
  OwnedBy() = default;
  OwnedBy(const OwnedBy&) = delete;
  OwnedBy& operator=(const OwnedBy&) = delete;

  const T& operator*() const { return value_; }
  const T* operator->() const { return &value_; }

 private:
  friend Owner;

  T& GetMutable() { return value_; }

  T value_{};
};

// An optional heap-allocated value that only `Owner` can create, modify or destroy.
template <typename Owner, typename T>
class PtrOwnedBy {
 public:
  PtrOwnedBy() = default;
  PtrOwnedBy(const PtrOwnedBy&) = delete;
  PtrOwnedBy& operator=(const PtrOwnedBy&) = delete;

  const T* get() const { return pointer_.get(); }
  const T& operator*() const { return *pointer_; }
  const T* operator->() const { return get(); }
  bool operator==(std::nullptr_t) const { return pointer_ == nullptr; }

 private:
  friend Owner;

  std::unique_ptr<T>& GetMutable() { return pointer_; }

  std::unique_ptr<T> pointer_;
};

}  // namespace allot::core
