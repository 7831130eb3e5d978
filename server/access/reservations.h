#pragma once

#include "absl/status/status.h"

#include "allot/server/access/principal.h"
#include "allot/v1/resources.pb.h"

namespace allot::server {

// Sets the principal's name on the reservations that `operations` create, and rejects operations
// that would create or undo another principal's reservation. An operator may do both.
//
// A dynamic reservation without a principal is attributed to the caller in the operation that
// creates it, in later operations of the same call, and wherever the caller may only refer to its
// own reservations.
absl::Status SetReservationPrincipals(
    const Principal& principal, google::protobuf::RepeatedPtrField<v1::Operation>& operations);

}  // namespace allot::server
