#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

#include "allot/server/access/access_control.h"
#include "allot/tests/server/access/authenticated_test_server.h"
#include "allot/tests/support/programs.h"

namespace allot::testing {
namespace {

// Paths of PEM files.
struct KeyPair {
  std::string certificate;
  std::string key;
};

class AccessTlsTest : public ::testing::Test {
 protected:
  static constexpr char kServerNames[] = "IP:127.0.0.1";

  KeyPair GenerateKeyPair(const std::string& name, const std::vector<std::string>& arguments) {
    const std::string stem = directory_.GetPath(absl::StrCat(++serial_));
    KeyPair pair{stem + ".pem", stem + ".key"};
    std::vector<std::string> command = {
        "req",    "-newkey",       "ec",          "-pkeyopt", "ec_paramgen_curve:P-256",
        "-noenc", "-subj",         "/CN=" + name, "-keyout",  pair.key,
        "-out",   pair.certificate};
    command.insert(command.end(), arguments.begin(), arguments.end());
    RunOpenssl(command);
    return pair;
  }

  KeyPair CreateAuthority() {
    return GenerateKeyPair(absl::StrCat("authority", serial_), {"-x509"});
  }

  KeyPair IssueCertificate(const KeyPair& authority, const std::string& name,
                           const std::string& alt_names = "DNS:unlisted", int days = 1) {
    const KeyPair request = GenerateKeyPair(name, {"-addext", "subjectAltName=" + alt_names});
    RunOpenssl({"x509", "-req", "-in", request.certificate, "-out", request.certificate + ".signed",
                "-copy_extensions", "copy", "-CA", authority.certificate, "-CAkey", authority.key,
                "-days", absl::StrCat(days)});
    return {request.certificate + ".signed", request.key};
  }

  static void RunOpenssl(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), GetToolPath("openssl"));
    const ProcessResult result = RunProcess(arguments);
    EXPECT_EQ(result.exit_code, 0) << result;
  }

  void StartServer() {
    server_.emplace(
        TestServerOptions{.flags = {"--in-memory", "--tls-cert", server_key_pair_.certificate,
                                    "--tls-key", server_key_pair_.key, "--tls-client-ca",
                                    client_authority_, "--access-file", access_file_}});
  }

  std::shared_ptr<grpc::Channel> Connect(const KeyPair& trusted,
                                         const std::optional<KeyPair>& identity = {}) {
    return CreateIsolatedChannel(
        server_->address(),
        grpc::SslCredentials({.pem_root_certs = ReadFile(trusted.certificate),
                              .pem_private_key = identity ? ReadFile(identity->key) : "",
                              .pem_cert_chain = identity ? ReadFile(identity->certificate) : ""}));
  }

  static absl::Status CallGetCluster(const std::shared_ptr<grpc::Channel>& channel,
                                     const std::string& authorization = "") {
    return TextProtoCall(channel, authorization, "GetCluster", "").ReadReply().status();
  }

  static auto IsNotConnected() { return StatusIs(absl::StatusCode::kUnavailable); }

  TempDir directory_;
  int serial_ = 0;
  KeyPair authority_ = CreateAuthority();
  KeyPair server_key_pair_ = IssueCertificate(authority_, "allotd", kServerNames);
  std::string client_authority_ =
      directory_.CreateFile("clients.pem", ReadFile(authority_.certificate));
  std::string access_file_ = directory_.CreateFile(
      "access.yaml",
      absl::StrCat("principals: [{name: a, viewer: true, token_sha256: ", ComputeSha256Hex("right"),
                   ", certificate: [alice, a.example.com, 'spiffe://example.com/a']}]"));
  std::optional<TestServer> server_;
};

TEST_F(AccessTlsTest, CertificateAuthenticatesByCommonOrAltName) {
  StartServer();
  EXPECT_OK(CallGetCluster(Connect(authority_, IssueCertificate(authority_, "alice"))));
  EXPECT_OK(
      CallGetCluster(Connect(authority_, IssueCertificate(authority_, "x", "DNS:a.example.com"))));
  EXPECT_OK(CallGetCluster(
      Connect(authority_, IssueCertificate(authority_, "x", "URI:spiffe://example.com/a"))));
  EXPECT_THAT(CallGetCluster(Connect(authority_, IssueCertificate(authority_, "a"))),
              IsUnauthenticated("'a'"));
}

TEST_F(AccessTlsTest, RejectsWrongAuthorityExpiredCertificateAndPlaintext) {
  StartServer();
  const KeyPair other_authority = CreateAuthority();
  EXPECT_THAT(CallGetCluster(Connect(authority_, IssueCertificate(other_authority, "alice"))),
              IsNotConnected());
  EXPECT_THAT(
      CallGetCluster(Connect(authority_, IssueCertificate(authority_, "alice", "DNS:x", -1))),
      IsNotConnected());
  EXPECT_THAT(CallGetCluster(Connect(other_authority), "Bearer right"), IsNotConnected());
  EXPECT_THAT(
      CallGetCluster(CreateIsolatedChannel(server_->address(), grpc::InsecureChannelCredentials()),
                     "Bearer right"),
      IsNotConnected());
  EXPECT_OK(CallGetCluster(Connect(authority_), "Bearer right"));
}

TEST_F(AccessTlsTest, RejectsWrongTokenDespiteValidCertificate) {
  StartServer();
  EXPECT_THAT(CallGetCluster(Connect(authority_)), IsUnauthenticated());
  EXPECT_THAT(CallGetCluster(Connect(authority_), "Bearer wrong"), IsUnauthenticated());
  EXPECT_THAT(
      CallGetCluster(Connect(authority_, IssueCertificate(authority_, "alice")), "Bearer wrong"),
      IsUnauthenticated());
}

TEST_F(AccessTlsTest, AcceptsOnlyTokensWithoutClientAuthority) {
  server_key_pair_ =
      GenerateKeyPair("alice", {"-x509", "-addext", absl::StrCat("subjectAltName=", kServerNames)});
  server_.emplace(TestServerOptions{
      .flags = {"--in-memory", "--tls-cert", server_key_pair_.certificate, "--tls-key",
                server_key_pair_.key, "--access-file", access_file_}});
  EXPECT_OK(CallGetCluster(Connect(server_key_pair_), "Bearer right"));
  EXPECT_THAT(
      CallGetCluster(Connect(server_key_pair_, IssueCertificate(server_key_pair_, "alice"))),
      IsUnauthenticated());
}

TEST_F(AccessTlsTest, ReloadsTlsFilesOnceKeyMatchesCertificate) {
  StartServer();
  const KeyPair old_client = IssueCertificate(authority_, "alice");
  const auto existing_channel = Connect(authority_, old_client);
  ASSERT_OK(CallGetCluster(existing_channel));
  const KeyPair next_authority = CreateAuthority();
  const KeyPair renewed = IssueCertificate(next_authority, "allotd", kServerNames);

  WriteFile(server_key_pair_.certificate, ReadFile(renewed.certificate));
  ASSERT_TRUE(server_->process().WaitForOutput("does not match the certificate"));
  WriteFile(client_authority_, ReadFile(next_authority.certificate));
  EXPECT_OK(CallGetCluster(Connect(authority_, old_client)));

  WriteFile(server_key_pair_.key, ReadFile(renewed.key));
  ASSERT_TRUE(server_->process().WaitForOutput("reloaded the TLS files"));
  EXPECT_OK(CallGetCluster(Connect(next_authority, IssueCertificate(next_authority, "alice"))));
  EXPECT_THAT(CallGetCluster(Connect(next_authority, old_client)), IsNotConnected());
  EXPECT_OK(CallGetCluster(existing_channel));
}

TEST_F(AccessTlsTest, ReportsInvalidOptions) {
  const KeyPair expired = IssueCertificate(authority_, "allotd", kServerNames, -1);
  const std::string truncated_file =
      directory_.CreateFile("cut.pem", ReadFile(server_key_pair_.certificate).substr(0, 200));
  const KeyPair weak{directory_.GetPath("weak.pem"), directory_.GetPath("weak.key")};
  RunOpenssl({"req", "-x509", "-newkey", "rsa:1024", "-noenc", "-subj", "/CN=allotd", "-keyout",
              weak.key, "-out", weak.certificate});
  const std::string oversized_file =
      directory_.CreateFile("huge", std::string(server::kMaxAccessFileBytes + 1, '#'));
  const std::vector<std::pair<server::AccessOptions, std::string>> cases = {
      {{.tls_cert = server_key_pair_.certificate}, "must be specified together"},
      {{.tls_client_ca = client_authority_}, "--tls-client-ca requires"},
      {{.tls_cert = truncated_file, .tls_key = server_key_pair_.key},
       "--tls-cert file does not contain a valid PEM certificate"},
      {{.tls_cert = server_key_pair_.certificate, .tls_key = truncated_file},
       "--tls-key file does not contain an unencrypted PEM private key"},
      {{.tls_cert = expired.certificate, .tls_key = expired.key}, "has expired"},
      {{.tls_cert = weak.certificate, .tls_key = weak.key}, "key too small"},
      {{server_key_pair_.certificate, server_key_pair_.key, truncated_file, access_file_},
       "--tls-client-ca file does not contain"},
      {{.access_file = directory_.GetPath("absent")}, "absent: No such file"},
      {{.access_file = directory_.path()}, "Is a directory"},
      {{.access_file = oversized_file}, "maximum of 16 MiB"},
  };
  for (const auto& [options, expected_error] : cases) {
    EXPECT_THAT(server::AccessControl::Open(options, "127.0.0.1:0").status(),
                StatusIs(absl::StatusCode::kInvalidArgument, ::testing::HasSubstr(expected_error)));
  }
}

// AccessControl::Open() only validates the address; it binds no socket.
TEST_F(AccessTlsTest, NonLoopbackRequiresTlsAndAccessFileOrInsecure) {
  const auto open_access_control = [](const server::AccessOptions& options, const char* address) {
    return server::AccessControl::Open(options, address).status();
  };
  for (const char* local : {"127.0.0.1:1", "127.8.9.10:1", "[::1]:1", "localhost:1", "unix:/s"}) {
    EXPECT_OK(open_access_control({}, local)) << local;
  }
  const auto is_rejected =
      StatusIs(absl::StatusCode::kInvalidArgument, ::testing::HasSubstr("or --insecure"));
  for (const char* address : {"0.0.0.0:1", "[::]:1", ":1", "127.0.0.1.example:1", "host:1"}) {
    server::AccessOptions options{.tls_cert = server_key_pair_.certificate,
                                  .tls_key = server_key_pair_.key};
    EXPECT_THAT(open_access_control({}, address), is_rejected);
    EXPECT_THAT(open_access_control({.access_file = access_file_}, address), is_rejected);
    EXPECT_THAT(open_access_control(options, address), is_rejected);
    options.access_file = access_file_;
    EXPECT_OK(open_access_control(options, address));
    EXPECT_OK(open_access_control({.insecure = true}, address));
  }
}

}  // namespace
}  // namespace allot::testing
