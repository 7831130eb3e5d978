#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "benchmark/benchmark.h"

#include "allot/core/allocator.h"

namespace allot::benchmarks {

// CheckResult() aborts the program if `condition` is false, and CheckOk() if `status` is an error.
void CheckResult(bool condition, absl::string_view description);
void CheckOk(const absl::Status& status);
template <typename T>
T CheckOk(absl::StatusOr<T> result) {
  CheckOk(result.status());
  return *std::move(result);
}

Resources ParseResourcesOrDie(absl::string_view text);
RolePath ParseRoleOrDie(absl::string_view path);
// Returns "PREFIX-NUMBER", such as "agent-7".
std::string MakeNumberedName(absl::string_view prefix, size_t number);

inline constexpr size_t kAgentsPerRack = 40;

// Bytes in use on the heap.
size_t GetHeapBytes();

// An allocator, by default with the server's default options, and helpers that populate it.
class BenchmarkFixture {
 public:
  explicit BenchmarkFixture(Options options = {}) : allocator_(std::move(options)) {}

  Allocator& allocator() { return allocator_; }
  const std::vector<Caller>& callers() const { return callers_; }

  // Adds a framework with an attached reader, so that it receives offers.
  Caller AddFramework(FrameworkSpec spec);
  // Adds `count` frameworks, round-robin over `roles` top-level roles.
  void AddFrameworks(size_t count, size_t roles, FrameworkSpec spec = {});
  // Adds `count` agents with a `rack` attribute, kAgentsPerRack per rack.
  void AddAgents(size_t count, absl::string_view resources);

  // Drops the accumulated events and changed records.
  void DiscardEventsAndChanges();
  // Consumes the pending events and returns the offers among them.
  std::vector<OfferView> TakeOffers();
  // Declines `offers`, each with a filter that outlasts the benchmark.
  void DeclineOffers(const std::vector<OfferView>& offers);

 private:
  Allocator allocator_;
  std::vector<Caller> callers_;
  size_t agent_count_ = 0;
};

// Times `work(subject)` on a new subject from `prepare()` in each iteration. `prepare()`,
// `check(subject, result)` and the subject's destruction are not timed.
void TimeWithSetup(benchmark::State& state, auto prepare, auto work, auto check) {
  while (state.KeepRunning()) {
    state.PauseTiming();
    {
      auto subject = prepare();
      state.ResumeTiming();
      auto result = work(*subject);
      state.PauseTiming();
      check(*subject, result);
    }
    state.ResumeTiming();
  }
}

// Times one cycle on a fixture from `prepare()`, and checks that it grants `offers` offers and
// `units` units.
void TimeCycle(benchmark::State& state, auto prepare, size_t offers, size_t units = 0) {
  TimeWithSetup(
      state, prepare, [](BenchmarkFixture& fixture) { return fixture.allocator().RunCycle(); },
      [&](BenchmarkFixture& /*fixture*/, const CycleReport& report) {
        CheckResult(report.offer_count == offers && report.unit_count == units,
                    "the cycle makes the expected numbers of offers and units");
      });
}

}  // namespace allot::benchmarks
