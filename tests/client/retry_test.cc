// Tests how the client handles each kind of error response, and unresponsive servers.

#include <future>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"

#include "allot/tests/client/client_harness.h"
#include "allot/tests/client/scripted_server.h"
#include "allot/tests/support/fault_injecting_proxy.h"
#include "allot/tests/support/network.h"
#include "allot/tests/support/wait.h"

namespace allot::testing {
namespace {

using ScriptedResponse = ScriptedServer::ScriptedResponse;
using Code = absl::StatusCode;
using ::testing::HasSubstr;
using ::testing::SizeIs;

ScriptedResponse MakeEmptyReply() { return {.replies = {""}}; }

ScriptedResponse MakeNotLeaderError(const std::string& leader = "") {
  return {.code = Code::kUnavailable, .reason = "NOT_LEADER", .leader = leader};
}

std::string SerializeSubscribeResponse(const std::string& text) {
  const v1::SubscribeResponse message = ProtoLiteral(text);
  return message.SerializeAsString();
}

std::string SerializeBackupChunk(const std::string& data) {
  v1::BackupResponse chunk;
  chunk.set_data(data);
  return chunk.SerializeAsString();
}

TEST(RetryTest, RetriesWithSameRequestId) {
  const ScriptedServer server({{.code = Code::kUnavailable},
                               {.code = Code::kResourceExhausted, .reason = "OVERLOADED"},
                               MakeNotLeaderError(),
                               MakeEmptyReply()});
  const client::Client client = MakeClient({server.address()});
  ASSERT_OK(client.ConvertResources({}));
  const std::vector<std::string> first_requests = server.GetRequests();
  ASSERT_THAT(first_requests, SizeIs(4));
  EXPECT_THAT(first_requests, ::testing::Each(first_requests[0]));

  ASSERT_OK(client.ConvertResources({}));
  EXPECT_NE(server.GetRequests().back(), first_requests[0]);
  ASSERT_OK(client.ConvertResources(ProtoLiteral("request_id: 'mine'")));
  EXPECT_THAT(server.GetRequests().back(), ::testing::EndsWith("mine"));
}

TEST(RetryTest, DoesNotRetryPermanentErrors) {
  for (const ScriptedResponse& response :
       std::vector<ScriptedResponse>{{.code = Code::kResourceExhausted, .reason = "LIMIT_EXCEEDED"},
                                     {.code = Code::kResourceExhausted},
                                     {.code = Code::kAborted, .reason = "VERSION_MISMATCH"},
                                     {.code = Code::kUnauthenticated, .reason = "UNAUTHENTICATED"},
                                     {.code = Code::kUnimplemented},
                                     {.code = Code::kInternal}}) {
    const ScriptedServer server({response, MakeEmptyReply()});
    const absl::Status status = MakeClient({server.address()}).AddAgent({}).status();
    EXPECT_THAT(status, StatusIs(response.code, "scripted"));
    EXPECT_EQ(client::ReasonOf(status), response.reason);
  }
}

TEST(RetryTest, BacksOffAndReturnsLastErrorOnTimeout) {
  const ScriptedServer server({MakeNotLeaderError()});
  const auto reply = MakeClient({server.address()}).GetCluster({}, {.timeout = absl::Seconds(2)});
  EXPECT_EQ(client::ReasonOf(reply.status()), "NOT_LEADER");
  // The minimum backoffs (10, 20, 40, 80, 160, then 250 ms) allow about 12 attempts in 2 s.
  EXPECT_LE(server.GetRequests().size(), 13);
}

TEST(RetryTest, FailsAtConnectTimeoutWithoutServer) {
  const std::string address = MakeLoopbackAddress(FindFreePort());
  const client::Client client =
      ValueOrThrow(client::Client::Create({.addresses = {address},
                                           .timeout = absl::InfiniteDuration(),
                                           .connect_timeout = absl::Milliseconds(50)}));
  EXPECT_THAT(client.GetCluster({}), StatusIs(Code::kUnavailable, HasSubstr(address)));
}

TEST(RetryTest, FollowsLeaderHintAndCachesLeader) {
  const ScriptedServer leader({MakeEmptyReply()});
  const ScriptedServer standby({MakeNotLeaderError(leader.address())});
  const client::Client client =
      MakeClient({MakeLoopbackAddress(FindFreePort()), standby.address()});
  ASSERT_OK(client.GetCluster({}));
  ASSERT_OK(client.GetCluster({}));
  EXPECT_THAT(standby.GetRequests(), SizeIs(1));
  EXPECT_THAT(leader.GetRequests(), SizeIs(2));
}

TEST(RetryTest, RecoversFromStaleLeaderHint) {
  const ScriptedServer leader({MakeEmptyReply()});
  const ScriptedServer stale({MakeNotLeaderError(MakeLoopbackAddress(FindFreePort()))});
  const ScriptedServer stale_hint_server({MakeNotLeaderError(stale.address())});
  EXPECT_OK(
      MakeClient({stale.address(), stale_hint_server.address(), leader.address()}).GetCluster({}));
}

TEST(RetryTest, FailsOverFromPartitionedLeader) {
  const ScriptedServer old_leader({MakeEmptyReply()});
  FaultInjectingProxy proxy(old_leader.port());
  const ScriptedServer successor({MakeNotLeaderError(proxy.address()), MakeEmptyReply()});
  const client::Client client = ValueOrThrow(client::Client::Create(
      {.addresses = {proxy.address(), successor.address()}, .timeout = absl::InfiniteDuration()}));
  ASSERT_OK(client.GetCluster({}));
  proxy.BlockRequests();
  EXPECT_OK(client.GetCluster({}));
  EXPECT_THAT(successor.GetRequests(), SizeIs(2));
}

TEST(RetryTest, WaitsForSlowHealthyServerUntilCancelled) {
  const ScriptedServer server({ScriptedResponse{.hang = true}});
  const client::Client client = MakeClient({server.address()});
  std::stop_source stop;
  auto pending_call = std::async([&] { return client.GetCluster({}, {.stop = stop.get_token()}); });
  ASSERT_TRUE(WaitUntil([&] { return server.health_check_count() >= 2; }));
  stop.request_stop();
  EXPECT_THAT(pending_call.get(), StatusIs(Code::kCancelled));
  EXPECT_THAT(server.GetRequests(), SizeIs(1));

  EXPECT_THAT(client.GetCluster({}, {.timeout = absl::Milliseconds(50)}),
              StatusIs(Code::kDeadlineExceeded));
}

// 0.0.0.0 is not a loopback address, but a connection to it would reach this test's own server.
TEST(RetryTest, SendsPlaintextTokenOnlyToLoopback) {
  const ScriptedServer leader({MakeEmptyReply()});
  const std::string non_loopback_address = absl::StrCat("0.0.0.0:", leader.port());
  EXPECT_THAT(client::Client::Create({.addresses = {non_loopback_address}, .token = "secret"}),
              StatusIs(Code::kInvalidArgument, HasSubstr("unencrypted")));
  EXPECT_OK(client::Client::Create(
      {.addresses = {non_loopback_address}, .token = "secret", .insecure = true}));

  const ScriptedServer standby({MakeNotLeaderError(non_loopback_address), MakeEmptyReply()});
  EXPECT_OK(
      ValueOrThrow(client::Client::Create({.addresses = {standby.address()}, .token = "secret"}))
          .GetCluster({}));
  EXPECT_THAT(leader.GetRequests(), SizeIs(0));
}

TEST(RetryTest, ResumesSubscriptionAfterHeartbeatTimeoutOrEndOfStream) {
  const ScriptedServer server(
      {{.replies = {SerializeSubscribeResponse("cursor: 'c1' heartbeat_interval {nanos: 1000000}")},
        .hang = true},
       {.replies = {SerializeSubscribeResponse("cursor: 'c2'")}},
       {.replies = {SerializeSubscribeResponse("cursor: 'c3' events {snapshot_end {}}")},
        .hang = true}});
  client::Subscription events =
      MakeClient({server.address()}).Subscribe(ProtoLiteral("cursor: 'c0'"));
  EXPECT_EQ(ValueOrThrow(events.Next(kTestTimeout)).cursor(), "c3");
  EXPECT_THAT(server.GetRequests(),
              ::testing::ElementsAre(HasSubstr("c0"), HasSubstr("c1"), HasSubstr("c2")));
}

TEST(RetryTest, RetriesBackupOnlyBeforeFirstChunk) {
  const ScriptedServer server(
      {MakeNotLeaderError(),
       {.replies = {SerializeBackupChunk("a")}, .code = Code::kUnavailable},
       {.replies = {SerializeBackupChunk("b"), SerializeBackupChunk("c")}}});
  const client::Client client = MakeClient({server.address()});
  std::string file;
  const auto append_chunk = [&](absl::string_view chunk) {
    absl::StrAppend(&file, chunk);
    return absl::OkStatus();
  };
  EXPECT_THAT(client.Backup({}, append_chunk), StatusIs(Code::kUnavailable));
  EXPECT_EQ(file, "a");
  EXPECT_OK(client.Backup({}, append_chunk));
  EXPECT_EQ(file, "abc");
  EXPECT_THAT(client.Backup({}, [](auto) { return absl::UnavailableError("no disk"); }),
              StatusIs(Code::kUnavailable, "no disk"));
}

}  // namespace
}  // namespace allot::testing
