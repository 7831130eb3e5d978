// Measures the outage after a leader crash, and compares the mutation rates of etcd and SQLite.
// Starts its own etcd and servers on loopback. See docs/high-availability.md.

#include <algorithm>
#include <atomic>
#include <csignal>
#include <exception>
#include <iostream>
#include <random>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"

#include "allot/tests/durability/rpc_helpers.h"
#include "allot/tests/durability/server_group.h"

namespace allot::benchmarks {
namespace {

constexpr int kCallsInFlight = 64;
constexpr absl::Duration kFailoverGoal = absl::Seconds(5);

absl::Status AddNumberedAgent(const client::Client& client, int number) {
  v1::AddAgentRequest request;
  request.set_agent_id(absl::StrCat("node", number));
  request.mutable_resources()->set_text("cpus:24;mem:4096;disk:4096;ports:[31000-32000]");
  return client.AddAgent(request).status();
}

void ExpectAgentCount(const client::Client& client, int count) {
  if (std::cmp_not_equal(client.GetCluster({}).value().cluster().agent_count(), count)) {
    throw std::runtime_error(absl::StrCat("the cluster's agent_count is ",
                                          client.GetCluster({}).value().cluster().agent_count(),
                                          ", but ", count, " agents were added"));
  }
}

// Adds `agents` agents, one per call, and returns the calls per second.
double MeasureMutationRate(const client::Client& client, int agents) {
  ExpectAgentCount(client, 0);
  std::atomic<int> next_number = 0;
  const absl::Time start = absl::Now();
  {
    std::vector<std::jthread> callers(kCallsInFlight);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (int number = next_number++; number < agents; number = next_number++) {
          if (!AddNumberedAgent(client, number).ok()) return;
        }
      });
    }
  }
  const double seconds = absl::ToDoubleSeconds(absl::Now() - start);
  ExpectAgentCount(client, agents);
  return agents / seconds;
}

// Returns the sorted outage durations, each from sending `signal` to the leader until the next
// leader acknowledges a mutation.
std::vector<absl::Duration> MeasureOutages(testing::ServerGroup& group, int rounds, int& agents,
                                           int signal) {
  const client::Client client = testing::MakeRetryingClient(group.GetAddresses());
  std::mt19937 random(1);
  std::vector<absl::Duration> outages;
  for (int round = 0; round < rounds; ++round) {
    testing::TestServer& leader = group.server(group.WaitForLeader());
    ExpectAgentCount(client, agents);
    const auto get_term = [&] { return client.GetCluster({}).value().server().term(); };
    const uint64_t old_term = get_term();
    absl::SleepFor(absl::Milliseconds(random() % 1000));  // Random phase of lease renewal.
    const absl::Time start = absl::Now();
    leader.process().SendSignal(signal);
    while (get_term() == old_term) absl::SleepFor(absl::Milliseconds(1));
    AddNumberedAgent(client, agents++).IgnoreError();
    outages.push_back(absl::Now() - start);
    ExpectAgentCount(client, agents);
    leader.WaitForExit();
    leader.Start();
  }
  std::ranges::sort(outages);
  return outages;
}

void PrintOutages(absl::string_view label, const std::vector<absl::Duration>& sorted) {
  std::cout << absl::StrFormat("%-42s median %.2f s, worst %.2f s of %d\n", label,
                               absl::ToDoubleSeconds(sorted[sorted.size() / 2]),
                               absl::ToDoubleSeconds(sorted.back()), sorted.size());
}

void PrintRate(absl::string_view label, double rate) {
  std::cout << absl::StrFormat("%-42s %.0f a second\n", label, rate) << std::flush;
}

bool MeasureFailover(int agents, int rounds) {
  std::cout << agents << " agents, " << kCallsInFlight << " calls in flight\n";
  {
    const testing::TestServer single;
    PrintRate("Mutations, SQLite",
              MeasureMutationRate(testing::MakeRetryingClient({single.address()}), agents));
  }
  testing::ServerGroup group({.use_proxies = false});
  group.WaitForLeader();
  PrintRate("Mutations, etcd (3 members, 3 servers)",
            MeasureMutationRate(testing::MakeRetryingClient(group.GetAddresses()), agents));

  const auto crashes = MeasureOutages(group, rounds, agents, SIGKILL);
  PrintOutages("Service back after SIGKILL", crashes);
  PrintOutages("Service back after SIGTERM", MeasureOutages(group, rounds, agents, SIGTERM));
  const bool goal_met = crashes.back() <= kFailoverGoal;
  std::cout << "Goal: back within " << kFailoverGoal
            << " of a crash: " << (goal_met ? "met" : "MISSED") << "\n";
  return goal_met;
}

}  // namespace
}  // namespace allot::benchmarks

int main(int argc, char** argv) {
  CLI::App app(
      "Measures the failover time with etcd, and compares the mutation rates of etcd and SQLite.");
  int agents = 50'000;
  int rounds = 5;
  app.add_option("--agents", agents, "Number of agents in the cluster")
      ->check(CLI::Range(1, 190'000))
      ->capture_default_str();
  app.add_option("--rounds", rounds, "Number of times to terminate the leader with each signal")
      ->check(CLI::Range(1, 1000))
      ->capture_default_str();
  CLI11_PARSE(app, argc, argv);
  try {
    return allot::benchmarks::MeasureFailover(agents, rounds) ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << "allot_failover: " << error.what() << "\n";
    return 1;
  }
}
