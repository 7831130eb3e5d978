#pragma once

// The YAML and JSON parser shared by the server and the CLI.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace allot {

struct YamlNode;
using YamlRef = std::shared_ptr<const YamlNode>;

// A YAML value with aliases and `<<` merges resolved. Scalars keep their source text, so 1.10 and
// `no` are not coerced to a number or a boolean.
struct YamlNode {
  enum class Type : uint8_t { kNull, kScalar, kList, kMapping };
  struct Field {
    YamlRef key;  // A scalar.
    YamlRef value;
  };

  Type type = Type::kNull;
  bool anchored = false;
  int line = 0;  // 1-based.
  std::string text;
  std::vector<YamlRef> items;
  std::vector<Field> fields;  // Keys are unique.
  // Approximate size in bytes, and nesting depth, with all aliases expanded.
  size_t expanded_size = 1;
  size_t height = 1;

  // Returns the value for `key` in a mapping, or null.
  const YamlNode* Find(absl::string_view key) const;
  // Parses a scalar such as `true`, `no` or `On`. Returns nullopt for any other value.
  std::optional<bool> ToBool() const;
};

// Returns one node per non-empty document. Errors are InvalidArgument, and start with
// `error_prefix`, the line number and ": ". They never quote a value, which might be a secret.
absl::StatusOr<std::vector<YamlRef>> ParseYaml(absl::string_view text,
                                               absl::string_view error_prefix);

}  // namespace allot
