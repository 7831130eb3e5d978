#include "allot/tests/docs/examples.h"

#include <fnmatch.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace allot::testing {
namespace {

bool IsIncompleteCommand(absl::string_view command) {
  const bool has_here_document =
      absl::StrContains(command, "<<EOF") || absl::StrContains(command, "<<'EOF'");
  return has_here_document ? !absl::EndsWith(command, "\nEOF") : absl::EndsWith(command, "\\");
}

std::string NormalizeWhitespace(std::string line) {
  absl::RemoveExtraAsciiWhitespace(&line);
  return line;
}

}  // namespace

std::vector<Example> ParseExamples(absl::string_view markdown) {
  std::vector<Example> examples;
  bool in_block = false;
  for (absl::string_view line : absl::StrSplit(markdown, '\n')) {
    if (absl::StartsWith(line, "```")) {
      in_block = line == "```console test";
    } else if (!in_block) {
      continue;
    } else if (!examples.empty() && IsIncompleteCommand(examples.back().command)) {
      absl::StrAppend(&examples.back().command, "\n", line);
    } else if (absl::ConsumePrefix(&line, "$ ") || examples.empty()) {
      examples.push_back({.command = std::string(line)});
    } else {
      examples.back().output.emplace_back(line);
    }
  }
  return examples;
}

std::optional<std::string> FindFirstMissingLine(const std::vector<std::string>& expected_lines,
                                                absl::string_view output) {
  const std::vector<std::string> lines = absl::StrSplit(output, '\n');
  auto next = lines.begin();
  for (const std::string& expected : expected_lines) {
    const std::string pattern = absl::StrReplaceAll(
        NormalizeWhitespace(expected),
        {{"...", "*"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}, {"\\", "\\\\"}});
    if (pattern.empty() || pattern == "*") continue;
    next = std::find_if(next, lines.end(), [&](const std::string& line) {
      return fnmatch(pattern.c_str(), NormalizeWhitespace(line).c_str(), 0) == 0;
    });
    if (next == lines.end()) return expected;
    ++next;
  }
  return std::nullopt;
}

}  // namespace allot::testing
