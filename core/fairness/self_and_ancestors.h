#pragma once

#include <iterator>

namespace allot::core {

// For range-based loops: yields pointers to a role and to each of its ancestors, the root last.
// `RoleType` is `Role` or `const Role`.
template <typename RoleType>
class SelfAndAncestors {
 public:
  explicit SelfAndAncestors(RoleType& role) : role_(&role) {}

  SelfAndAncestors begin() const { return *this; }
  std::default_sentinel_t end() const { return {}; }

  RoleType* operator*() const { return role_; }
  void operator++() { role_ = role_->parent_role(); }
  bool operator==(std::default_sentinel_t /*end*/) const { return role_ == nullptr; }

 private:
  RoleType* role_;
};

}  // namespace allot::core
