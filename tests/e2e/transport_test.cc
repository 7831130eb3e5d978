// These tests use gRPC directly, to cover behavior that the client library hides or cannot trigger.

#include <future>
#include <list>
#include <memory>

#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/grpcpp.h"

#include "allot/tests/e2e/server_fixture.h"
#include "allot/v1/allocator.grpc.pb.h"

namespace allot::testing {
namespace {

using ::testing::HasSubstr;

struct RawStream {
  grpc::ClientContext context;
  std::unique_ptr<grpc::ClientReader<v1::SubscribeResponse>> reader;
};

class TransportTest : public ServerFixture {
 protected:
  // Opens a separate connection with a small flow-control window, so that little unread data is
  // buffered.
  std::shared_ptr<grpc::Channel> OpenChannel() {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    return grpc::CreateCustomChannel(server().address(), grpc::InsecureChannelCredentials(),
                                     arguments);
  }

  // Subscribes to the feed of `framework`, and returns after the first message arrives.
  static std::unique_ptr<RawStream> OpenSubscription(const std::shared_ptr<grpc::Channel>& channel,
                                                     const std::string& framework) {
    auto stream = std::make_unique<RawStream>();
    stream->context.set_deadline(absl::ToChronoTime(absl::Now() + 5 * kTestTimeout));
    stream->reader = v1::AllocatorService::NewStub(channel)->Subscribe(
        &stream->context, TextProto("framework_id: '$0'", framework));
    v1::SubscribeResponse first;
    stream->reader->Read(&first);
    return stream;
  }

  struct RawCall {
    grpc::ClientContext context;
    grpc::Status status;
    std::string reply;
  };

  // Starts `count` concurrent calls, runs `concurrent_work` while they are in flight, and returns
  // their results.
  static std::vector<RawCall> CallConcurrently(
      const std::shared_ptr<grpc::Channel>& channel, const std::string& method,
      const std::string& request, size_t count,
      const std::function<void()>& concurrent_work = [] {}) {
    grpc::GenericStub stub(channel);
    grpc::CompletionQueue queue;
    const grpc::Slice bytes(request);
    std::vector<RawCall> calls(count);
    std::vector<grpc::ByteBuffer> replies(count);
    std::vector<std::unique_ptr<grpc::GenericClientAsyncResponseReader>> readers;
    for (size_t i = 0; i < count; ++i) {
      calls[i].context.set_deadline(absl::ToChronoTime(absl::Now() + 5 * kTestTimeout));
      readers.push_back(stub.PrepareUnaryCall(&calls[i].context, method, {&bytes, 1}, &queue));
      readers[i]->StartCall();
      readers[i]->Finish(&replies[i], &calls[i].status, &calls[i]);
    }
    auto completion = std::async(std::launch::async, [&] {
      void* tag = nullptr;
      bool ok = false;
      for (size_t i = 0; i < count; ++i) queue.Next(&tag, &ok);
    });
    concurrent_work();
    completion.get();
    for (size_t i = 0; i < count; ++i) {
      grpc::Slice reply_slice;
      if (replies[i].DumpToSingleSlice(&reply_slice).ok())
        calls[i].reply.assign(reply_slice.begin(), reply_slice.end());
    }
    return calls;
  }
};

constexpr char kAddAgentPath[] = "/allot.v1.AllocatorService/AddAgent";

TEST_F(TransportTest, ServesHealthChecksAndReflection) {
  StartServer();
  const std::string serving("\x08\x01");
  EXPECT_EQ(CallConcurrently(OpenChannel(), "/grpc.health.v1.Health/Check", "", 1)[0].reply,
            serving);
  EXPECT_EQ(CallConcurrently(OpenChannel(), "/grpc.health.v1.Health/Check",
                             "\x0a\x19"
                             "allot.v1.AllocatorService",
                             1)[0]
                .reply,
            serving);
  const std::string list_services("\x3a\x01*");
  EXPECT_THAT(CallConcurrently(OpenChannel(),
                               "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
                               list_services, 1)[0]
                  .reply,
              HasSubstr("allot.v1.AllocatorService"));
  const std::string file_containing_symbol("\x22\x14google.rpc.ErrorInfo");
  EXPECT_THAT(CallConcurrently(OpenChannel(),
                               "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
                               file_containing_symbol, 1)[0]
                  .reply,
              HasSubstr("MetadataEntry"));
}

TEST_F(TransportTest, RejectsMalformedRequestBytes) {
  StartServer({}, {.environment = {{"MALLOC_ARENA_MAX", "2"}}, .max_memory_bytes = 1 << 30});
  for (const char* bytes : {"\xff\xff\xff", "\x0a\x02\xc3\x28"}) {
    EXPECT_THAT(CallConcurrently(OpenChannel(), kAddAgentPath, bytes, 1)[0].status.error_message(),
                HasSubstr("not a well-formed"));
  }
  std::string empty_allocations = "\x0a\x01n";
  for (int i = 0; i < 2'000'000; ++i) empty_allocations.append("\x32\x00", 2);
  EXPECT_FALSE(CallConcurrently(OpenChannel(), kAddAgentPath, empty_allocations, 1)[0].status.ok());
  EXPECT_EQ(CallConcurrently(OpenChannel(), "/allot.v1.AllocatorService/Nothing", "", 1)[0]
                .status.error_code(),
            grpc::UNIMPLEMENTED);
  EXPECT_EQ(GetCluster().agent_count(), 0);
}

TEST_F(TransportTest, SendsHeartbeatsAndEndsStreamsOnSigterm) {
  StartServer({"--heartbeat-interval=20ms"});
  AddFramework("f");
  const auto stream = OpenSubscription(OpenChannel(), "f");
  v1::SubscribeResponse message;
  for (int heartbeat_index = 0; heartbeat_index < 3; ++heartbeat_index) {
    ASSERT_TRUE(stream->reader->Read(&message));
    EXPECT_EQ(message.events_size(), 0);
    EXPECT_EQ(message.heartbeat_interval().nanos(), 20'000'000);
  }
  EXPECT_EQ(server().Stop(), 0);
  while (stream->reader->Read(&message)) {
  }
  EXPECT_EQ(stream->reader->Finish().error_code(), grpc::UNAVAILABLE);
}

TEST_F(TransportTest, LimitsReadersAndFreesSlotOnDisconnect) {
  StartServer({"--max-readers-per-framework=1", "--max-readers-per-client=2", "--max-readers=3"});
  for (const char* id : {"a", "b", "c", "d"}) AddFramework(id);
  const auto channel = OpenChannel();
  const auto get_subscribe_error = [&](const auto& via_channel, const char* id) {
    return OpenSubscription(via_channel, id)->reader->Finish().error_message();
  };
  auto first = OpenSubscription(channel, "a");
  EXPECT_THAT(get_subscribe_error(OpenChannel(), "a"),
              HasSubstr("framework 'a' is at its limit of 1"));
  const auto second = OpenSubscription(channel, "b");
  EXPECT_THAT(get_subscribe_error(channel, "c"), HasSubstr("this client is at its limit of 2"));
  ASSERT_TRUE(WaitUntil([&] { return server().GetMetric("allot_readers") == 2; }));
  const auto third = OpenSubscription(OpenChannel(), "c");
  EXPECT_THAT(get_subscribe_error(OpenChannel(), "d"),
              HasSubstr("the server is at its limit of 3"));

  first->context.TryCancel();
  ASSERT_TRUE(WaitUntil([&] { return server().GetMetric("allot_readers") == 2; }));
  EXPECT_OK(client().Offer(TextProto("framework_id: 'a'")));
}

TEST_F(TransportTest, LimitsConcurrentBackupsToTwo) {
  StartServer({"--in-memory"});
  v1::AddAgentRequest agent = TextProto("resources {text: 'cpus:1'}");
  for (int i = 0; i < 64; ++i) (*agent.mutable_attributes())[absl::StrCat(i)].assign(256, 'v');
  for (int i = 0; i < 500; ++i) {  // The data exceeds the connection's receive buffer.
    agent.set_agent_id(absl::StrCat("n", i));
    ASSERT_OK(client().AddAgent(agent));
  }
  const auto stub = v1::AllocatorService::NewStub(OpenChannel());
  std::list<grpc::ClientContext> contexts;
  std::vector<std::unique_ptr<grpc::ClientReader<v1::BackupResponse>>> readers;
  const auto start_backup = [&] {
    v1::BackupResponse chunk;
    return readers.emplace_back(stub->Backup(&contexts.emplace_back(), {}))->Read(&chunk);
  };
  ASSERT_TRUE(start_backup());
  ASSERT_TRUE(start_backup());
  ASSERT_FALSE(start_backup());
  EXPECT_THAT(readers.back()->Finish().error_message(), HasSubstr("limit of 2 concurrent backups"));
  contexts.front().TryCancel();
  EXPECT_TRUE(WaitUntil(start_backup));
}

TEST_F(TransportTest, RejectsExcessCallsOfOneClientAndServesOthers) {
  StartServer({"--max-calls-per-client=4"},
              {.environment = {{"MALLOC_ARENA_MAX", "2"}}, .max_memory_bytes = 1 << 30});
  std::string entries;
  for (int i = 0; i < 500; ++i) absl::StrAppend(&entries, "cpus(r", i, "):1;");
  const v1::AddAgentRequest slow =
      TextProto("agent_id: 'n' validate_only: true resources {text: '$0'}",
                std::string(70'000, ' ') + entries);
  const auto quiet = v1::AllocatorService::NewStub(OpenChannel());
  const auto calls =
      CallConcurrently(OpenChannel(), kAddAgentPath, slow.SerializeAsString(), 500, [&] {
        for (int i = 0; i < 50; ++i) {
          grpc::ClientContext context;
          v1::AddAgentResponse response;
          EXPECT_TRUE(
              quiet->AddAgent(&context, TextProto("agent_id: 'quiet$0'", i), &response).ok());
        }
      });
  int rejected_count = 0;
  for (const RawCall& call : calls) {
    if (call.status.ok()) continue;
    ++rejected_count;
    ASSERT_EQ(call.status.error_code(), grpc::RESOURCE_EXHAUSTED) << call.status.error_message();
    ASSERT_THAT(call.status.error_details(), HasSubstr("OVERLOADED"));
  }
  EXPECT_GT(rejected_count, 0);
  EXPECT_LE(rejected_count, 500 - 4);
  EXPECT_TRUE(WaitUntil([&] { return server().GetMetric("allot_queued_calls") == 0; }));
  EXPECT_EQ(server().GetMetric("allot_queued_bytes"), 0);
}

TEST_F(TransportTest, StalledReaderHasBoundedBacklogAndRecoversFromSnapshot) {
  StartServer({"--in-memory", "--offer-timeout=0", "--max-backlog-bytes-per-framework=1MiB"},
              {.environment = {{"MALLOC_ARENA_MAX", "2"}}, .max_memory_bytes = 1 << 30});
  AddFramework("stalled");
  const auto stream = OpenSubscription(OpenChannel(), "stalled");
  std::string attributes;
  for (int i = 0; i < 64; ++i) {
    absl::StrAppend(&attributes, "attributes {key: 'k", i, "' value: '", std::string(256, 'v'),
                    "'}");
  }
  v1::AddAgentRequest agent = TextProto("resources {text: 'cpus:1'} $0", attributes);
  for (int i = 0; i < 600; ++i) {  // The offers total 10 MB.
    agent.set_agent_id(absl::StrCat("n", i));
    ASSERT_OK(client().AddAgent(agent));
  }
  EXPECT_LE(server().GetMetric("allot_feed_backlog_bytes"), 1 << 20);
  EXPECT_LE(server().GetMetric("allot_queued_bytes"), 2 << 20);
  AddFramework("other", "roles: 'ml'");
  AddAgent("late", "cpus(ml):1");
  EXPECT_EQ(WaitForOffer("other").agent_id(), "late");

  int snapshot_count = 0;
  std::set<std::string> offered;
  for (v1::SubscribeResponse message; offered.size() < 600 && stream->reader->Read(&message);) {
    for (const v1::Event& event : message.events()) {
      snapshot_count += event.has_snapshot_begin() ? 1 : 0;
      if (event.has_offered()) offered.insert(event.offered().agent_id());
    }
  }
  EXPECT_EQ(snapshot_count, 1);
  EXPECT_EQ(offered.size(), 600);
}

}  // namespace
}  // namespace allot::testing
