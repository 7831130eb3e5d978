#pragma once

namespace allot::client {

// Disables gRPC's own logging unless GRPC_VERBOSITY is set; a failed call's status already gives
// the cause. Affects the whole process, so call it from main().
void QuietenGrpc();

}  // namespace allot::client
