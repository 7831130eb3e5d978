#pragma once

#include <map>
#include <set>
#include <string>

#include "absl/status/status.h"

#include "allot/client/cli/commands/mesos_import/import_types.h"
#include "allot/client/cli/commands/mesos_import/json_fields.h"

namespace allot::cli::mesos {

// Merges the roles, agents and warnings of all import sources.
class ImportAccumulator {
 public:
  explicit ImportAccumulator(MesosImportOptions options) : options_(options) {}

  // Warnings with the same `text` are reported once, with the list of their subjects (agents or
  // roles).
  void AddWarning(const std::string& text, const std::string& subject = "");

  // Adds a warning for each field in `resources`, a list of Mesos Resource messages, that allot
  // does not support.
  void WarnAboutIgnoredFields(const Json& resources, const std::string& agent_id);

  // An agent may be added repeatedly. A detailed entry, which identifies dynamic reservations and
  // volumes, replaces a summary. Two entries with the same `is_detailed` must have equal resources
  // and hostnames.
  absl::Status AddAgent(AgentEntry agent, bool is_detailed);
  // If a role is added repeatedly, the last value of each field wins.
  absl::Status AddRole(const RoleEntry& role);

  MesosImport BuildResult() &&;

 private:
  struct ImportedAgent {
    AgentEntry entry;
    bool is_detailed = false;
  };

  MesosImportOptions options_;
  std::map<std::string, RoleEntry> roles_;
  std::map<std::string, ImportedAgent> agents_;
  std::map<std::string, std::set<std::string>> subjects_by_warning_;
};

}  // namespace allot::cli::mesos
