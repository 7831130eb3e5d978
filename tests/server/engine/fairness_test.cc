#include <chrono>
#include <map>
#include <memory>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "allot/server/engine/admission_controller.h"
#include "allot/server/engine/errors.h"
#include "allot/server/engine/fair_queue.h"
#include "allot/tests/support/status_matchers.h"

namespace allot::server {
namespace {

constexpr ClientId kNoisy{1};
constexpr ClientId kQuiet{2};

class FixedCostTask final : public WriterTask {
 public:
  FixedCostTask(ClientId client, int microseconds)
      : WriterTask(client), cost(std::chrono::microseconds(microseconds)) {}
  void Run(WriterState& /*state*/) override {}
  void Finish(const absl::StatusOr<Revision>& /*commit_result*/) override {}

  const Duration cost;
};

void PushTasks(FairQueue& queue, ClientId client, int count, int microseconds) {
  for (int i = 0; i < count; ++i)
    queue.PushTask(std::make_unique<FixedCostTask>(client, microseconds));
}

std::map<ClientId, int> RunTasks(FairQueue& queue, int count) {
  std::map<ClientId, int> run_counts;
  for (int i = 0; i < count; ++i) {
    queue.RunNextTask([&](std::unique_ptr<WriterTask> task) {
      ++run_counts[task->client()];
      return static_cast<FixedCostTask&>(*task).cost;
    });
  }
  return run_counts;
}

TEST(FairQueueTest, RunsNewClientAheadOfLongQueue) {
  FairQueue queue;
  PushTasks(queue, kNoisy, 1'000, 10);
  RunTasks(queue, 500);
  PushTasks(queue, kQuiet, 1, 10);
  EXPECT_EQ(RunTasks(queue, 2)[kQuiet], 1);
}

TEST(FairQueueTest, SharesByExecutionTimeNotTaskCount) {
  FairQueue queue;
  PushTasks(queue, kNoisy, 100, 1'000);
  PushTasks(queue, kQuiet, 1'000, 10);
  EXPECT_EQ(RunTasks(queue, 505)[kNoisy], 5);
}

TEST(FairQueueTest, RetainsCostOfClientSendingOneSlowTaskAtATime) {
  FairQueue queue;
  PushTasks(queue, kQuiet, 1'000, 10);
  PushTasks(queue, kNoisy, 1, 1'000);
  ASSERT_EQ(RunTasks(queue, 3)[kNoisy], 1);
  PushTasks(queue, kNoisy, 1, 1'000);
  EXPECT_EQ(RunTasks(queue, 90)[kNoisy], 0);
}

TEST(FairQueueTest, NewConnectionsDoNotStarveExistingClient) {
  FairQueue queue;
  PushTasks(queue, kQuiet, 100, 10);
  // A caller that opens a new connection for each call is scheduled as one client and gets half of
  // the execution time.
  int quiet_run_count = 0;
  uint64_t connection = 10;
  PushTasks(queue, ClientId{connection}, 1, 10);
  for (int task = 0; task < 100; ++task) {
    if (RunTasks(queue, 1).contains(kQuiet)) {
      ++quiet_run_count;
    } else {
      PushTasks(queue, ClientId{++connection}, 1, 10);
    }
  }
  EXPECT_NEAR(quiet_run_count, 50, 2);
}

std::vector<AdmissionController::AdmissionToken> AdmitUntilRejected(AdmissionController& admission,
                                                                    ClientId client) {
  std::vector<AdmissionController::AdmissionToken> tokens;
  while (true) {
    auto token = admission.AdmitCall(client, {.call_count = 1});
    if (!token.ok()) {
      EXPECT_EQ(GetServerErrorReason(token.status()), "OVERLOADED");
      return tokens;
    }
    tokens.push_back(*std::move(token));
  }
}

TEST(AdmissionTest, ReservesLastQuarterForLowUsageClients) {
  AdmissionController admission({.per_client = {.call_count = 64}, .total = {.call_count = 100}});
  auto first = AdmitUntilRejected(admission, kNoisy);
  EXPECT_EQ(first.size(), 64);
  const auto second = AdmitUntilRejected(admission, ClientId{3});
  EXPECT_EQ(second.size(), 11);
  EXPECT_EQ(AdmitUntilRejected(admission, kQuiet).size(), 2);
  first.clear();
  EXPECT_EQ(admission.GetTotalCounts().call_count, 11);
}

TEST(AdmissionTest, RejectsClientWhileItsUnsentRepliesExceedByteLimit) {
  AdmissionController admission;
  {
    ASSERT_OK_AND_ASSIGN(AdmissionController::AdmissionToken stalled,
                         admission.AdmitCall(kNoisy, {.stream_count = 1}));
    ASSERT_OK_AND_ASSIGN(const AdmissionController::AdmissionToken queued,
                         admission.AdmitCall(kNoisy, {.call_count = 1}));
    stalled.SetBytes(AdmissionLimits().per_client.bytes + 1);
    EXPECT_FALSE(queued.CheckByteLimit().ok());
    EXPECT_FALSE(admission.AdmitCall(kNoisy, {.call_count = 1}).ok());
    EXPECT_OK(admission.AdmitCall(kQuiet, {.call_count = 1}));
    stalled.SetBytes(0);
    EXPECT_OK(queued.CheckByteLimit());
  }
  EXPECT_EQ(admission.GetTotalCounts().bytes + admission.GetTotalCounts().call_count +
                admission.GetTotalCounts().stream_count,
            0);
}

}  // namespace
}  // namespace allot::server
