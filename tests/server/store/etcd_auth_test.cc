// Tests against an etcd with users and roles enabled, where the client certificate identifies the
// user.

#include <thread>

#include "allot/tests/server/store/harness.h"
#include "allot/tests/support/files.h"
#include "allot/tests/support/programs.h"
#include "allot/tests/support/test_etcd.h"

namespace allot::server {
namespace {

class EtcdAuthTest : public ::testing::Test {
 protected:
  EtcdAuthTest() {
    for (const std::string user : {"root", "allotd"}) {
      etcd_.RunEtcdctl({"user", "add", user, "--no-password"});
      etcd_.RunEtcdctl({"role", "add", user});
      etcd_.RunEtcdctl({"user", "grant-role", user, user});
    }
    etcd_.RunEtcdctl({"role", "grant-permission", "allotd", "--prefix", "readwrite", "/allot/"});
    etcd_.RunEtcdctl({"auth", "enable"});
  }

  std::string GetCertificatePath(const std::string& name) const {
    return files_.GetPath(name + ".pem");
  }
  std::string GetKeyPath(const std::string& name) const { return files_.GetPath(name + ".key"); }

  testing::TestEtcdOptions MakeCertificates() const {
    for (const std::string name : {"etcd", "root", "allotd"}) {
      testing::RunProcess({testing::GetToolPath("openssl"), "req", "-x509", "-newkey", "ec",
                           "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc", "-subj", "/CN=" + name,
                           "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", GetKeyPath(name),
                           "-out", GetCertificatePath(name)});
    }
    const std::string users =
        files_.CreateFile("users.pem", testing::ReadFile(GetCertificatePath("root")) +
                                           testing::ReadFile(GetCertificatePath("allotd")));
    return {.flags = {"--cert-file", GetCertificatePath("etcd"), "--key-file", GetKeyPath("etcd"),
                      "--client-cert-auth", "--trusted-ca-file", users},
            .tls_ctl_flags = {"--cacert", GetCertificatePath("etcd"), "--cert",
                              GetCertificatePath("root"), "--key", GetKeyPath("root")}};
  }

  EtcdOptions MakeAllotdOptions() const {
    EtcdOptions options{.endpoints = etcd_.GetEndpoints(), .lease_ttl = absl::Minutes(5)};
    options.ca_file = GetCertificatePath("etcd");
    options.cert_file = GetCertificatePath("allotd");
    options.key_file = GetKeyPath("allotd");
    return options;
  }

  const testing::TempDir files_;
  const testing::TestEtcd etcd_{MakeCertificates()};
};

TEST_F(EtcdAuthTest, RoleChangesDoNotEndLeadership) {
  Node node(OpenEtcdStore(MakeAllotdOptions()));
  ASSERT_OK(node.AcquireLeadership());
  const std::jthread writer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) ASSERT_OK(node.store->Commit({{"a", "1"}}));
  });
  for (int i = 0; i < 30; ++i) etcd_.RunEtcdctl({"role", "add", absl::StrCat("role", i)});
  EXPECT_TRUE(node.store->HoldsLease());
}

}  // namespace
}  // namespace allot::server
