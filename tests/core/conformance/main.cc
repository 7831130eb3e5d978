// Runs files of conformance cases. tests/core/cases/README.md gives their format.

#include <fstream>
#include <iostream>
#include <span>
#include <string>

#include "absl/strings/ascii.h"

#include "allot/tests/core/conformance/cases.h"

namespace allot::testing {
namespace {

struct ResultCounts {
  int passed = 0;
  int failed = 0;
};

void RunCase(const CaseJson& test) {
  if (test.contains("steps")) return RunScenarioCase(test);
  if (test.contains("input")) return RunNotationCase(test);
  if (test.contains("sum")) return RunAlgebraCase(test);
  throw std::runtime_error("invalid case: expected a field 'steps', 'input' or 'sum'");
}

void RunFile(const char* path, ResultCounts& counts) {
  std::ifstream file(path);
  std::string line;
  int case_count = 0;
  for (int line_number = 1; std::getline(file, line); ++line_number) {
    if (absl::StripAsciiWhitespace(line).empty()) continue;
    ++case_count;
    try {
      RunCase(CaseJson::parse(line));
      ++counts.passed;
    } catch (const std::exception& error) {
      std::cout << path << ":" << line_number << ": " << error.what() << std::endl;
      ++counts.failed;
    }
  }
  if (case_count == 0) {
    std::cout << path << ": cannot be read, or has no cases\n";
    ++counts.failed;
  }
}

}  // namespace
}  // namespace allot::testing

int main(int argc, char** argv) {
  if (argc < 2) {
    std::cerr << "usage: allot_conformance FILE...\n";
    return 2;
  }
  allot::testing::ResultCounts counts;
  for (const char* path : std::span(argv + 1, argv + argc)) allot::testing::RunFile(path, counts);
  std::cout << counts.passed << " passed, " << counts.failed << " failed\n";
  return counts.failed == 0 ? 0 : 1;
}
