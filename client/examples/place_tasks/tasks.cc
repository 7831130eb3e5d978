#include "allot/client/examples/place_tasks/tasks.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <map>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "nlohmann/json.hpp"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/resources/notation.h"

namespace allot::examples {
namespace {

absl::StatusOr<std::string> GetStringField(const nlohmann::json& object, const char* name) {
  const auto field = object.find(name);
  if (field == object.end() || !field->is_string()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "field \"", name, "\" is required and must be a string, but is ",
        field == object.end() ? "missing" : absl::StrCat("of type ", field->type_name())));
  }
  return field->get<std::string>();
}

absl::StatusOr<Task> ParseTask(absl::string_view line) {
  const auto object = nlohmann::json::parse(line.begin(), line.end(), nullptr, false);
  if (!object.is_object()) {
    return absl::InvalidArgumentError(
        "each line must be one JSON object, in UTF-8, but this line is " + QuoteText(line));
  }
  Task task;
  ALLOT_ASSIGN_OR_RETURN(task.id, GetStringField(object, "id"));
  ALLOT_RETURN_IF_ERROR(ValidateName("id", task.id));
  ALLOT_ASSIGN_OR_RETURN(task.role, GetStringField(object, "role"));
  ALLOT_RETURN_IF_ERROR(RolePath::Parse(task.role).status());
  ALLOT_ASSIGN_OR_RETURN(const std::string resources, GetStringField(object, "resources"));
  ALLOT_ASSIGN_OR_RETURN(task.resources, ParseResources(resources));
  if (task.resources.empty() || !std::ranges::all_of(task.resources, [](const Resource& entry) {
        return entry.value.is_scalar() && entry.kind.marks().empty();
      })) {
    return absl::InvalidArgumentError(
        "field \"resources\" must contain only unreserved scalar amounts, such as cpus:2;mem:4G, "
        "but is " +
        QuoteText(resources));
  }
  return task;
}

}  // namespace

absl::StatusOr<std::vector<Task>> ReadTasks(const std::string& path) {
  std::ifstream file(path);
  std::vector<Task> tasks;
  std::set<std::string> ids;
  std::map<std::string, size_t> shapes;
  std::string text;
  for (size_t line_number = 1; std::getline(file, text); ++line_number) {
    const absl::string_view line = absl::StripAsciiWhitespace(absl::StripPrefix(text, "\uFEFF"));
    if (line.empty()) continue;
    absl::StatusOr<Task> task = ParseTask(line);
    if (task.ok() && !ids.insert(task->id).second) {
      task = absl::InvalidArgumentError(
          absl::StrCat("duplicate task id ", QuoteText(task->id), "; give each task a unique id"));
    }
    if (!task.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat(path, ":", line_number, ": ", task.status().message()));
    }
    task->shape = shapes.try_emplace(ToString(task->resources), shapes.size()).first->second;
    tasks.push_back(*std::move(task));
  }
  if (!file.eof()) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot read ", path, ": ", std::strerror(errno)));
  }
  if (tasks.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " contains no tasks; add one JSON object per line"));
  }
  return tasks;
}

}  // namespace allot::examples
