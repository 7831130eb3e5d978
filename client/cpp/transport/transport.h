#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"

#include "allot/client/options.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace allot::client {

// The state shared by all calls of one client: its channels, the last known leader, and which
// servers are unresponsive. Thread-safe.
class Transport {
 public:
  static absl::StatusOr<std::shared_ptr<Transport>> Create(ClientOptions options);

  // Requires valid options.
  explicit Transport(ClientOptions options);

  const ClientOptions& options() const { return options_; }

  // Returns OK if `address` is well formed and the token may be sent to it.
  absl::Status ValidateAddress(const std::string& address) const;

  // The channel connects lazily, on its first RPC.
  absl::StatusOr<std::shared_ptr<grpc::Channel>> GetOrCreateChannel(const std::string& address);
  // Makes the next call open a new channel, instead of waiting for gRPC's reconnect backoff or for
  // a dead socket.
  void DropChannel(const std::string& address, const std::shared_ptr<grpc::Channel>& channel);

  // The address that a call tries first: the last server that responded as the leader.
  std::string leader() const;
  void set_leader(const std::string& address);

  // An unresponsive server is skipped for a few probe intervals, even if standbys still name it as
  // the leader, which they do until its lease expires.
  void MarkUnresponsive(const std::string& address);
  bool IsUnresponsive(const std::string& address) const;

 private:
  struct ServerState {
    std::shared_ptr<grpc::Channel> channel;
    absl::Time unresponsive_until = absl::InfinitePast();
  };

  const ClientOptions options_;

  mutable std::mutex mutex_;
  std::string leader_;
  // The servers in `options_.addresses`, plus the most recent leader hint that is not among them.
  std::map<std::string, ServerState> servers_;
};

}  // namespace allot::client
