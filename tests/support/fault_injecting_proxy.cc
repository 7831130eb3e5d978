#include "allot/tests/support/fault_injecting_proxy.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "allot/tests/support/network.h"
#include "allot/tests/support/wait.h"

namespace allot::testing {
namespace {

sockaddr_in MakeLoopbackSockaddr(int port) {
  return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

void EnableTcpNoDelay(int socket) {
  const int enabled = 1;
  setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &enabled, sizeof enabled);
}

}  // namespace

FaultInjectingProxy::FaultInjectingProxy(int target_port)
    : target_port_(target_port), listener_fd_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in endpoint = MakeLoopbackSockaddr(0);
  auto* generic_address = reinterpret_cast<sockaddr*>(&endpoint);
  socklen_t size = sizeof endpoint;
  if (bind(listener_fd_, generic_address, size) != 0 || listen(listener_fd_, SOMAXCONN) != 0 ||
      getsockname(listener_fd_, generic_address, &size) != 0) {
    throw std::system_error(errno, std::system_category(),
                            "the proxy cannot listen on a loopback port");
  }
  address_ = MakeLoopbackAddress(ntohs(endpoint.sin_port));
  acceptor_ = std::thread(&FaultInjectingProxy::AcceptConnections, this);
}

FaultInjectingProxy::~FaultInjectingProxy() {
  shutdown(listener_fd_, SHUT_RDWR);
  acceptor_.join();
  close(listener_fd_);
  DropConnections();
}

void FaultInjectingProxy::BlockRequests(uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  request_byte_budget_ = bytes;
  has_blocked_request_ = false;
}

bool FaultInjectingProxy::WaitForBlockedRequest() {
  std::unique_lock lock(mutex_);
  return changed_.wait_for(lock, absl::ToChronoSeconds(kTestTimeout),
                           [&] { return has_blocked_request_; });
}

void FaultInjectingProxy::BlockReplies() {
  const std::lock_guard lock(mutex_);
  replies_blocked_ = true;
}

void FaultInjectingProxy::ResumeTraffic() {
  const std::lock_guard lock(mutex_);
  request_byte_budget_ = UINT64_MAX;
  replies_blocked_ = false;
  changed_.notify_all();
}

void FaultInjectingProxy::DropConnections() {
  std::list<Connection> connections;
  {
    const std::lock_guard lock(mutex_);
    connections.swap(connections_);
    for (Connection& connection : connections) connection.dropped = true;
    changed_.notify_all();
  }
  for (Connection& connection : connections) {
    shutdown(connection.client_fd, SHUT_RDWR);
    shutdown(connection.target_fd, SHUT_RDWR);
    connection.request_thread.join();
    connection.reply_thread.join();
    close(connection.client_fd);
    close(connection.target_fd);
  }
}

void FaultInjectingProxy::AcceptConnections() {
  while (true) {
    const int client_fd = accept4(listener_fd_, nullptr, nullptr, SOCK_CLOEXEC);
    if (client_fd < 0 && errno == EINVAL) return;  // The listener was shut down.
    if (client_fd < 0) continue;
    const int target_fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const sockaddr_in endpoint = MakeLoopbackSockaddr(target_port_);
    if (connect(target_fd, reinterpret_cast<const sockaddr*>(&endpoint), sizeof endpoint) != 0) {
      close(client_fd);
      close(target_fd);
      continue;
    }
    EnableTcpNoDelay(client_fd);
    EnableTcpNoDelay(target_fd);
    const std::lock_guard lock(mutex_);
    Connection& connection =
        connections_.emplace_back(Connection{.client_fd = client_fd, .target_fd = target_fd});
    connection.request_thread =
        std::jthread([this, &connection] { ForwardBytes(connection, true); });
    connection.reply_thread =
        std::jthread([this, &connection] { ForwardBytes(connection, false); });
  }
}

void FaultInjectingProxy::ForwardBytes(Connection& connection, bool is_request) {
  const int source_fd = is_request ? connection.client_fd : connection.target_fd;
  const int destination_fd = is_request ? connection.target_fd : connection.client_fd;
  std::array<char, 16384> buffer{};
  while (true) {
    const ssize_t size = read(source_fd, buffer.data(), buffer.size());
    if (size <= 0 || !WaitUntilUnblocked(connection, is_request, size)) break;
    if (send(destination_fd, buffer.data(), size, MSG_NOSIGNAL) != size) break;
  }
  shutdown(destination_fd, SHUT_RDWR);
}

bool FaultInjectingProxy::WaitUntilUnblocked(const Connection& connection, bool is_request,
                                             uint64_t bytes) {
  std::unique_lock lock(mutex_);
  if (is_request && bytes > request_byte_budget_) {
    request_byte_budget_ = 0;
    has_blocked_request_ = true;
    changed_.notify_all();
  }
  changed_.wait(lock, [&] {
    return connection.dropped || (is_request ? bytes <= request_byte_budget_ : !replies_blocked_);
  });
  if (is_request && !connection.dropped) request_byte_budget_ -= bytes;
  return !connection.dropped;
}

}  // namespace allot::testing
