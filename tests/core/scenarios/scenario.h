#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "allot/core/allocator.h"
#include "allot/core/errors.h"
#include "allot/tests/core/harness/audited_allocator.h"
#include "allot/tests/core/harness/literals.h"
#include "allot/tests/core/harness/test_options.h"

namespace allot::testing {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;
using std::chrono_literals::operator""min;
using std::chrono_literals::operator""h;

inline Caller MakeCaller(const std::string& framework, uint64_t epoch = 0) {
  return {FrameworkId(framework), epoch};
}

// Returns an already running allocation to report when an agent is added.
inline AdoptedAllocation MakeRunningAllocation(const std::string& framework, const std::string& id,
                                               const std::string& resources) {
  return {.framework = FrameworkId(framework),
          .id = AllocationId(id),
          .resources = MakeResources(resources)};
}

// Base fixture for scenario tests. Audits the allocator's invariants after each call. The setup
// helpers throw if the allocator rejects a call.
class ScenarioTest : public ::testing::Test {
 protected:
  // Changes take effect only before the first use of the allocator.
  Options& options() { return options_; }
  AuditedAllocator& audited();
  Allocator& allocator() { return audited().allocator(); }

  // Audits the allocator after a call and returns "changed", "unchanged" or the error reason. In
  // the last two cases, also checks that the state is unchanged.
  std::string AuditResult(const absl::StatusOr<MutationResult>& result);
  std::string AuditResult(const absl::StatusOr<std::vector<MutationResult>>& result);
  std::string AuditResult(const absl::StatusOr<SetRolesResult>& result);

  void AddAgent(const std::string& id, const std::string& resources,
                std::vector<AdoptedAllocation> running = {});
  void AddAgentWithAttributes(const std::string& id, const std::string& resources,
                              Labels attributes);
  // Adds a framework and attaches an event reader to it.
  void AddFramework(const std::string& id, const std::string& role, FrameworkSpec spec = {});
  void SetRole(const std::string& role, RoleUpdate update);
  // Sets the demand "d" of the on-demand `framework`, and adds the framework if it does not exist.
  void SetDemand(const std::string& framework, const std::string& role, const std::string& unit,
                 uint32_t count, DemandSpec spec = {.auto_accept = true});

  // Runs a cycle. Returns its grants, sorted, as "FRAMEWORK@AGENT RESOURCES | ...".
  std::string RunCycle();
  // Runs cycles until there is no work, because a hold planned in one cycle may be granted in the
  // next.
  void RunUntilIdle();
  void AdvanceTime(Duration duration) { audited().AdvanceTime(duration); }

  // Returns the oldest offer to `framework`. Throws if there is none.
  OfferView GetOldestOffer(const std::string& framework);
  // Accepts `resources` from the oldest offer as allocation `id`, or the whole offer if `resources`
  // is empty.
  void AcceptOffer(const std::string& framework, const std::string& id,
                   const std::string& resources = "");
  void DeclineOffer(const std::string& framework, std::optional<Duration> refuse_for = Duration());
  void ReleaseAllocation(const std::string& framework, const std::string& id);
  void ReleaseOldestAllocation(const std::string& framework);
  void ReleaseNoticedAllocations();
  std::string ApplyOperation(const std::string& framework, const std::string& id,
                             Operation::Type type, const std::string& resources);

  AgentView GetAgent(const std::string& id) { return RequireOk(allocator().GetAgent(AgentId(id))); }
  FrameworkView GetFramework(const std::string& id);
  DemandView GetDemand(const std::string& framework);
  RoleView GetRole(const std::string& role);
  size_t CountAllocations(const std::string& framework) {
    return GetFramework(framework).allocation_count;
  }
  // Returns "FRAMEWORK/ALLOCATION" for each allocation that has a notice.
  std::vector<std::string> ListNoticedAllocations();
  // Returns the framework ids in ranking order, separated by spaces.
  std::string FormatRanking();
  // Returns the first finding of Explain for `framework`.
  Finding ExplainFramework(const std::string& framework);

  // Consumes all events since the last TakeEvents() or RunCycle(), and returns those of type `T`.
  template <typename T>
  std::vector<T> TakeEvents() {
    std::vector<T> events;
    for (const Event& event : audited().TakeEvents()) {
      if (const T* payload = std::get_if<T>(&event.payload)) events.push_back(*payload);
    }
    return events;
  }

 private:
  std::string AuditStatus(const absl::Status& status, bool changed);

  Options options_ = MakeTestOptions();
  std::optional<AuditedAllocator> audited_;
};

}  // namespace allot::testing
