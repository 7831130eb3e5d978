#pragma once

#include <cstdint>

#include "absl/status/statusor.h"

#include "allot/core/resources/resources.h"

namespace allot {

// Changes the reservation or volume of resources, never their total quantity.
struct Operation {
  enum class Type : uint8_t {
    kReserve,        // `resources` is the reserved form; its last reservation is pushed.
    kUnreserve,      // `resources` is the reserved form; its last reservation is popped.
    kCreateVolume,   // `resources` are the volumes.
    kDestroyVolume,  // `resources` are the volumes.
    kGrowVolume,     // `resources` is one volume at its current size; `amount` is added.
    kShrinkVolume,   // `resources` is one volume at its current size; `amount` is removed.
  };

  Type type = Type::kReserve;
  Resources resources;
  Scalar amount;
};

// "reserve", "create_volume" and so on.
const char* ToString(Operation::Type type);

struct Conversion {
  Resources consumed;
  Resources produced;
};

// Returns the resources that `operation` consumes and produces. Returns InvalidArgument if the
// operation is invalid on any agent: no resources, popping a static reservation or one under a
// volume, reserving a revocable resource or a volume, resizing a mount or shared volume, or
// shrinking a volume to zero.
absl::StatusOr<Conversion> ToConversion(const Operation& operation);

}  // namespace allot
