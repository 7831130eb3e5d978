#include "allot/core/fairness/decayed_usage.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <string>

#include "allot/core/containers/sort_unique.h"
#include "allot/core/fairness/shares.h"

namespace allot::core {
namespace {

// A fraction below 2^-kPrecisionBits is treated as zero, so that nodes with only old usage
// eventually tie.
constexpr int kPrecisionBits = 32;
constexpr double kNegligibleThousandths = 1e-12;

constexpr int kTicksPerHalfLife = 1'024;
constexpr Duration kMaxTickInterval = std::chrono::seconds(1);

DecayedUsageKey MakeDecayedUsageKey(const Node& node) {
  if (node.kind == Node::Kind::kRole) return {static_cast<const Role&>(node).path};
  const RolePath role = MakeDecayedUsageKey(*node.parent).role;
  if (node.kind == Node::Kind::kOwnGroup) return {role, DecayedUsageKey::Scope::kOwnGroup};
  return {role, DecayedUsageKey::Scope::kFramework, FrameworkId(node.label)};
}

double GetAllocatedThousandths(const SubtreeUsage& usage) {
  const Scalar allocated = usage.GetAmount(GrantState::kAllocated, false) +
                           usage.GetAmount(GrantState::kAllocated, true);
  return static_cast<double>(allocated.thousandths());
}

double GetMaxFraction(const DecayedUsageTracker::Fractions& fractions) {
  double max_fraction = 0;
  for (const auto& [name, fraction] : fractions) max_fraction = std::max(max_fraction, fraction);
  return max_fraction;
}

}  // namespace

DecayedUsageTracker::DecayedUsageTracker(const Options& options, const ResourceNameTable& names)
    : names_(names),
      half_life_(options.usage_half_life),
      max_idle_count_(2 * options.object_limits.max_roles) {}

bool DecayedUsageTracker::AdvanceTo(Time now) {
  if (!IsEnabled()) return false;
  const Duration tick = std::clamp(half_life_ / kTicksPerHalfLife, Duration(1), kMaxTickInterval);
  const Time latest = now - (now.time_since_epoch() % tick);
  return std::exchange(tick_time_, latest) != latest;
}

double DecayedUsageTracker::ComputeDecayFactor(Time since, Time time) const {
  return time <= since ? 1 : std::exp2(-std::chrono::duration<double>(time - since) / half_life_);
}

DecayedUsageTracker::Fractions DecayedUsageTracker::GetFractions(const Node& node) const {
  Fractions fractions;
  if (node.decayed_usage == nullptr) return fractions;
  const double decay_factor = ComputeDecayFactor(node.decayed_usage->as_of, tick_time_);
  for (const SubtreeUsage& usage : node.usage)
    fractions[usage.name].fraction = GetAllocatedThousandths(usage) * (1 - decay_factor);
  for (const auto& [text, thousandths] : node.decayed_usage->thousandths) {
    const auto it = names_.ids().find(text);
    if (it != names_.ids().end()) fractions[it->second].fraction += thousandths * decay_factor;
  }
  for (auto& [name, fraction] : fractions) {
    fraction *= ComputeClusterFraction(Scalar::FromThousandths(1), names_[name]);
    if (std::abs(fraction) < std::ldexp(1.0, -kPrecisionBits)) fraction = 0;
  }
  return fractions;
}

double DecayedUsageTracker::ComputeDecayedShare(const Node& node) const {
  return GetMaxFraction(GetFractions(node));
}

double DecayedUsageTracker::ComputeBlendedShare(const Node& node) const {
  if (!IsEnabled()) return ComputeDominantShare(node, names_);
  Fractions sums = GetFractions(node);
  for (const SubtreeUsage& usage : node.usage)
    sums[usage.name].fraction += ComputeClusterFraction(usage.GetTotal(), names_[usage.name]);
  return GetMaxFraction(sums) / 2;
}

void DecayedUsageTracker::OnNodeAttached(Node& node) {
  if (!IsEnabled() || is_loading_) return;
  const auto it = by_key_.find(MakeDecayedUsageKey(node));
  if (it == by_key_.end()) return;
  idle_.erase({it->second.as_of, it->first});
  it->second.node = &node;
  node.decayed_usage = &it->second;
}

void DecayedUsageTracker::OnNodeDetaching(Node& node) {
  DecayedUsage* decayed_usage = std::exchange(node.decayed_usage, nullptr);
  if (decayed_usage == nullptr) return;
  decayed_usage->node = nullptr;
  if (node.kind == Node::Kind::kLeaf) return Erase(MakeDecayedUsageKey(node));
  idle_.emplace(decayed_usage->as_of, decayed_usage->key);
  EvictIdleRecords(tick_time_);
}

void DecayedUsageTracker::OnUsageChanging(Node& leaf, Time now) {
  if (!IsEnabled() || is_loading_) return;
  for (Node* node = &leaf; node->parent != nullptr; node = node->parent) {
    if (node->decayed_usage == nullptr) StartTracking(*node, now);
    DecayedUsage& decayed_usage = *node->decayed_usage;
    if (decayed_usage.as_of == now) continue;

    const double decay_factor = ComputeDecayFactor(std::exchange(decayed_usage.as_of, now), now);
    auto& amounts = decayed_usage.thousandths;
    for (auto& [text, amount] : amounts) amount *= decay_factor;
    for (const SubtreeUsage& usage : node->usage) {
      const std::string& text = names_[usage.name].text;
      auto it = std::ranges::find(amounts, text, &std::pair<std::string, double>::first);
      if (it == amounts.end()) it = amounts.emplace(it, text, 0);
      it->second += GetAllocatedThousandths(usage) * (1 - decay_factor);
    }
    std::erase_if(amounts, [](const auto& entry) { return entry.second < kNegligibleThousandths; });
    MarkRecordDirty(decayed_usage);
  }
}

void DecayedUsageTracker::StartTracking(Node& node, Time now) {
  const DecayedUsageKey key = MakeDecayedUsageKey(node);
  node.decayed_usage = &(by_key_[key] = {{key, now}, &node});
  MarkRecordDirty(*node.decayed_usage);
}

void DecayedUsageTracker::MarkRecordDirty(DecayedUsage& decayed_usage) {
  if (!std::exchange(decayed_usage.is_dirty, true)) dirty_keys_.push_back(decayed_usage.key);
}

void DecayedUsageTracker::Erase(const DecayedUsageKey& key) {
  dirty_keys_.push_back(key);
  by_key_.erase(key);
}

void DecayedUsageTracker::EvictIdleRecords(Time now) {
  while (!idle_.empty() && (idle_.size() > max_idle_count_ ||
                            (now - idle_.begin()->first) / half_life_ > kPrecisionBits)) {
    Erase(idle_.extract(idle_.begin()).value().second);
  }
}

void DecayedUsageTracker::TakeChanges(Changes& changes) {
  for (DecayedUsageKey& key : SortAndDeduplicate(std::exchange(dirty_keys_, {}))) {
    if (const auto it = by_key_.find(key); it != by_key_.end()) {
      it->second.is_dirty = false;
      changes.decayed_usage.push_back(it->second);
    } else {
      changes.removed_decayed_usage.push_back(std::move(key));
    }
  }
}

void DecayedUsageTracker::ApplyChanges(const Changes& changes) {
  if (!std::exchange(is_loading_, true)) {
    idle_.clear();
    for (auto& [key, decayed_usage] : by_key_) {
      if (Node* node = std::exchange(decayed_usage.node, nullptr)) node->decayed_usage = nullptr;
    }
  }
  for (const DecayedUsageKey& key : changes.removed_decayed_usage) by_key_.erase(key);
  for (const DecayedUsageRecord& record : changes.decayed_usage) by_key_[record.key] = {record};
}

void DecayedUsageTracker::Resume(Node& root, Time now) {
  if (!std::exchange(is_loading_, false)) return;
  for (auto& [key, decayed_usage] : by_key_) {
    if (decayed_usage.as_of <= now) continue;
    decayed_usage.as_of = now;  // The clock was set back.
    MarkRecordDirty(decayed_usage);
  }
  if (IsEnabled()) StartTrackingSubtree(root, now);

  // Without a half-life all records are erased, because they would no longer be updated.
  std::vector<DecayedUsageKey> orphaned_keys;
  for (const auto& [key, decayed_usage] : by_key_) {
    if (decayed_usage.node != nullptr) continue;
    if (IsEnabled() && key.scope != DecayedUsageKey::Scope::kFramework) {
      idle_.emplace(decayed_usage.as_of, key);
    } else {
      orphaned_keys.push_back(key);
    }
  }
  for (const DecayedUsageKey& key : orphaned_keys) Erase(key);
  EvictIdleRecords(now);
}

void DecayedUsageTracker::StartTrackingSubtree(Node& node, Time now) {
  node.ForEachChild([&](Node& child) {
    OnNodeAttached(child);
    if (child.decayed_usage == nullptr && !child.usage.empty()) StartTracking(child, now);
    StartTrackingSubtree(child, now);
  });
}

}  // namespace allot::core
