#include "allot/benchmarks/load/server_under_test.h"

#include <ctime>
#include <filesystem>
#include <fstream>
#include <utility>

#include "allot/tests/support/test_server.h"

namespace allot::load {
namespace {

// Repeatedly lists the first page and sends the requests that `make_removals` builds from it, until
// there are none.
template <typename ListResponse, typename RemoveResponse, typename Removals>
void RemoveListedObjects(Connection& connection, const google::protobuf::Message& list,
                         const Removals& make_removals) {
  while (true) {
    auto removals = make_removals(connection.Call<ListResponse>(list));
    if (removals.empty()) return;
    connection.RunPipeline(64, [&](const auto& done) {
      if (removals.empty()) return false;
      connection.StartCheckedCall<RemoveResponse>(removals.back(),
                                                  [&done](const auto& /*reply*/) { done(); });
      removals.pop_back();
      return true;
    });
  }
}

}  // namespace

ServerUnderTest::ServerUnderTest() = default;
ServerUnderTest::~ServerUnderTest() = default;

std::unique_ptr<ServerUnderTest> ServerUnderTest::Launch(std::vector<std::string> flags) {
  std::unique_ptr<ServerUnderTest> target(new ServerUnderTest);
  target->server_ =
      std::make_unique<testing::TestServer>(testing::TestServerOptions{.flags = std::move(flags)});
  target->address_ = target->server_->address();
  return target;
}

std::unique_ptr<ServerUnderTest> ServerUnderTest::Attach(const std::string& address) {
  const v1::Cluster cluster =
      Connection(address).Call<v1::GetClusterResponse>(v1::GetClusterRequest()).cluster();
  if (cluster.agent_count() + cluster.framework_count() > 0) {
    throw std::runtime_error(
        "the server at " + address +
        " already has agents or frameworks; --server requires an empty server");
  }
  std::unique_ptr<ServerUnderTest> target(new ServerUnderTest);
  target->address_ = address;
  return target;
}

void ServerUnderTest::TearDown() {
  if (IsLaunched()) {
    if (server_->Stop() != 0)
      throw std::runtime_error("allotd exited with a nonzero status:\n" + server_->log());
    return;
  }
  Connection connection(address_);
  RemoveListedObjects<v1::ListFrameworksResponse, v1::RemoveFrameworkResponse>(
      connection, v1::ListFrameworksRequest(), [](const auto& page) {
        std::vector<v1::RemoveFrameworkRequest> removals;
        for (const v1::Framework& framework : page.frameworks()) {
          if (framework.id().starts_with(kIdPrefix))
            removals.emplace_back().set_framework_id(framework.id());
        }
        return removals;
      });
  RemoveListedObjects<v1::ListAgentsResponse, v1::RemoveAgentResponse>(
      connection, v1::ListAgentsRequest(), [](const auto& page) {
        std::vector<v1::RemoveAgentRequest> removals;
        for (const v1::Agent& agent : page.agents()) {
          if (agent.id().starts_with(kIdPrefix)) removals.emplace_back().set_agent_id(agent.id());
        }
        return removals;
      });
}

std::string ServerUnderTest::ScrapeMetrics() const { return server_->ScrapeMetrics(); }

double ServerUnderTest::GetResidentMegabytes() const { return ReadMemoryMegabytes("VmRSS:"); }

double ServerUnderTest::GetPeakResidentMegabytes() const { return ReadMemoryMegabytes("VmHWM:"); }

double ServerUnderTest::ReadMemoryMegabytes(const std::string& field) const {
  std::ifstream status(absl::StrCat("/proc/", server_->process().pid(), "/status"));
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(field)) return std::stod(line.substr(field.size())) * 1'024 / 1e6;
  }
  throw std::runtime_error("allotd exited unexpectedly:\n" + server_->log());
}

double ServerUnderTest::GetStoreMegabytes() const {
  double bytes = 0;
  std::error_code ignored_error;  // Only the SQLite store has a data directory.
  for (const auto& file : std::filesystem::directory_iterator(server_->data_dir(), ignored_error)) {
    bytes += static_cast<double>(file.file_size());
  }
  return bytes / 1e6;
}

double ServerUnderTest::GetCpuSeconds() const {
  clockid_t clock{};
  timespec cpu_time{};
  if (clock_getcpuclockid(server_->process().pid(), &clock) != 0 ||
      clock_gettime(clock, &cpu_time) != 0) {
    throw std::runtime_error("allotd exited unexpectedly:\n" + server_->log());
  }
  return static_cast<double>(cpu_time.tv_sec) + static_cast<double>(cpu_time.tv_nsec) / 1e9;
}

Clock::duration ServerUnderTest::KillAndRestart() {
  server_->Kill();
  const Clock::time_point start = Clock::now();
  server_->Start();
  Connection(address_).Call<v1::GetClusterResponse>(v1::GetClusterRequest());
  return Clock::now() - start;
}

}  // namespace allot::load
