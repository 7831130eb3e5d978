#include "allot/tests/durability/workload.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <deque>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "allot/core/base/status_macros.h"
#include "allot/tests/durability/job_workload.h"
#include "allot/tests/durability/rpc_helpers.h"
#include "allot/tests/support/wait.h"

namespace allot::testing {
namespace {

constexpr int kWorkerCount = 4;
// The number of agents, and of ports on the common agents, that each worker retains.
constexpr size_t kRetainedCount = 4;

// Maps an object's id to its resources as text.
using ResourcesById = std::map<std::string, std::string>;

absl::Status CompareResources(const ResourcesById& expected, const ResourcesById& actual) {
  if (expected == actual) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat(
      "acknowledged state:\n", absl::StrJoin(expected, "\n", absl::PairFormatter(" = ")),
      "\nserver state:\n", absl::StrJoin(actual, "\n", absl::PairFormatter(" = "))));
}

}  // namespace

// State shared by all workers. Thread-safe.
class Workload::SharedState {
 public:
  // Marks `key` as in use. Fails if `key` is already in use.
  absl::Status AcquireKey(const std::string& key) {
    const std::lock_guard lock(mutex_);
    if (keys_in_use_.insert(key).second) return absl::OkStatus();
    return absl::DataLossError(key + " was allocated twice");
  }

  void ReleaseKey(const std::string& key) {
    const std::lock_guard lock(mutex_);
    keys_in_use_.erase(key);
  }

  void RecordStatus(const absl::Status& status) {
    const std::lock_guard lock(mutex_);
    first_error_.Update(status);
  }

  absl::Status first_error() {
    const std::lock_guard lock(mutex_);
    return first_error_;
  }

  // The highest revision seen in any reply.
  std::atomic<uint64_t> revision = 0;
  std::atomic<uint64_t> mutation_count = 0;
  std::atomic<uint64_t> accept_count = 0;

 private:
  std::mutex mutex_;
  std::set<std::string> keys_in_use_;
  absl::Status first_error_;
};

class Workload::Worker {
 public:
  Worker(const std::vector<std::string>& addresses, int index, SharedState& shared_state)
      : client_(MakeRetryingClient(addresses)),
        name_(absl::StrCat("w", index)),
        shared_state_(shared_state),
        jobs_(client_, options_, name_ + "-jobs"),
        thread_([this](const std::stop_token& stop) { shared_state_.RecordStatus(Run(stop)); }) {}

  uint64_t verification_count() const { return verification_count_; }

 private:
  struct Task {
    std::string id;
    uint64_t uid = 0;
    std::string port;
  };

  absl::Status Run(const std::stop_token& stop) {
    options_.stop = stop;
    ALLOT_RETURN_IF_ERROR(RegisterAgentAndFramework());
    ALLOT_RETURN_IF_ERROR(jobs_.RegisterAgentAndFramework());
    for (int iteration = 0;; ++iteration) {
      ALLOT_RETURN_IF_ERROR(VerifyState());
      ALLOT_RETURN_IF_ERROR(jobs_.VerifyJobs());
      ++verification_count_;
      ALLOT_RETURN_IF_ERROR(RemoveOldestTasksAndAgents());
      ALLOT_RETURN_IF_ERROR(AddAgent(absl::StrCat(name_, "-", iteration)));
      ALLOT_RETURN_IF_ERROR(AcceptOffers(absl::StrCat("task-", iteration)));
      ALLOT_RETURN_IF_ERROR(jobs_.RunJob());
    }
  }

  // Sends the request. Also fails if the reply's revision is lower than one that any client saw
  // before the call.
  template <typename Response, typename... Parameters>
  absl::StatusOr<Response> SendRequest(
      absl::StatusOr<Response> (client::Client::*call)(Parameters...) const,
      const TextProto& request) {
    const uint64_t min_revision = shared_state_.revision;
    auto response = (client_.*call)(request, options_);
    if (!response.ok()) return response;
    if (response->revision() < min_revision) {
      return absl::DataLossError(
          absl::StrCat("revision ", response->revision(), " after ", min_revision));
    }
    uint64_t latest = min_revision;
    while (latest < response->revision() &&
           !shared_state_.revision.compare_exchange_weak(latest, response->revision())) {
    }
    return response;
  }

  template <typename Call>
  absl::Status SendMutation(Call call, const TextProto& request) {
    ALLOT_RETURN_IF_ERROR(SendRequest(call, request).status());
    ++shared_state_.mutation_count;
    return absl::OkStatus();
  }

  // Registers this worker's framework, and one agent that all workers compete for.
  absl::Status RegisterAgentAndFramework() {
    ALLOT_RETURN_IF_ERROR(SendMutation(
        &client::Client::AddAgent,
        TextProto(
            "agent_id: 'common-$0' resources {text: 'ports:[1-100]'} attributes {key: 'common'}",
            name_)));
    return SendMutation(&client::Client::AddFramework,
                        TextProto("framework_id: '$0' spec {roles: '$0' constraints {groups {"
                                  "  tests {attribute: 'common' op: OP_EXISTS}}}}",
                                  name_));
  }

  absl::Status VerifyState() {
    ALLOT_ASSIGN_OR_RETURN(const auto agents,
                           SendRequest(&client::Client::ListAgents,
                                       TextProto("attributes {key: 'of' value: '$0'}", name_)));
    ALLOT_ASSIGN_OR_RETURN(
        const auto allocations,
        SendRequest(&client::Client::ListAllocations, TextProto("framework_id: '$0'", name_)));
    ResourcesById actual;
    for (const v1::Agent& agent : agents.agents()) actual[agent.id()] = agent.total().text();
    for (const v1::Allocation& allocation : allocations.allocations()) {
      actual[allocation.id()] = allocation.resources().text();
    }
    return CompareResources(expected_resources_, actual);
  }

  // Makes three calls that each write several records. The last two are not idempotent in
  // themselves, so a duplicate would be detected.
  absl::Status AddAgent(const std::string& id) {
    ALLOT_ASSIGN_OR_RETURN(
        const auto added,
        SendRequest(
            &client::Client::AddAgent,
            TextProto(
                "agent_id: '$0' resources {text: 'cpus:9;mem:9'} attributes {key: 'of' value: '$1'}"
                "allocations {framework_id: '$1' id: '$0-a' resources {text: 'cpus:1'}}"
                "allocations {framework_id: '$1' id: '$0-b' resources {text: 'mem:8'}}",
                id, name_)));
    ++shared_state_.mutation_count;
    ALLOT_RETURN_IF_ERROR(shared_state_.AcquireKey(absl::StrCat("uid ", added.uid())));
    ALLOT_RETURN_IF_ERROR(SendMutation(
        &client::Client::ConvertResources,
        TextProto("agent_id: '$0' operations {reserve {text: 'cpus($1 dynamic):2'}}", id, name_)));
    ALLOT_RETURN_IF_ERROR(
        SendMutation(&client::Client::UpdateAllocation,
                     TextProto("framework_id: '$1' allocation_id: '$0-b' give_back {text: 'mem:1'}"
                               "operations {reserve {text: 'mem($1 dynamic):3'}}",
                               id, name_)));
    agents_.push_back(id);
    expected_resources_[id] =
        absl::Substitute("cpus:7;cpus($0 dynamic):2;mem:6;mem($0 dynamic):3", name_);
    expected_resources_[id + "-a"] = "cpus:1";
    expected_resources_[id + "-b"] = absl::Substitute("mem:4;mem($0 dynamic):3", name_);
    return absl::OkStatus();
  }

  absl::Status AcceptOffers(const std::string& task_id) {
    ALLOT_ASSIGN_OR_RETURN(
        const auto feed, SendRequest(&client::Client::Offer,
                                     TextProto("framework_id: '$0' cursor: '$1'", name_, cursor_)));
    cursor_ = feed.cursor();
    int count = 0;
    for (const v1::Event& event : feed.events()) {
      if (!event.has_offered()) continue;
      ALLOT_RETURN_IF_ERROR(AcceptPort(event.offered(), absl::StrCat(task_id, "-", count++)));
    }
    return absl::OkStatus();
  }

  absl::Status AcceptPort(const v1::Offer& offer, const std::string& id) {
    const uint64_t port = offer.resources().entries(0).ranges().ranges(0).begin();
    const std::string resources = absl::Substitute("ports:[$0-$0]", port);
    const auto accepted =
        SendRequest(&client::Client::Accept,
                    TextProto("framework_id: '$0' allocations {allocation_id: '$1' offer_ids: '$2' "
                              "resources {text: '$3'}}",
                              name_, id, offer.id(), resources));
    // The offer has ended. The next VerifyState() checks that the failed call changed nothing.
    if (absl::IsFailedPrecondition(accepted.status())) return absl::OkStatus();
    ALLOT_RETURN_IF_ERROR(accepted.status());
    ++shared_state_.mutation_count;
    ++shared_state_.accept_count;
    const Task& task = tasks_.emplace_back(Task{
        id, accepted->results(0).uid(), absl::StrCat("port ", port, " of ", offer.agent_id())});
    expected_resources_[id] = resources;
    ALLOT_RETURN_IF_ERROR(shared_state_.AcquireKey(absl::StrCat("uid ", task.uid)));
    return shared_state_.AcquireKey(task.port);
  }

  absl::Status RemoveOldestTasksAndAgents() {
    for (; tasks_.size() > kRetainedCount; tasks_.pop_front()) {
      const Task& task = tasks_.front();
      shared_state_.ReleaseKey(task.port);
      expected_resources_.erase(task.id);
      ALLOT_RETURN_IF_ERROR(SendMutation(
          &client::Client::Release,
          TextProto("framework_id: '$0' allocations {allocation_id: '$1' precondition {uid: $2}}",
                    name_, task.id, task.uid)));
    }
    for (; agents_.size() > kRetainedCount; agents_.pop_front()) {
      for (const char* suffix : {"", "-a", "-b"})
        expected_resources_.erase(agents_.front() + suffix);
      ALLOT_RETURN_IF_ERROR(
          SendMutation(&client::Client::RemoveAgent, TextProto("agent_id: '$0'", agents_.front())));
    }
    return absl::OkStatus();
  }

  const client::Client client_;
  const std::string name_;
  SharedState& shared_state_;
  client::CallOptions options_;
  JobWorkload jobs_;
  ResourcesById expected_resources_;
  std::deque<std::string> agents_;
  std::deque<Task> tasks_;
  std::string cursor_;
  std::atomic<uint64_t> verification_count_ = 0;
  std::jthread thread_;
};

std::vector<std::string> Workload::BuildServerFlags(std::vector<std::string> extra_flags) {
  extra_flags.insert(extra_flags.end(), {"--audit", "--topology=rack", "--usage-half-life=1m"});
  return extra_flags;
}

Workload::Workload(const std::vector<std::string>& addresses)
    : shared_state_(std::make_unique<SharedState>()) {
  for (int index = 0; index < kWorkerCount; ++index) {
    workers_.push_back(std::make_unique<Worker>(addresses, index, *shared_state_));
  }
}

Workload::~Workload() = default;

absl::Status Workload::WaitForVerification() {
  const auto wait_for_condition = [&](absl::FunctionRef<bool()> condition) {
    if (!WaitUntil([&] { return condition() || !shared_state_->first_error().ok(); },
                   2 * kTestTimeout)) {
      shared_state_->RecordStatus(
          absl::DeadlineExceededError("timed out waiting for the workers to progress"));
    }
  };
  const uint64_t initial_accept_count = shared_state_->accept_count;
  std::vector<uint64_t> initial_verification_counts(workers_.size());
  std::ranges::transform(workers_, initial_verification_counts.begin(),
                         &Worker::verification_count);
  // The first verification to finish may have started before this call, so wait for two.
  for (size_t i = 0; i < workers_.size(); ++i) {
    wait_for_condition(
        [&] { return workers_[i]->verification_count() >= initial_verification_counts[i] + 2; });
  }
  wait_for_condition([&] { return shared_state_->accept_count > initial_accept_count; });
  return shared_state_->first_error();
}

uint64_t Workload::mutation_count() const { return shared_state_->mutation_count; }

int GetRoundCountFromEnv(const char* name, int default_count) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoi(text) : default_count;
}

}  // namespace allot::testing
