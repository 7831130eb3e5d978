#pragma once

#include <cstddef>

namespace allot::core {

// Counts a cycle's work against its budget, in steps of roughly 50 ns.
class CycleBudget {
 public:
  static constexpr size_t kOfferCheckCost = 2;
  static constexpr size_t kGrantCost = 24;
  // The cost of evaluating one agent's available resources.
  static constexpr size_t kAgentVisitCost = 6;

  explicit CycleBudget(size_t limit) : limit_(limit) {}

  size_t limit() const { return limit_; }
  size_t consumed() const { return consumed_; }
  bool IsExhausted() const { return consumed_ >= limit_; }
  void Consume(size_t steps) { consumed_ += steps; }

 private:
  size_t limit_;
  size_t consumed_ = 0;
};

}  // namespace allot::core
