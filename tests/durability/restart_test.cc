// Tests client-visible behavior across a crash, and the rejection, backup and restore of stores.

#include <tuple>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "allot/tests/durability/rpc_helpers.h"
#include "allot/tests/support/programs.h"
#include "allot/tests/support/status_matchers.h"
#include "allot/tests/support/test_etcd.h"
#include "allot/tests/support/test_server.h"

namespace allot::testing {
namespace {

using ::testing::HasSubstr;

MATCHER(ChangesNothing, "") {
  *result_listener << (arg.ok() ? arg->ShortDebugString() : arg.status().ToString());
  return arg.ok() && !arg->changed();
}

MATCHER_P(HasErrorReason, reason, "") {
  *result_listener << arg.status().ToString();
  return client::ReasonOf(arg.status()) == reason;
}

// Returns the agents, frameworks and allocations as text.
std::string DumpDurableState(const client::Client& client) {
  const auto agents = client.ListAgents({}).value();
  const auto frameworks = client.ListFrameworks({}).value();
  const auto allocations = client.ListAllocations({}).value();
  std::string text;
  for (const auto& agent : agents.agents()) text += agent.DebugString();
  for (const auto& framework : frameworks.frameworks()) text += framework.DebugString();
  for (const auto& allocation : allocations.allocations()) text += allocation.DebugString();
  return text;
}

class RestartTest : public ::testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(client.AddFramework(add_framework));
    ASSERT_OK(client.AddAgent(add_agent));
  }

  void KillAndRestart() {
    server.Kill();
    server.Start();
  }

  uint64_t GetRevision() const { return client.GetCluster({}).value().revision(); }

  static TextProto MakeAcceptRequest(const v1::Offer& offer,
                                     const std::string& resources = "cpus:1") {
    return TextProto(
        "framework_id: 'f' allocations {allocation_id: 'a' offer_ids: '$0' "
        "resources {text: '$1'}}",
        offer.id(), resources);
  }

  static ProcessResult RunServer(const std::vector<std::string>& flags) {
    std::vector<std::string> command = {GetProgramPath("allotd"), "--listen=127.0.0.1:0",
                                        "--metrics-listen=127.0.0.1:0"};
    command.insert(command.end(), flags.begin(), flags.end());
    return RunProcess(command);
  }

  static void ExpectStartupFails(const std::vector<std::string>& flags, const std::string& message,
                                 int exit_code = 1) {
    const ProcessResult result = RunServer(flags);
    EXPECT_EQ(result.exit_code, exit_code) << result;
    EXPECT_THAT(result.err, HasSubstr(message));
  }

  std::string WriteBackupFile(const client::Client& source) const {
    std::string bytes;
    EXPECT_OK(source.Backup({}, [&](absl::string_view chunk) {
      absl::StrAppend(&bytes, chunk);
      return absl::OkStatus();
    }));
    return temp_directory.CreateFile("backup", bytes);
  }

  const TextProto add_framework{"framework_id: 'f' epoch: 5 spec {roles: 'eng'}"};
  const TextProto add_agent{
      "agent_id: 'n1' boot_id: 'first' resources {text: 'cpus:8;disk:100'}"
      "allocations {framework_id: 'f' id: 'adopted' resources {text: 'cpus:3'}}"};
  TempDir temp_directory;
  TestServer server{{.flags = {"--audit"}}};
  const client::Client client = MakeRetryingClient({server.address()});
};

TEST_F(RestartTest, RepeatedAddIsNoOpAndConflictingAddIsRejected) {
  const uint64_t revision = GetRevision();
  KillAndRestart();
  EXPECT_THAT(client.AddAgent(add_agent), ChangesNothing());
  EXPECT_THAT(client.AddFramework(add_framework), ChangesNothing());
  EXPECT_THAT(
      client.AddAgent(TextProto("agent_id: 'n1' boot_id: 'first' resources {text: 'cpus:1'}")),
      StatusIs(absl::StatusCode::kAlreadyExists));
  EXPECT_THAT(client.AddFramework(TextProto("framework_id: 'f' spec {roles: 'other'}")),
              StatusIs(absl::StatusCode::kAlreadyExists));
  EXPECT_EQ(GetRevision(), revision);
}

TEST_F(RestartTest, RepeatedAcceptSucceedsAfterOfferIsRemoved) {
  ASSERT_OK_AND_ASSIGN(const v1::Offer offer, WaitForOffer(client, "f"));
  ASSERT_OK_AND_ASSIGN(const auto first, client.Accept(MakeAcceptRequest(offer)));
  KillAndRestart();
  ASSERT_OK_AND_ASSIGN(const auto repeated, client.Accept(MakeAcceptRequest(offer)));
  EXPECT_FALSE(repeated.results(0).changed());
  EXPECT_EQ(repeated.results(0).uid(), first.results(0).uid());
  EXPECT_THAT(client.Accept(MakeAcceptRequest(offer, "cpus:2")),
              StatusIs(absl::StatusCode::kAlreadyExists));
}

TEST_F(RestartTest, RejectsOldOfferAndSendsSnapshotForOldCursor) {
  ASSERT_OK_AND_ASSIGN(const v1::Offer old_offer, WaitForOffer(client, "f"));
  ASSERT_OK_AND_ASSIGN(const auto old_feed, client.Offer(TextProto("framework_id: 'f'")));
  KillAndRestart();
  ASSERT_OK_AND_ASSIGN(const v1::Offer offer, WaitForOffer(client, "f"));
  EXPECT_NE(offer.id(), old_offer.id());
  EXPECT_THAT(client.Accept(MakeAcceptRequest(old_offer)), HasErrorReason("OFFER_RESCINDED"));
  ASSERT_OK_AND_ASSIGN(const auto feed, client.Offer(TextProto("framework_id: 'f' cursor: '$0'",
                                                               old_feed.cursor())));
  ASSERT_FALSE(feed.events().empty());
  EXPECT_TRUE(feed.events(0).has_snapshot_begin());
  EXPECT_OK(client.Accept(MakeAcceptRequest(offer)));
}

TEST_F(RestartTest, RemovingAbsentObjectSucceedsAsNoOp) {
  const TextProto release("framework_id: 'f' allocations {allocation_id: 'adopted'}");
  ASSERT_OK(client.Release(release));
  ASSERT_OK(client.RemoveAgent(TextProto("agent_id: 'n1'")));
  KillAndRestart();
  ASSERT_OK_AND_ASSIGN(const auto released, client.Release(release));
  EXPECT_FALSE(released.results(0).changed());
  EXPECT_FALSE(released.results(0).has_error());
  EXPECT_THAT(client.RemoveAgent(TextProto("agent_id: 'n1'")), ChangesNothing());
  ASSERT_OK(client.RemoveFramework(TextProto("framework_id: 'f'")));
  KillAndRestart();
  EXPECT_THAT(client.RemoveFramework(TextProto("framework_id: 'f'")), ChangesNothing());
}

TEST_F(RestartTest, UidsAreNotReusedSoLateReleaseSkipsRecreatedAllocation) {
  ASSERT_OK_AND_ASSIGN(const auto first,
                       client.Accept(MakeAcceptRequest(WaitForOffer(client, "f").value())));
  const TextProto release(
      "framework_id: 'f' allocations {allocation_id: 'a' precondition {uid: $0}}",
      first.results(0).uid());
  ASSERT_OK(client.Release(release));
  KillAndRestart();
  ASSERT_OK_AND_ASSIGN(const auto next,
                       client.Accept(MakeAcceptRequest(WaitForOffer(client, "f").value())));
  EXPECT_GT(next.results(0).uid(), first.results(0).uid());
  ASSERT_OK(client.Release(release));
  EXPECT_OK(client.GetAllocation(TextProto("framework_id: 'f' allocation_id: 'a'")));
}

TEST_F(RestartTest, AppliesOperationOncePerRequestId) {
  const TextProto convert(
      "agent_id: 'n1' request_id: 'r1' operations {reserve {text: 'disk(eng dynamic):10'}}");
  const TextProto update(
      "framework_id: 'f' allocation_id: 'adopted' request_id: 'r2' "
      "give_back {text: 'cpus:1'}");
  ASSERT_OK(client.ConvertResources(convert));
  ASSERT_OK(client.UpdateAllocation(update));
  KillAndRestart();
  EXPECT_THAT(client.ConvertResources(convert), ChangesNothing());
  ASSERT_OK_AND_ASSIGN(const auto updated, client.UpdateAllocation(update));
  EXPECT_EQ(updated.allocation().resources().text(), "cpus:2");
  EXPECT_EQ(client.GetAgent(TextProto("agent_id: 'n1'")).value().agent().total().text(),
            "cpus:8;disk:90;disk(eng dynamic):10");
}

TEST_F(RestartTest, RepeatedUpdateIsNoOpAndVersionsAndEpochsPersist) {
  const TextProto update("agent_id: 'n1' active: false precondition {version: 1}");
  const TextProto set_roles("roles {name: 'eng' weight: 2 guarantee {text: 'cpus:1'}}");
  const TextProto drain("agent_id: 'n1' grace {seconds: 1000}");
  ASSERT_OK(client.UpdateAgent(update));
  ASSERT_OK(client.SetRoles(set_roles));
  ASSERT_OK(client.DrainAgent(drain));
  ASSERT_OK(client.Suppress(TextProto("framework_id: 'f'")));
  const TextProto get_noticed("framework_id: 'f' allocation_id: 'adopted'");
  ASSERT_TRUE(
      WaitUntil([&] { return client.GetAllocation(get_noticed)->allocation().has_notice(); }));
  ASSERT_OK_AND_ASSIGN(const auto noticed, client.GetAllocation(get_noticed));
  KillAndRestart();
  EXPECT_THAT(client.UpdateAgent(update), ChangesNothing());
  EXPECT_THAT(client.SetRoles(set_roles).value().changed_roles(), ::testing::IsEmpty());
  EXPECT_THAT(client.DrainAgent(drain), ChangesNothing());
  EXPECT_THAT(client.Suppress(TextProto("framework_id: 'f'")), ChangesNothing());
  EXPECT_THAT(
      client.UpdateAgent(TextProto("agent_id: 'n1' active: true precondition {version: 1}")),
      HasErrorReason("VERSION_MISMATCH"));
  EXPECT_THAT(client.Revive(TextProto("framework_id: 'f' epoch: 4")),
              HasErrorReason("STALE_EPOCH"));
  // Both the revision and the notice are unchanged.
  EXPECT_EQ(client.GetAllocation(get_noticed).value().DebugString(), noticed.DebugString());
}

TEST_F(RestartTest, DemandRetainsUnitsAndRepeatedReleaseLowersCountOnce) {
  ASSERT_OK(
      client.AddFramework(TextProto("framework_id: 'ci' spec {roles: 'ci' on_demand: true}")));
  const TextProto set_demand(
      "framework_id: 'ci' demand_id: 'd' "
      "spec {unit {text: 'cpus:1'} count: 3 auto_accept: true}");
  ASSERT_OK(client.SetDemand(set_demand));
  const auto list_units = [&] {
    return client.ListAllocations(TextProto("framework_id: 'ci'")).value();
  };
  ASSERT_TRUE(WaitUntil([&] { return list_units().allocations_size() == 3; }));
  KillAndRestart();
  EXPECT_THAT(client.SetDemand(set_demand), ChangesNothing());
  const TextProto release_request(
      "framework_id: 'ci' allocations {allocation_id: '$0' lower_count: true}",
      list_units().allocations(0).id());
  ASSERT_OK(client.Release(release_request));
  KillAndRestart();
  ASSERT_OK(client.Release(release_request));
  ASSERT_OK_AND_ASSIGN(const auto listed, client.ListDemands({}));
  EXPECT_EQ(listed.demands(0).spec().count(), 2);
  EXPECT_EQ(listed.demands(0).allocated_units(), 2);
}

TEST_F(RestartTest, RejectsSecondServerNewerFormatAndTruncatedStore) {
  const std::vector<std::string> flags = {"--data-dir=" + server.data_dir()};
  ExpectStartupFails(flags, "in use by another allotd");
  EXPECT_EQ(server.Stop(), 0);

  const std::string file = server.data_dir() + "/allot.db";
  const std::string original_bytes = ReadFile(file);
  std::string newer = original_bytes;
  ++newer[63];  // The low byte of SQLite's user_version.
  for (const auto& [bytes, message, exit_code] :
       {std::tuple(newer, "newer", 1),
        std::tuple(original_bytes.substr(0, original_bytes.size() / 2), "corrupt", 78)}) {
    WriteFile(file, bytes);
    ExpectStartupFails(flags, message, exit_code);
    EXPECT_TRUE(ReadFile(file) == bytes);
  }
}

TEST_F(RestartTest, LiveBackupMigratesToEtcdAndBack) {
  const std::string state = DumpDurableState(client);
  const std::string backup = "--restore=" + WriteBackupFile(client);
  ASSERT_OK_AND_ASSIGN(const auto added_after_backup,
                       client.AddAgent(TextProto("agent_id: 'later' resources {text: 'cpus:1'}")));

  const TestEtcd etcd;
  const std::string etcd_flag = "--etcd=" + etcd.GetEndpoints()[0];
  ASSERT_EQ(RunServer({backup, etcd_flag}).exit_code, 0);
  ExpectStartupFails({backup, etcd_flag}, "not empty");
  const TestServer replicated({.flags = {"--audit", etcd_flag}});
  EXPECT_EQ(DumpDurableState(MakeRetryingClient({replicated.address()})), state);

  const std::string directory = temp_directory.GetPath("restored");
  const std::string restore_flag =
      "--restore=" + WriteBackupFile(MakeRetryingClient({replicated.address()}));
  ASSERT_EQ(RunServer({restore_flag, "--data-dir=" + directory}).exit_code, 0);
  const TestServer single({.flags = {"--audit"}, .data_dir = directory});
  const client::Client restored = MakeRetryingClient({single.address()});
  EXPECT_EQ(DumpDurableState(restored), state);
  ASSERT_OK_AND_ASSIGN(
      const auto added,
      restored.AddAgent(TextProto("agent_id: 'later' resources {text: 'cpus:1'}")));
  EXPECT_GT(added.uid(), added_after_backup.uid());
  EXPECT_GT(added.revision(), added_after_backup.revision());
}

}  // namespace
}  // namespace allot::testing
