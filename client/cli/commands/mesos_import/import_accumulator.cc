#include "allot/client/cli/commands/mesos_import/import_accumulator.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "allot/client/cli/input/value_parsers.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::cli::mesos {
namespace {

// Returns, for example, " ('a', 'b', 'c' and 7 more)".
std::string FormatSubjectList(const std::set<std::string>& subjects) {
  constexpr size_t kMaxListedCount = 3;
  if (subjects.empty()) return "";
  std::vector<std::string> listed;
  for (const std::string& subject : subjects) {
    if (listed.size() < kMaxListedCount) listed.push_back(QuoteText(subject));
  }
  const size_t omitted_count = subjects.size() - listed.size();
  return absl::StrCat(
      " (", absl::StrJoin(listed, ", "),
      omitted_count == 0 ? "" : absl::StrCat(" and ", FormatWithCommas(omitted_count), " more"),
      ")");
}

// Adds to `ignored_paths` the paths under `path` that have a value and that the Mesos JSON resource
// parser ignores.
void CollectIgnoredFields(const Json& value, const std::string& path,
                          std::set<std::string>& ignored_paths) {
  static const std::set<std::string> supported_paths = {"name",
                                                        "type",
                                                        "role",
                                                        "revocable",
                                                        "shared",
                                                        "scalar.value",
                                                        "ranges.range.begin",
                                                        "ranges.range.end",
                                                        "set.item",
                                                        "reservation.principal",
                                                        "reservation.labels.labels.key",
                                                        "reservation.labels.labels.value",
                                                        "reservations.type",
                                                        "reservations.role",
                                                        "reservations.principal",
                                                        "reservations.labels.labels.key",
                                                        "reservations.labels.labels.value",
                                                        "disk.source.type",
                                                        "disk.source.path.root",
                                                        "disk.source.mount.root",
                                                        "disk.persistence.id",
                                                        "disk.volume.container_path"};
  const auto is_supported_prefix = [&] {
    const auto next = supported_paths.lower_bound(path + ".");
    return path.empty() || (next != supported_paths.end() && next->starts_with(path + "."));
  };
  if (value.is_structured() && (!value.empty() || is_supported_prefix())) {
    for (const auto& item : value.items()) {
      CollectIgnoredFields(item.value(),
                           value.is_array() ? path : path + (path.empty() ? "" : ".") + item.key(),
                           ignored_paths);
    }
  } else if (!value.is_null() && !supported_paths.contains(path) &&
             (path != "disk.volume.mode" || value != "RW")) {
    ignored_paths.insert(path);
  }
}

}  // namespace

void ImportAccumulator::WarnAboutIgnoredFields(const Json& resources, const std::string& agent_id) {
  std::set<std::string> ignored_paths;
  CollectIgnoredFields(resources, "", ignored_paths);
  for (const std::string& path : ignored_paths) {
    AddWarning("resource field " + QuoteText(path) + " is unsupported and was not imported",
               agent_id);
  }
}

void ImportAccumulator::AddWarning(const std::string& text, const std::string& subject) {
  std::set<std::string>& subjects = subjects_by_warning_[text];
  if (!subject.empty()) subjects.insert(subject);
}

absl::Status ImportAccumulator::AddAgent(AgentEntry agent, bool is_detailed) {
  if (options_.hostnames_as_ids && agent.hostname) agent.id = *agent.hostname;
  if (agent.hostname == agent.id) agent.hostname.reset();
  ALLOT_RETURN_IF_ERROR(ValidateName("agent ID", agent.id));
  ALLOT_RETURN_IF_ERROR(ValidateText("hostname", agent.hostname.value_or("")));
  for (const std::string& warning : LintResources(*agent.resources)) AddWarning(warning, agent.id);
  const auto [found, inserted] = agents_.try_emplace(agent.id, ImportedAgent{agent, is_detailed});
  if (inserted) return absl::OkStatus();

  ImportedAgent& existing = found->second;
  if (is_detailed == existing.is_detailed &&
      (agent.resources != existing.entry.resources || agent.hostname != existing.entry.hostname)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "agent ID ", QuoteText(agent.id), " is already defined in ", existing.entry.location,
        " with different resources or a different hostname; remove one of the entries"));
  }
  AddWarning(
      "duplicate agent ID; the more detailed entry was imported, or the first if both are equally "
      "detailed",
      agent.id);
  if (is_detailed && !existing.is_detailed) existing = {std::move(agent), is_detailed};
  return absl::OkStatus();
}

absl::Status ImportAccumulator::AddRole(const RoleEntry& role) {
  ALLOT_RETURN_IF_ERROR(RolePath::Parse(role.name).status());
  RoleEntry& existing = roles_.try_emplace(role.name, RoleEntry{.name = role.name}).first->second;
  const auto merge_field = [&](const auto& new_value, auto& merged_value) {
    if (!new_value) return;
    if (merged_value && merged_value != new_value) {
      AddWarning("a role has conflicting weight or quota values; the last value was imported",
                 role.name);
    }
    merged_value = new_value;
  };
  merge_field(role.weight, existing.weight);
  merge_field(role.guarantee, existing.guarantee);
  merge_field(role.limit, existing.limit);
  return absl::OkStatus();
}

MesosImport ImportAccumulator::BuildResult() && {
  MesosImport result;
  if (!roles_.empty()) result.file.roles.emplace();
  for (auto& [name, role] : roles_) {
    if (role.guarantee == Quantities()) role.guarantee.reset();
    if (role.limit == Limits()) role.limit.reset();
    result.file.roles->push_back(std::move(role));
  }
  if (!agents_.empty()) result.file.agents.emplace();
  for (auto& [id, agent] : agents_) {
    if (!agent.is_detailed &&
        std::ranges::any_of(*agent.entry.resources, &Kind::reserved, &Resource::kind)) {
      AddWarning(
          "a resource summary does not identify volumes or dynamic reservations, so all "
          "reservations were imported as static; import /slaves to preserve them",
          id);
    }
    result.file.agents->push_back(std::move(agent.entry));
  }
  if (roles_.empty() && agents_.empty())
    AddWarning("the input contains no agents, weights or quota");
  for (const auto& [text, subjects] : subjects_by_warning_)
    result.warnings.push_back(text + FormatSubjectList(subjects));
  return result;
}

}  // namespace allot::cli::mesos
