#include "allot/tests/durability/job_workload.h"

#include <ranges>

#include "absl/strings/str_cat.h"

#include "allot/core/base/status_macros.h"
#include "allot/tests/durability/rpc_helpers.h"

namespace allot::testing {
namespace {

constexpr size_t kRetainedJobCount = 3;
constexpr int kGangSize = 2;

}  // namespace

absl::Status JobWorkload::RegisterAgentAndFramework() {
  ALLOT_RETURN_IF_ERROR(
      client_
          .AddAgent(
              TextProto("agent_id: '$0' resources {text: 'gpus[DEVICES]:2'} boot_id: 'b'"
                        "attributes {key: 'rack' value: '$0'} heartbeat_timeout {seconds: 600}",
                        name_),
              options_)
          .status());
  return client_
      .AddFramework(TextProto("framework_id: '$0' spec {roles: '$0' on_demand: true}", name_),
                    options_)
      .status();
}

absl::Status JobWorkload::RunJob() {
  const std::string marker = absl::StrCat("job ", ++submitted_count_);
  ALLOT_ASSIGN_OR_RETURN(
      const auto response,
      client_.SetDemand(
          TextProto(
              "framework_id: '$0' numbered: true payload: '$1' spec {unit {text: 'gpus:0.75'}"
              "  gang_size: $2 within: 'rack' duration {seconds: 3600} once {} auto_accept: true"
              "  constraints {groups {tests {attribute: 'rack' op: OP_EQUALS value: '$0'}}}}",
              name_, marker, kGangSize),
          options_));
  retained_jobs_.push_back({response.demand().id(), marker});

  v1::ListAllocationsResponse running;
  while (running.allocations().empty()) {
    ALLOT_RETURN_IF_ERROR(
        client_.Heartbeat(TextProto("agent_id: '$0' boot_id: 'b'", name_), options_).status());
    ALLOT_ASSIGN_OR_RETURN(
        running, client_.ListAllocations(TextProto("framework_id: '$0'", name_), options_));
  }
  if (running.allocations_size() != kGangSize)
    return absl::DataLossError("the gang is incomplete: " + running.ShortDebugString());
  for (const v1::Allocation& member : running.allocations()) {
    ALLOT_RETURN_IF_ERROR(
        client_
            .Release(TextProto("framework_id: '$0' allocations {allocation_id: '$1'"
                               "  outcome {exit_code: 3 message: '$2'}}",
                               name_, member.id(), marker),
                     options_)
            .status());
  }

  if (retained_jobs_.size() <= kRetainedJobCount) return absl::OkStatus();
  const std::string oldest = retained_jobs_.front().id;
  retained_jobs_.pop_front();
  return client_
      .RemoveDemand(TextProto("framework_id: '$0' demand_id: '$1'", name_, oldest), options_)
      .status();
}

absl::Status JobWorkload::VerifyJobs() const {
  std::string expected;
  for (const Job& job : retained_jobs_)
    absl::StrAppend(&expected, job.id, ": ", job.marker, ", try 1: ", job.marker, "\n");
  for (const Job& job : std::views::reverse(retained_jobs_)) {
    for (int member = 0; member < kGangSize; ++member)
      absl::StrAppend(&expected, "ended: ", job.id, "\n");
  }

  std::string actual;
  ALLOT_ASSIGN_OR_RETURN(const auto demands,
                         client_.ListDemands(TextProto("framework_id: '$0'", name_), options_));
  for (const v1::Demand& job : demands.demands()) {
    const TextProto job_request("framework_id: '$0' demand_id: '$1'", name_, job.id());
    ALLOT_ASSIGN_OR_RETURN(const auto payload, client_.GetPayload(job_request, options_));
    ALLOT_ASSIGN_OR_RETURN(const auto runs, client_.ListRuns(job_request, options_));
    absl::StrAppend(&actual, job.id(), ": ", payload.payload());
    for (const v1::Run& run : runs.runs())
      absl::StrAppend(&actual, ", try ", run.tries(), ": ", run.outcome().message(), "\n");
  }
  v1::ListHistoryRequest history_request = TextProto("framework_id: '$0'", name_);
  for (size_t remaining = kGangSize * retained_jobs_.size(); remaining > 0;) {
    history_request.set_page_size(remaining);
    ALLOT_ASSIGN_OR_RETURN(const auto page, client_.ListHistory(history_request, options_));
    for (const v1::HistoryEntry& entry : page.entries())
      absl::StrAppend(&actual, "ended: ", entry.demand_id(), "\n");
    history_request.set_page_token(page.next_page_token());
    remaining = page.next_page_token().empty() ? 0 : remaining - page.entries_size();
  }
  if (actual == expected) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat("acknowledged state:\n", expected, "server state:\n", actual));
}

}  // namespace allot::testing
