#pragma once

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

#include "allot/core/resources/operation.h"
#include "allot/core/resources/quantities.h"
#include "allot/core/resources/resources.h"
#include "allot/v1/resources.pb.h"

// Conversion between API messages and the core resource types, for servers and clients.
namespace allot {

// Each accepts the structured form, the text form, or both if they are equal. An error has
// the path of the invalid field, rooted at `field`, such as "unit.entries[2].scalar". `field` may
// be empty.
absl::StatusOr<Resources> FromMessage(const v1::Resources& message, absl::string_view field);
absl::StatusOr<Resources> ParseAgentResourcesMessage(const v1::Resources& message,
                                                     absl::string_view field);
absl::StatusOr<Quantities> FromMessage(const v1::Quantities& message, absl::string_view field);
absl::StatusOr<Limits> FromMessage(const v1::Limits& message, absl::string_view field);
absl::StatusOr<Operation> FromMessage(const v1::Operation& message, absl::string_view field);

// Each fills `message`, which must be empty and may be arena-allocated, in the form used by
// responses.
void ToMessage(const Resources& resources, v1::Resources* message);
void ToMessage(const Quantities& quantities, v1::Quantities* message);
void ToMessage(const Limits& limits, v1::Limits* message);
void ToMessage(const Operation& operation, v1::Operation* message);
void ToMessage(const Quantities& regular, const Quantities& revocable, v1::Amounts* message);

// Omits the text form. This is sufficient for a request, and faster for both client and server.
void ToMessageWithoutText(const Resources& resources, v1::Resources* message);

}  // namespace allot
