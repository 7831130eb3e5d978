#pragma once

#include <concepts>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "google/protobuf/text_format.h"

#include "allot/client/client.h"
#include "allot/tests/support/status_matchers.h"
#include "allot/tests/support/test_server.h"

// Helpers shared by the client tests. They throw if a setup step fails.
namespace allot::testing {

// A text-format protobuf literal that converts implicitly to any message type.
class ProtoLiteral {
 public:
  explicit ProtoLiteral(std::string text) : text_(std::move(text)) {}

  template <std::derived_from<google::protobuf::Message> Message>
  operator Message() const {  // NOLINT(google-explicit-constructor)
    Message message;
    if (!google::protobuf::TextFormat::ParseFromString(text_, &message)) {
      throw std::invalid_argument("cannot parse the text proto as " + message.GetTypeName() + ": " +
                                  text_);
    }
    return message;
  }

 private:
  std::string text_;
};

template <typename T>
T ValueOrThrow(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

client::Client MakeClient(const std::vector<std::string>& addresses);

// Reads until an event satisfies `predicate`. Returns all events read, including the rest of that
// message.
std::vector<v1::Event> ReadEventsUntil(client::Subscription& events,
                                       absl::FunctionRef<bool(const v1::Event&)> predicate);
v1::Offer WaitForOffer(client::Subscription& events);

// A real allotd process and a client connected to it.
class ClientHarness {
 public:
  explicit ClientHarness(TestServerOptions options = {});

  TestServer& server() { return server_; }
  const TestServer& server() const { return server_; }
  const client::Client& client() const { return client_; }

  // `extra_fields` is appended to the text-format AddAgentRequest.
  void AddAgent(const std::string& id, const std::string& resources,
                const std::string& extra_fields = "");
  void AddFramework(const std::string& id, const std::string& role = "eng");
  client::Subscription Subscribe(const std::string& framework_id);
  // Accepts all resources of `offer`.
  void AcceptOffer(const v1::Offer& offer, const std::string& allocation_id);

  std::vector<v1::Allocation> ListAllocations();
  v1::Cluster GetCluster();

 private:
  TestServer server_;
  client::Client client_;
};

}  // namespace allot::testing
