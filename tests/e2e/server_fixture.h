#pragma once

#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "allot/client/client.h"
#include "allot/client/paging.h"
#include "allot/tests/support/status_matchers.h"
#include "allot/tests/support/test_server.h"
#include "allot/tests/support/text_proto.h"

namespace allot::testing {

// Matches a failed call whose ErrorInfo reason is `reason` and whose message contains `part`.
MATCHER_P2(FailsWithReason, reason, part, "") {
  const absl::Status& status = GetStatus(arg);
  *result_listener << client::ReasonOf(status) << ", " << status.ToString();
  return client::ReasonOf(status) == reason &&
         status.message().find(part) != absl::string_view::npos;
}

// Returns the value of `result`. Throws, failing the test, if it holds an error.
template <typename T>
T ValueOrThrow(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

// Fixture with a real allotd and a client connected to it.
class ServerFixture : public ::testing::Test {
 protected:
  void StartServer(std::vector<std::string> flags = {}, ProcessOptions process = {}) {
    flags.emplace_back("--audit");
    server_.emplace(TestServerOptions{.flags = std::move(flags), .process = std::move(process)});
    client_ = ValueOrThrow(
        client::Client::Create({.addresses = {server_->address()}, .timeout = kTestTimeout}));
  }

  const client::Client& client() const { return *client_; }
  TestServer& server() { return *server_; }

  v1::AddAgentResponse AddAgent(const std::string& id, const std::string& resources) {
    return ValueOrThrow(
        client().AddAgent(TextProto("agent_id: '$0' resources {text: '$1'}", id, resources)));
  }
  v1::AddFrameworkResponse AddFramework(const std::string& id,
                                        const std::string& spec = "roles: 'eng'") {
    return ValueOrThrow(client().AddFramework(TextProto("framework_id: '$0' spec {$1}", id, spec)));
  }
  v1::Agent GetAgent(const std::string& id) {
    return ValueOrThrow(client().GetAgent(TextProto("agent_id: '$0'", id))).agent();
  }
  v1::Cluster GetCluster() { return ValueOrThrow(client().GetCluster({})).cluster(); }

  // Polls the feed of `framework`, continuing from the previous call, and returns the next event of
  // `event_type`.
  v1::Event WaitForEvent(const std::string& framework, v1::Event::EventCase event_type) {
    Feed& feed = feeds_[framework];
    for (const absl::Time deadline = absl::Now() + kTestTimeout; absl::Now() < deadline;) {
      while (feed.next_index < feed.reply.events_size()) {
        const v1::Event& event = feed.reply.events(feed.next_index++);
        if (event.event_case() == event_type) return event;
      }
      feed = {ValueOrThrow(client().Offer(TextProto(
          "framework_id: '$0' cursor: '$1' wait {seconds: 1}", framework, feed.reply.cursor())))};
    }
    throw std::runtime_error(absl::StrCat("timed out waiting for an event of type ", event_type,
                                          " for framework ", framework));
  }
  v1::Offer WaitForOffer(const std::string& framework) {
    return WaitForEvent(framework, v1::Event::kOffered).offered();
  }
  // Accepts all resources of the next offer as `allocation`.
  v1::AcceptResult AcceptNextOffer(const std::string& framework, const std::string& allocation) {
    return ValueOrThrow(client().Accept(TextProto(
                            "framework_id: '$0' allocations {allocation_id: '$1' offer_ids: '$2'}",
                            framework, allocation, WaitForOffer(framework).id())))
        .results(0);
  }

 private:
  struct Feed {
    v1::OfferResponse reply;
    int next_index = 0;
  };

  std::optional<TestServer> server_;
  std::optional<client::Client> client_;
  std::map<std::string, Feed> feeds_;
};

}  // namespace allot::testing
