#include "allot/core/resources/devices.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "absl/strings/str_cat.h"

#include "allot/core/base/text.h"

namespace allot {

Resources SelectDevices(std::vector<Resource> devices, Scalar amount) {
  if (!IsValidDeviceAmount(amount)) return {};
  const auto make_sort_key = [](const Resource& entry) {
    const size_t depth = entry.kind.reserved() ? entry.kind.reserved_for().str().size() : 0;
    return std::tuple(entry.kind.revocable(), ~depth, entry.value.scalar());
  };
  std::ranges::sort(devices, [&](const Resource& a, const Resource& b) {
    return make_sort_key(a) != make_sort_key(b)
               ? make_sort_key(a) < make_sort_key(b)
               : IsLessInNaturalOrder(a.kind.spec().device, b.kind.spec().device);
  });
  const Scalar amount_per_device = std::min(amount, kWholeDevice);
  Resources selected;
  for (const auto& [kind, value] : devices) {
    if (amount.is_zero() || value.scalar() < amount_per_device) continue;
    selected.Add(Resource{kind, amount_per_device});
    amount -= amount_per_device;
  }
  return amount.is_zero() ? selected : Resources();
}

absl::string_view GetDeviceErrorHint(const Resources& requested, const Resources& available) {
  const bool lacks_device_id = std::ranges::any_of(available, [&](const Resource& available_entry) {
    return available_entry.kind.is_device() &&
           std::ranges::any_of(requested, [&](const Resource& requested_entry) {
             return !requested_entry.kind.is_device() &&
                    requested_entry.kind.HasSameName(available_entry.kind);
           });
  });
  return lacks_device_id ? "; the resource consists of devices, so specify each device id, such as "
                           "gpus[DEVICE:0]:1"
                         : "";
}

absl::Status CheckDevices(const Resources& total) {
  std::map<std::tuple<absl::string_view, absl::string_view, bool>, Scalar> sums;
  std::set<absl::string_view> device_ids;  // For the current resource name.
  const Kind* previous = nullptr;
  for (const auto& [kind, value] : total) {
    if (previous != nullptr && previous->HasSameName(kind) &&
        previous->is_device() != kind.is_device()) {
      return absl::InvalidArgumentError(
          absl::StrCat("resource ", QuoteText(kind.name()),
                       " cannot have both device and non-device entries on one agent; give all of "
                       "its entries a device id, or none"));
    }
    if (previous != nullptr && !previous->HasSameName(kind)) device_ids.clear();
    previous = &kind;
    if (!kind.is_device()) continue;
    device_ids.insert(kind.spec().device);
    if (device_ids.size() > kMaxDevices) {
      return absl::InvalidArgumentError(absl::StrCat("resource ", QuoteText(kind.name()),
                                                     " exceeds the maximum of ", kMaxDevices,
                                                     " devices per agent"));
    }
    Scalar& sum = sums[{kind.name(), kind.spec().device, kind.revocable()}];
    sum += value.scalar();
    if (sum > kWholeDevice) {
      return absl::InvalidArgumentError(
          absl::StrCat("device ", QuoteText(kind.spec().device), " of resource ",
                       QuoteText(kind.name()), " has an amount of ", sum.ToString(),
                       ", but the maximum is 1; for several devices, write ",
                       EscapeUnprintable(kind.name()), "[DEVICES]:N"));
    }
  }
  return absl::OkStatus();
}

}  // namespace allot
