#pragma once

// Helpers that parse test values from text. Each throws if the text is invalid.

#include <stdexcept>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

#include "allot/core/resources/notation.h"

namespace allot::testing {

inline void RequireOk(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

template <typename T>
T RequireOk(absl::StatusOr<T> result) {
  RequireOk(result.status());
  return *std::move(result);
}

inline Resources MakeResources(absl::string_view text) {
  return RequireOk(ParseAgentResources(text));
}
inline Quantities MakeQuantities(absl::string_view text) {
  return RequireOk(ParseQuantities(text));
}
inline Limits MakeLimits(absl::string_view text) { return RequireOk(ParseLimits(text)); }
inline RolePath MakeRole(absl::string_view text) { return RequireOk(RolePath::Parse(text)); }

}  // namespace allot::testing
