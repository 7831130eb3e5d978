#include "allot/tests/server/access/authenticated_test_server.h"

#include <openssl/sha.h>

#include <stdexcept>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/text_format.h"
#include "grpcpp/impl/codegen/proto_utils.h"

#include "allot/server/rpc/methods.h"

namespace allot::testing {
namespace {

std::unique_ptr<google::protobuf::Message> CreateMessageOfType(
    const google::protobuf::Descriptor* type) {
  return std::unique_ptr<google::protobuf::Message>(
      google::protobuf::MessageFactory::generated_factory()->GetPrototype(type)->New());
}

std::string FormatAccessFile(const PermissionMap& permissions) {
  std::string text = "principals:\n";
  for (const auto& [name, fields] : permissions) {
    absl::StrAppend(&text, "  - {name: ", name,
                    ", token_sha256: ", ComputeSha256Hex("secret-of-" + name), ", ", fields, "}\n");
  }
  return text;
}

}  // namespace

TextProtoCall::TextProtoCall(const std::shared_ptr<grpc::Channel>& channel,
                             const std::string& authorization, const std::string& method,
                             const std::string& request) {
  const google::protobuf::MethodDescriptor* rpc =
      server::GetServiceDescriptor().FindMethodByName(method);
  if (rpc == nullptr) throw std::invalid_argument("unknown RPC method: " + method);
  const std::unique_ptr<Message> message = CreateMessageOfType(rpc->input_type());
  if (!google::protobuf::TextFormat::ParseFromString(request, message.get())) {
    throw std::invalid_argument("cannot parse the request as a text proto: " + request);
  }
  reply_ = CreateMessageOfType(rpc->output_type());
  if (!authorization.empty()) context_.AddMetadata("authorization", authorization);
  context_.set_deadline(absl::ToChronoTime(absl::Now() + kTestTimeout));
  stream_ = grpc::TemplatedGenericStub<Message, Message>(channel).PrepareCall(
      &context_, absl::StrCat("/", rpc->service()->full_name(), "/", method), &queue_);
  stream_->StartCall(this);
  if (!WaitForCompletion()) return;
  stream_->WriteLast(*message, {}, this);
  WaitForCompletion();
}

TextProtoCall::~TextProtoCall() { context_.TryCancel(); }

absl::StatusOr<std::string> TextProtoCall::ReadReply() {
  stream_->Read(reply_.get(), this);
  if (WaitForCompletion()) return reply_->ShortDebugString();
  grpc::Status status;
  stream_->Finish(&status, this);
  WaitForCompletion();
  if (status.ok()) return absl::OutOfRangeError("the stream has no more responses");
  return absl::Status(static_cast<absl::StatusCode>(status.error_code()), status.error_message());
}

absl::Status TextProtoCall::ReadUntilEnd() {
  absl::Status status;
  while (status.ok()) status = ReadReply().status();
  return status;
}

bool TextProtoCall::WaitForCompletion() {
  void* tag = nullptr;
  bool succeeded = false;
  return queue_.Next(&tag, &succeeded) && succeeded;
}

std::shared_ptr<grpc::Channel> CreateIsolatedChannel(
    const std::string& address, const std::shared_ptr<grpc::ChannelCredentials>& credentials) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  return grpc::CreateCustomChannel(address, credentials, arguments);
}

std::string ComputeSha256Hex(const std::string& text) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return absl::BytesToHexString(digest);
}

AuthenticatedTestServer::AuthenticatedTestServer(const PermissionMap& permissions)
    : server_({.flags = {"--heartbeat-interval=200ms", "--access-file",
                         directory_.CreateFile("access.yaml", FormatAccessFile(permissions))}}),
      channel_(CreateIsolatedChannel(server_.address(), grpc::InsecureChannelCredentials())) {}

std::unique_ptr<TextProtoCall> AuthenticatedTestServer::StartCall(
    const std::string& principal, const std::string& method, const std::string& request) const {
  return std::make_unique<TextProtoCall>(channel_, "Bearer secret-of-" + principal, method,
                                         request);
}

absl::StatusOr<std::string> AuthenticatedTestServer::Call(const std::string& principal,
                                                          const std::string& method,
                                                          const std::string& request) const {
  return StartCall(principal, method, request)->ReadReply();
}

void AuthenticatedTestServer::SetPermissions(const PermissionMap& permissions) {
  ReplaceAccessFile(FormatAccessFile(permissions));
}

void AuthenticatedTestServer::ReplaceAccessFile(const std::string& text) {
  const size_t previous_log_size = server_.log().size();
  directory_.CreateFile("access.yaml", text);
  EXPECT_TRUE(WaitUntil([&] {
    return absl::StrContains(server_.log().substr(previous_log_size), "the access file");
  }));
}

}  // namespace allot::testing
