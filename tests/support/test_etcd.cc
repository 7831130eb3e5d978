#include "allot/tests/support/test_etcd.h"

#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

#include "allot/tests/support/network.h"
#include "allot/tests/support/programs.h"
#include "allot/tests/support/wait.h"

namespace allot::testing {
namespace {

// Disables proxies: gRPC for Go would otherwise send even loopback traffic through one set in the
// environment.
ProcessOptions MakeEtcdProcessOptions() {
  return {.environment = {{"no_proxy", "*"}, {"NO_PROXY", "*"}}};
}

}  // namespace

TestEtcd::TestEtcd(TestEtcdOptions options) : options_(std::move(options)) {
  for (size_t i = 0; i < options_.member_count; ++i) {
    members_.push_back({.client_port = FindFreePort(),
                        .peer_url = "http://" + MakeLoopbackAddress(FindFreePort())});
  }
  for (size_t i = 0; i < size(); ++i) {
    if (!options_.snapshot.empty()) {
      std::vector<std::string> restore_arguments = BuildMemberFlags(i);
      restore_arguments.insert(restore_arguments.begin(),
                               {"snapshot", "restore", options_.snapshot});
      RunEtcdctl(restore_arguments);
    }
    Start(i);
  }
  WaitUntilHealthy();
}

std::vector<std::string> TestEtcd::GetEndpoints() const {
  std::vector<std::string> endpoints;
  endpoints.reserve(size());
  for (const Member& member : members_)
    endpoints.push_back(MakeLoopbackAddress(member.client_port));
  return endpoints;
}

void TestEtcd::Kill(size_t member) { members_[member].process = nullptr; }

std::vector<std::string> TestEtcd::BuildMemberFlags(size_t member) const {
  std::vector<std::string> peers;
  peers.reserve(size());
  for (size_t i = 0; i < size(); ++i)
    peers.push_back(absl::StrCat("m", i, "=", members_[i].peer_url));
  return {absl::StrCat("--name=m", member),
          "--data-dir=" + data_directory_.GetPath(absl::StrCat("m", member)),
          "--initial-advertise-peer-urls=" + members_[member].peer_url,
          "--initial-cluster=" + absl::StrJoin(peers, ","),
          "--initial-cluster-token=" + data_directory_.path()};
}

void TestEtcd::Start(size_t member) {
  const std::string url =
      (options_.tls_ctl_flags.empty() ? "http://" : "https://") + MakeLoopbackAddress(port(member));
  std::vector<std::string> command = BuildMemberFlags(member);
  command.insert(command.begin(), {GetToolPath("etcd"), "--listen-client-urls=" + url,
                                   "--advertise-client-urls=" + url,
                                   "--listen-peer-urls=" + members_[member].peer_url});
  if (size() == 1) {  // A single member has no peers to wait for.
    command.insert(command.end(), {"--heartbeat-interval=20", "--election-timeout=100"});
  }
  command.insert(command.end(), options_.flags.begin(), options_.flags.end());
  members_[member].process = std::make_unique<Process>(command, MakeEtcdProcessOptions());
}

void TestEtcd::WaitUntilHealthy() const {
  for (const Member& member : members_) {
    if (!member.process->WaitForOutput("serving ")) {
      throw std::runtime_error("etcd did not start:\n" + member.process->err());
    }
  }
  if (!WaitUntil([&] { return TryRunEtcdctl({"endpoint", "health"}).exit_code == 0; })) {
    throw std::runtime_error("etcd is not healthy:\n" + members_[0].process->err());
  }
}

ProcessResult TestEtcd::TryRunEtcdctl(const std::vector<std::string>& arguments) const {
  std::vector<std::string> command = {GetToolPath("etcdctl"), "--command-timeout=30s",
                                      "--endpoints=" + absl::StrJoin(GetEndpoints(), ",")};
  command.insert(command.end(), options_.tls_ctl_flags.begin(), options_.tls_ctl_flags.end());
  command.insert(command.end(), arguments.begin(), arguments.end());
  return RunProcess(command, MakeEtcdProcessOptions());
}

std::string TestEtcd::RunEtcdctl(const std::vector<std::string>& arguments) const {
  ProcessResult result = TryRunEtcdctl(arguments);
  if (result.exit_code != 0) throw std::runtime_error("etcdctl failed: " + result.err);
  return std::move(result.out);
}

std::vector<std::string> TestEtcd::ListKeys(const std::string& prefix) const {
  return absl::StrSplit(RunEtcdctl({"get", "--prefix", "--keys-only", prefix}), '\n',
                        absl::SkipEmpty());
}

int64_t TestEtcd::GetRevision() const {
  const std::string fields = RunEtcdctl({"get", "--write-out=fields", "nothing"});
  const std::string label = "\"Revision\" : ";
  return std::stoll(fields.substr(fields.find(label) + label.size()));
}

}  // namespace allot::testing
