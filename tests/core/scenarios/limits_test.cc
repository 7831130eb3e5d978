#include "allot/tests/core/scenarios/scenario.h"

namespace allot::testing {
namespace {

class ObjectLimitsTest : public ScenarioTest {
 protected:
  std::string TryAddAgent(const std::string& id, const std::string& resources = "cpus:1") {
    return AuditResult(
        allocator().AddAgent({.profile = {AgentId(id)}, .resources = MakeResources(resources)}));
  }

  std::string TryAddFramework(const std::string& id, FrameworkSpec spec = {}) {
    spec.roles.insert(MakeRole("r"));
    return AuditResult(allocator().AddFramework({.id = FrameworkId(id), .spec = std::move(spec)}));
  }

  std::string TrySetDemand(const std::string& id, DemandSpec spec = {}) {
    spec.role = MakeRole("r");
    if (spec.unit.empty()) spec.unit = MakeResources("cpus:1");
    return AuditResult(allocator().SetDemand(MakeCaller("f"), DemandId(id), spec));
  }

  static FrameworkSpec MakeRegexConstraintSpec(const std::string& pattern) {
    return {.constraints = {{{"rack", AttributeTest::Op::kMatches, pattern}}}};
  }
};

TEST_F(ObjectLimitsTest, LimitsAgentsAndResourceNames) {
  options().object_limits = {.max_agents = 2, .max_resource_names = 2};
  EXPECT_EQ(TryAddAgent("n1", "cpus:1;mem:1"), "changed");
  EXPECT_EQ(TryAddAgent("n2", "gpus:1"), "LIMIT_EXCEEDED");
  EXPECT_EQ(
      AuditResult(allocator().SetRoles({{.role = MakeRole("r"), .limit = MakeLimits("gpus:1")}})),
      "LIMIT_EXCEEDED");
  EXPECT_EQ(TryAddAgent("n2"), "changed");
  EXPECT_EQ(TryAddAgent("n3"), "LIMIT_EXCEEDED");
  EXPECT_EQ(TryAddAgent("n2"), "unchanged");
}

TEST_F(ObjectLimitsTest, LimitsFrameworksAndTheirSettings) {
  options().object_limits = {.max_frameworks = 1,
                             .max_roles_per_framework = 2,
                             .max_constraint_tests = 1,
                             .max_min_offer_alternatives = 1};
  EXPECT_EQ(TryAddFramework("f", {.roles = {MakeRole("a"), MakeRole("b")}}), "LIMIT_EXCEEDED");
  EXPECT_EQ(TryAddFramework("f", {.constraints = {{{"a"}}, {{"b"}}}}), "LIMIT_EXCEEDED");
  EXPECT_EQ(
      TryAddFramework("f", {.min_offer = {MakeQuantities("cpus:1"), MakeQuantities("mem:1")}}),
      "LIMIT_EXCEEDED");
  EXPECT_EQ(TryAddFramework("f", {.roles = {MakeRole("a")},
                                  .min_offer = {MakeQuantities("cpus:1")},
                                  .constraints = {{{"a"}}}}),
            "changed");
  EXPECT_EQ(TryAddFramework("g"), "LIMIT_EXCEEDED");
}

TEST_F(ObjectLimitsTest, LimitsRolesOnEveryCreationPath) {
  options().object_limits.max_roles = 3;
  EXPECT_EQ(AuditResult(allocator().SetRoles({{.role = MakeRole("a/b/c/d"), .weight = 2}})),
            "LIMIT_EXCEEDED");
  EXPECT_EQ(TryAddFramework("f", {.roles = {MakeRole("a/b")}}), "changed");
  EXPECT_EQ(TryAddFramework("g", {.roles = {MakeRole("z")}}), "LIMIT_EXCEEDED");
  EXPECT_EQ(TryAddAgent("n", "cpus(z):1"), "LIMIT_EXCEEDED");
  EXPECT_EQ(TryAddAgent("n"), "changed");
  const Operation reserve{Operation::Type::kReserve, MakeResources("cpus(z dynamic):1")};
  EXPECT_EQ(AuditResult(allocator().ConvertResources({AgentId("n"), {reserve}})), "LIMIT_EXCEEDED");
}

TEST_F(ObjectLimitsTest, LimitsAllocationsOnEveryCreationPath) {
  options().object_limits.max_allocations = 2;
  AddAgent("n", "cpus:8");
  SetDemand("f", "r", "cpus:1", 3);
  EXPECT_EQ(RunCycle(), "f@n cpus:1 | f@n cpus:1");
  AddFramework("g", "r");
  RunCycle();
  EXPECT_EQ(AuditResult(allocator().Accept(
                MakeCaller("g"), {.allocations = {{AllocationId("t"), {GetOldestOffer("g").id}}}})),
            "LIMIT_EXCEEDED");
  EXPECT_EQ(AuditResult(
                allocator().AddAgent({.profile = {AgentId("m")},
                                      .resources = MakeResources("cpus:1"),
                                      .allocations = {MakeRunningAllocation("g", "t", "cpus:1")}})),
            "LIMIT_EXCEEDED");
}

TEST_F(ObjectLimitsTest, LimitsDemands) {
  options().object_limits = {
      .max_demands = 1, .max_unit_entries = 2, .max_units_per_demand = 6, .max_gang_size = 3};
  AddFramework("f", "r", {.on_demand = true});
  EXPECT_EQ(TrySetDemand("d", {.unit = MakeResources("a:1;b:1;c:1")}), "LIMIT_EXCEEDED");
  EXPECT_EQ(TrySetDemand("d", {.count = 7}), "LIMIT_EXCEEDED");
  EXPECT_EQ(TrySetDemand("d", {.count = 4, .gang = 4}), "LIMIT_EXCEEDED");
  EXPECT_EQ(TrySetDemand("d", {.gang = 0}), "INVALID_ARGUMENT");
  EXPECT_EQ(TrySetDemand("d", {.unit = MakeResources("a:1;b:1"), .count = 6, .gang = 3}),
            "changed");
  EXPECT_EQ(TrySetDemand("e"), "LIMIT_EXCEEDED");
}

TEST_F(ObjectLimitsTest, LimitsRegularExpressions) {
  const auto is_rejected = ::testing::AnyOf("INVALID_ARGUMENT", "LIMIT_EXCEEDED");
  EXPECT_EQ(TryAddFramework("f", MakeRegexConstraintSpec("(")), "INVALID_ARGUMENT");
  EXPECT_THAT(TryAddFramework("f", MakeRegexConstraintSpec(std::string(1025, 'a'))), is_rejected);
  EXPECT_THAT(TryAddFramework("f", MakeRegexConstraintSpec("\\pL{1000}")), is_rejected);
  EXPECT_EQ(TryAddFramework("f", MakeRegexConstraintSpec(std::string(1024, 'a'))), "changed");
}

TEST_F(ObjectLimitsTest, ValidatesIdsLabelsAndDurations) {
  for (const std::string& id : {std::string(), std::string(257, 'x'), std::string("a\nb")}) {
    EXPECT_EQ(TryAddAgent(id), "INVALID_ARGUMENT");
    EXPECT_EQ(TryAddFramework(id), "INVALID_ARGUMENT");
  }
  EXPECT_EQ(TryAddAgent(std::string(256, 'x')), "changed");
  EXPECT_EQ(TryAddFramework("f", {.labels = {{"key", std::string(257, 'x')}}}), "INVALID_ARGUMENT");
  EXPECT_EQ(TryAddFramework("f", {.release_after = kMaxDuration + 1s}), "INVALID_ARGUMENT");
  AddFramework("f", "r");
  RunCycle();
  const OfferId offer = GetOldestOffer("f").id;
  EXPECT_EQ(AuditResult(allocator().Decline(MakeCaller("f"), {offer, -1s})), "INVALID_ARGUMENT");
  EXPECT_EQ(AuditResult(allocator().Decline(MakeCaller("f"), {offer, Duration::max()})),
            "INVALID_ARGUMENT");
  EXPECT_EQ(AuditResult(allocator().Decline(
                MakeCaller("f"), {offer, 1s, std::string(kMaxDeclineReasonBytes + 1, 'x')})),
            "INVALID_ARGUMENT");
}

TEST_F(ObjectLimitsTest, LimitsClusterTotal) {
  for (int i = 0; i < 1000; ++i) {
    RequireOk(allocator().AddAgent(
        {.profile = {AgentId(absl::StrCat(i))}, .resources = MakeResources("cpus:1e12")}));
  }
  audited().VerifyState();
  EXPECT_EQ(TryAddAgent("more", "cpus:0.001"), "LIMIT_EXCEEDED");
  EXPECT_EQ(allocator().GetCluster().total.regular.Get("cpus"), kMaxTotal);
}

TEST_F(ObjectLimitsTest, RejectsGuaranteeSumOverflow) {
  std::vector<RoleUpdate> updates;
  updates.reserve(10'000);
  const Quantities max_guarantee = MakeQuantities("cpus:1e12");
  for (int i = 0; i < 10'000; ++i)
    updates.push_back({MakeRole(absl::StrCat("r", i)), {}, max_guarantee});
  EXPECT_THAT(AuditResult(allocator().SetRoles(updates)),
              ::testing::AnyOf("LIMIT_EXCEEDED", "INVALID_QUOTA"));
}

TEST_F(ObjectLimitsTest, RejectsConversionBeyondEntryLimit) {
  std::string resources = "cpus:2";
  for (size_t i = 1; i < kMaxEntries; ++i) absl::StrAppend(&resources, ";disk[MOUNT:/", i, "]:1");
  RequireOk(
      allocator().AddAgent({.profile = {AgentId("n")}, .resources = MakeResources(resources)}));
  const Operation reserve{Operation::Type::kReserve, MakeResources("cpus(r dynamic):1")};
  EXPECT_EQ(GetErrorReason(allocator().ConvertResources({AgentId("n"), {reserve}}).status()),
            "LIMIT_EXCEEDED");
}

using PaginationTest = ScenarioTest;

TEST_F(PaginationTest, ResumesAfterRemovedItem) {
  for (const char* id : {"e", "d", "c", "b", "a"}) AddAgent(id, "cpus:1");
  const Page<AgentView> first_page = allocator().ListAgents({}, {.size = 2});
  ASSERT_THAT(first_page.items, SizeIs(2));
  EXPECT_EQ(AuditResult(allocator().RemoveAgent({.id = first_page.items[1].profile->id})),
            "changed");
  AddAgent("new", "cpus:1");
  const Page<AgentView> second_page =
      allocator().ListAgents({}, {.after = first_page.next.value()});
  std::string ids;
  for (const AgentView& agent : second_page.items) ids += agent.profile->id.str() + " ";
  EXPECT_EQ(ids, "c b a new ");
  EXPECT_FALSE(second_page.next);
}

TEST_F(PaginationTest, ListsEachAllocationOnceForAnyPageSize) {
  AddFramework("f", "a/x");
  AddFramework("idle", "a");
  AddFramework("g", "b");
  AddAgent("n", "cpus:3",
           {MakeRunningAllocation("g", "1", "cpus:1"), MakeRunningAllocation("f", "2", "cpus:1")});
  AddAgent("m", "cpus:3",
           {MakeRunningAllocation("f", "3", "cpus:1"), MakeRunningAllocation("g", "4", "cpus:1")});
  for (const size_t size : {1U, 2U, 3U, 100U}) {
    const auto list_as_text = [&](const AllocationFilter& filter) {
      std::string ids;
      const auto list_allocations = [&](PageRequest page) {
        return allocator().ListAllocations(filter, {page.after, size});
      };
      for (const AllocationView& allocation : ListAllPages(list_allocations))
        ids += allocation.id.str();
      return ids;
    };
    EXPECT_EQ(list_as_text({}), "1234");
    EXPECT_EQ(list_as_text({.agent = AgentId("n")}), "12");
    EXPECT_EQ(list_as_text({.role = MakeRole("a")}), "23");
    EXPECT_EQ(list_as_text({.framework = FrameworkId("g"), .agent = AgentId("m")}), "4");
    EXPECT_EQ(list_as_text({.framework = FrameworkId("unknown")}), "");
  }
}

TEST_F(PaginationTest, ListsRolesInPreorder) {
  for (const char* role : {"b", "a-x", "a/c", "a/b/c"}) SetRole(role, {.weight = 2});
  const auto list_as_text = [&](const std::optional<RolePath>& within) {
    std::string roles;
    for (auto page = allocator().ListRoles(within, {}, 2); !page.empty();
         page = allocator().ListRoles(within, page.back().role, 2)) {
      for (const RoleView& role : page) roles += role.role.str() + " ";
    }
    return roles;
  };
  EXPECT_EQ(list_as_text({}), "a a/b a/b/c a/c a-x b ");
  EXPECT_EQ(list_as_text(MakeRole("a")), "a a/b a/b/c a/c ");
}

}  // namespace
}  // namespace allot::testing
