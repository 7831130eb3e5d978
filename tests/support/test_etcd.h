#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "allot/tests/support/files.h"
#include "allot/tests/support/process.h"

namespace allot::testing {

struct TestEtcdOptions {
  size_t member_count = 1;
  std::vector<std::string> flags;
  // If nonempty, clients must use TLS: `flags` holds etcd's TLS flags, and this holds etcdctl's.
  std::vector<std::string> tls_ctl_flags;
  // If nonempty, the cluster is restored from this `etcdctl snapshot save` file.
  std::string snapshot;
};

// A real etcd cluster on loopback, with etcd's default limits.
class TestEtcd {
 public:
  // Starts the cluster and waits until it is healthy. Throws, with etcd's log, on failure.
  explicit TestEtcd(TestEtcdOptions options = {});

  size_t size() const { return members_.size(); }
  int port(size_t member = 0) const { return members_[member].client_port; }
  // Returns each member's client address as "HOST:PORT".
  std::vector<std::string> GetEndpoints() const;

  // Changes to the options take effect at the next Start().
  TestEtcdOptions& options() { return options_; }

  void Kill(size_t member);
  // Restarts a killed member with its existing data.
  void Start(size_t member);
  // Waits until every member is healthy.
  void WaitUntilHealthy() const;

  // Runs etcdctl with `arguments`, without checking the exit code.
  ProcessResult TryRunEtcdctl(const std::vector<std::string>& arguments) const;
  // Runs etcdctl and returns its stdout. Throws on a nonzero exit code.
  std::string RunEtcdctl(const std::vector<std::string>& arguments) const;
  std::vector<std::string> ListKeys(const std::string& prefix) const;
  // Returns etcd's current revision.
  int64_t GetRevision() const;

 private:
  struct Member {
    int client_port = 0;
    std::string peer_url;
    std::unique_ptr<Process> process;
  };

  // Returns the flags that set the name, data directory and cluster membership of `member`.
  std::vector<std::string> BuildMemberFlags(size_t member) const;

  TestEtcdOptions options_;
  TempDir data_directory_;
  std::vector<Member> members_;
};

}  // namespace allot::testing
