#include "allot/core/state/constraints.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "re2/re2.h"

#include "allot/core/base/field_error.h"
#include "allot/core/base/fingerprint.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/errors.h"
#include "allot/core/job_names.h"

namespace allot::core {

namespace {

using Op = AttributeTest::Op;

const std::string kNoValue;

bool IsPresenceTest(const AttributeTest& test) {
  return test.op == Op::kExists || test.op == Op::kAbsent;
}

}  // namespace

AttributeHash HashAttributeValue(absl::string_view attribute, absl::string_view value) {
  return AttributeHash{Fingerprint().Add(attribute).Add(value).value()};
}

AttributeBits ComputeAttributeBits(const AgentProfile& agent) {
  AttributeBits values;
  ForEachValueHash(agent, [&](AttributeHash value) { values |= AttributeBits::FromHash(value); });
  return values;
}

const std::string* FindAttribute(const AgentProfile& agent, const std::string& name) {
  if (name == kHostname) return &agent.hostname;
  const auto it = agent.attributes.find(name);
  if (it != agent.attributes.end()) return &it->second;
  if (agent.runs_jobs_for.empty() || !name.starts_with(kRunsJobsForPrefix)) return nullptr;
  for (const std::string_view principal :
       {std::string_view(name).substr(kRunsJobsForPrefix.size()), kAnyPrincipal}) {
    const auto principal_it =
        std::ranges::lower_bound(agent.runs_jobs_for, principal, std::less<>());
    if (principal_it != agent.runs_jobs_for.end() && *principal_it == principal) return &kNoValue;
  }
  return nullptr;
}

// The text is part of a framework's stored request fingerprint, so it must not change.
std::string ToString(const AttributeTest& test) {
  constexpr std::array kOperators = {" exists", " absent", " = ", " != ", " ~ ", " !~ "};
  return absl::StrCat(test.attribute, kOperators.at(static_cast<size_t>(test.op)),
                      IsPresenceTest(test) ? "" : test.value);
}

absl::StatusOr<AgentSelector> AgentSelector::Compile(const Constraints& constraints,
                                                     const ObjectLimits& object_limits) {
  AgentSelector selector;
  size_t test_count = 0;
  for (const auto& group : constraints) {
    if (group.empty()) {
      return MakeFieldError(
          "constraints",
          absl::StrCat("each group must contain at least one test, but the group at index ",
                       selector.groups_.size(), " is empty; add a test, or remove the group"));
    }
    test_count += group.size();
    if (test_count > object_limits.max_constraint_tests) {
      return MakeFieldError(
          Reason::kLimitExceeded, "constraints",
          absl::StrCat("more than the maximum of ", object_limits.max_constraint_tests,
                       " tests (at least ", test_count,
                       "); remove some, or combine them in a regular expression"));
    }
    auto& compiled = selector.groups_.emplace_back();
    for (const AttributeTest& test : group) {
      ALLOT_ASSIGN_OR_RETURN(compiled.emplace_back(),
                             NestUnderField(CompileTest(test, object_limits), "constraints"));
    }
    const auto equality = std::ranges::find(group, Op::kEquals, &AttributeTest::op);
    if (equality != group.end()) selector.equalities_.push_back(*equality);
  }
  if (selector.equalities_.size() < constraints.size()) selector.equalities_.clear();
  if (!selector.equalities_.empty()) selector.attribute_bits_ = {};
  for (const AttributeTest& test : selector.equalities_) {
    selector.attribute_bits_ |=
        AttributeBits::FromHash(HashAttributeValue(test.attribute, test.value));
  }
  return selector;
}

absl::StatusOr<AgentSelector::Test> AgentSelector::CompileTest(const AttributeTest& test,
                                                               const ObjectLimits& object_limits) {
  ALLOT_RETURN_IF_ERROR(ValidateName("attribute", test.attribute));
  if (IsPresenceTest(test) && !test.value.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the test ", QuoteText(ToString(test)),
        " checks only for presence, so its value must be empty, but is ", QuoteText(test.value)));
  }
  if (test.op != Op::kMatches && test.op != Op::kNotMatches) {
    ALLOT_RETURN_IF_ERROR(ValidateText("attribute value", test.value));
    return Test{test};
  }
  ALLOT_RETURN_IF_ERROR(
      ValidateText("regular expression", test.value, object_limits.max_regex_bytes));
  RE2::Options options(RE2::Quiet);
  options.set_max_mem(static_cast<int64_t>(object_limits.max_regex_memory));
  options.set_never_capture(true);
  auto pattern = std::make_shared<const RE2>(test.value, options);
  if (!pattern->ok()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "regular expression ", QuoteText(test.value),
        " is not valid RE2 syntax or is too complex: ", EscapeUnprintable(pattern->error())));
  }
  return Test{test, std::move(pattern)};
}

const AttributeTest* AgentSelector::FindFirstFailedTest(const AgentProfile& agent) const {
  const AttributeTest* first_failed = nullptr;
  for (const auto& group : groups_) {
    const auto failed =
        std::ranges::find_if(group, [&](const Test& test) { return !test.MatchesAgent(agent); });
    if (failed == group.end()) return nullptr;
    if (first_failed == nullptr) first_failed = &failed->spec;
  }
  return first_failed;
}

bool AgentSelector::Test::MatchesAgent(const AgentProfile& agent) const {
  const std::string* value = FindAttribute(agent, spec.attribute);
  const bool negated =
      spec.op == Op::kAbsent || spec.op == Op::kNotEquals || spec.op == Op::kNotMatches;
  if (value == nullptr) return negated;
  if (IsPresenceTest(spec)) return !negated;
  return (pattern != nullptr ? RE2::FullMatch(*value, *pattern) : *value == spec.value) != negated;
}

}  // namespace allot::core
