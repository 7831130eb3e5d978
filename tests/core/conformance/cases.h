#pragma once

// Each Run*Case() function throws an exception that describes the first mismatch in its case.

#include <stdexcept>
#include <string>

#include "nlohmann/json.hpp"

namespace allot::testing {

using CaseJson = nlohmann::json;

void RunNotationCase(const CaseJson& test);
void RunAlgebraCase(const CaseJson& test);
void RunScenarioCase(const CaseJson& test);

inline std::string GetString(const CaseJson& object, const char* key) {
  return object.at(key).get<std::string>();
}

inline void RequireEqual(const std::string& description, const CaseJson& expected,
                         const CaseJson& actual) {
  if (expected == actual) return;
  throw std::runtime_error(description + " differs\n  expected " + expected.dump() +
                           "\n  actual   " + actual.dump());
}

}  // namespace allot::testing
