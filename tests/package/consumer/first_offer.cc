// Usage: first_offer HOST:PORT. Adds a framework and prints the first offer that it receives.

#include <iostream>

#include "allot/client/client.h"

namespace {

absl::StatusOr<allot::v1::Offer> WaitForFirstOffer(const char* address) {
  const auto client = allot::client::Client::Create({.addresses = {address}});
  if (!client.ok()) return client.status();

  allot::v1::AddFrameworkRequest framework;
  framework.set_framework_id("consumer");
  framework.mutable_spec()->add_roles("eng");
  if (const auto added = client->AddFramework(framework); !added.ok()) return added.status();

  allot::v1::OfferRequest poll;
  poll.set_framework_id("consumer");
  poll.mutable_wait()->set_seconds(10);
  while (true) {
    const auto reply = client->Offer(poll);
    if (!reply.ok()) return reply.status();
    for (const allot::v1::Event& event : reply->events()) {
      if (event.has_offered()) return event.offered();
    }
    poll.set_cursor(reply->cursor());
  }
}

}  // namespace

int main(int argc, char** argv) {
  const auto offer = WaitForFirstOffer(argc > 1 ? argv[1] : allot::client::kDefaultAddress);
  if (!offer.ok()) {
    std::cerr << offer.status() << "\n";
    return 1;
  }
  std::cout << offer->agent_id() << " " << offer->resources().text() << "\n";
}
