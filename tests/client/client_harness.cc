#include "allot/tests/client/client_harness.h"

#include <algorithm>

#include "absl/strings/substitute.h"
#include "absl/time/clock.h"

#include "allot/client/paging.h"
#include "allot/tests/support/wait.h"

namespace allot::testing {

client::Client MakeClient(const std::vector<std::string>& addresses) {
  return ValueOrThrow(client::Client::Create({.addresses = addresses, .timeout = kTestTimeout}));
}

std::vector<v1::Event> ReadEventsUntil(client::Subscription& events,
                                       absl::FunctionRef<bool(const v1::Event&)> predicate) {
  const absl::Time deadline = absl::Now() + kTestTimeout;
  std::vector<v1::Event> received;
  while (std::ranges::none_of(received, predicate)) {
    if (absl::Now() >= deadline) throw std::runtime_error("timed out waiting for the event");
    const v1::SubscribeResponse response = ValueOrThrow(events.Next(deadline - absl::Now()));
    received.insert(received.end(), response.events().begin(), response.events().end());
  }
  return received;
}

v1::Offer WaitForOffer(client::Subscription& events) {
  const auto received =
      ReadEventsUntil(events, [](const v1::Event& event) { return event.has_offered(); });
  return std::ranges::find_if(received, &v1::Event::has_offered)->offered();
}

ClientHarness::ClientHarness(TestServerOptions options)
    : server_(std::move(options)), client_(MakeClient({server_.address()})) {}

void ClientHarness::AddAgent(const std::string& id, const std::string& resources,
                             const std::string& extra_fields) {
  ValueOrThrow(client_.AddAgent(ProtoLiteral(
      absl::Substitute("agent_id: '$0' resources {text: '$1'} $2", id, resources, extra_fields))));
}

void ClientHarness::AddFramework(const std::string& id, const std::string& role) {
  ValueOrThrow(client_.AddFramework(
      ProtoLiteral(absl::Substitute("framework_id: '$0' spec {roles: '$1'}", id, role))));
}

client::Subscription ClientHarness::Subscribe(const std::string& framework_id) {
  return client_.Subscribe(ProtoLiteral(absl::Substitute("framework_id: '$0'", framework_id)));
}

void ClientHarness::AcceptOffer(const v1::Offer& offer, const std::string& allocation_id) {
  ValueOrThrow(client_.Accept(ProtoLiteral(
      absl::Substitute("framework_id: '$0' allocations {allocation_id: '$1' offer_ids: '$2'}",
                       offer.framework_id(), allocation_id, offer.id()))));
}

std::vector<v1::Allocation> ClientHarness::ListAllocations() {
  return ValueOrThrow(client::ListAll(client_, v1::ListAllocationsRequest()));
}

v1::Cluster ClientHarness::GetCluster() { return ValueOrThrow(client_.GetCluster({})).cluster(); }

}  // namespace allot::testing
