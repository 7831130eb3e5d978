#include "allot/benchmarks/load/connection.h"

#include <list>

#include "absl/synchronization/mutex.h"
#include "grpcpp/alarm.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/grpcpp.h"

namespace allot::load {
namespace {

constexpr std::chrono::minutes kCallTimeout{2};

std::shared_ptr<grpc::Channel> CreateDedicatedChannel(const std::string& address) {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);  // Disabled in allotd too.
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

}  // namespace

// A call or a timer. Its address is the completion queue tag.
struct Connection::PendingOperation {
  std::list<PendingOperation>::iterator self;
  std::function<void()> done;
  std::optional<grpc::Alarm> alarm;
  grpc::ClientContext context;
  std::unique_ptr<grpc::GenericClientAsyncResponseReader> call;
  grpc::ByteBuffer reply;
  grpc::Status status;
  bool ok = false;
};

struct Connection::Stream {
  std::function<void(size_t)> on_message;
  grpc::ClientContext context;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> call;
};

struct Connection::GrpcState {
  explicit GrpcState(const std::string& address) : stub(CreateDedicatedChannel(address)) {}

  PendingOperation& AddOperation() {
    PendingOperation& added = in_flight.emplace_front();
    added.self = in_flight.begin();
    return added;
  }

  grpc::GenericStub stub;
  grpc::CompletionQueue queue;
  std::list<PendingOperation> in_flight;
  std::list<Stream> streams;
};

Connection::Connection(const std::string& address) : grpc_(std::make_unique<GrpcState>(address)) {}

Connection::~Connection() {
  for (PendingOperation& operation : grpc_->in_flight) {
    if (operation.alarm) operation.alarm->Cancel();
    operation.context.TryCancel();
  }
  for (Stream& stream : grpc_->streams) stream.context.TryCancel();
  grpc_->queue.Shutdown();
  void* tag = nullptr;
  bool ok = false;
  while (grpc_->queue.Next(&tag, &ok)) {
  }
}

void Connection::StartRawCall(const std::string& path, const std::string& request,
                              std::function<void(const absl::StatusOr<absl::string_view>&)> done) {
  PendingOperation& call = grpc_->AddOperation();
  call.done = [&call, done = std::move(done)] {
    if (!call.status.ok()) {
      done(absl::Status(static_cast<absl::StatusCode>(call.status.error_code()),
                        call.status.error_message()));
      return;
    }
    grpc::Slice reply_slice;
    if (!call.reply.TrySingleSlice(&reply_slice).ok())
      (void)call.reply.DumpToSingleSlice(&reply_slice);
    done(absl::string_view(reinterpret_cast<const char*>(reply_slice.begin()), reply_slice.size()));
  };
  call.context.set_deadline(std::chrono::system_clock::now() + kCallTimeout);
  const grpc::Slice bytes(request);
  call.call = grpc_->stub.PrepareUnaryCall(&call.context, path, {&bytes, 1}, &grpc_->queue);
  call.call->StartCall();
  call.call->Finish(&call.reply, &call.status, &call);
}

void Connection::SendPing(const std::function<void()>& done) {
  StartRawCall("/grpc.health.v1.Health/Check", "", [done](const auto& reply) {
    if (!reply.ok())
      throw std::runtime_error("the health check RPC failed: " + reply.status().ToString());
    done();
  });
}

void Connection::StartWatch(std::function<void(size_t)> on_message) {
  Stream& stream = grpc_->streams.emplace_back();
  stream.on_message = std::move(on_message);
  stream.call =
      grpc_->stub.PrepareCall(&stream.context, "/allot.v1.AllocatorService/Watch", &grpc_->queue);
  PendingOperation& start_operation = grpc_->AddOperation();
  start_operation.done = [this, &stream] {
    PendingOperation& write_operation = grpc_->AddOperation();
    write_operation.done = [this, &stream] { ReadNextMessage(stream); };
    const grpc::Slice empty;
    stream.call->WriteLast({&empty, 1}, {}, &write_operation);
  };
  stream.call->StartCall(&start_operation);
}

void Connection::ReadNextMessage(Stream& stream) {
  PendingOperation& read_operation = grpc_->AddOperation();
  read_operation.done = [this, &stream, &read_operation] {
    if (!read_operation.ok)
      throw std::runtime_error("a Watch stream ended unexpectedly; check the server's log");
    stream.on_message(read_operation.reply.Length());
    ReadNextMessage(stream);
  };
  stream.call->Read(&read_operation.reply, &read_operation);
}

void Connection::ScheduleAfter(Clock::duration delay, std::function<void()> done) {
  PendingOperation& timer = grpc_->AddOperation();
  timer.done = std::move(done);
  timer.alarm.emplace().Set(&grpc_->queue, std::chrono::system_clock::now() + delay, &timer);
}

void Connection::RunUntil(const std::function<bool()>& finished) {
  while (!finished()) {
    if (grpc_->in_flight.empty()) {
      throw std::runtime_error(
          "RunUntil() cannot finish: its condition is false and no call is in flight");
    }
    void* tag = nullptr;
    bool ok = false;
    grpc_->queue.Next(&tag, &ok);
    PendingOperation& completed = *static_cast<PendingOperation*>(tag);
    completed.ok = ok;
    completed.done();
    grpc_->in_flight.erase(completed.self);
  }
}

void Connection::RunFor(Clock::duration duration) {
  bool expired = false;
  ScheduleAfter(duration, [&] { expired = true; });
  RunUntil([&] { return expired; });
}

size_t Connection::RunPipeline(int width,
                               const std::function<bool(const std::function<void()>&)>& start) {
  size_t started_count = 0;
  size_t completed_count = 0;
  const std::function<void()> on_completed = [&] {
    ++completed_count;
    if (start(on_completed)) ++started_count;
  };
  for (int i = 0; i < width && start(on_completed); ++i) ++started_count;
  RunUntil([&] { return completed_count == started_count; });
  return completed_count;
}

}  // namespace allot::load
