#include <functional>

#include "absl/strings/substitute.h"

#include "allot/tests/e2e/server_fixture.h"

namespace allot::testing {
namespace {

using ::testing::HasSubstr;

constexpr size_t kFourMiB = 4 << 20;

// Each test slightly exceeds a limit on a memory-limited server, which must keep serving.
class LimitsTest : public ServerFixture {
 protected:
  void StartWithMemoryLimit(std::vector<std::string> flags = {}) {
    flags.emplace_back("--rpc-threads=1");
    StartServer(std::move(flags),
                {.environment = {{"MALLOC_ARENA_MAX", "2"}}, .max_memory_bytes = 1 << 30});
  }
  void TearDown() override { EXPECT_OK(client().GetCluster({})); }

  // Expects that `attempt(limit)` succeeds, and that `attempt(limit + 1)` fails with a message
  // containing `message_substring`.
  static void ExpectLimit(int limit, const std::string& message_substring,
                          const std::function<absl::Status(int)>& attempt) {
    SCOPED_TRACE(message_substring);
    EXPECT_OK(attempt(limit));
    const absl::Status status_over_limit = attempt(limit + 1);
    EXPECT_TRUE(absl::IsInvalidArgument(status_over_limit) ||
                client::ReasonOf(status_over_limit) == "LIMIT_EXCEEDED")
        << status_over_limit;
    EXPECT_THAT(std::string(status_over_limit.message()), HasSubstr(message_substring));
  }

  // Concatenates `format` `count` times, replacing $0 with the index.
  static std::string RepeatFormat(int count, absl::string_view format) {
    std::string text;
    for (int i = 0; i < count; ++i) absl::SubstituteAndAppend(&text, format, i);
    return text;
  }

  absl::Status TryAddAgent(const std::string& fields) {
    return client().AddAgent(TextProto("agent_id: 'a$0' $1", serial_++, fields)).status();
  }
  absl::Status TryAddAgentWithResources(const std::string& text) {
    return TryAddAgent(absl::StrCat("resources {text: '", text, "'}"));
  }
  absl::Status TryAddFramework(const std::string& spec) {
    return client()
        .AddFramework(TextProto("framework_id: 'f$0' spec {$1}", serial_++, spec))
        .status();
  }

 private:
  int serial_ = 0;
};

TEST_F(LimitsTest, LimitsObjectCounts) {
  StartWithMemoryLimit({"--max-agents=2", "--max-frameworks=2", "--max-roles=3",
                        "--max-allocations=2", "--max-demands=2", "--max-resource-names=2"});
  AddFramework("f", "roles: 'eng' on_demand: true");
  ExpectLimit(2, "frameworks", [&](int) { return TryAddFramework("roles: 'eng'"); });
  ExpectLimit(2, "roles", [&](int roles) {
    return client()
        .SetRoles(TextProto(RepeatFormat(roles, "roles {name: 'r$0' weight: 2}")))
        .status();
  });
  ExpectLimit(2, "names", [&](int names) {
    return TryAddAgent("validate_only: true resources {text: '" + RepeatFormat(names, "name$0:1;") +
                       "'}");
  });
  ExpectLimit(2, "allocations", [&](int allocations) {
    return TryAddAgent(
        "validate_only: true resources {text: 'cpus:9'}" +
        RepeatFormat(allocations,
                     "allocations {framework_id: 'f' id: 't$0' resources {text: 'cpus:1'}}"));
  });
  ASSERT_OK(TryAddAgent(""));
  ExpectLimit(2, "agents", [&](int) { return TryAddAgent(""); });
  const auto set_demand = [&](int id) {
    return client()
        .SetDemand(TextProto("framework_id: 'f' demand_id: 'd$0' spec {unit {text: 'cpus:1'}}", id))
        .status();
  };
  ASSERT_OK(set_demand(1));
  ExpectLimit(2, "demands", set_demand);
}

TEST_F(LimitsTest, LimitsNamesAndLabels) {
  StartWithMemoryLimit();
  ExpectLimit(256, "256", [&](int bytes) {
    return client().AddAgent(TextProto("agent_id: '$0'", std::string(bytes, 'x'))).status();
  });
  ExpectLimit(256, "256",
              [&](int bytes) { return TryAddAgentWithResources(std::string(bytes, 'x') + ":1"); });
  ExpectLimit(256, "256", [&](int bytes) {
    return TryAddAgent("attributes {key: 'k' value: '" + std::string(bytes, 'x') + "'}");
  });
  ExpectLimit(64, "64", [&](int count) {
    return TryAddAgent(RepeatFormat(count, "attributes {key: 'k$0'}"));
  });
  ExpectLimit(16, "16", [&](int depth) {
    return TryAddFramework("roles: '" + RepeatFormat(depth - 1, "r$0/") + "r'");
  });
}

TEST_F(LimitsTest, LimitsAmounts) {
  StartWithMemoryLimit({"--in-memory"});
  EXPECT_THAT(TryAddAgentWithResources("cpus:1000000000000.001"),
              FailsWithReason("INVALID_ARGUMENT", "cpus"));
  for (int i = 0; i < 1'000; ++i) ASSERT_OK(TryAddAgentWithResources("cpus:1000000000000"));
  EXPECT_THAT(TryAddAgentWithResources("cpus:0.001"), FailsWithReason("LIMIT_EXCEEDED", "cpus"));
  EXPECT_EQ(GetCluster().total().regular().at("cpus"), 1e15);
}

TEST_F(LimitsTest, LimitsEntriesAndItems) {
  StartWithMemoryLimit();
  ExpectLimit(20'000, "20,000", [&](int count) {
    return TryAddAgentWithResources(RepeatFormat(count, "cpus(eng dynamic k=$0):1;"));
  });
  ExpectLimit(65'536, "65,536", [&](int count) {
    return TryAddAgentWithResources("ports:[" + RepeatFormat(count - 1, "1$00,") + "1]");
  });
  ExpectLimit(65'536, "65,536", [&](int count) {
    return TryAddAgentWithResources("nics:{" + RepeatFormat(count - 1, "n$0,") + "n}");
  });
}

TEST_F(LimitsTest, LimitsFrameworkAndDemandSpecs) {
  StartWithMemoryLimit();
  ExpectLimit(1'024, "1,024",
              [&](int roles) { return TryAddFramework(RepeatFormat(roles, "roles: 'r$0' ")); });
  ExpectLimit(16, "16", [&](int count) {
    return TryAddFramework("roles: 'r' min_offer {" +
                           RepeatFormat(count, "alternatives {text: 'cpus:1$0'}") + "}");
  });
  const auto add_with_constraints = [&](const std::string& tests) {
    return TryAddFramework("roles: 'r' constraints {groups {" + tests + "}}");
  };
  ExpectLimit(64, "64", [&](int count) {
    return add_with_constraints(RepeatFormat(count, "tests {attribute: 'a$0' op: OP_EXISTS}"));
  });
  const auto add_with_regex = [&](const std::string& regex) {
    return add_with_constraints("tests {attribute: 'a' op: OP_MATCHES value: '" + regex + "'}");
  };
  ExpectLimit(1'024, "1,024", [&](int bytes) { return add_with_regex(std::string(bytes, 'x')); });
  EXPECT_FALSE(add_with_regex(RepeatFormat(50, "[a-z$0]{1000}")).ok());

  AddFramework("f", "roles: 'r' on_demand: true");
  const auto set_demand = [&](const std::string& unit, const std::string& extra_fields) {
    return client()
        .SetDemand(TextProto("framework_id: 'f' demand_id: 'd' spec {unit {text: '$0'} $1}", unit,
                             extra_fields))
        .status();
  };
  ExpectLimit(64, "64",
              [&](int entries) { return set_demand(RepeatFormat(entries, "name$0:1;"), ""); });
  ExpectLimit(5'000'000, "5,000,000",
              [&](int count) { return set_demand("cpus:1", absl::StrCat("count: ", count)); });
  ExpectLimit(10'000, "10,000",
              [&](int gang) { return set_demand("cpus:1", absl::StrCat("gang_size: ", gang)); });
}

TEST_F(LimitsTest, LimitsBatchSizes) {
  StartWithMemoryLimit();
  AddAgent("n1", "cpus:20000");
  AddFramework("f");
  const std::string offer = WaitForOffer("f").id();
  const auto make_batch = [&](int items, const std::string& item) {
    return TextProto("framework_id: 'f' $0", RepeatFormat(items, item));
  };
  ExpectLimit(10'000, "10,000", [&](int items) {
    return client()
        .Accept(make_batch(
            items, "allocations {allocation_id: 't$0' resources {text: 'cpus:1'} offer_ids: '" +
                       offer + "'}"))
        .status();
  });
  ExpectLimit(10'000, "10,000", [&](int items) {
    return client().Release(make_batch(items, "allocations {allocation_id: 't$0'}")).status();
  });
  ExpectLimit(10'000, "10,000", [&](int items) {
    return client().Decline(make_batch(items, "offers {offer_id: '1-$0'}")).status();
  });
  ExpectLimit(10'000, "10,000", [&](int items) {
    return client().SetRoles(TextProto(RepeatFormat(items, "roles {name: 'r$0'}"))).status();
  });
  ExpectLimit(300, "wait", [&](int seconds) {
    return client().Offer(TextProto("framework_id: 'f' wait {seconds: $0}", seconds)).status();
  });
}

TEST_F(LimitsTest, DeliversErrorWhenEveryBatchItemFails) {
  StartWithMemoryLimit();
  AddFramework("f");
  const auto rejected = client().Accept(
      TextProto("framework_id: 'f' $0",
                RepeatFormat(10'000, "allocations {allocation_id: 't$0' offer_ids: 'ééééééé'}")));
  EXPECT_THAT(rejected, FailsWithReason("INVALID_ARGUMENT", "allocations[0]"));
  EXPECT_EQ(client::ErrorInfoOf(rejected.status()).metadata().size(),
            32 + 2);  // Plus the `field` and `description` keys.

  const std::string item = "allocations {allocation_id: '$0" + std::string(400, 'x') + "'}";
  const auto released =
      ValueOrThrow(client().Release(TextProto("framework_id: 'f' $0", RepeatFormat(10'000, item))));
  EXPECT_EQ(released.results().at(9'999).error().reason(), "INVALID_ARGUMENT");
}

TEST_F(LimitsTest, LimitsRequestSize) {
  StartWithMemoryLimit();
  v1::GetAgentRequest request;
  request.set_agent_id(std::string(kFourMiB - 5, 'x'));
  ASSERT_EQ(request.ByteSizeLong(), kFourMiB);
  EXPECT_THAT(client().GetAgent(request), FailsWithReason("INVALID_ARGUMENT", "agent_id"));
  request.mutable_agent_id()->push_back('x');
  EXPECT_THAT(client().GetAgent(request), StatusIs(absl::StatusCode::kResourceExhausted));
}

TEST_F(LimitsTest, SplitsPagesAndSnapshotsByByteSize) {
  StartWithMemoryLimit({"--offer-timeout=0"});
  const std::string attributes =
      RepeatFormat(64, "attributes {key: 'k$0' value: '" + std::string(256, 'v') + "'}");
  for (int i = 0; i < 300; ++i) ASSERT_OK(TryAddAgent("resources {text: 'cpus:1'}" + attributes));
  EXPECT_LT(ValueOrThrow(client().ListAgents({})).agents_size(), 300);
  EXPECT_EQ(ValueOrThrow(client::ListAll(client(), v1::ListAgentsRequest())).size(), 300);
  AddFramework("f");
  std::set<std::string> offered;
  while (offered.size() < 300) offered.insert(WaitForOffer("f").agent_id());
}

TEST_F(LimitsTest, TruncatesAgentThatExceedsMessageSize) {
  StartWithMemoryLimit({"--offer-timeout=0"});
  AddAgent("small", "cpus:1");
  AddAgent("long", RepeatFormat(20'000, "cpus(eng dynamic k=$0" + std::string(30, 'v') + "):1;"));
  const v1::Agent without_text = GetAgent("long");
  EXPECT_EQ(without_text.total().entries_size(), 20'000);
  EXPECT_EQ(without_text.total().text(), "");

  AddAgent("huge", RepeatFormat(20'000, "cpus(ml dynamic k=$0" + std::string(178, 'v') + "):1;"));
  const auto agents = ValueOrThrow(client::ListAll(client(), v1::ListAgentsRequest()));
  ASSERT_EQ(agents.size(), 3);
  EXPECT_EQ(agents[0].total().text(), "cpus:1");
  EXPECT_GT(agents[2].total().omitted_entries(), 0);
  EXPECT_EQ(agents[2].total().omitted_entries() + agents[2].total().entries_size(), 20'000);

  ValueOrThrow(client().RemoveAgent(TextProto("agent_id: 'small'")));
  AddFramework("f", "roles: 'ml'");
  EXPECT_GT(WaitForOffer("f").resources().omitted_entries(), 0);
  ValueOrThrow(client().RemoveFramework(TextProto("framework_id: 'f'")));
}

TEST_F(LimitsTest, WatchTruncatesChangeThatExceedsMessageSize) {
  StartWithMemoryLimit();
  client::WatchStream stream = client().Watch(TextProto("kinds: OBJECT_KIND_AGENT"));
  while (!ValueOrThrow(stream.Next()).consistent()) continue;
  AddAgent("huge", RepeatFormat(20'000, "cpus(ml dynamic k=$0" + std::string(178, 'v') + "):1;"));
  v1::WatchResponse message;
  while (message.changes().empty()) message = ValueOrThrow(stream.Next());
  ASSERT_EQ(message.changes_size(), 1);
  EXPECT_EQ(message.changes(0).agent().id(), "huge");
  EXPECT_GT(message.changes(0).agent().total().omitted_entries(), 0);
}

TEST_F(LimitsTest, InvalidInputNamesFieldAndChangesNothing) {
  StartWithMemoryLimit();
  AddAgent("n", "cpus:1");
  const uint64_t revision = AddFramework("f", "roles: 'eng' on_demand: true").revision();
  const client::Client& api = client();
  for (const auto& [status, field] : std::vector<std::pair<absl::Status, std::string>>{
           {api.AddAgent({}).status(), "agent_id"},
           {api.AddAgent(TextProto(R"(agent_id: 'a\033[2J')")).status(), "agent_id"},
           {TryAddAgentWithResources("cpus:1e16"), "resources.text"},
           {TryAddAgent("resources {entries {name: 'cpus' scalar: nan}}"), "resources.entries[0]"},
           {TryAddAgent("allocations {framework_id: 'f' id: 't' role: 'a b'}"),
            "allocations[0].role"},
           {api.DrainAgent(TextProto("agent_id: 'n' grace {seconds: -1}")).status(), "grace"},
           {api.ConvertResources(TextProto("agent_id: 'n' operations {}")).status(),
            "operations[0]"},
           {api.ListAgents(TextProto("page_token: 'x'")).status(), "page_token"},
           {TryAddFramework(""), "role"},
           {TryAddFramework("roles: ['a', 'a//b']"), "spec.roles[1]: "},
           {TryAddFramework("roles: 'a' constraints {groups {tests {attribute: 'a'}}}"),
            "spec.constraints.groups[0].tests[0].op"},
           {TryAddFramework("roles: 'a' release_after {seconds: 9000000000000}"),
            "spec.release_after"},
           {api.Offer(TextProto("framework_id: 'f' cursor: 'x'")).status(), "cursor"},
           {api.SetDemand(TextProto("framework_id: 'f' demand_id: 'd' spec {placement: 9}"))
                .status(),
            "spec.placement"},
           {api.SetDemand(TextProto("framework_id: 'f' demand_id: 'd'")).status(), "unit"},
           {api.ListDemands(TextProto("demand_id: 'd'")).status(), "framework_id"},
           {api.SetRoles(TextProto("roles {name: 'a' weight: 0}")).status(), "weight"},
           {api.SetRoles(TextProto("roles {name: 'a' weight: nan}")).status(), "weight"},
           {api.SetRoles(TextProto("roles {name: 'a' weight: -1}")).status(), "weight"},
           {api.Explain({}).status(), "role"}}) {
    EXPECT_THAT(status, FailsWithReason("INVALID_ARGUMENT", field));
  }
  EXPECT_EQ(ValueOrThrow(client().GetCluster({})).revision(), revision);
}

}  // namespace
}  // namespace allot::testing
