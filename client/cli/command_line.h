#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"

#include "allot/client/cli/command.h"
#include "allot/client/cli/global_options.h"

namespace allot::cli {

// The command tree of `allot`, with its global options.
class CommandLine {
 public:
  CommandLine();

  // Parses `argv`, which excludes the program name. Must be called at most once. With --help or
  // --version, required options may be absent. Every error is InvalidArgument.
  absl::Status Parse(std::vector<std::string> argv);

  // Returns the root or a group if `argv` had no complete command name.
  Command& GetSelectedCommand() { return root_.GetSelectedCommand(); }
  Command& root() { return root_; }
  const GlobalOptions& global_options() const { return global_options_; }

 private:
  absl::Status ParseAndValidateArguments(std::vector<std::string> argv);

  GlobalOptions global_options_;
  Command root_;
};

}  // namespace allot::cli
