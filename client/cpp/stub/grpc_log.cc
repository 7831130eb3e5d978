#include "allot/client/grpc_log.h"

#include <cstdlib>

#include "grpc/support/log.h"

namespace allot::client {

void QuietenGrpc() {
  if (std::getenv("GRPC_VERBOSITY") == nullptr) gpr_set_log_function([](gpr_log_func_args*) {});
}

}  // namespace allot::client
