// The `field` and `description` metadata of rejected requests.

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "grpcpp/grpcpp.h"

#include "allot/tests/e2e/server_fixture.h"
#include "allot/v1/allocator.grpc.pb.h"

namespace allot::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Key;
using ::testing::Not;
using ::testing::StartsWith;

struct FieldErrorCase {
  absl::Status status;
  std::string field;
  ::testing::Matcher<std::string> description;
};

class ErrorDetailsTest : public ServerFixture {
 protected:
  void SetUp() override {
    StartServer();
    AddAgent("n", "cpus:4");
    AddFramework("f", "roles: 'eng' on_demand: true");
    ValueOrThrow(client().SetRoles(TextProto("roles {name: 'eng' max_duration {seconds: 60}}")));
  }

  static std::string GetMetadata(const absl::Status& status, const std::string& key) {
    v1::ErrorInfo info = client::ErrorInfoOf(status);
    return (*info.mutable_metadata())[key];
  }

  static void ExpectFieldErrors(const std::vector<FieldErrorCase>& cases) {
    for (const auto& [status, field, description] : cases) {
      SCOPED_TRACE(status.message());
      EXPECT_EQ(GetMetadata(status, "field"), field);
      EXPECT_THAT(GetMetadata(status, "description"), description);
      EXPECT_EQ(status.message(), absl::StrCat(field, ": ", GetMetadata(status, "description")));
    }
  }

  static void ExpectNoField(const absl::Status& status) {
    EXPECT_FALSE(status.ok());
    EXPECT_THAT(client::ErrorInfoOf(status).metadata(), Not(::testing::Contains(Key("field"))));
    EXPECT_THAT(client::ErrorInfoOf(status).metadata(),
                Not(::testing::Contains(Key("description"))));
  }

  absl::Status TryAddAgent(const std::string& fields) {
    return client().AddAgent(TextProto("agent_id: 'a' $0", fields)).status();
  }
  absl::Status TryAddFramework(const std::string& spec) {
    return client().AddFramework(TextProto("framework_id: 'g' spec {$0}", spec)).status();
  }
  absl::Status TrySetDemand(const std::string& spec, const std::string& fields = "") {
    return client()
        .SetDemand(TextProto("framework_id: 'f' demand_id: 'd' spec {unit {text: 'cpus:1'} $0} $1",
                             spec, fields))
        .status();
  }
  // The demand with `spec` and `fields` is the second of the batch.
  absl::Status TrySetDemands(const std::string& spec, const std::string& fields = "") {
    return client()
        .SetDemands(
            TextProto("framework_id: 'f' demands {demand_id: 'valid' spec {unit {text: 'cpus:1'}}} "
                      "demands {demand_id: 'd' spec {unit {text: 'cpus:1'} $0} $1}",
                      spec, fields))
        .status();
  }
  absl::Status TryConvertResources(const std::string& operations) {
    return client().ConvertResources(TextProto("agent_id: 'n' $0", operations)).status();
  }
  // `change` is the second change of the request.
  absl::Status TryWhatIf(const std::string& change) {
    return client()
        .WhatIf(TextProto("changes {add_agent {agent_id: 'valid'}} changes {$0}", change))
        .status();
  }
};

TEST_F(ErrorDetailsTest, ReportsTopLevelFields) {
  const client::Client& api = client();
  ExpectFieldErrors({
      {api.AddAgent({}).status(), "agent_id", "value must not be empty"},
      {TryAddAgent(R"(boot_id: 'a\n')"), "boot_id",
       R"(value 'a\x0a' contains a control character)"},
      {TryAddAgent("runs_jobs_for: ''"), "runs_jobs_for", "value must not be empty"},
      {TryAddAgent("request_id: '" + std::string(257, 'x') + "'"), "request_id",
       EndsWith("is 257 bytes long; the limit is 256 bytes")},
      {TryAddAgent("attributes {key: 'hostname' value: 'h'}"), "attributes",
       "attribute name 'hostname' is reserved; set `hostname` instead"},
      {api.UpdateAgent(TextProto("agent_id: 'n' revocable {text: 'cpus:1'}")).status(), "revocable",
       "cpus:1 is not allowed; each entry must be marked {REV}"},
      {api.DrainAgent(TextProto("agent_id: 'n' cancel: true reason: 'r'")).status(), "cancel",
       "cannot be combined with `start_time` or `reason`; omit them to cancel the drain"},
      {api.DrainAgent(TextProto("agent_id: 'n' precondition {version: 9}")).status(),
       "precondition", StartsWith("expected version 9, but the agent has version 1")},
      {api.Heartbeat(TextProto("agent_id: 'n' boot_id: 'b'")).status(), "boot_id",
       StartsWith("'b' is stale")},
      {api.ListAgents(TextProto("page_token: 'x'")).status(), "page_token",
       StartsWith("'x' is not a valid page token")},
      {api.ListDemands(TextProto("demand_id: 'd'")).status(), "demand_id",
       "filtering by demand 'd' requires `framework_id`"},
      {api.ListUsage(TextProto("start_time {seconds: 2} end_time {seconds: 1}")).status(),
       "end_time", StartsWith("must be later than `start_time`")},
      {api.UpdateFramework(TextProto("framework_id: 'f' roles {}")).status(), "roles",
       "a framework must have at least one role"},
      {TrySetDemand("", "precondition {version: 1}"), "precondition",
       "expected an existing demand, but it does not exist"},
  });
}

TEST_F(ErrorDetailsTest, ReportsNestedAndIndexedFields) {
  ExpectFieldErrors({
      {TryAddAgent("heartbeat_timeout {nanos: 1000000000}"), "heartbeat_timeout.nanos",
       "value 1000000000 must be between 0 and 999,999,999"},
      {TryAddAgent("resources {text: 'cpus:many'}"), "resources.text", HasSubstr("many")},
      {TryAddAgent("resources {text: 'cpus:2' entries {name: 'cpus' scalar: 1}}"), "resources",
       StartsWith("the text form 'cpus:2' differs from the structured form 'cpus:1'")},
      {TryAddAgent("resources {entries {name: 'cpus' scalar: 1} entries {name: 'mem'}}"),
       "resources.entries[1]", StartsWith("resource 'mem' has no value")},
      {TryAddAgent("resources {entries {name: 'cpus' scalar: 1 reservations {role: 'a//b'}}}"),
       "resources.entries[0].reservations[0].role", HasSubstr("'a//b'")},
      {TryAddAgent("allocations {framework_id: 'f'}"), "allocations[0].id",
       "value must not be empty"},
      {TryAddAgent("allocations {framework_id: 'absent' id: 't'}"), "allocations[0]",
       "framework 'absent' does not exist"},
      {TryConvertResources(""), "operations", "at least one operation is required"},
      {TryConvertResources("operations {}"), "operations[0]", StartsWith("the operation is empty")},
      {TryConvertResources("operations {grow_volume {volume {text: 'disk:many'}}}"),
       "operations[0].grow_volume.volume.text", HasSubstr("many")},
      {TryConvertResources("operations {reserve {text: 'cpus(eng dynamic):3'}} "
                           "operations {reserve {text: 'cpus(ml dynamic):3'}}"),
       "operations[1]", "the operation exceeds the agent's unallocated resources by cpus:2"},
      {client()
           .SetRoles(TextProto("roles {name: 'a'} roles {name: 'b' limit {amounts {key: 'x.y' "
                               "value: -1}}}"))
           .status(),
       "roles[1].limit.amounts['x.y']", Not("")},
  });
}

TEST_F(ErrorDetailsTest, PrefixesSpecFields) {
  ExpectFieldErrors({
      {TryAddFramework(""), "spec.roles", "a framework must have at least one role"},
      {TryAddFramework("roles: ['a', 'b c']"), "spec.roles[1]", HasSubstr("'b c'")},
      {TryAddFramework("roles: 'a' min_offer {alternatives {text: 'cpus:many'}}"),
       "spec.min_offer.alternatives[0].text", HasSubstr("many")},
      {TryAddFramework("roles: 'a' constraints {groups {tests {attribute: 'rack'}}}"),
       "spec.constraints.groups[0].tests[0].op", HasSubstr("attribute 'rack'")},
      {TrySetDemand("count: 1 gang_size: 2"), "spec.count",
       StartsWith("unit count 1 is less than the gang size of 2")},
      {TrySetDemand("duration {seconds: 120}"), "spec.duration",
       "2m exceeds the maximum duration of 1m for role 'eng'"},
      {TrySetDemand("within: 'rack'"), "spec.within", StartsWith("'rack' is not a topology level")},
      {TrySetDemand("parts {name: 'p'}"), "spec.unit",
       "cannot be combined with `parts`; set only one of them"},
      {TrySetDemand("parts {} parts {unit {text: 'cpus:many'}}"), "spec.parts[1].unit.text",
       HasSubstr("many")},
      {TrySetDemand("once {after {}}"), "spec.once.after[0].demand_id", "value must not be empty"},
      {TrySetDemand("once {after {demand_id: 'e'}}"), "spec.once.after",
       "demand 'e' does not exist in framework 'f'"},
  });
}

TEST_F(ErrorDetailsTest, ReportsItemOfDemandBatch) {
  ExpectFieldErrors({
      {TrySetDemands("placement: 9"), "demands[1].spec.placement",
       StartsWith("unknown placement 9")},
      {TrySetDemands("count: 1 gang_size: 2"), "demands[1].spec.count", StartsWith("unit count 1")},
      {TrySetDemands("", "precondition {version: 1}"), "demands[1].precondition",
       StartsWith("expected an existing demand")},
      {TrySetDemands("role: 'ml'"), "demands[1]",
       StartsWith("framework 'f' does not have role 'ml'")},
  });
}

TEST_F(ErrorDetailsTest, ReportsChangeOfWhatIf) {
  ExpectFieldErrors({
      {TryWhatIf(""), "changes[1]", StartsWith("the change is empty")},
      {TryWhatIf("drain_agent {agent_id: 'absent'}"), "changes[1]",
       "agent 'absent' does not exist"},
      {TryWhatIf("add_agent {}"), "changes[1].add_agent.agent_id", "value must not be empty"},
      {TryWhatIf("set_demand {framework_id: 'f' demand_id: 'd'}"),
       "changes[1].set_demand.spec.unit", "must contain at least one resource"},
      {TryWhatIf("set_roles {roles {name: 'a' weight: 0}}"), "changes[1]",
       "role 'a': weight 0 must be between 1e-9 and 1e9"},
  });
}

TEST_F(ErrorDetailsTest, DescribesEachFailedAcceptItemOnItsOwnLine) {
  AddFramework("open");
  const absl::Status status = client()
                                  .Accept(TextProto(R"(framework_id: 'open'
      allocations {allocation_id: 'a' offer_ids: '$0' resources {text: 'cpus:1'}}
      allocations {allocation_id: 'b' offer_ids: '$0' duration {seconds: 120}}
      allocations {allocation_id: 'a'})",
                                                    WaitForOffer("open").id()))
                                  .status();
  EXPECT_EQ(GetMetadata(status, "field"), "allocations[1].duration");
  EXPECT_EQ(GetMetadata(status, "description"),
            "2m exceeds the maximum duration of 1m for role 'eng'\n"
            "`allocations[2]`: allocation id 'a' appears more than once in the request; give each "
            "allocation a distinct id");
}

TEST_F(ErrorDetailsTest, ReportsFieldOfItemResult) {
  const auto response = ValueOrThrow(client().Decline(
      TextProto("framework_id: 'f' offers {offer_id: 'x'} offers {offer_id: '1-1' refuse_for "
                "{nanos: 1000000000}}")));
  EXPECT_EQ(response.results().at(0).error().field(), "offer_id");
  EXPECT_EQ(response.results().at(1).error().field(), "refuse_for.nanos");
}

TEST_F(ErrorDetailsTest, OmitsFieldThatRequestDoesNotHave) {
  ASSERT_OK(TrySetDemand("count: 2 gang_size: 2"));
  ExpectNoField(client()
                    .AdjustDemand(TextProto(
                        "framework_id: 'f' demand_id: 'd' count_change: -1 request_id: 'r'"))
                    .status());
}

TEST_F(ErrorDetailsTest, UserTextCannotChangeField) {
  for (const std::string text :
       {"agent_id: x", "spec.count: x", "allocations[0].id: x", "unit: x"}) {
    SCOPED_TRACE(text);
    ExpectNoField(client().GetAgent(TextProto("agent_id: '$0'", text)).status());
    ExpectFieldErrors({
        {TryAddFramework("roles: '" + text + "'"), "spec.roles[0]", HasSubstr(text)},
        {TrySetDemands("within: '" + text + "'"), "demands[1].spec.within", HasSubstr(text)},
        {TryAddAgent("allocations {id: 't' framework_id: '" + text + "'}"), "allocations[0]",
         HasSubstr(text)},
        {TryWhatIf("drain_agent {agent_id: '" + text + "'}"), "changes[1]", HasSubstr(text)},
    });
  }
  // The resource name starts the description, unquoted, and is also the name of a field.
  ExpectFieldErrors(
      {{client().UpdateAgent(TextProto("agent_id: 'n' revocable {text: 'hostname:1'}")).status(),
        "revocable", StartsWith("hostname:1")}});
}

TEST_F(ErrorDetailsTest, UserTextCannotAddLineToBatchDescription) {
  const absl::Status status = client()
                                  .Accept(TextProto(R"(framework_id: 'f'
      allocations {allocation_id: 'a\n`allocations[7]`: x'} allocations {})"))
                                  .status();
  EXPECT_EQ(GetMetadata(status, "field"), "allocations[0].allocation_id");
  const std::vector<std::string> lines = absl::StrSplit(GetMetadata(status, "description"), '\n');
  EXPECT_THAT(lines, ElementsAre(HasSubstr("control character"),
                                 StartsWith("`allocations[1].allocation_id`: ")));
}

TEST_F(ErrorDetailsTest, TruncatesDescriptionToFitMetadataLimit) {
  const auto stub = v1::AllocatorService::NewStub(
      grpc::CreateChannel(server().address(), grpc::InsecureChannelCredentials()));
  for (const std::string character : {"x", "%", "é", "日"}) {
    std::string offer_id;
    for (int i = 0; i < 200; ++i) offer_id += character;
    v1::AcceptRequest request = TextProto("framework_id: 'f'");
    for (int i = 0; i < 100; ++i)
      *request.add_allocations() = TextProto("allocation_id: 'a' offer_ids: '$0'", offer_id);
    grpc::ClientContext context;
    v1::AcceptResponse response;
    const grpc::Status status = stub->Accept(&context, request, &response);
    // A trailer above the client's limit would cause RESOURCE_EXHAUSTED.
    ASSERT_EQ(status.error_code(), grpc::INVALID_ARGUMENT) << status.error_message();

    // Parsing fails if truncation has split a character.
    v1::ErrorStatus details;
    v1::ErrorInfo info;
    ASSERT_TRUE(details.ParseFromString(status.error_details()));
    ASSERT_TRUE(info.ParseFromString(details.details(0).value()));
    EXPECT_EQ(status.error_message(),
              "allocations[0].offer_ids[0]: " + info.metadata().at("description"));
    EXPECT_THAT(status.error_message(), EndsWith(character == "x" ? "more items failed)" : "..."));
  }
}

}  // namespace
}  // namespace allot::testing
