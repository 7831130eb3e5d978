#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "allot/core/config/options.h"
#include "allot/core/fairness/subtree_flags.h"
#include "allot/core/specs.h"

namespace re2 {
class RE2;
}  // namespace re2

namespace allot::core {

inline constexpr absl::string_view kHostname = "hostname";

// Returns the value of attribute `name` or of `hostname`, or null if it is absent. Attributes
// derived from `runs_jobs_for` have an empty value.
const std::string* FindAttribute(const AgentProfile& agent, const std::string& name);

AttributeHash HashAttributeValue(absl::string_view attribute, absl::string_view value);

// Calls `visit` with the hash of the agent's hostname and of each attribute.
void ForEachValueHash(const AgentProfile& agent, auto visit) {
  visit(HashAttributeValue(kHostname, agent.hostname));
  for (const auto& [name, value] : agent.attributes) visit(HashAttributeValue(name, value));
}
AttributeBits ComputeAttributeBits(const AgentProfile& agent);

// Formats `test`, such as "model = A10".
std::string ToString(const AttributeTest& test);

// Compiled agent constraints.
class AgentSelector {
 public:
  static absl::StatusOr<AgentSelector> Compile(const Constraints& constraints,
                                               const ObjectLimits& object_limits);

  bool MatchesAgent(const AgentProfile& agent) const {
    return groups_.empty() || FindFirstFailedTest(agent) == nullptr;
  }
  // Returns null if `agent` matches. Otherwise returns the first failed test of the first group.
  const AttributeTest* FindFirstFailedTest(const AgentProfile& agent) const;
  bool MatchesAllAgents() const { return groups_.empty(); }
  bool HasAlternatives() const { return groups_.size() > 1; }

  // One `=` test from each group, so every matching agent passes at least one of them. Empty if any
  // group has no `=` test.
  const std::vector<AttributeTest>& equalities() const { return equalities_; }
  // The Bloom filter of equalities(); all bits are set if that is empty.
  AttributeBits attribute_bits() const { return attribute_bits_; }

 private:
  struct Test {
    bool MatchesAgent(const AgentProfile& agent) const;

    AttributeTest spec;
    std::shared_ptr<const re2::RE2> pattern;
  };

  static absl::StatusOr<Test> CompileTest(const AttributeTest& test,
                                          const ObjectLimits& object_limits);

  std::vector<std::vector<Test>> groups_;
  std::vector<AttributeTest> equalities_;
  AttributeBits attribute_bits_ = AttributeBits::MakeFull();
};

}  // namespace allot::core
