#include "allot/client/web/server/fair_share.h"

#include <gtest/gtest.h>

#include <cmath>

namespace allot::web {
namespace {

class FairShareTest : public ::testing::Test {
 protected:
  // Adds `amounts` to `field` of role `name` and of its ancestors, as the server does.
  api::Role& AddAmounts(const std::string& name, const Amounts& amounts, auto field) {
    for (std::string path = name; !path.empty(); path = GetParentRole(path)) {
      api::Role& role = objects_.roles[path];
      role.set_name(path);
      if (role.weight() == 0) role.set_weight(1);
      for (const auto& [resource, amount] : amounts) (*field(role))[resource] += amount;
    }
    return objects_.roles[name];
  }

  api::Role& AddWaitingAmounts(const std::string& name, const Amounts& amounts) {
    return AddAmounts(name, amounts,
                      [](auto& role) { return role.mutable_waiting()->mutable_amounts(); });
  }
  api::Role& AddAllocatedAmounts(const std::string& name, const Amounts& amounts) {
    return AddAmounts(name, amounts,
                      [](auto& role) { return role.mutable_allocated()->mutable_regular(); });
  }

  double ComputeRoundedShare(const std::string& role, const std::string& name) const {
    return std::round(EstimateFairShares(objects_, total_)[role][name] * 100) / 100;
  }

  client::Mirror objects_;
  Amounts total_ = {{"cpus", 9}, {"mem", 18}, {"gpus", 12}};
};

TEST_F(FairShareTest, EqualizesDominantShares) {
  AddWaitingAmounts("db", {{"cpus", 10}, {"mem", 40}});
  AddWaitingAmounts("ci", {{"cpus", 30}, {"mem", 10}});
  AddWaitingAmounts("ml", {{"gpus", 100}});
  EXPECT_EQ(ComputeRoundedShare("db", "mem"), 12);
  EXPECT_EQ(ComputeRoundedShare("ci", "cpus"), 6);
  EXPECT_EQ(ComputeRoundedShare("ml", "gpus"), 12);  // `ml` requests no exhausted resource.
}

TEST_F(FairShareTest, SplitsByWeightAndRedistributesUnusedShare) {
  AddWaitingAmounts("a/x", {{"gpus", 1}});
  AddWaitingAmounts("a/y", {{"gpus", 100}});
  AddWaitingAmounts("a", {}).set_weight(3);
  AddWaitingAmounts("b", {{"gpus", 100}});
  EXPECT_EQ(ComputeRoundedShare("b", "gpus"), 3);
  EXPECT_EQ(ComputeRoundedShare("a/x", "gpus"), 1);
  EXPECT_EQ(ComputeRoundedShare("a/y", "gpus"), 8);
}

TEST_F(FairShareTest, HonorsGuaranteesLendingAndLimits) {
  (*AddWaitingAmounts("owed", {{"gpus", 100}}).mutable_guarantee()->mutable_amounts())["gpus"] = 7;
  api::Role& idle = AddWaitingAmounts("idle", {});
  (*idle.mutable_guarantee()->mutable_amounts())["gpus"] = 2;
  api::Role& other = AddWaitingAmounts("other", {{"gpus", 100}, {"cpus", 50}});
  EXPECT_EQ(ComputeRoundedShare("owed", "gpus"), 7);
  EXPECT_EQ(ComputeRoundedShare("idle", "gpus"), 0);
  EXPECT_EQ(ComputeRoundedShare("other", "gpus"), 3);
  idle.set_lend(true);
  EXPECT_EQ(ComputeRoundedShare("other", "gpus"), 5);
  (*other.mutable_limit()->mutable_amounts())["cpus"] = 1;
  EXPECT_EQ(ComputeRoundedShare("other", "gpus"), 2);
  EXPECT_EQ(ComputeRoundedShare("owed", "gpus"), 10);
}

TEST_F(FairShareTest, SiblingsWithDifferentShapesShareParentLimit) {
  total_ = {{"cpus", 128}, {"gpus", 16}};
  AddAllocatedAmounts("p/a", {{"gpus", 8}, {"cpus", 8}});
  AddWaitingAmounts("p/b", {{"gpus", 8}, {"cpus", 64}});
  (*AddWaitingAmounts("p", {}).mutable_limit()->mutable_amounts())["gpus"] = 8;
  EXPECT_EQ(ComputeRoundedShare("p/a", "gpus"), 4);
  EXPECT_EQ(ComputeRoundedShare("p/b", "gpus"), 4);
}

TEST_F(FairShareTest, BacklogForOneResourceDoesNotAffectOthers) {
  AddAllocatedAmounts("p/a", {{"cpus", 5}});
  AddAllocatedAmounts("p/b", {{"mem", 18}});
  AddWaitingAmounts("p/b", {{"gpus", 120}});
  EXPECT_EQ(ComputeRoundedShare("p/a", "cpus"), 5);
  EXPECT_EQ(ComputeRoundedShare("p/b", "mem"), 18);
  EXPECT_EQ(ComputeRoundedShare("p/b", "gpus"), 12);
}

TEST_F(FairShareTest, OpenFrameworkHasUnboundedDemandUntilSuppressed) {
  AddWaitingAmounts("asks", {{"gpus", 100}});
  AddAllocatedAmounts("open", {{"gpus", 1}});
  api::Framework& framework = objects_.frameworks["f"];
  framework.set_active(true);
  framework.set_listening(true);
  framework.add_roles()->set_role("open");
  EXPECT_EQ(ComputeRoundedShare("open", "gpus"), 6);
  framework.mutable_roles(0)->set_suppressed(true);
  EXPECT_EQ(ComputeRoundedShare("open", "gpus"), 1);
}

}  // namespace
}  // namespace allot::web
