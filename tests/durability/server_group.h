#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "allot/tests/support/fault_injecting_proxy.h"
#include "allot/tests/support/test_etcd.h"
#include "allot/tests/support/test_server.h"
#include "allot/v1/cluster.pb.h"

namespace allot::testing {

struct ServerGroupOptions {
  size_t etcd_member_count = 3;
  size_t server_count = 3;
  // If true, each server connects to etcd through its own fault-injecting proxies.
  bool use_proxies = true;
  std::vector<std::string> flags;
};

// Several real allotd processes that share a real etcd cluster.
class ServerGroup {
 public:
  explicit ServerGroup(const ServerGroupOptions& options);

  TestEtcd& etcd() { return etcd_; }
  TestServer& server(size_t index) { return *hosts_[index].server; }
  // The proxies of server `index`, one per etcd member.
  const std::vector<std::unique_ptr<FaultInjectingProxy>>& proxies(size_t index) {
    return hosts_[index].proxies;
  }
  std::vector<std::string> GetAddresses() const;

  // Returns the status that server `index` reports, or an empty message if it does not respond.
  v1::Server GetServerInfo(size_t index) const;
  // Waits until all servers agree on one leader, and returns its index. Throws on timeout.
  size_t WaitForLeader() const;

 private:
  struct Host {
    std::vector<std::unique_ptr<FaultInjectingProxy>> proxies;
    std::unique_ptr<TestServer> server;
  };

  TestEtcd etcd_;
  std::vector<Host> hosts_;
};

}  // namespace allot::testing
