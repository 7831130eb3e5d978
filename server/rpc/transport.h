#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

#include "allot/server/rpc/server_call.h"

namespace grpc {
class ServerCredentials;
}  // namespace grpc

namespace allot::server {

// The gRPC server: allot.v1.AllocatorService on completion queues, with health and reflection.
class Transport {
 public:
  // Called on a polling thread for each new call; must not block.
  using Handler = std::function<void(std::shared_ptr<ServerCall>)>;

  // Binds `address`. Calls are queued until Serve(), and the health status is NOT_SERVING until
  // SetServing(true).
  static absl::StatusOr<std::unique_ptr<Transport>> Listen(
      const std::string& address, const std::shared_ptr<grpc::ServerCredentials>& credentials,
      int thread_count);

  virtual ~Transport() = default;

  // The listening address. If port 0 was requested, it contains the assigned port.
  virtual const std::string& address() const = 0;
  virtual void Serve(Handler handler) = 0;
  virtual void SetServing(bool serving) = 0;
  // Waits up to one second for calls to finish, cancels the rest, and returns once every ServerCall
  // is destroyed.
  virtual void Shutdown() = 0;
};

}  // namespace allot::server
