#include "allot/client/scheduler.h"

#include <csignal>
#include <future>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gmock/gmock.h"

#include "allot/client/cpp/scheduler/allocation_tracker.h"
#include "allot/client/cpp/scheduler/demand_tracker.h"
#include "allot/tests/client/client_harness.h"
#include "allot/tests/client/scripted_server.h"

namespace allot::testing {
namespace {

// Records the scheduler callbacks that are invoked. Thread-safe.
class CallbackRecorder {
 public:
  client::SchedulerCalls MakeCallbacks() {
    const auto make_callback = [this](const char* callback_name) {
      return [=, this](const v1::Allocation& allocation) { RecordCall(callback_name, allocation); };
    };
    return {.granted = make_callback("granted"),
            .reclaimed = make_callback("reclaimed"),
            .withdrawn = make_callback("withdrawn"),
            .lost = [this](const v1::Allocation& allocation, client::Loss loss) {
              RecordCall(std::array{"ended", "cut-off", "shut-out"}.at(static_cast<size_t>(loss)),
                         allocation);
            }};
  }

  std::string FormatCalls() const {
    const std::lock_guard lock(mutex_);
    return absl::StrJoin(calls_, " ");
  }
  // Waits until FormatCalls() equals `expected_calls`. Returns the allocation of the last callback.
  v1::Allocation WaitForCalls(const std::string& expected_calls) const {
    if (!WaitUntil([&] { return FormatCalls() == expected_calls; }))
      throw std::runtime_error("unexpected callbacks: " + FormatCalls());
    const std::lock_guard lock(mutex_);
    return last_allocation_;
  }

 private:
  void RecordCall(const char* callback_name, const v1::Allocation& allocation) {
    const std::lock_guard lock(mutex_);
    calls_.emplace_back(callback_name);
    last_allocation_ = allocation;
  }

  mutable std::mutex mutex_;
  std::vector<std::string> calls_;
  v1::Allocation last_allocation_;
};

// Runs a scheduler for framework "f", with one run-once demand, on a background thread.
class RunningScheduler {
 public:
  RunningScheduler(const client::Client& client, const std::string& spec)
      : scheduler(ValueOrThrow(client::Scheduler::Start(
            client, "f", ProtoLiteral("roles: 'ci' on_demand: true " + spec)))),
        run_status(std::async(std::launch::async,
                              [this] { return scheduler->Run(recorder.MakeCallbacks()); })) {
    ValueOrThrow(scheduler->SetDemand("d", ProtoLiteral("unit {text: 'cpus:1'} once {}")));
  }
  ~RunningScheduler() { scheduler->Stop(); }

  CallbackRecorder recorder;
  std::unique_ptr<client::Scheduler> scheduler;
  std::future<absl::Status> run_status;
};

std::string ReplayEvents(const std::vector<std::string>& events, uint64_t released_uid = 0) {
  CallbackRecorder recorder;
  client::AllocationTracker tracker;
  for (const std::string& event : events) {
    tracker.ApplyEvent(ProtoLiteral(event), recorder.MakeCallbacks());
    tracker.MarkReleased(released_uid);
  }
  return recorder.FormatCalls();
}

TEST(AllocationTrackerTest, DeduplicatesSnapshotAndEvents) {
  const std::string begin = "snapshot_begin {}";
  const std::string end = "snapshot_end {}";
  const std::string allocated = "allocated {uid: 1}";
  const std::string notice = "notice {reason: REASON_DRAIN}";
  EXPECT_EQ(ReplayEvents({begin, allocated, end, allocated, begin, allocated, end}), "granted");
  EXPECT_EQ(ReplayEvents({allocated, begin, end, "lost {uid: 1}"}), "granted ended");
  EXPECT_EQ(ReplayEvents({"allocated {uid: 1 " + notice + "}", "reclaim {uid: 1 " + notice + "}",
                          begin, allocated, end}),
            "granted reclaimed withdrawn");
  EXPECT_EQ(ReplayEvents({begin, end, "allocation_changed {uid: 1}"}), "granted");
  EXPECT_EQ(
      ReplayEvents({allocated, allocated, "reclaim {uid: 1 " + notice + "}", "lost {uid: 1}"}, 1),
      "granted");
}

TEST(AllocationTrackerTest, ReportsEndReasonFromEventOrSnapshot) {
  client::AllocationTracker tracker;
  std::vector<v1::Lost::Reason> reasons;
  for (const char* event :
       {"allocated {uid: 1}", "allocated {uid: 2}", "lost {uid: 1 reason: REASON_AGENT_LOST}",
        "snapshot_begin {}", "snapshot_end {}"}) {
    tracker.ApplyEvent(ProtoLiteral(event),
                       {.ended = [&](const v1::Allocation& /*allocation*/,
                                     v1::Lost::Reason reason) { reasons.push_back(reason); }});
  }
  EXPECT_THAT(reasons,
              ::testing::ElementsAre(v1::Lost::REASON_AGENT_LOST, v1::Lost::REASON_UNSPECIFIED));
}

TEST(DemandTrackerTest, ReportsRemovalOnceFromEventOrSnapshot) {
  client::DemandTracker tracker;
  std::string removed;
  for (const char* event :
       {"demand_changed {id: 'a'}", "demand_changed {id: 'b'}", "demand_changed {id: 'c'}",
        "demand_removed {demand_id: 'a'}", "snapshot_begin {}", "demand_changed {id: 'b'}",
        "snapshot_end {}", "demand_removed {demand_id: 'c'}"}) {
    tracker.ApplyEvent(ProtoLiteral(event),
                       {.demand_removed = [&](const std::string& id) { removed += id; }});
  }
  EXPECT_EQ(removed, "ac");
}

TEST(SchedulerTest, CloseReportsUnsentReleases) {
  ClientHarness harness;
  harness.AddAgent("n", "cpus:1");
  RunningScheduler running(
      ValueOrThrow(client::Client::Create(
          {.addresses = {harness.server().address()}, .timeout = absl::Seconds(2)})),
      "");
  const v1::Allocation allocation = running.recorder.WaitForCalls("granted");
  harness.server().Kill();
  running.scheduler->Finish(allocation);
  EXPECT_THAT(running.scheduler->Close().ToString(),
              ::testing::HasSubstr("cannot release 1 allocation"));
}

TEST(SchedulerTest, DeliversOutcomeAfterOutage) {
  ClientHarness harness;
  harness.AddAgent("n", "cpus:1");
  RunningScheduler running(harness.client(), "");
  const v1::Allocation allocation = running.recorder.WaitForCalls("granted");
  harness.server().Kill();
  running.scheduler->Finish(allocation, 3, "a\n" + std::string(250, 'x') + "éé");
  running.scheduler->Release(allocation);
  harness.server().Start();
  ASSERT_TRUE(WaitUntil([&] { return harness.ListAllocations().empty(); }));
  const v1::Run run =
      ValueOrThrow(harness.client().ListRuns(ProtoLiteral("framework_id: 'f' demand_id: 'd'")))
          .runs(0);
  EXPECT_EQ(run.outcome().exit_code(), 3);
  EXPECT_EQ(run.outcome().message(), "a\\x0a" + std::string(250, 'x'));
  EXPECT_EQ(running.recorder.FormatCalls(), "granted");
}

TEST(SchedulerTest, NewInstanceTakesOverAndFencesOldInstance) {
  ClientHarness harness;
  harness.AddAgent("n", "cpus:1");
  RunningScheduler first(harness.client(), "");
  const uint64_t uid = first.recorder.WaitForCalls("granted").uid();
  const RunningScheduler second(harness.client(), "max_offers: 1");
  EXPECT_EQ(second.recorder.WaitForCalls("granted").uid(), uid);
  EXPECT_EQ(client::ReasonOf(first.run_status.get()), "STALE_EPOCH");
  EXPECT_EQ(first.recorder.FormatCalls(), "granted shut-out");
}

TEST(SchedulerTest, RunReturnsErrorThatEndsEventStream) {
  // The calls are GetFramework, AddFramework and Subscribe.
  const ScriptedServer server({{.code = absl::StatusCode::kNotFound},
                               {.replies = {""}},
                               {.code = absl::StatusCode::kInvalidArgument}});
  const auto scheduler = ValueOrThrow(client::Scheduler::Start(
      ValueOrThrow(client::Client::Create({.addresses = {server.address()}})), "f", {}));
  const absl::Status status = scheduler->Run({.tick = [&](const absl::Status& /*connection*/) {
    if (server.GetRequests().size() > 3) scheduler->Stop();  // A fourth call is the resubscription.
  }});
  EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
}

TEST(SchedulerTest, ReportsDisconnectionAndReleasesStoppedWork) {
  ClientHarness harness;
  harness.AddAgent("n", "cpus:1");
  const RunningScheduler running(harness.client(),
                                 "release_after {seconds: 3} only_calls_count: true");
  running.recorder.WaitForCalls("granted");
  harness.server().process().SendSignal(SIGSTOP);
  running.recorder.WaitForCalls("granted cut-off");
  harness.server().Start();
  EXPECT_EQ(running.recorder.WaitForCalls("granted cut-off granted").run().try_number(), 2);
}

}  // namespace
}  // namespace allot::testing
