#include "allot/tests/cli/e2e/shell.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/util/json_util.h"

#include "allot/tests/support/programs.h"

namespace allot::testing {

Shell::Shell(const std::string& servers) {
  const std::string program_directory =
      std::filesystem::path(GetProgramPath("allot")).parent_path();
  options_.directory = directory_.path();
  options_.environment = {{"PATH", absl::StrCat(program_directory, ":", std::getenv("PATH"))},
                          {"ALLOT_SERVER", servers},
                          {"ALLOT_TIMEOUT", "50s"},
                          {"NO_COLOR", ""},
                          {"SHELL", "/bin/sh"},
                          {"TERM", "xterm"}};
}

ProcessResult Shell::TryRun(const std::string& line) const {
  return RunProcess({"bash", "-e", "-o", "pipefail", "-c", line}, options_, 5 * kTestTimeout);
}

std::string Shell::Run(const std::string& line) const {
  ProcessResult result = TryRun(line);
  EXPECT_EQ(result.exit_code, 0) << line << "\n" << result;
  const auto are_both_spaces = [](char a, char b) { return a == ' ' && b == ' '; };
  result.out.erase(std::unique(result.out.begin(), result.out.end(), are_both_spaces),
                   result.out.end());
  return result.out;
}

std::string Shell::RunOnTerminal(const std::string& line) const {
  return RunProcess({"script", "--quiet", "--command", line, "/dev/null"}, options_,
                    5 * kTestTimeout)
      .out;
}

std::unique_ptr<Process> Shell::StartProcess(const std::string& line) const {
  return std::make_unique<Process>(std::vector<std::string>{"bash", "-c", "exec " + line},
                                   options_);
}

void Shell::WaitForOutput(const std::string& line, absl::string_view text) const {
  std::string last_output;
  EXPECT_TRUE(WaitUntil([&] {
    last_output = Run(line);
    return absl::StrContains(last_output, text) || ::testing::Test::HasFailure();
  })) << "timed out waiting for the output of `"
      << line << "` to contain " << text << ":\n"
      << last_output;
}

std::string Shell::WaitForOffer(const std::string& framework) const {
  const std::string table = Run("allot offer get " + framework + " --wait 50s");
  const std::string row = table.substr(table.find('\n') + 1);
  return row.substr(0, row.find(' '));
}

void Shell::ParseJson(const std::string& json, google::protobuf::Message& message) {
  const auto status = google::protobuf::util::JsonStringToMessage(json, &message);
  EXPECT_TRUE(status.ok()) << status << "\n" << json;
}

}  // namespace allot::testing
