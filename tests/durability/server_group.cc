#include "allot/tests/durability/server_group.h"

#include <algorithm>
#include <stdexcept>

#include "absl/strings/str_join.h"

#include "allot/tests/durability/rpc_helpers.h"
#include "allot/tests/support/wait.h"

namespace allot::testing {

ServerGroup::ServerGroup(const ServerGroupOptions& options)
    : etcd_({.member_count = options.etcd_member_count}), hosts_(options.server_count) {
  for (Host& host : hosts_) {
    std::vector<std::string> endpoints = etcd_.GetEndpoints();
    for (size_t member = 0; options.use_proxies && member < etcd_.size(); ++member) {
      host.proxies.push_back(std::make_unique<FaultInjectingProxy>(etcd_.port(member)));
      endpoints[member] = host.proxies.back()->address();
    }
    TestServerOptions server{.flags = options.flags};
    server.flags.push_back("--etcd=" + absl::StrJoin(endpoints, ","));
    host.server = std::make_unique<TestServer>(server);
  }
}

std::vector<std::string> ServerGroup::GetAddresses() const {
  std::vector<std::string> addresses;
  addresses.reserve(hosts_.size());
  for (const Host& host : hosts_) addresses.push_back(host.server->address());
  return addresses;
}

v1::Server ServerGroup::GetServerInfo(size_t index) const {
  const auto response = GetClusterOnce(hosts_[index].server->address(),
                                       TextProto("allow_standby: true"), absl::Seconds(5));
  return response.ok() ? response->server() : v1::Server();
}

size_t ServerGroup::WaitForLeader() const {
  std::vector<v1::Server> views(hosts_.size());
  size_t leader = 0;
  const bool converged = WaitUntil([&] {
    for (size_t i = 0; i < hosts_.size(); ++i) views[i] = GetServerInfo(i);
    leader = std::ranges::find_if(views, &v1::Server::leader) - views.begin();
    return leader < hosts_.size() &&
           std::ranges::all_of(
               views,
               [&](const v1::Server& view) {
                 return view.leader_address() == hosts_[leader].server->address() &&
                        view.term() == views[leader].term();
               });
  });
  if (converged) return leader;
  std::string report = "timed out waiting for all servers to report the same leader:";
  for (const v1::Server& view : views) report += "\n" + view.ShortDebugString();
  throw std::runtime_error(report);
}

}  // namespace allot::testing
