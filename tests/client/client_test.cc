// Tests the client library against a real server.

#include <chrono>
#include <csignal>
#include <future>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"

#include "allot/client/paging.h"
#include "allot/tests/client/client_harness.h"
#include "allot/tests/support/fault_injecting_proxy.h"
#include "allot/tests/support/files.h"
#include "allot/tests/support/network.h"
#include "allot/tests/support/programs.h"

namespace allot::testing {
namespace {

using ::testing::HasSubstr;

int ParsePort(const std::string& address) {
  return std::stoi(address.substr(address.rfind(':') + 1));
}

bool IsSnapshotEnd(const v1::Event& event) { return event.has_snapshot_end(); }

TEST(ClientTest, RejectsInvalidOptions) {
  const TempDir temp_dir;
  for (const auto& [options, expected_message] :
       std::vector<std::pair<client::ClientOptions, std::string>>{
           {{.addresses = {}}, "no server address"},
           {{.addresses = {"localhost"}}, "HOST:PORT"},
           {{.addresses = {"localhost:65536"}}, "HOST:PORT"},
           {{.addresses = {"http://localhost:1"}}, "HOST:PORT"},
           {{.token = "secret\n"}, "printable"},
           {{.timeout = absl::ZeroDuration()}, "timeout"},
           {{.tls = {{.ca_file = temp_dir.GetPath("absent")}}}, "No such file"},
           {{.tls = {{.ca_file = temp_dir.CreateFile("text", "hello")}}}, "PEM"},
           {{.tls = {{.cert_file = "cert.pem"}}}, "together"}}) {
    EXPECT_THAT(client::Client::Create(options),
                StatusIs(absl::StatusCode::kInvalidArgument, HasSubstr(expected_message)));
  }
}

TEST(ClientTest, ReportsPerItemErrorDetails) {
  ClientHarness harness;
  harness.AddAgent("a1", "cpus:1");
  harness.AddFramework("f");
  client::Subscription events = harness.Subscribe("f");
  const absl::Status status =
      harness.client()
          .Accept(ProtoLiteral(absl::Substitute("framework_id: 'f' allocations {allocation_id: 't' "
                                                "offer_ids: '$0' resources {text: 'cpus:2'}}",
                                                WaitForOffer(events).id())))
          .status();
  EXPECT_EQ(client::ReasonOf(status), "INSUFFICIENT_RESOURCES");
  EXPECT_EQ(client::ErrorInfoOf(status).metadata().count("allocations_0"), 1);
}

TEST(ClientTest, ReadsAllPages) {
  ClientHarness harness;
  for (int i = 0; i < 5; ++i) harness.AddAgent(absl::StrCat("a", i), "cpus:1");
  const v1::ListAgentsRequest request = ProtoLiteral("page_size: 2");
  std::string ids;
  for (const v1::Agent& agent : ValueOrThrow(client::ListAll(harness.client(), request)))
    ids += agent.id();
  EXPECT_EQ(ids, "a0a1a2a3a4");
  EXPECT_THAT(client::ForEachPage(harness.client(), &client::Client::ListAgents, request,
                                  [](const auto&) { return absl::AbortedError("enough"); }),
              StatusIs(absl::StatusCode::kAborted));
}

TEST(ClientTest, AddsLongPollWaitToTimeout) {
  ClientHarness harness;
  harness.AddFramework("f");
  v1::OfferRequest request = ProtoLiteral("framework_id: 'f' wait {seconds: 2}");
  request.set_cursor(ValueOrThrow(harness.client().Offer(request)).cursor());
  EXPECT_OK(harness.client().Offer(request, {.timeout = absl::Milliseconds(1900)}));
}

TEST(ClientTest, BypassesProxyForLoopback) {
  const ClientHarness harness;
  ASSERT_OK(harness.client().GetCluster({}));
  const ProcessResult result =
      RunProcess({GetProgramPath("allot"), "status", "--server", harness.server().address()},
                 {.environment = {{"grpc_proxy", "http://" + MakeLoopbackAddress(FindFreePort())},
                                  {"no_grpc_proxy", "none"}}});
  EXPECT_EQ(result.exit_code, 0) << result;
}

TEST(ClientTest, AppliesOperationOnceIfReplyIsLostInCrash) {
  ClientHarness harness;
  harness.AddAgent("a1", "cpus:4");
  FaultInjectingProxy proxy(ParsePort(harness.server().address()));
  const client::Client client = MakeClient({proxy.address()});
  ASSERT_OK(client.GetCluster({}));
  const auto get_total = [&] {
    return ValueOrThrow(harness.client().GetAgent(ProtoLiteral("agent_id: 'a1'")))
        .agent()
        .total()
        .text();
  };

  proxy.BlockReplies();
  auto pending_call = std::async([&] {
    return client.ConvertResources(
        ProtoLiteral("agent_id: 'a1' operations {reserve {text: 'cpus(eng dynamic):1'}}"));
  });
  ASSERT_TRUE(WaitUntil([&] { return get_total() != "cpus:4"; }));
  harness.server().Kill();
  proxy.DropConnections();
  proxy.ResumeTraffic();
  harness.server().Start();

  EXPECT_FALSE(ValueOrThrow(pending_call.get()).changed());
  EXPECT_EQ(get_total(), "cpus:3;cpus(eng dynamic):1");
}

TEST(ClientTest, FailsOverFromSuspendedServerDuringLargeRequest) {
  ClientHarness frozen;
  ClientHarness other;
  const client::Client client = MakeClient({frozen.server().address(), other.server().address()});
  ASSERT_OK(client.GetCluster({}));
  frozen.server().process().SendSignal(SIGSTOP);
  v1::GetAgentRequest request;
  request.set_agent_id(std::string(3 << 20, 'a'));
  EXPECT_NE(client::ReasonOf(client.GetAgent(request).status()), "");
  frozen.server().Kill();
}

TEST(ClientTest, WritesRestorableBackup) {
  ClientHarness harness;
  harness.AddAgent("a1", "cpus:4");
  std::string backup;
  ASSERT_OK(harness.client().Backup({}, [&](absl::string_view chunk) {
    absl::StrAppend(&backup, chunk);
    return absl::OkStatus();
  }));
  const TempDir temp_dir;
  const ProcessResult result =
      RunProcess({GetProgramPath("allotd"), "--data-dir", temp_dir.GetPath("data"), "--restore",
                  temp_dir.CreateFile("backup", backup)});
  ASSERT_EQ(result.exit_code, 0) << result;
  EXPECT_EQ(ClientHarness({.data_dir = temp_dir.GetPath("data")}).GetCluster().agent_count(), 1);
}

TEST(SubscriptionTest, ReceivesSnapshotAfterServerRestart) {
  ClientHarness harness;
  harness.AddAgent("a1", "cpus:1");
  harness.AddFramework("f");
  client::Subscription events = harness.Subscribe("f");
  harness.AcceptOffer(WaitForOffer(events), "task");

  harness.server().Kill();
  ASSERT_TRUE(WaitUntil(
      [&] { return events.Next(absl::ZeroDuration()).ok() && !events.connection().ok(); }));
  harness.server().Start();

  const std::vector<v1::Event> snapshot = ReadEventsUntil(events, IsSnapshotEnd);
  ASSERT_EQ(snapshot.size(), 3);
  EXPECT_EQ(snapshot[1].allocated().id(), "task");
  EXPECT_OK(events.connection());
  harness.AddAgent("a2", "cpus:1");
  EXPECT_EQ(WaitForOffer(events).agent_id(), "a2");
}

TEST(SubscriptionTest, ResumesFromCursorAfterDisconnect) {
  ClientHarness harness;
  harness.AddFramework("f");
  FaultInjectingProxy proxy(ParsePort(harness.server().address()));
  client::Subscription events =
      MakeClient({proxy.address()}).Subscribe(ProtoLiteral("framework_id: 'f'"));
  ReadEventsUntil(events, IsSnapshotEnd);

  proxy.DropConnections();
  harness.AddAgent("a1", "cpus:1");
  EXPECT_THAT(ReadEventsUntil(events, [](const v1::Event& event) { return event.has_offered(); }),
              ::testing::SizeIs(1));
}

TEST(SubscriptionTest, TimesOutAndCancelsFromAnotherThread) {
  ClientHarness harness;
  harness.AddFramework("f");
  client::Subscription connected = harness.Subscribe("f");
  ReadEventsUntil(connected, IsSnapshotEnd);
  client::Subscription unconnected =
      MakeClient({MakeLoopbackAddress(FindFreePort())}).Subscribe({});

  for (client::Subscription* events : {&connected, &unconnected}) {
    EXPECT_EQ(ValueOrThrow(events->Next(absl::Milliseconds(20))).events_size(), 0);
    auto pending_read = std::async([&] { return events->Next(); });
    EXPECT_EQ(pending_read.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
    events->Cancel();
    EXPECT_THAT(pending_read.get(), StatusIs(absl::StatusCode::kCancelled));
    EXPECT_THAT(events->Next(), StatusIs(absl::StatusCode::kCancelled));
  }
}

TEST(SubscriptionTest, FailsWhenFrameworkIsRemoved) {
  ClientHarness harness;
  harness.AddFramework("f");
  client::Subscription events = harness.Subscribe("f");
  ReadEventsUntil(events, IsSnapshotEnd);
  ASSERT_OK(harness.client().RemoveFramework(ProtoLiteral("framework_id: 'f'")));
  EXPECT_EQ(client::ReasonOf(events.Next(kTestTimeout).status()), "FRAMEWORK_NOT_FOUND");
}

// Writes a self-signed certificate and its key to `name`.pem and `name`.key.
void MakeCertificate(const TempDir& temp_dir, const std::string& name) {
  const ProcessResult result = RunProcess(
      {"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc",
       "-subj", "/CN=" + name, "-addext", "subjectAltName=DNS:" + name, "-keyout",
       temp_dir.GetPath(name + ".key"), "-out", temp_dir.GetPath(name + ".pem")});
  ASSERT_EQ(result.exit_code, 0) << result;
}

TEST(ClientTest, AuthenticatesOverTlsAndRejectsUntrustedServer) {
  const TempDir temp_dir;
  MakeCertificate(temp_dir, "server");
  MakeCertificate(temp_dir, "ops");
  const std::string digest = RunProcess({"sha256sum"}, {.input = "secret"}).out.substr(0, 64);
  const std::string access_config = absl::Substitute(
      "principals: [{name: ops, certificate: ops, token_sha256: '$0', operator: true}]", digest);
  const TestServer server(
      {.flags = {"--tls-cert", temp_dir.GetPath("server.pem"), "--tls-key",
                 temp_dir.GetPath("server.key"), "--tls-client-ca", temp_dir.GetPath("ops.pem"),
                 "--access-file", temp_dir.CreateFile("access.yaml", access_config)}});
  const auto get_cluster = [&](const client::TlsOptions& tls, const std::string& token) {
    const auto client = client::Client::Create({.addresses = {server.address()},
                                                .tls = tls,
                                                .token = token,
                                                .timeout = absl::InfiniteDuration()});
    return client.ok() ? client->GetCluster({}).status() : client.status();
  };
  const std::string ca = temp_dir.GetPath("server.pem");

  EXPECT_OK(get_cluster({.ca_file = ca, .server_name = "server"}, "secret"));
  EXPECT_OK(
      get_cluster({ca, temp_dir.GetPath("ops.pem"), temp_dir.GetPath("ops.key"), "server"}, ""));
  EXPECT_THAT(get_cluster({.ca_file = ca, .server_name = "server"}, "guess"),
              StatusIs(absl::StatusCode::kUnauthenticated));
  const absl::Status untrusted_status =
      get_cluster({.ca_file = temp_dir.GetPath("ops.pem"), .server_name = "server"}, "secret");
  EXPECT_THAT(untrusted_status, StatusIs(absl::StatusCode::kUnavailable));
  EXPECT_EQ(client::GetTlsFailure(untrusted_status), client::TlsFailure::kOther);
  EXPECT_EQ(client::GetTlsFailure(get_cluster({.ca_file = ca, .server_name = "other"}, "secret")),
            client::TlsFailure::kServerNameMismatch);
  EXPECT_THAT(
      get_cluster({ca, temp_dir.GetPath("ops.pem"), temp_dir.GetPath("server.key"), "server"}, ""),
      StatusIs(absl::StatusCode::kInvalidArgument, HasSubstr("does not match certificate")));
}

}  // namespace
}  // namespace allot::testing
