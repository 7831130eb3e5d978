// Tests that no single principal can exhaust an object limit that all principals share.

#include <functional>

#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

class PrincipalLimitsTest : public ScenarioTest {
 protected:
  // Adds one object on behalf of `principal`, which is "" for an operator.
  using AddObjectFunction =
      std::function<absl::Status(const std::string& principal, const std::string& id)>;

  // Requires that the object limit under test is 64.
  void ExpectLimitIsShared(const AddObjectFunction& add) {
    const auto add_until_rejected = [&](const std::string& principal) {
      int added_count = 0;
      absl::Status status;
      while (added_count < 100 && (status = add(principal, absl::StrCat("x", ++id_counter_))).ok())
        ++added_count;
      EXPECT_EQ(GetErrorReason(status), "LIMIT_EXCEEDED") << status;
      return added_count;
    };
    EXPECT_GE(add_until_rejected("greedy"), 45);
    audited().VerifyState();
    audited().Restart();
    EXPECT_EQ(add_until_rejected("greedy"), 0);
    EXPECT_EQ(add_until_rejected("modest"), 1);
    for (int i = 0; i < 20; ++i) add_until_rejected(absl::StrCat("crowd", i));
    EXPECT_EQ(add_until_rejected(""), 4);
  }

  absl::Status AddOwnedFramework(const std::string& principal, const std::string& id,
                                 FrameworkSpec spec = {}) {
    if (spec.roles.empty()) spec.roles = {MakeRole("r")};
    return allocator().AddFramework({FrameworkId(id), std::move(spec), principal}).status();
  }

  absl::Status AddOwnedDemand(const std::string& principal, const std::string& id,
                              const std::string& unit, uint32_t count) {
    RequireOk(AddOwnedFramework(principal, "of-" + principal, {.on_demand = true}));
    return allocator()
        .SetDemand(MakeCaller("of-" + principal), DemandId(id),
                   {.role = MakeRole("r"),
                    .unit = MakeResources(unit),
                    .count = count,
                    .auto_accept = true})
        .status();
  }

  absl::Status AddOwnedAgent(const std::string& principal, const std::string& id,
                             const std::string& resources) {
    return allocator()
        .AddAgent(
            {.profile = {AgentId(id)}, .resources = MakeResources(resources), .machine = principal})
        .status();
  }

  int id_counter_ = 0;
};

TEST_F(PrincipalLimitsTest, SharesFrameworkLimit) {
  options().object_limits.max_frameworks = 64;
  ExpectLimitIsShared([&](const std::string& principal, const std::string& id) {
    return AddOwnedFramework(principal, id);
  });
}

TEST_F(PrincipalLimitsTest, SharesDemandLimit) {
  options().object_limits.max_demands = 64;
  ExpectLimitIsShared([&](const std::string& principal, const std::string& id) {
    return AddOwnedDemand(principal, id, "cpus:1", 0);
  });
}

TEST_F(PrincipalLimitsTest, SharesAgentLimit) {
  options().object_limits.max_agents = 64;
  ExpectLimitIsShared([&](const std::string& principal, const std::string& id) {
    return AddOwnedAgent(principal, id, "cpus:1");
  });
}

TEST_F(PrincipalLimitsTest, SharesAllocationLimit) {
  options().object_limits.max_allocations = 64;
  AddAgent("n", "cpus:1000");
  ExpectLimitIsShared([&](const std::string& principal, const std::string& id) {
    RequireOk(AddOwnedDemand(principal, id, "cpus:1", 1));
    if (!RunCycle().empty()) return absl::OkStatus();
    RequireOk(allocator().RemoveDemand(MakeCaller("of-" + principal), DemandId(id)));
    return MakeError(Reason::kLimitExceeded, "it was not granted");
  });
}

TEST_F(PrincipalLimitsTest, SharesRoleLimit) {
  options().object_limits.max_roles = 64;
  ExpectLimitIsShared([&](const std::string& principal, const std::string& id) {
    if (!principal.empty()) return AddOwnedFramework(principal, id, {.roles = {MakeRole(id)}});
    return allocator().SetRoles({{.role = MakeRole(id), .weight = 2}}).status();
  });
}

TEST_F(PrincipalLimitsTest, SharesResourceNameLimitAcrossFrameworksAndMachines) {
  options().object_limits.max_resource_names = 64;
  ExpectLimitIsShared([&](const std::string& principal, const std::string& id) {
    return principal.empty() || principal == "modest" ? AddOwnedAgent(principal, id, id + ":1")
                                                      : AddOwnedDemand(principal, id, id + ":1", 0);
  });
}

TEST_F(PrincipalLimitsTest, ChargesResourceNamesToUpdatingMachine) {
  options().object_limits.max_resource_names = 64;
  AddAgent("n", "cpus:1");
  std::string declared = "cpus:1";
  for (int name = 0; name < 64; ++name) {
    absl::StrAppend(&declared, ";x", name, ":1");
    allocator()
        .UpdateAgent({.id = AgentId("n"), .declared = MakeResources(declared), .machine = "m"})
        .IgnoreError();
  }
  EXPECT_EQ(allocator().GetCluster().resource_name_count, 48U);
}

TEST_F(PrincipalLimitsTest, UnownedFrameworkLeavesResourceNamesForAgents) {
  int rejected_count = 0;
  for (int demand = 0; demand < 16; ++demand) {
    std::string unit;
    for (int name = 0; name < 64; ++name) absl::StrAppend(&unit, "x", demand, "y", name, ":1;");
    rejected_count += AddOwnedDemand("", absl::StrCat(demand), unit, 0).ok() ? 0 : 1;
  }
  EXPECT_EQ(rejected_count, 4);
  AddAgent("n", "cpus:1;mem:1");
}

TEST_F(PrincipalLimitsTest, EvictsIdempotencyRecordsOfBusiestPrincipalOnly) {
  options().object_limits.max_idempotency_records = 4;
  const RequestKey low_volume_key{.principal_fingerprint = 1, .id = 1, .content = 7};
  allocator().AddIdempotencyRecord(low_volume_key, {Uid{5}, 6});
  for (uint64_t id = 0; id < 10; ++id) {
    AdvanceTime(1s);
    allocator().AddIdempotencyRecord({.principal_fingerprint = 2, .id = id}, {});
  }
  AddAgent("n", "cpus:1");
  audited().Restart();
  EXPECT_EQ(RequireOk(allocator().FindIdempotencyRecord(low_volume_key)),
            (ObjectVersion{Uid{5}, 6}));
  EXPECT_FALSE(RequireOk(allocator().FindIdempotencyRecord({.principal_fingerprint = 2, .id = 6})));
  EXPECT_TRUE(RequireOk(allocator().FindIdempotencyRecord({.principal_fingerprint = 2, .id = 7})));
  AdvanceTime(1h);
  AddAgent("other", "cpus:1");
  EXPECT_THAT(audited().ReadRecords().idempotency_records, IsEmpty());
}

}  // namespace
}  // namespace allot::testing
