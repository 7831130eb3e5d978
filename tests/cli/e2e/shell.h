#pragma once

#include <memory>
#include <string>

#include "absl/strings/string_view.h"
#include "gmock/gmock.h"
#include "google/protobuf/message.h"
#include "gtest/gtest.h"

#include "allot/tests/support/files.h"
#include "allot/tests/support/process.h"
#include "allot/tests/support/test_server.h"

namespace allot::testing {

// Runs command lines in bash, in a temporary directory, with `allot` on the PATH and ALLOT_SERVER
// set.
class Shell {
 public:
  explicit Shell(const std::string& servers);

  const TempDir& directory() const { return directory_; }

  ProcessResult TryRun(const std::string& line) const;
  // Runs `line` and fails the test unless it exits with 0. Returns stdout with consecutive spaces
  // collapsed.
  std::string Run(const std::string& line) const;
  // Runs `line` on a pseudo-terminal and returns stdout and stderr unmodified, without checking the
  // exit code.
  std::string RunOnTerminal(const std::string& line) const;
  std::unique_ptr<Process> StartProcess(const std::string& line) const;

  // Runs `line` repeatedly until its output contains `text`. Fails the test on timeout.
  void WaitForOutput(const std::string& line, absl::string_view text) const;
  // Waits for an offer to `framework` and returns the id of the first.
  std::string WaitForOffer(const std::string& framework) const;

  // Runs `line` with `-o json` and parses the output as a Message. Fails the test if parsing fails.
  template <typename Message>
  Message RunAndParse(const std::string& line) const {
    Message message;
    ParseJson(TryRun(line + " -o json").out, message);
    return message;
  }

 private:
  static void ParseJson(const std::string& json, google::protobuf::Message& message);

  TempDir directory_;
  ProcessOptions options_;
};

// Fixture with a server and a shell configured to use it.
class CliTest : public ::testing::Test {
 protected:
  TestServer server_;
  Shell shell_{server_.address()};
};

MATCHER_P2(FailsWith, exit_code, message, "") {
  return arg.exit_code == exit_code && arg.err.find(message) != std::string::npos;
}

}  // namespace allot::testing
