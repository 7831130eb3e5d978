#include "allot/core/offers/constraint_index.h"

#include "allot/core/fairness/sorter.h"

namespace allot::core {
namespace {

// Marking one framework costs about as much as visiting 50 leaf nodes.
constexpr size_t kFrameworksPerMark = 50;

bool HasIndexableConstraints(const Framework& framework) {
  return !framework.spec.on_demand && !framework.selector.equalities().empty();
}

void SetConstraintMark(const Framework& framework, bool marked) {
  AttributeBits attribute_bits = framework.selector.attribute_bits();
  if (marked) attribute_bits |= AttributeBits::MakeMarker();
  for (const auto& [role, framework_role] : framework.framework_roles)
    Sorter::SetAttributeBits(*framework_role, attribute_bits);
}

}  // namespace

void ConstraintIndex::Add(Framework& framework) {
  if (!HasIndexableConstraints(framework)) return;
  ++framework_count_;
  for (const AttributeTest& test : framework.selector.equalities()) {
    by_value_[HashAttributeValue(test.attribute, test.value)].push_back(&framework);
  }
}

void ConstraintIndex::Remove(const Framework& framework) {
  if (!HasIndexableConstraints(framework)) return;
  --framework_count_;
  std::erase(marked_, &framework);
  for (const AttributeTest& test : framework.selector.equalities()) {
    const auto it = by_value_.find(HashAttributeValue(test.attribute, test.value));
    if (it == by_value_.end()) continue;  // The same test appears in two groups.
    std::erase(it->second, &framework);
    if (it->second.empty()) by_value_.erase(it);
  }
}

AttributeBits ConstraintIndex::MarkMatchingFrameworks(const Agent& agent) {
  for (const Framework* framework : marked_) SetConstraintMark(*framework, false);
  marked_.clear();
  bool should_mark = true;
  ForEachValueHash(*agent.profile, [&](AttributeHash value) {
    const auto it = by_value_.find(value);
    if (it == by_value_.end()) return;
    should_mark = should_mark &&
                  (marked_.size() + it->second.size()) * kFrameworksPerMark <= framework_count_;
    if (should_mark) marked_.insert(marked_.end(), it->second.begin(), it->second.end());
  });
  if (!should_mark) {
    marked_.clear();
    return agent.attribute_bits;
  }
  for (const Framework* framework : marked_) SetConstraintMark(*framework, true);
  return AttributeBits::MakeMarker();
}

}  // namespace allot::core
