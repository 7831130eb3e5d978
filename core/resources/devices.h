#pragma once

// Devices, such as single GPUs: scalars of at most 1 that each have an id.

#include <cstddef>
#include <vector>

#include "absl/status/status.h"

#include "allot/core/resources/resources.h"

namespace allot {

inline constexpr Scalar kWholeDevice = Scalar::FromUnits(1);
// Maximum devices per resource name on one agent. Placing a unit scans all of them.
inline constexpr size_t kMaxDevices = 256;

// Returns true if devices can supply `amount`: a fraction of one device, or a whole number of them.
constexpr bool IsValidDeviceAmount(Scalar amount) {
  return amount < kWholeDevice || amount == Scalar::FromUnits(amount.whole_units());
}

// Selects `amount` from `devices`, which share a resource name: a fraction from the most utilized
// device that it fits, or whole devices. Prefers reserved devices, and uses revocable ones last.
// Returns empty resources if `amount` does not fit.
Resources SelectDevices(std::vector<Resource> devices, Scalar amount);

// Returns a suffix for an error message if `requested` has a plain amount of a resource that
// `available` has as devices. Otherwise returns "".
absl::string_view GetDeviceErrorHint(const Resources& requested, const Resources& available);

// Validates an agent's `total`: no device exceeds 1, and each resource name has either no devices
// or only devices, at most kMaxDevices of them.
absl::Status CheckDevices(const Resources& total);

}  // namespace allot
