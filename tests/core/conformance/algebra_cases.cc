#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

#include "allot/tests/core/conformance/cases.h"
#include "allot/tests/core/harness/literals.h"

namespace allot::testing {

void RunNotationCase(const CaseJson& test) {
  const absl::StatusOr<Resources> parsed = ParseResources(GetString(test, "input"));
  if (test.contains("output")) {
    RequireEqual("the output", test.at("output"), ToString(RequireOk(parsed)));
    RequireEqual("the output after a round trip", test.at("output"),
                 ToString(MakeResources(ToString(*parsed))));
    return;
  }
  const std::string expected_error = GetString(test, "error");
  if (parsed.ok() || !absl::StrContains(parsed.status().message(), expected_error)) {
    throw std::runtime_error(
        absl::StrCat("expected an error with '", expected_error, "', got ",
                     parsed.ok() ? ToString(*parsed) : parsed.status().ToString()));
  }
}

void RunAlgebraCase(const CaseJson& test) {
  const Resources a = MakeResources(GetString(test, "a"));
  const Resources b = MakeResources(GetString(test, "b"));
  Resources sum = a;
  sum.Add(b);
  RequireEqual("sum", test.at("sum"), ToString(sum));
  RequireEqual("a_contains_b", test.at("a_contains_b"), a.Contains(b));
  Resources difference = a;
  const bool subtracted = difference.Subtract(b).ok();
  RequireEqual("difference", test.at("difference"),
               subtracted ? CaseJson(ToString(difference)) : CaseJson());
  if (!subtracted) RequireEqual("a, after a failed subtraction", ToString(a), ToString(difference));
  RequireEqual("a_quantities", test.at("a_quantities"), ToString(a.ToQuantities()));
}

}  // namespace allot::testing
