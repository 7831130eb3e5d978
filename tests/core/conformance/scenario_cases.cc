#include <algorithm>
#include <map>
#include <tuple>

#include "absl/strings/str_cat.h"

#include "allot/core/allocator.h"
#include "allot/tests/core/conformance/cases.h"
#include "allot/tests/core/harness/literals.h"
#include "allot/tests/core/harness/test_options.h"

namespace allot::testing {
namespace {

Duration GetDuration(const CaseJson& step, const char* key) {
  return std::chrono::round<Duration>(std::chrono::duration<double>(step.value(key, 0.0)));
}

std::set<std::string> GetStringSet(const CaseJson& object, const char* key) {
  return object.value(key, std::set<std::string>());
}

std::vector<Quantities> GetMinOffer(const CaseJson& object) {
  std::vector<Quantities> alternatives;
  for (const std::string& text : object.value("min_offer", std::vector<std::string>())) {
    alternatives.push_back(MakeQuantities(text));
  }
  return alternatives;
}

Constraints GetConstraints(const CaseJson& step) {
  using Op = AttributeTest::Op;
  static const std::map<std::string, Op> ops = {{"exists", Op::kExists}, {"absent", Op::kAbsent},
                                                {"=", Op::kEquals},      {"!=", Op::kNotEquals},
                                                {"~", Op::kMatches},     {"!~", Op::kNotMatches}};
  Constraints constraints;
  for (const CaseJson& group : step.value("constraints", CaseJson::array())) {
    auto& tests = constraints.emplace_back();
    for (const CaseJson& test : group) {
      tests.push_back({test.at(0).get<std::string>(), ops.at(test.at(1).get<std::string>()),
                       test.size() > 2 ? test.at(2).get<std::string>() : ""});
    }
  }
  return constraints;
}

Operation::Type ParseOperationType(const std::string& name) {
  using enum Operation::Type;
  for (const Operation::Type type :
       {kReserve, kUnreserve, kCreateVolume, kDestroyVolume, kGrowVolume, kShrinkVolume}) {
    if (name == ToString(type)) return type;
  }
  throw std::runtime_error("unknown operation " + name);
}

Options GetOptions(const CaseJson& json) {
  Options options = MakeTestOptions();
  options.min_offer = GetMinOffer(json);
  options.scarce = GetStringSet(json, "scarce");
  options.exclude_from_fairness = GetStringSet(json, "exclude_from_fairness");
  RequireOk(ValidateOptions(options));
  return options;
}

class ScenarioRunner {
 public:
  explicit ScenarioRunner(const CaseJson& options) : allocator_(GetOptions(options)) {}

  void RunStep(const CaseJson& step) {
    using Self = ScenarioRunner;
    static const std::map<std::string, void (Self::*)(const CaseJson&)> ops = {
        {"add_agent", &Self::AddAgent},
        {"update_agent", &Self::UpdateAgent},
        {"remove_agent", &Self::RemoveAgent},
        {"add_framework", &Self::AddFramework},
        {"remove_framework", &Self::RemoveFramework},
        {"suppress", &Self::SuppressOffers},
        {"revive", &Self::ReviveOffers},
        {"set_role", &Self::SetRole},
        {"offer", &Self::CheckOffers},
        {"accept", &Self::AcceptOffer},
        {"decline", &Self::DeclineOffer},
        {"release", &Self::ReleaseAllocation},
        {"update_allocation", &Self::UpdateAllocation},
        {"advance", &Self::AdvanceTime},
        {"rank", &Self::CheckRanking}};
    const auto op = ops.find(GetString(step, "op"));
    if (op == ops.end()) throw std::runtime_error("unknown op");
    (this->*op->second)(step);
    RequireOk(allocator_.CheckInvariants());
  }

 private:
  static AgentId GetAgentId(const CaseJson& step) { return AgentId(GetString(step, "agent")); }
  static Caller GetCaller(const CaseJson& step) {
    return {FrameworkId(GetString(step, "framework"))};
  }

  std::string FormatAgentTotal(const AgentId& agent) const {
    return ToString(RequireOk(allocator_.GetAgent(agent)).total);
  }

  void AddAgent(const CaseJson& step) {
    RequireOk(allocator_.AddAgent(
        {.profile = {.id = GetAgentId(step), .attributes = step.value("attributes", Labels())},
         .resources = MakeResources(GetString(step, "resources"))}));
  }

  void UpdateAgent(const CaseJson& step) {
    AgentUpdate update{.id = GetAgentId(step)};
    if (step.contains("declared")) update.declared = MakeResources(GetString(step, "declared"));
    if (step.contains("revocable")) update.revocable = MakeResources(GetString(step, "revocable"));
    if (step.contains("active")) update.active = step.at("active").get<bool>();
    RequireOk(allocator_.UpdateAgent(update));
    if (step.contains("expect"))
      RequireEqual("the total", step.at("expect"), FormatAgentTotal(update.id));
  }

  void RemoveAgent(const CaseJson& step) {
    RequireOk(allocator_.RemoveAgent({.id = GetAgentId(step), .force = true}));
  }

  void AddFramework(const CaseJson& step) {
    FrameworkSpec spec{.revocable = step.value("revocable", false),
                       .shared = step.value("shared", false),
                       .scarce = GetStringSet(step, "scarce"),
                       .min_offer = GetMinOffer(step),
                       .constraints = GetConstraints(step)};
    for (const std::string& role : GetStringSet(step, "roles")) spec.roles.insert(MakeRole(role));
    RequireOk(allocator_.AddFramework({.id = GetCaller(step).framework, .spec = std::move(spec)}));
    RequireOk(allocator_.AttachReader(GetCaller(step)));
  }

  void RemoveFramework(const CaseJson& step) {
    RequireOk(allocator_.RemoveFramework(GetCaller(step)));
  }

  void SuppressOffers(const CaseJson& step) {
    RequireOk(allocator_.Suppress(GetCaller(step), {MakeRole(GetString(step, "role"))}));
  }

  void ReviveOffers(const CaseJson& step) {
    RequireOk(allocator_.Revive(GetCaller(step), {MakeRole(GetString(step, "role"))}));
  }

  void SetRole(const CaseJson& step) {
    RoleUpdate update{.role = MakeRole(GetString(step, "role"))};
    if (step.contains("weight")) update.weight = step.at("weight").get<double>();
    if (step.contains("guarantee")) update.guarantee = MakeQuantities(GetString(step, "guarantee"));
    if (step.contains("limit")) update.limit = MakeLimits(GetString(step, "limit"));
    RequireOk(allocator_.SetRoles({update}));
  }

  void CheckOffers(const CaseJson& step) {
    allocator_.RunCycle();
    std::vector<OfferView> offers;
    for (const Event& event : allocator_.TakeEvents()) {
      if (const auto* offered = std::get_if<Offered>(&event.payload))
        offers.push_back(offered->offer);
    }
    std::ranges::sort(offers, {}, [](const OfferView& offer) {
      return std::tie(offer.agent->id, offer.framework, offer.role);
    });
    const CaseJson& expected = step.at("expect");
    for (size_t i = 0; i < std::max(offers.size(), expected.size()); ++i) {
      const CaseJson expected_offer = i < expected.size() ? expected.at(i) : CaseJson();
      CaseJson actual;
      if (i < offers.size()) {
        const std::string name =
            expected_offer.is_null() ? "?" : expected_offer.at(0).get<std::string>();
        actual = CaseJson::array({name, offers[i].agent->id.str(), offers[i].framework.str(),
                                  offers[i].role.str(), ToString(offers[i].resources)});
        offers_.insert_or_assign(name, offers[i]);
      }
      RequireEqual(absl::StrCat("offer ", i + 1), expected_offer, actual);
    }
  }

  void AcceptOffer(const CaseJson& step) {
    const OfferView& offer = offers_.at(GetString(step, "offer"));
    const AllocationId id(GetString(step, "allocation"));
    RequireOk(allocator_.Accept(
        {offer.framework},
        {.allocations = {{.id = id,
                          .offers = {offer.id},
                          .resources = MakeResources(GetString(step, "resources"))}},
         .refuse_for = GetDuration(step, "refuse_seconds")}));
    allocation_owners_[id] = offer.framework;
  }

  void DeclineOffer(const CaseJson& step) {
    const OfferView& offer = offers_.at(GetString(step, "offer"));
    const MutationResult outcome = RequireOk(allocator_.Decline(
        {offer.framework}, {.offer = offer.id, .refuse_for = GetDuration(step, "refuse_seconds")}));
    RequireEqual("whether the offer was outstanding", true, outcome.changed);
  }

  void ReleaseAllocation(const CaseJson& step) {
    const AllocationId id(GetString(step, "allocation"));
    const MutationResult outcome =
        RequireOk(allocator_.Release({allocation_owners_.at(id)}, {.id = id}));
    RequireEqual("whether the allocation existed", true, outcome.changed);
  }

  void UpdateAllocation(const CaseJson& step) {
    const AllocationId id(GetString(step, "allocation"));
    const Operation operation{ParseOperationType(GetString(step, "operation")),
                              MakeResources(GetString(step, "resources")),
                              RequireOk(Scalar::FromDouble(step.value("amount", 0.0)))};
    RequireOk(allocator_.UpdateAllocation({allocation_owners_.at(id)},
                                          {.id = id, .operations = {operation}}));
    const AllocationView allocation =
        RequireOk(allocator_.GetAllocation(allocation_owners_.at(id), id));
    const CaseJson& expected = step.at("expect");
    RequireEqual("the allocation", expected.at("allocation"), ToString(allocation.resources));
    RequireEqual("the agent's total", expected.at("agent"), FormatAgentTotal(allocation.agent->id));
  }

  void AdvanceTime(const CaseJson& step) {
    allocator_.AdvanceTo(now_ += GetDuration(step, "seconds"));
  }

  void CheckRanking(const CaseJson& step) {
    CaseJson ranking = CaseJson::array();
    for (const RankedFrameworkRole& framework_role : allocator_.ListRankedFrameworkRoles()) {
      ranking.push_back(
          CaseJson::array({framework_role.role.str(), framework_role.framework.str()}));
    }
    RequireEqual("the ranking", step.at("expect"), ranking);
  }

  Allocator allocator_;
  Time now_;
  std::map<std::string, OfferView> offers_;
  std::map<AllocationId, FrameworkId> allocation_owners_;
};

}  // namespace

void RunScenarioCase(const CaseJson& test) {
  ScenarioRunner runner(test.value("options", CaseJson::object()));
  size_t step_number = 0;
  for (const CaseJson& step : test.at("steps")) {
    ++step_number;
    try {
      runner.RunStep(step);
    } catch (const std::exception& error) {
      throw std::runtime_error(absl::StrCat(test.value("name", "scenario"), ", step ", step_number,
                                            " (", step.value("op", "no op"), "): ", error.what()));
    }
  }
}

}  // namespace allot::testing
