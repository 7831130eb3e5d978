#pragma once

// The scheduling options, as command-line flags shared by `allotd` and `allot simulate`.

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"

#include "allot/core/config/options.h"

namespace allot {

struct OptionFlag {
  std::string name;         // Such as "--policy".
  std::string placeholder;  // Such as "NAME".
  std::string help;
  // Parses one value into the options. Error messages do not include the flag name.
  std::function<absl::Status(const std::string&, Options&)> parse;
  // Formats the option's current value in flag syntax. Null for a repeatable flag.
  std::function<std::string(const Options&)> format;

  bool IsRepeatable() const { return format == nullptr; }
};

std::vector<OptionFlag> MakePolicyFlags();
std::vector<OptionFlag> MakeTimeFlags();

}  // namespace allot
