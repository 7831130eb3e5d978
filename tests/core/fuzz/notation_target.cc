#include <stdexcept>
#include <string>

#include "allot/core/base/text.h"
#include "allot/core/resources/operation.h"
#include "allot/tests/core/fuzz/targets.h"
#include "allot/tests/core/harness/literals.h"

namespace allot::testing {
namespace {

void RequireTextProperty(bool condition, const char* property, absl::string_view text) {
  if (!condition) throw std::runtime_error(property + (": " + EscapeUnprintable(text)));
}

}  // namespace

void FuzzNotation(absl::string_view text) {
  if (const absl::StatusOr<Limits> limits = ParseLimits(text); limits.ok()) {
    RequireTextProperty(MakeLimits(ToString(*limits)) == *limits, "limits survive a round trip",
                        text);
  }
  const absl::StatusOr<Resources> parsed = ParseAgentResources(text);
  if (!parsed.ok()) {
    RequireTextProperty(absl::IsInvalidArgument(parsed.status()), "errors are InvalidArgument",
                        text);
    RequireOk(ValidateText("the error", parsed.status().message(), 2000));
    return;
  }
  RequireTextProperty(MakeResources(ToString(*parsed)) == *parsed, "resources survive a round trip",
                      text);
  Resources doubled = *parsed;
  doubled.Add(*parsed);
  RequireTextProperty(doubled.Contains(*parsed), "a sum contains its operands", text);
  RequireTextProperty(parsed->Difference(doubled).empty(), "an operand minus the sum is empty",
                      text);
  for (const auto type : {Operation::Type::kUnreserve, Operation::Type::kCreateVolume,
                          Operation::Type::kShrinkVolume}) {
    const absl::StatusOr<Conversion> conversion =
        ToConversion({type, *parsed, Scalar::FromUnits(1)});
    RequireTextProperty(!conversion.ok() || conversion->consumed.ToQuantities() ==
                                                conversion->produced.ToQuantities(),
                        "a conversion preserves the quantities", text);
  }
}

}  // namespace allot::testing
