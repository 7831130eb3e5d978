#include "allot/tests/core/scenarios/scenario.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"

namespace allot::testing {

AuditedAllocator& ScenarioTest::audited() {
  if (!audited_) {
    RequireOk(ValidateOptions(options_));
    audited_.emplace(options_);
  }
  return *audited_;
}

std::string ScenarioTest::AuditStatus(const absl::Status& status, bool changed) {
  if (changed) {
    audited().VerifyState();
    return "changed";
  }
  audited().VerifyUnchanged();
  return status.ok() ? "unchanged" : GetErrorReason(status);
}

std::string ScenarioTest::AuditResult(const absl::StatusOr<MutationResult>& result) {
  return AuditStatus(result.status(), result.ok() && result->changed);
}

std::string ScenarioTest::AuditResult(const absl::StatusOr<std::vector<MutationResult>>& result) {
  return AuditStatus(result.status(),
                     result.ok() && std::ranges::any_of(*result, &MutationResult::changed));
}

std::string ScenarioTest::AuditResult(const absl::StatusOr<SetRolesResult>& result) {
  return AuditStatus(result.status(), result.ok() && !result->changed.empty());
}

void ScenarioTest::AddAgent(const std::string& id, const std::string& resources,
                            std::vector<AdoptedAllocation> running) {
  RequireOk(allocator().AddAgent({.profile = {AgentId(id)},
                                  .resources = MakeResources(resources),
                                  .allocations = std::move(running)}));
  audited().VerifyState();
}

void ScenarioTest::AddAgentWithAttributes(const std::string& id, const std::string& resources,
                                          Labels attributes) {
  RequireOk(allocator().AddAgent({.profile = {AgentId(id), "", std::move(attributes)},
                                  .resources = MakeResources(resources)}));
  audited().VerifyState();
}

void ScenarioTest::AddFramework(const std::string& id, const std::string& role,
                                FrameworkSpec spec) {
  spec.roles.insert(MakeRole(role));
  RequireOk(allocator().AddFramework({.id = FrameworkId(id), .spec = std::move(spec)}));
  RequireOk(allocator().AttachReader(MakeCaller(id)));
  audited().VerifyState();
}

void ScenarioTest::SetRole(const std::string& role, RoleUpdate update) {
  update.role = MakeRole(role);
  RequireOk(allocator().SetRoles({update}));
  audited().VerifyState();
}

void ScenarioTest::SetDemand(const std::string& framework, const std::string& role,
                             const std::string& unit, uint32_t count, DemandSpec spec) {
  if (!allocator().FindFrameworkIdentity(FrameworkId(framework)))
    AddFramework(framework, role, {.on_demand = true});
  spec.role = MakeRole(role);
  spec.unit = MakeResources(unit);
  spec.count = count;
  RequireOk(allocator().SetDemand(MakeCaller(framework), DemandId("d"), spec));
  audited().VerifyState();
}

std::string ScenarioTest::RunCycle() {
  audited().TakeEvents();
  audited().RunCycle();
  std::multiset<std::string> grants;
  const auto record_grant = [&](const auto& view) {
    grants.insert(absl::StrCat(view.framework.str(), "@", view.agent->id.str(), " ",
                               ToString(view.resources)));
  };
  for (const Event& event : audited().TakeEvents()) {
    if (const auto* offered = std::get_if<Offered>(&event.payload)) record_grant(offered->offer);
    if (const auto* allocated = std::get_if<Allocated>(&event.payload))
      record_grant(allocated->allocation);
  }
  return absl::StrJoin(grants, " | ");
}

void ScenarioTest::RunUntilIdle() {
  for (int i = 0; i < 10 && allocator().HasWork(); ++i) RunCycle();
  EXPECT_FALSE(allocator().HasWork());
}

OfferView ScenarioTest::GetOldestOffer(const std::string& framework) {
  for (const OfferView& offer : ListAllOffers(allocator())) {
    if (offer.framework.str() == framework) return offer;
  }
  throw std::runtime_error(framework + " has no offer");
}

void ScenarioTest::AcceptOffer(const std::string& framework, const std::string& id,
                               const std::string& resources) {
  NewAllocation allocation{.id = AllocationId(id), .offers = {GetOldestOffer(framework).id}};
  if (!resources.empty()) allocation.resources = MakeResources(resources);
  RequireOk(allocator().Accept(MakeCaller(framework), {.allocations = {allocation}}));
  audited().VerifyState();
}

void ScenarioTest::DeclineOffer(const std::string& framework, std::optional<Duration> refuse_for) {
  RequireOk(allocator().Decline(MakeCaller(framework), {GetOldestOffer(framework).id, refuse_for}));
  audited().VerifyState();
}

void ScenarioTest::ReleaseAllocation(const std::string& framework, const std::string& id) {
  EXPECT_EQ(AuditResult(allocator().Release(MakeCaller(framework), {.id = AllocationId(id)})),
            "changed");
}

void ScenarioTest::ReleaseOldestAllocation(const std::string& framework) {
  ReleaseAllocation(
      framework,
      ListAllAllocations(allocator(), {.framework = FrameworkId(framework)}).at(0).id.str());
}

void ScenarioTest::ReleaseNoticedAllocations() {
  for (const AllocationView& allocation : ListAllAllocations(allocator(), {.noticed_only = true})) {
    ReleaseAllocation(allocation.framework.str(), allocation.id.str());
  }
}

std::string ScenarioTest::ApplyOperation(const std::string& framework, const std::string& id,
                                         Operation::Type type, const std::string& resources) {
  return AuditResult(allocator().UpdateAllocation(
      MakeCaller(framework),
      {.id = AllocationId(id), .operations = {{type, MakeResources(resources)}}}));
}

FrameworkView ScenarioTest::GetFramework(const std::string& id) {
  return RequireOk(allocator().GetFramework(FrameworkId(id)));
}

DemandView ScenarioTest::GetDemand(const std::string& framework) {
  return RequireOk(allocator().GetDemand(FrameworkId(framework), DemandId("d")));
}

RoleView ScenarioTest::GetRole(const std::string& role) {
  return allocator().ListRoles(MakeRole(role), std::nullopt, 1).at(0);
}

std::vector<std::string> ScenarioTest::ListNoticedAllocations() {
  std::vector<std::string> noticed;
  for (const AllocationView& allocation : ListAllAllocations(allocator(), {.noticed_only = true})) {
    noticed.push_back(absl::StrCat(allocation.framework.str(), "/", allocation.id.str()));
  }
  return noticed;
}

std::string ScenarioTest::FormatRanking() {
  return absl::StrJoin(allocator().ListRankedFrameworkRoles(), " ",
                       [](std::string* out, const RankedFrameworkRole& framework_role) {
                         *out += framework_role.framework.str();
                       });
}

Finding ScenarioTest::ExplainFramework(const std::string& framework) {
  return RequireOk(allocator().Explain({.framework = FrameworkId(framework)})).findings.at(0);
}

}  // namespace allot::testing
