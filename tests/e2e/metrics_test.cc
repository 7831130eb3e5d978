#include <future>
#include <regex>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "google/protobuf/util/json_util.h"

#include "allot/tests/e2e/server_fixture.h"
#include "allot/tests/support/programs.h"

namespace allot::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class MetricsTest : public ServerFixture {
 protected:
  // Starts a cluster in which every metric family has a series.
  void StartBusyCluster() {
    StartServer({"--usage-half-life=1h", "--framework-metrics"});
    AddAgent("n1", "cpus:4");
    ValueOrThrow(client().SetRoles(TextProto(
        "roles {name: 'eng' weight: 2 guarantee {text: 'cpus:6;gpus:1'} limit {text: 'mem:0'}}")));
    AddFramework(R"(a "quoted\\ name)");
    AddFramework("f");
    AcceptNextOffer("f", "t");
  }

  std::vector<std::string> ListSeries() {
    std::vector<std::string> names;
    const std::string scrape = server().ScrapeMetrics();
    for (const absl::string_view line : absl::StrSplit(scrape, '\n')) {
      if (absl::StartsWith(line, "allot_")) names.emplace_back(line.substr(0, line.rfind(' ')));
    }
    std::ranges::sort(names);
    return names;
  }
};

TEST_F(MetricsTest, ReportsRevocableAmountsSeparately) {
  StartServer();
  AddAgent("n1", "cpus:24;cpus{REV}:1");
  AddFramework("f", "roles: 'eng' revocable: true");
  const auto expect_separate_amounts = [&](const v1::Amounts& amounts, const std::string& state) {
    std::string json;
    ASSERT_TRUE(google::protobuf::util::MessageToJsonString(amounts, &json).ok());
    EXPECT_EQ(json, R"({"regular":{"cpus":24},"revocable":{"cpus":1}})") << state;
    const std::string labels = R"(resource="cpus",state=")" + state + R"(",revocable=)";
    EXPECT_EQ(server().GetMetric("allot_resources{" + labels + R"("false"})"), 24) << state;
    EXPECT_EQ(server().GetMetric("allot_resources{" + labels + R"("true"})"), 1) << state;
    if (state != "offered" && state != "allocated") return;
    EXPECT_EQ(server().GetMetric(R"(allot_role_resources{role="eng",)" + labels + R"("false"})"),
              24);
    EXPECT_EQ(server().GetMetric(R"(allot_role_resources{role="eng",)" + labels + R"("true"})"), 1);
  };
  expect_separate_amounts(GetCluster().total(), "total");
  expect_separate_amounts(GetCluster().free(), "free");
  const v1::Offer offer = WaitForOffer("f");
  expect_separate_amounts(GetCluster().offered(), "offered");
  ValueOrThrow(client().Accept(
      TextProto("framework_id: 'f' allocations {allocation_id: 't' offer_ids: '$0'}", offer.id())));
  expect_separate_amounts(GetCluster().allocated(), "allocated");
}

TEST_F(MetricsTest, ReportsSharesQuotaAndCalls) {
  StartBusyCluster();
  EXPECT_FALSE(client().GetAgent(TextProto("agent_id: 'none'")).ok());
  const auto format_eng_series = [](const char* resource, const char* state) {
    return absl::Substitute(
        R"(allot_role_resources{role="eng",resource="$0",state="$1",revocable="false"})", resource,
        state);
  };
  for (const auto& [series, value] : std::vector<std::pair<std::string, double>>{
           {"allot_leader", 1},
           {"allot_agents", 1},
           {"allot_allocations", 1},
           {R"(allot_role_weight{role="eng"})", 2},
           {R"(allot_role_dominant_share{role="eng"})", 1},
           {R"(allot_guarantee_shortfall{resource="cpus"})", 2},
           {format_eng_series("cpus", "guarantee"), 6},
           {format_eng_series("cpus", "consumed"), 4},
           {format_eng_series("cpus", "shortfall"), 2},
           {format_eng_series("gpus", "consumed"), 0},
           {format_eng_series("mem", "limit"), 0},
           {R"(allot_offers_ended_total{outcome="accepted"})", 1},
           {R"(allot_framework_allocations{framework="f"})", 1},
           {R"(allot_rpcs_total{code="NOT_FOUND",method="GetAgent"})", 1},
           {R"(allot_rpc_duration_seconds_count{method="AddFramework"})", 2},
           {"allot_commit_duration_seconds_count", 5}}) {
    EXPECT_EQ(server().GetMetric(series), value) << series;
  }
  EXPECT_GT(server().GetMetric("allot_cycle_duration_seconds_count"), 0);
  EXPECT_GT(server().GetMetric("allot_sort_duration_seconds_count"), 0);
}

TEST_F(MetricsTest, PassesPromtool) {
  StartBusyCluster();
  const ProcessResult check = RunProcess({GetToolPath("promtool"), "check", "metrics"},
                                         {.input = server().ScrapeMetrics()});
  EXPECT_EQ(check.exit_code, 0) << check;
}

TEST_F(MetricsTest, ReportsWaitingResourcesByCause) {
  StartServer();
  AddFramework("batch", "roles: 'eng' on_demand: true");
  ValueOrThrow(client().SetDemand(
      TextProto("framework_id: 'batch' demand_id: 'd' spec {unit {text: 'fpgas:2'} "
                "count: 3 auto_accept: true}")));
  EXPECT_EQ(ValueOrThrow(client().ListDemands({})).demands(0).state(), v1::DEMAND_STATE_INFEASIBLE);
  EXPECT_EQ(GetCluster().waiting_for().infeasible().amounts().at("fpgas"), 6);
  EXPECT_LT(server().GetMetric("allot_longest_wait_seconds"), absl::ToDoubleSeconds(kTestTimeout));
  const std::string labels = R"(resource="fpgas",cause="infeasible"})";
  EXPECT_EQ(server().GetMetric("allot_waiting_resources{" + labels), 6);
  EXPECT_EQ(server().GetMetric(R"(allot_role_waiting_resources{role="eng",)" + labels), 6);
}

TEST_F(MetricsTest, ExportsExactlyTheDocumentedFamilies) {
  StartBusyCluster();
  AddAgent("n2", "gpus:{0}");
  AddFramework("batch", "roles: 'eng' on_demand: true");
  ValueOrThrow(client().SetDemand(
      TextProto("framework_id: 'batch' demand_id: 'd' spec {unit {text: 'fpgas:2'} "
                "count: 3 auto_accept: true}")));
  const auto find_matches = [](const std::string& text, const std::regex& pattern) {
    std::set<std::string> names;
    for (std::sregex_iterator match(text.begin(), text.end(), pattern), end; match != end;
         ++match) {
      names.insert((*match)[1]);
    }
    return names;
  };
  EXPECT_EQ(
      find_matches(server().ScrapeMetrics(), std::regex("# TYPE (allot_\\w+)")),
      find_matches(ReadFile(GetSourcePath("docs/metrics.md")), std::regex("\n\\| `(allot_\\w+)`")));
}

TEST_F(MetricsTest, RemovesSeriesOfDeletedFrameworksAndRoles) {
  constexpr int kFrameworks = 10'000;
  constexpr int kThreads = 8;
  StartServer({"--in-memory"});
  AddAgent("n1", "cpus:4");
  const std::vector<std::string> initial_series = ListSeries();
  const auto for_each_framework = [&](const std::function<void(int)>& call) {
    std::vector<std::future<void>> threads(kThreads);
    for (int first = 0; first < kThreads; ++first) {
      threads[first] = std::async(std::launch::async, [&, first] {
        for (int i = first; i < kFrameworks; i += kThreads) call(i);
      });
    }
    for (auto& thread : threads) thread.get();
  };
  for_each_framework(
      [&](int i) { AddFramework(absl::StrCat("f", i), absl::StrCat("roles: 'r", i, "'")); });
  EXPECT_EQ(ListSeries().size(), initial_series.size() + 2 * kFrameworks);
  EXPECT_THAT(server().ScrapeMetrics(), Not(HasSubstr("framework=")));
  for_each_framework(
      [&](int i) { ValueOrThrow(client().RemoveFramework(TextProto("framework_id: 'f$0'", i))); });
  EXPECT_EQ(ListSeries(), initial_series);
  EXPECT_EQ(server().GetMetric("allot_timers"), 0);
}

TEST_F(MetricsTest, ReportsQuotaMadeIneffectiveByRestart) {
  StartServer({"--count-items", "gpus"});
  AddAgent("n1", "gpus:{0,1}");
  ValueOrThrow(client().SetRoles(TextProto("roles {name: 'eng' limit {text: 'gpus:1'}}")));
  EXPECT_EQ(GetCluster().warnings_size(), 0);
  server().options().flags.clear();
  server().Restart();
  EXPECT_TRUE(server().process().WaitForOutput("quota on resource 'gpus' has no effect"));
  EXPECT_EQ(GetCluster().warnings().at(0).kind(), v1::Warning::KIND_QUOTA_WITHOUT_EFFECT);
  EXPECT_EQ(server().GetMetric(R"(allot_quota_without_effect{resource="gpus"})"), 1);
  ValueOrThrow(client().SetRoles(TextProto("roles {name: 'eng' limit {}}")));
  EXPECT_EQ(GetCluster().warnings_size(), 0);
}

}  // namespace
}  // namespace allot::testing
