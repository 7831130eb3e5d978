#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "allot/core/containers/serial_map.h"
#include "allot/core/state/cluster_state_observer.h"
#include "allot/core/state/objects.h"

namespace allot::core {

// Owns the outstanding offers, maintains the lists of offers in each agent and framework, and
// records why recent offers ended.
class OfferTable {
 public:
  size_t size() const { return by_serial_.size(); }
  // Oldest first. All offers have the same timeout, so this is also expiry order.
  const auto& by_age() const { return by_age_; }
  uint64_t term() const { return term_; }
  uint64_t last_serial() const { return last_serial_; }
  // Returns null unless the offer is outstanding.
  Offer* Find(uint64_t serial) const { return by_serial_.Find(serial); }

  // Returns nullopt unless offer `serial` of the current term has ended recently.
  std::optional<OfferEndReason> FindEndReason(uint64_t serial) const {
    if (!IsRecent(serial) || Find(serial) != nullptr) return std::nullopt;
    return end_reasons_[(serial - 1) % kMaxEndReasons];
  }

  void set_term(uint64_t term) { term_ = term; }

  Offer& Insert(ResourceGrant&& grant, Time now) {
    const uint64_t serial = ++last_serial_;
    Offer& offer = by_serial_.Emplace(serial, std::move(grant), serial, now);
    if (end_reasons_.size() < kMaxEndReasons) end_reasons_.emplace_back();
    by_age_.PushBack(offer);
    offer.agent->offers.PushBack(offer);
    offer.framework_role->framework.offers.PushBack(offer);
    return offer;
  }

  // Unlinks `offer` from all lists, calls `on_unlinked()`, and destroys it. Returns its resources.
  Resources Erase(Offer& offer, OfferEndReason reason, auto on_unlinked) {
    by_age_.Erase(offer);
    offer.agent->offers.Erase(offer);
    offer.framework_role->framework.offers.Erase(offer);
    on_unlinked();
    if (IsRecent(offer.serial)) end_reasons_[(offer.serial - 1) % kMaxEndReasons] = reason;
    Resources resources = std::move(offer.resources);
    by_serial_.Erase(offer.serial);
    return resources;
  }

 private:
  static constexpr size_t kMaxEndReasons = size_t{1} << 20U;

  bool IsRecent(uint64_t serial) const {
    return serial > 0 && serial <= last_serial_ && last_serial_ - serial < kMaxEndReasons;
  }

  SerialMap<Offer> by_serial_;
  IntrusiveList<Offer, &Offer::age_link> by_age_;
  uint64_t term_ = 0;
  uint64_t last_serial_ = 0;
  std::vector<OfferEndReason> end_reasons_;  // A ring buffer, indexed by serial.
};

}  // namespace allot::core
