// Verifies that stores written by earlier releases load without loss. Each release generated its
// fixtures with its own releases/record.sh.

#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <sstream>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nlohmann/json.hpp"

#include "allot/tests/durability/rpc_helpers.h"
#include "allot/tests/support/programs.h"
#include "allot/tests/support/status_matchers.h"
#include "allot/tests/support/test_etcd.h"
#include "allot/tests/support/test_server.h"

namespace allot::testing {
namespace {

using ::testing::ElementsAre;

std::string GetFixturePath(const std::string& name, const std::string& release = "0.1.0") {
  return GetSourcePath("tests/durability/releases/" + release + "/" + name);
}

// True for the JSON paths that release 0.1.0 did not store or computed incorrectly.
bool IsIgnoredForFormat1(const std::string& path) {
  return path == "/revision" || absl::StrContains(path, "/waitingSince") ||
         absl::StrContains(path, "/hold/") ||
         (absl::StartsWith(path, "/roles/") && absl::StrContains(path, "/waiting/"));
}

// Each line of `file` is the recorded JSON output of one of `commands`. Expects `server` to return
// every recorded value, except at paths for which `may_differ` is true.
void ExpectRecordedValues(const TestServer& server, const std::string& file,
                          const std::vector<std::string>& commands,
                          bool (*may_differ)(const std::string&)) {
  std::istringstream lines(ReadFile(file));
  for (const std::string& command : commands) {
    nlohmann::json recorded;
    lines >> recorded;
    const std::vector<std::string> arguments = absl::StrSplit(command, ' ');
    std::vector<std::string> command_line = {GetProgramPath("allot"), "--server", server.address(),
                                             "-ojson"};
    command_line.insert(command_line.end(), arguments.begin(), arguments.end());
    const nlohmann::json actual = nlohmann::json::parse(RunProcess(command_line).out).flatten();
    const nlohmann::json expected_values = recorded.flatten();
    ASSERT_GT(expected_values.size(), 1U) << command;
    for (const auto& [path, value] : expected_values.items()) {
      if (may_differ(path) || value.is_null()) continue;
      EXPECT_EQ(actual.value(path, nlohmann::json()), value) << command << ": " << path;
    }
  }
}

std::vector<std::string> GetListCommands() {
  return {"agent list", "role list", "framework list", "demand list", "allocation list"};
}

void ExpectFormat1Listings(const TestServer& server, const std::string& listings) {
  ExpectRecordedValues(server, GetFixturePath(listings), GetListCommands(), IsIgnoredForFormat1);
}

// Dumps the fields that the upgrade adds: each demand's `waiting_since` and each unit's
// `gang_member`.
std::string DumpUpgradeAddedFields(const client::Client& client) {
  const auto demands = client.ListDemands({}).value();
  const auto allocations = client.ListAllocations({}).value();
  std::string text;
  for (const auto& demand : demands.demands()) text += demand.waiting_since().DebugString();
  for (const auto& unit : allocations.allocations()) text += unit.gang_member().DebugString();
  return text;
}

void ExpectUpgraded(TestServer& server, const std::string& listings) {
  const client::Client client = MakeRetryingClient({server.address()});
  const std::string added_fields = DumpUpgradeAddedFields(client);
  ExpectFormat1Listings(server, listings);
  server.Kill();
  server.Start();
  EXPECT_EQ(DumpUpgradeAddedFields(client), added_fields);
  ExpectFormat1Listings(server, listings);

  // One of the two gangs lacks a member, which is replaced once its agent is active.
  ASSERT_OK(client.UpdateAgent(TextProto("agent_id: 'n1' active: true")));
  std::map<uint64_t, std::set<uint32_t>> gangs;
  EXPECT_TRUE(WaitUntil([&] {
    const auto units = client.ListAllocations(TextProto("framework_id: 'train'")).value();
    for (const auto& unit : units.allocations()) {
      gangs[unit.gang_member().gang_uid()].insert(unit.gang_member().index());
    }
    return units.allocations_size() == 4;
  }));
  EXPECT_EQ(gangs.size(), 2U);
  for (const auto& [uid, indexes] : gangs) EXPECT_THAT(indexes, ElementsAre(0, 1));
}

// Repeatedly starts and kills a server, increasing the delay until one becomes leader.
void KillWhileStarting(
    const std::vector<std::string>& flags, const std::function<void()>& before_each = [] {}) {
  std::vector<std::string> command = {GetProgramPath("allotd"), "--listen=127.0.0.1:0",
                                      "--metrics-listen=127.0.0.1:0"};
  command.insert(command.end(), flags.begin(), flags.end());
  for (absl::Duration lifetime = absl::Milliseconds(1); lifetime < kTestTimeout; lifetime *= 1.2) {
    before_each();
    const Process server(command);
    if (server.WaitForOutput("became the leader", lifetime)) return;
    ASSERT_TRUE(server.IsRunning()) << server.err();
  }
  FAIL() << "allotd did not become the leader within " << kTestTimeout;
}

TEST(UpgradeTest, DataDirectorySurvivesInterruptedUpgrade) {
  const TempDir data;
  std::filesystem::copy(GetFixturePath("data"), data.path());
  KillWhileStarting({"--data-dir", data.path()});
  TestServer server({.flags = {"--audit"}, .data_dir = data.path()});
  ExpectUpgraded(server, "sqlite.jsonl");
  ASSERT_EQ(server.Stop(), 0);
  constexpr size_t kUserVersionOffset = 60;
  EXPECT_EQ(ReadFile(data.GetPath("allot.db")).substr(kUserVersionOffset, 4),
            std::string("\0\0\0\2", 4));
}

TEST(UpgradeTest, EtcdPrefixSurvivesInterruptedUpgrade) {
  const TestEtcd etcd({.snapshot = GetFixturePath("etcd.snapshot")});
  const auto read_format = [&] {
    return etcd.RunEtcdctl({"get", "--print-value-only", "/allot/@format"});
  };
  ASSERT_EQ(read_format(), "1\n");
  const std::vector<std::string> flags = {"--etcd", etcd.GetEndpoints()[0], "--etcd-lease=2s",
                                          "--audit"};
  KillWhileStarting(flags, [&] { etcd.RunEtcdctl({"del", "/allot/@leader"}); });
  TestServer server({.flags = flags});
  ExpectUpgraded(server, "etcd.jsonl");
  EXPECT_EQ(read_format(), "2\n");
}

TEST(UpgradeTest, RestoresBackupIntact) {
  const TempDir data;
  const ProcessResult restored =
      RunProcess({GetProgramPath("allotd"), "--restore", GetFixturePath("allot.backup"),
                  "--data-dir", data.path()});
  ASSERT_EQ(restored.exit_code, 0) << restored;
  TestServer server({.flags = {"--audit"}, .data_dir = data.path()});
  ExpectUpgraded(server, "sqlite.jsonl");
}

bool IsTimeDependent(const std::string& path) {
  return path == "/revision" || absl::EndsWith(path, "/averageShare");
}

void ExpectFormat2Intact(TestServerOptions options, const std::string& listings) {
  for (const absl::string_view flag :
       absl::StrSplit(ReadFile(GetFixturePath("flags", "0.2.0")), '\n', absl::SkipEmpty()))
    options.flags.emplace_back(flag);
  options.flags.emplace_back("--audit");
  const TestServer server(options);
  const client::Client client = MakeRetryingClient({server.address()});
  ASSERT_OK_AND_ASSIGN(const auto ci, client.ListRoles(TextProto("role: 'ci'")));
  EXPECT_GT(ci.roles().at(0).average_share(), 0);
  std::vector<std::string> commands = GetListCommands();
  commands.insert(commands.end(), {"demand runs ci tests", "demand payload ci tests", "history",
                                   "usage --role ci"});
  ExpectRecordedValues(server, GetFixturePath(listings, "0.2.0"), commands, IsTimeDependent);
}

TEST(Format2Test, LoadsDataDirectoryIntact) {
  const TempDir data;
  std::filesystem::copy(GetFixturePath("data", "0.2.0"), data.path());
  ExpectFormat2Intact({.data_dir = data.path()}, "sqlite.jsonl");
}

TEST(Format2Test, LoadsEtcdPrefixIntact) {
  const TestEtcd etcd({.snapshot = GetFixturePath("etcd.snapshot", "0.2.0")});
  etcd.RunEtcdctl({"del", "/allot/@leader"});
  ExpectFormat2Intact({.flags = {"--etcd", etcd.GetEndpoints()[0]}}, "etcd.jsonl");
}

TEST(Format2Test, RestoresBackupIntact) {
  const TempDir data;
  const ProcessResult restored =
      RunProcess({GetProgramPath("allotd"), "--restore", GetFixturePath("allot.backup", "0.2.0"),
                  "--data-dir", data.path()});
  ASSERT_EQ(restored.exit_code, 0) << restored;
  ExpectFormat2Intact({.data_dir = data.path()}, "sqlite.jsonl");
}

// The backup stores the ids of these two requests in the records of the agent and the allocation.
TEST(Format2Test, MigratesRequestIdsToIdempotencyCache) {
  const TempDir data;
  const ProcessResult restored = RunProcess(
      {GetProgramPath("allotd"), "--restore",
       GetSourcePath("tests/durability/format2_request_ids.backup"), "--data-dir", data.path()});
  ASSERT_EQ(restored.exit_code, 0) << restored;
  TestServer server({.flags = {"--audit"}, .data_dir = data.path()});
  const client::Client client = MakeRetryingClient({server.address()});
  const auto convert_resources = [&](absl::string_view request_id, int cpus) {
    return client.ConvertResources(TextProto(
        "agent_id: 'n1' request_id: '$0' operations {reserve {text: 'cpus(eng dynamic):$1'}}",
        request_id, cpus));
  };
  const auto shrink_allocation = [&](absl::string_view request_id) {
    return client.UpdateAllocation(TextProto(
        "framework_id: 'f' allocation_id: 'd-4' request_id: '$0' give_back {text: 'cpus:1'}",
        request_id));
  };
  const auto expect_original_requests_are_known = [&] {
    EXPECT_FALSE(convert_resources("convert-1", 1).value().changed());
    EXPECT_FALSE(shrink_allocation("update-1").value().changed());
    EXPECT_THAT(convert_resources("convert-1", 2), StatusIs(absl::StatusCode::kFailedPrecondition));
  };
  expect_original_requests_are_known();

  // These rewrite both records, which then no longer contain the ids.
  EXPECT_TRUE(convert_resources("convert-2", 1).value().changed());
  EXPECT_TRUE(shrink_allocation("update-2").value().changed());
  server.Kill();
  server.Start();
  expect_original_requests_are_known();
}

}  // namespace
}  // namespace allot::testing
