#include "allot/benchmarks/core/benchmark_fixture.h"

#ifdef ALLOT_USE_JEMALLOC
#include <jemalloc/jemalloc.h>
#else
#include <malloc.h>
#endif

#include <chrono>
#include <cstdlib>
#include <iostream>

#include "absl/strings/str_cat.h"

#include "allot/core/resources/notation.h"

namespace allot::benchmarks {

void CheckResult(bool condition, absl::string_view description) {
  if (condition) return;
  std::cerr << "benchmark check failed: " << description << "\n";
  std::abort();
}

void CheckOk(const absl::Status& status) { CheckResult(status.ok(), status.message()); }

Resources ParseResourcesOrDie(absl::string_view text) { return CheckOk(ParseResources(text)); }

RolePath ParseRoleOrDie(absl::string_view path) { return CheckOk(RolePath::Parse(path)); }

std::string MakeNumberedName(absl::string_view prefix, size_t number) {
  return absl::StrCat(prefix, "-", number);
}

size_t GetHeapBytes() {
#ifdef ALLOT_USE_JEMALLOC
  const auto read_counter = [](const char* name) {
    uint64_t bytes = 0;
    size_t size = sizeof bytes;
    CheckResult(mallctl(name, &bytes, &size, nullptr, 0) == 0, name);
    return bytes;
  };
  return read_counter("thread.allocated") - read_counter("thread.deallocated");
#else
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
#endif
}

Caller BenchmarkFixture::AddFramework(FrameworkSpec spec) {
  const Caller& caller =
      callers_.emplace_back(FrameworkId(MakeNumberedName("framework", callers_.size())));
  CheckOk(allocator_.AddFramework({caller.framework, std::move(spec)}));
  CheckOk(allocator_.AttachReader(caller));
  return caller;
}

void BenchmarkFixture::AddFrameworks(size_t count, size_t roles, FrameworkSpec spec) {
  for (size_t i = 0; i < count; ++i) {
    spec.roles = {ParseRoleOrDie(MakeNumberedName("role", i % roles))};
    AddFramework(spec);
  }
}

void BenchmarkFixture::AddAgents(size_t count, absl::string_view resources) {
  NewAgent agent{.resources = ParseResourcesOrDie(resources)};
  for (size_t i = 0; i < count; ++i, ++agent_count_) {
    agent.profile = {
        .id = AgentId(MakeNumberedName("agent", agent_count_)),
        .attributes = {{"rack", MakeNumberedName("rack", agent_count_ / kAgentsPerRack)}}};
    CheckOk(allocator_.AddAgent(agent));
  }
}

void BenchmarkFixture::DiscardEventsAndChanges() {
  allocator_.TakeEvents();
  allocator_.TakeChanges();
}

std::vector<OfferView> BenchmarkFixture::TakeOffers() {
  EventList events = allocator_.TakeEvents();
  std::vector<OfferView> offers;
  offers.reserve(events.size());
  for (Event& event : events) {
    if (auto* offered = std::get_if<Offered>(&event.payload))
      offers.push_back(std::move(offered->offer));
  }
  return offers;
}

void BenchmarkFixture::DeclineOffers(const std::vector<OfferView>& offers) {
  for (const OfferView& offer : offers) {
    const MutationResult outcome =
        CheckOk(allocator_.Decline({offer.framework}, {offer.id, std::chrono::hours(1)}));
    CheckResult(outcome.changed, "Decline() removes the offer");
  }
}

}  // namespace allot::benchmarks
