#pragma once

#include <condition_variable>
#include <cstdint>
#include <list>
#include <mutex>
#include <string>
#include <thread>

namespace allot::testing {

// A TCP proxy from its own loopback port to `target_port`, for injecting network faults. Blocked
// bytes are delivered after ResumeTraffic(), as when a network partition ends.
class FaultInjectingProxy {
 public:
  explicit FaultInjectingProxy(int target_port);
  ~FaultInjectingProxy();
  FaultInjectingProxy(const FaultInjectingProxy&) = delete;
  FaultInjectingProxy& operator=(const FaultInjectingProxy&) = delete;

  const std::string& address() const { return address_; }

  // Forwards `bytes` more request bytes to the target, then blocks all further requests.
  void BlockRequests(uint64_t bytes = 0);
  // Waits until a request exceeds the byte budget of BlockRequests(). Returns false on timeout.
  [[nodiscard]] bool WaitForBlockedRequest();
  void BlockReplies();
  void ResumeTraffic();
  // Closes all open connections and discards blocked bytes.
  void DropConnections();

 private:
  struct Connection {
    int client_fd = -1;
    int target_fd = -1;
    bool dropped = false;
    std::jthread request_thread;
    std::jthread reply_thread;
  };

  void AcceptConnections();
  void ForwardBytes(Connection& connection, bool is_request);
  // Blocks until `bytes` bytes may be forwarded. Returns false if `connection` was dropped.
  bool WaitUntilUnblocked(const Connection& connection, bool is_request, uint64_t bytes);

  const int target_port_;
  const int listener_fd_;
  std::string address_;

  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t request_byte_budget_ = UINT64_MAX;
  bool has_blocked_request_ = false;
  bool replies_blocked_ = false;
  std::list<Connection> connections_;
  std::thread acceptor_;
};

}  // namespace allot::testing
