#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "google/protobuf/message.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/grpcpp.h"

#include "allot/tests/support/files.h"
#include "allot/tests/support/status_matchers.h"
#include "allot/tests/support/test_server.h"

namespace allot::testing {

inline auto IsDenied(const std::string& message_substring = "") {
  return StatusIs(absl::StatusCode::kPermissionDenied, ::testing::HasSubstr(message_substring));
}

inline auto IsUnauthenticated(const std::string& message_substring = "") {
  return StatusIs(absl::StatusCode::kUnauthenticated, ::testing::HasSubstr(message_substring));
}

inline auto IsOkAndContains(const std::string& text) {
  return IsOkAndHolds(::testing::HasSubstr(text));
}

// One unary or streaming RPC to any method, with its messages in protobuf text format.
class TextProtoCall {
 public:
  // If `authorization` is empty, no authorization header is sent.
  TextProtoCall(const std::shared_ptr<grpc::Channel>& channel, const std::string& authorization,
                const std::string& method, const std::string& request);
  ~TextProtoCall();

  // Returns the next reply, or the error that ended the call; OutOfRange if the call completed
  // successfully.
  absl::StatusOr<std::string> ReadReply();
  // Discards replies until the call ends, and returns the final status.
  absl::Status ReadUntilEnd();

 private:
  using Message = google::protobuf::Message;

  bool WaitForCompletion();

  std::unique_ptr<Message> reply_;
  grpc::ClientContext context_;
  grpc::CompletionQueue queue_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<Message, Message>> stream_;
};

// Creates a channel that shares no connection with other channels.
std::shared_ptr<grpc::Channel> CreateIsolatedChannel(
    const std::string& address, const std::shared_ptr<grpc::ChannelCredentials>& credentials);

std::string ComputeSha256Hex(const std::string& text);

// Maps each principal to its permissions in access file syntax: {"ops", "operator: true"}.
using PermissionMap = std::map<std::string, std::string>;

// A real server with an access file, in which each principal has the token "secret-of-NAME".
class AuthenticatedTestServer {
 public:
  explicit AuthenticatedTestServer(const PermissionMap& permissions);

  std::unique_ptr<TextProtoCall> StartCall(const std::string& principal, const std::string& method,
                                           const std::string& request) const;
  // Calls `method` as `principal` and returns the first reply.
  absl::StatusOr<std::string> Call(const std::string& principal, const std::string& method,
                                   const std::string& request = "") const;

  // Both rewrite the access file and return once the server has reloaded or rejected it.
  void SetPermissions(const PermissionMap& permissions);
  void ReplaceAccessFile(const std::string& text);

  TestServer& server() { return server_; }
  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }

 private:
  TempDir directory_;
  TestServer server_;
  std::shared_ptr<grpc::Channel> channel_;
};

}  // namespace allot::testing
