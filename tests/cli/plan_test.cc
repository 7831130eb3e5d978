#include "allot/client/cli/commands/cluster_file/plan.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "allot/client/cli/commands/cluster_file/conversions.h"
#include "allot/core/resources/notation.h"
#include "allot/tests/support/status_matchers.h"

namespace allot::cli {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

std::vector<std::string> DescribeConversions(const std::string& desired,
                                             const std::string& current) {
  const MissingConversions missing =
      FindMissingConversions(ParseResources(desired).value(), ParseResources(current).value())
          .value();
  std::vector<std::string> steps;
  steps.reserve(missing.operations.size() + 1);
  for (const Operation& operation : missing.operations) {
    steps.push_back(absl::StrCat(ToString(operation.type), " ", ToString(operation.resources)));
  }
  if (!missing.unmatched_volumes.empty())
    steps.push_back("keep " + ToString(missing.unmatched_volumes));
  return steps;
}

TEST(ConversionsTest, ReservesOutermostFirstThenCreatesVolumes) {
  EXPECT_THAT(DescribeConversions(
                  "cpus(a dynamic):1;disk(a dynamic,a/b dynamic)[v:p]:10;mem(a,a/b dynamic):5",
                  "cpus:4;disk:100;mem(a):5"),
              ElementsAre("reserve cpus(a dynamic):1;disk(a dynamic):10",
                          "reserve disk(a dynamic,a/b dynamic):10;mem(a,a/b dynamic):5",
                          "create_volume disk(a dynamic,a/b dynamic)[v:p]:10"));
}

TEST(ConversionsTest, CreatesOnlyMissingReservations) {
  EXPECT_THAT(DescribeConversions("cpus(a dynamic):3;ports(a dynamic):[1-9]",
                                  "cpus(a dynamic):1;ports(a dynamic):[1-5]"),
              ElementsAre("reserve cpus(a dynamic):2;ports(a dynamic):[6-9]"));
  EXPECT_THAT(DescribeConversions("cpus:4", "cpus(a dynamic):4"), IsEmpty());
}

TEST(ConversionsTest, RecognizesRefinedReservation) {
  EXPECT_THAT(DescribeConversions("disk(a dynamic):10",
                                  "disk(a dynamic)[v:p]:4;disk(a dynamic,a/b dynamic):6"),
              IsEmpty());
}

TEST(ConversionsTest, ReservationWithoutPrincipalMatchesAnyPrincipal) {
  EXPECT_THAT(DescribeConversions("cpus(a dynamic):1", "cpus(a dynamic=ops):1"), IsEmpty());
  EXPECT_THAT(DescribeConversions("cpus(a dynamic=db):1", "cpus(a dynamic=ops):1"),
              ElementsAre("reserve cpus(a dynamic=db):1"));
}

TEST(ConversionsTest, GrowsVolumesAndNeverShrinksThem) {
  EXPECT_THAT(DescribeConversions("disk(a dynamic)[v:p]:15", "disk(a dynamic)[v:p]:10"),
              ElementsAre("reserve disk(a dynamic):5", "grow_volume disk(a dynamic)[v:p]:10"));
  EXPECT_THAT(DescribeConversions("disk(a)[v:p]:5", "disk(a)[v:p]:10"),
              ElementsAre("keep disk(a)[v:p]:10"));
  EXPECT_THAT(DescribeConversions("disk(a)[v:q]:20", "disk(a)[v:p]:10"),
              ElementsAre("keep disk(a)[v:p]:10"));
}

absl::StatusOr<Plan> BuildPlanFromYaml(const std::string& text, PlanOptions options = {}) {
  const LiveCluster live{
      .roles = {{"eng", {.weight = 2, .limit = ParseLimits("gpus:1").value()}},
                {"old", {.weight = 3}}},
      .agents = {{"a",
                  {.hostname = "h",
                   .total = ParseResources("cpus:4;cpus{REV}:1").value(),
                   .attributes = {{"rack", "r1"}}}},
                 {"b", {.hostname = "b", .total = ParseResources("disk(eng)[v:p]:1").value()}}}};
  return MakePlan(ParseClusterFile({{"c.yaml", text}}).value(), live, options);
}

constexpr char kSparseFile[] =
    "{roles: [{name: eng, weight: 2}], agents: [{id: a, resources: 'cpus:4'}]}";

TEST(PlanTest, PreservesFieldsOmittedFromFile) {
  ASSERT_OK_AND_ASSIGN(const Plan plan, BuildPlanFromYaml(kSparseFile));
  EXPECT_EQ(plan.unchanged_count, 2U);
  EXPECT_EQ(plan.roles.size() + plan.agents.size() + plan.removals.size(), 0U);
}

TEST(PlanTest, PrunesEntriesAndFields) {
  ASSERT_OK_AND_ASSIGN(const Plan plan,
                       BuildPlanFromYaml(kSparseFile, {.prune = true, .force = true}));
  ASSERT_EQ(plan.roles.size(), 2U);
  EXPECT_EQ(plan.roles[0].update.ShortDebugString(), R"(name: "eng" limit { })");
  EXPECT_EQ(plan.roles[1].update.ShortDebugString(), R"(name: "old" weight: 1)");
  ASSERT_EQ(plan.agents.size(), 1U);
  EXPECT_EQ(plan.agents[0].update->ShortDebugString(),
            R"(agent_id: "a" revocable { } hostname: "a" attributes { } precondition { })");
  ASSERT_EQ(plan.removals.size(), 1U);
  EXPECT_EQ(plan.removals[0].remove->agent_id(), "b");
}

TEST(PlanTest, PrunesOnlyListsPresentInFile) {
  for (const char* text : {"roles: []", "roles: []\nagents:"}) {
    ASSERT_OK_AND_ASSIGN(const Plan plan, BuildPlanFromYaml(text, {.prune = true}));
    EXPECT_EQ(plan.roles.size(), 2U);
    EXPECT_TRUE(plan.removals.empty());
  }
}

TEST(PlanTest, RejectsVolumeLossAndNewAgentWithoutResources) {
  EXPECT_THAT(BuildPlanFromYaml("agents: []", {.prune = true}),
              testing::StatusIs(
                  absl::StatusCode::kFailedPrecondition,
                  ::testing::HasSubstr("1 volume; add it to the cluster file, or use --force")));
  EXPECT_THAT(
      BuildPlanFromYaml("agents: [{id: c}]"),
      testing::StatusIs(
          absl::StatusCode::kInvalidArgument,
          ::testing::HasSubstr("c.yaml:1: agent 'c' does not exist, so 'resources' is required")));
}

TEST(PlanTest, AddsInactiveAgentWithoutResourcesUntilDeactivated) {
  ASSERT_OK_AND_ASSIGN(const Plan plan,
                       BuildPlanFromYaml("agents: [{id: c, resources: 'cpus:1', active: false}]"));
  const AgentStep& step = plan.agents.at(0);
  EXPECT_EQ(step.add->resources().entries_size(), 0);
  EXPECT_EQ(step.update->declared().entries_size(), 1);
  EXPECT_TRUE(step.update->has_active() && !step.update->active());
}

}  // namespace
}  // namespace allot::cli
