#include <algorithm>
#include <regex>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nlohmann/json.hpp"

#include "allot/tests/support/network.h"
#include "allot/tests/support/programs.h"
#include "allot/tests/support/test_server.h"

namespace allot::testing {
namespace {

void ExpectSuccess(const std::vector<std::string>& command) {
  const ProcessResult result = RunProcess(command);
  EXPECT_EQ(result.exit_code, 0) << result;
}

// Returns the first capture group of each match of `pattern` in `text`.
std::vector<std::string> FindCaptures(const std::string& text, const char* pattern) {
  const std::regex expression(pattern);
  return {std::sregex_token_iterator(text.begin(), text.end(), expression, 1), {}};
}

// Returns the dashboard's queries, with variables substituted as Grafana does and `label_values(X,
// L)` translated to PromQL.
std::vector<std::string> ReadDashboardQueries() {
  const auto dashboard =
      nlohmann::json::parse(ReadFile(GetSourcePath("docker/grafana/dashboard.json")));
  std::vector<std::string> queries;
  for (const auto& panel : dashboard.at("panels")) {
    if (panel.at("type") == "row") continue;
    for (const auto& target : panel.at("targets")) queries.push_back(target.at("expr"));
  }
  const std::regex label_values(R"(label_values\((.*), (\w+)\))");
  for (const auto& variable : dashboard.at("templating").at("list")) {
    if (variable.at("type") != "query") continue;
    queries.push_back(std::regex_replace(variable.at("query").get<std::string>(), label_values,
                                         "count by ($2) ($1)"));
  }
  for (std::string& query : queries) {
    absl::StrReplaceAll({{"$job", "allot"}, {"$resource", "cpus"}, {"$__rate_interval", "5m"}},
                        &query);
  }
  return queries;
}

class Prometheus {
 public:
  explicit Prometheus(const std::string& target)
      : process_(
            {GetToolPath("prometheus"), "--web.listen-address=" + address_,
             "--storage.tsdb.path=" + directory_.GetPath("data"),
             "--config.file=" + directory_.CreateFile("prometheus.yaml", BuildConfig(target))}) {}

  // Returns whether `query` yields at least one sample that is not NaN.
  bool HasResult(const std::string& query) const {
    const auto body =
        FetchUrl(absl::StrCat("http://", address_, "/api/v1/query?query=", EscapeUrl(query)));
    if (!body.ok()) return false;
    const auto samples = nlohmann::json::parse(*body).at("data").at("result");
    return std::any_of(samples.begin(), samples.end(),
                       [](const auto& sample) { return sample.at("value").at(1) != "NaN"; });
  }

  std::string log() const { return process_.err(); }

 private:
  static std::string BuildConfig(const std::string& target) {
    return absl::StrCat("global: {scrape_interval: 1s, evaluation_interval: 1s}\n",
                        "rule_files: ['", GetSourcePath("docker/prometheus/rules.yaml"), "']\n",
                        "scrape_configs: [{job_name: allot, static_configs: [{targets: ['", target,
                        "']}]}]\n");
  }

  TempDir directory_;
  std::string address_ = MakeLoopbackAddress(FindFreePort());
  Process process_;
};

TEST(MonitoringTest, ConfigIsValidAndAlertTestsPass) {
  const std::string directory = GetSourcePath("docker/prometheus/");
  ExpectSuccess({GetToolPath("promtool"), "check", "config", directory + "prometheus.yaml"});
  ExpectSuccess({GetToolPath("promtool"), "test", "rules", directory + "rules_test.yaml"});
}

TEST(MonitoringTest, EachAlertIsTestedAndDocumented) {
  const auto alerts =
      FindCaptures(ReadFile(GetSourcePath("docker/prometheus/rules.yaml")), "alert: (\\w+)");
  ASSERT_FALSE(alerts.empty());
  for (const char* path : {"docker/prometheus/rules_test.yaml", "docs/monitoring.md"}) {
    EXPECT_THAT(FindCaptures(ReadFile(GetSourcePath(path)), "(Allot\\w+)"),
                ::testing::IsSupersetOf(alerts))
        << path;
  }
}

TEST(MonitoringTest, StatPanelsUseInstantQueries) {
  const auto dashboard =
      nlohmann::json::parse(ReadFile(GetSourcePath("docker/grafana/dashboard.json")));
  for (const auto& panel : dashboard.at("panels")) {
    if (panel.at("type") != "stat") continue;
    EXPECT_TRUE(panel.at("targets").at(0).value("instant", false)) << panel.at("title");
  }
}

TEST(MonitoringTest, EveryDashboardAndAlertQueryReturnsData) {
  TestServer server;
  const Prometheus prometheus(server.metrics_address());
  const auto run_allot = [&](std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {GetProgramPath("allot"), "--server", server.address()});
    ExpectSuccess(arguments);
  };
  run_allot({"apply", "-f", GetSourcePath("client/examples/cluster.yaml")});
  run_allot({"role", "set", "uncounted", "--limit", "ports:1"});
  // rate() needs a sample from before the load starts.
  ASSERT_TRUE(WaitUntil([&] { return prometheus.HasResult("allot_agents"); })) << prometheus.log();
  run_allot({"framework", "add", "trainer", "--role", "eng/ml", "--on-demand"});
  run_allot(
      {"demand", "set", "trainer", "jobs", "--unit", "gpus:1", "--count", "100", "--auto-accept"});
  const Process launcher({GetProgramPath("allot_executor_launcher"), "--server", server.address(),
                          "--framework", "spark", "--role", "eng/batch", "--executor-lifetime",
                          "500ms"});

  std::vector<std::string> queries = ReadDashboardQueries();
  // The alerts' unit tests use synthetic series, so they would not detect a wrong metric name.
  std::ranges::move(
      FindCaptures(ReadFile(GetSourcePath("docker/prometheus/rules.yaml")), "(allot_\\w+)"),
      std::back_inserter(queries));
  queries.emplace_back(R"(allot_role_resources{state="waiting"})");
  EXPECT_TRUE(WaitUntil([&] {
    std::erase_if(queries, [&](const std::string& query) { return prometheus.HasResult(query); });
    return queries.empty();
  })) << ::testing::PrintToString(queries);
  const std::string no_leader = "ALERTS{alertname='AllotNoLeader'}";
  EXPECT_TRUE(WaitUntil([&] { return !prometheus.HasResult(no_leader); }));

  server.Kill();
  EXPECT_TRUE(WaitUntil([&] { return prometheus.HasResult(no_leader); }));
}

}  // namespace
}  // namespace allot::testing
