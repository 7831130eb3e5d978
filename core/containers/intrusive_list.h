#pragma once

#include <cstddef>
#include <iterator>

namespace allot::core {

template <typename T>
struct ListLink {
  T* previous = nullptr;
  T* next = nullptr;
};

// A non-owning doubly linked list that does not allocate: each item embeds its link. An item can be
// in at most one list per link, and must be erased before it is destroyed.
template <typename T, ListLink<T> T::* kLink>
class IntrusiveList {
 public:
  class Iterator {
   public:
    using value_type = T;
    using difference_type = std::ptrdiff_t;
    using pointer = T*;
    using reference = T&;
    using iterator_category = std::input_iterator_tag;

    explicit Iterator(T* item) : item_(item) {}
    T& operator*() const { return *item_; }
    Iterator& operator++() {
      item_ = GetNext(*item_);
      return *this;
    }
    friend bool operator==(Iterator, Iterator) = default;

   private:
    T* item_;
  };

  Iterator begin() const { return Iterator(front_); }
  Iterator end() const { return Iterator(nullptr); }
  bool empty() const { return front_ == nullptr; }
  size_t size() const { return size_; }

  // Each returns null if there is no such item.
  T* front() const { return front_; }
  T* back() const { return back_; }
  static T* GetNext(const T& item) { return (item.*kLink).next; }
  static T* GetPrevious(const T& item) { return (item.*kLink).previous; }

  void PushBack(T& item) {
    item.*kLink = {back_, nullptr};
    (back_ != nullptr ? (back_->*kLink).next : front_) = &item;
    back_ = &item;
    ++size_;
  }

  // Scans from the back and inserts `item` after the last element for which `precedes_item` is
  // true.
  void InsertFromBack(T& item, auto precedes_item) {
    T* previous = back_;
    while (previous != nullptr && !precedes_item(*previous)) previous = GetPrevious(*previous);
    T* next = previous != nullptr ? GetNext(*previous) : front_;
    item.*kLink = {previous, next};
    (previous != nullptr ? (previous->*kLink).next : front_) = &item;
    (next != nullptr ? (next->*kLink).previous : back_) = &item;
    ++size_;
  }

  void Erase(T& item) {
    const auto [previous, next] = item.*kLink;
    (previous != nullptr ? (previous->*kLink).next : front_) = next;
    (next != nullptr ? (next->*kLink).previous : back_) = previous;
    --size_;
  }

 private:
  T* front_ = nullptr;
  T* back_ = nullptr;
  size_t size_ = 0;
};

}  // namespace allot::core
