#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

#include "allot/core/base/durations.h"
#include "allot/core/resources/resources.h"

// The cluster file, which `apply` reads and `export` and `import` write. docs/cluster-file.md
// describes the format.
namespace allot::cli {

inline constexpr size_t kMaxClusterFileMebibytes = 64;

// In RoleEntry and AgentEntry, `location` is "FILE:LINE" for error messages, and nullopt means that
// the file does not specify the field.
struct RoleEntry {
  std::string name;
  std::optional<double> weight;
  std::optional<Quantities> guarantee;
  std::optional<Limits> limit;
  std::optional<bool> lend;
  std::optional<Duration> default_duration;
  std::optional<Duration> max_duration;
  std::string location;
};

struct AgentEntry {
  std::string id;
  std::optional<std::string> hostname;
  // The agent's total, which may include revocable entries, dynamic reservations and volumes.
  std::optional<Resources> resources;
  std::optional<Labels> attributes;
  std::optional<bool> active;
  std::string location;
};

// A nullopt list is unspecified, whereas an empty list declares that there are no entries.
struct ClusterFile {
  std::optional<std::vector<RoleEntry>> roles;
  std::optional<std::vector<AgentEntry>> agents;
};

struct SourceText {
  // The display name for error messages.
  std::string name;
  std::string text;
};

// Reads each file in `paths`. "-" is standard input.
absl::StatusOr<std::vector<SourceText>> ReadSources(const std::vector<std::string>& paths,
                                                    size_t max_mebibytes);

// Parses YAML or JSON and merges all `sources`. An error is InvalidArgument, with one line per
// invalid entry, prefixed with "FILE:LINE: ".
absl::StatusOr<ClusterFile> ParseClusterFile(const std::vector<SourceText>& sources);

// Returns InvalidArgument that suggests the closest of `known_fields`, or else lists them all.
absl::Status MakeUnknownFieldError(absl::string_view field,
                                   const std::vector<std::string>& known_fields);

// Both formats round-trip through ParseClusterFile() without loss.
std::string ToYaml(const ClusterFile& file);
std::string ToJson(const ClusterFile& file);

// Returns the shortest decimal string that parses back to `number`.
std::string FormatShortestDouble(double number);

}  // namespace allot::cli
