#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace allot::testing {

// A loopback gRPC server with scripted responses, for cases that a real server rarely produces.
class ScriptedServer {
 public:
  struct ScriptedResponse {
    // Serialized messages, sent before the status.
    std::vector<std::string> replies;
    absl::StatusCode code = absl::StatusCode::kOk;
    // If not empty, the status carries an ErrorInfo with this reason.
    std::string reason;
    std::string leader;
    // If true, the call stays open after the replies, until the client cancels it.
    bool hang = false;
  };

  // The nth call gets `script[n]`, and the last entry repeats. A health check always gets an empty
  // reply.
  explicit ScriptedServer(std::vector<ScriptedResponse> script);
  ~ScriptedServer();

  int port() const;
  std::string address() const;
  // Returns the serialized requests in arrival order.
  std::vector<std::string> GetRequests() const;
  int health_check_count() const;

 private:
  class Service;

  std::unique_ptr<Service> service_;
};

}  // namespace allot::testing
