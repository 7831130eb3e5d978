#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"

#include "allot/v1/allocator.pb.h"

// The load generator. Any unexpected result throws, which ends the run.
namespace allot::load {

using Clock = std::chrono::steady_clock;

// One connection with many calls in flight and no retries, to minimize client overhead and expose
// every error. Callbacks run within RunUntil(). Not thread-safe.
class Connection {
 public:
  explicit Connection(const std::string& address);
  // Cancels the pending calls and timers.
  ~Connection();

  // Starts the RPC whose request type is that of `request`. `done` receives a StatusOr<const
  // Response*>.
  template <typename Response, typename Done>
  void StartCall(const google::protobuf::Message& request, Done done) {
    const absl::string_view method = absl::StripSuffix(request.GetDescriptor()->name(), "Request");
    StartRawCall(
        absl::StrCat("/allot.v1.AllocatorService/", method), request.SerializeAsString(),
        [done = std::move(done)](const absl::StatusOr<absl::string_view>& bytes) mutable {
          google::protobuf::Arena arena;
          auto* response = google::protobuf::Arena::CreateMessage<Response>(&arena);
          if (bytes.ok() && !response->ParseFromArray(bytes->data(), bytes->size())) {
            throw std::runtime_error("cannot parse a response of type " + response->GetTypeName());
          }
          done(bytes.ok() ? absl::StatusOr<const Response*>(response) : bytes.status());
        });
  }

  // Like StartCall(), but throws if the call fails. `done` receives the Response.
  template <typename Response, typename Done>
  void StartCheckedCall(const google::protobuf::Message& request, Done done) {
    StartCall<Response>(request, [done = std::move(done)](const auto& response) mutable {
      if (!response.ok()) throw std::runtime_error(response.status().ToString());
      done(**response);
    });
  }

  // Makes a blocking call, and throws if it fails.
  template <typename Response>
  Response Call(const google::protobuf::Message& request) {
    std::optional<Response> result;
    StartCheckedCall<Response>(request, [&](const Response& response) { result = response; });
    RunUntil([&] { return result.has_value(); });
    return *std::move(result);
  }

  // Sends a health check, which serves as the empty RPC.
  void SendPing(const std::function<void()>& done);
  // Watches all objects for the lifetime of this connection. `on_message` receives the size of each
  // message.
  void StartWatch(std::function<void(size_t)> on_message);
  void ScheduleAfter(Clock::duration delay, std::function<void()> done);

  void RunUntil(const std::function<bool()>& finished);
  void RunFor(Clock::duration duration);
  // Keeps `width` operations in flight. `start` begins one and returns true, or returns false if
  // there are no more; each operation invokes the callback passed to `start` when it completes.
  // Returns the number of operations.
  size_t RunPipeline(int width, const std::function<bool(const std::function<void()>&)>& start);

 private:
  struct GrpcState;
  struct PendingOperation;
  struct Stream;

  void ReadNextMessage(Stream& stream);
  void StartRawCall(const std::string& path, const std::string& request,
                    std::function<void(const absl::StatusOr<absl::string_view>&)> done);

  std::unique_ptr<GrpcState> grpc_;
};

}  // namespace allot::load
