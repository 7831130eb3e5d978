#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "google/protobuf/duration.pb.h"

#include "allot/client/cli/command.h"
#include "allot/client/cli/output/console.h"
#include "allot/client/frontend/format.h"
#include "allot/core/resources/operation.h"
#include "allot/v1/common.pb.h"
#include "allot/v1/resources.pb.h"

// Options shared by several commands. RegisterOptions() binds a group's options to its fields, so
// the group must not move afterwards.
namespace allot::cli {

// Adds --dry-run, whose value is Invocation::is_dry_run().
Option& AddDryRunOption(Command& command);
void AddMustBeNewOption(Command& command, Binding binding);
void AddRequestIdOption(Command& command, std::string* request_id);

// Binds the FRAMEWORK argument to `request`, and --epoch if `request` has an epoch.
template <typename Request>
void AddFrameworkArgument(Command& command, Request& request) {
  command.AddArgument("FRAMEWORK", request.mutable_framework_id(), "The framework id.");
  if constexpr (requires { request.epoch(); }) {
    command.AddOption("--epoch", "N", {&request, &Request::set_epoch},
                      "Fail if the framework has claimed a later epoch.");
  }
}

// The result of AddPreconditionOptions().
struct PreconditionOptions {
  // For a read-modify-write of `object`: an absent option defaults to the value in `object`.
  template <typename Object>
  void SetDefaultsFrom(const Object& object) const {
    if (!uid->has_value()) precondition->set_uid(object.uid());
    if (!version->has_value()) precondition->set_version(object.version());
  }

  v1::Precondition* precondition = nullptr;
  const Option* uid = nullptr;
  const Option* version = nullptr;
};

// Binds --if-uid and --if-version to `precondition`.
PreconditionOptions AddPreconditionOptions(Command& command, v1::Precondition* precondition);

// Adds an option whose help lists the resource formats. Bind it to a v1::Resources, or for an
// agent's resources, to a string for ReadAgentResourcesOption().
Option& AddResourcesOption(Command& command, const std::string& name, Binding binding,
                           absl::string_view help);
// Parses `text`, the value of option `name`, and prints the warnings from LintResources().
absl::StatusOr<v1::Resources> ReadAgentResourcesOption(absl::string_view name,
                                                       const std::string& text, Console& console);

// --KIND KEY=VALUE and --remove-KIND KEY, where KIND is "label" or "attribute".
class PairOptions {
 public:
  // Adds --KIND. An empty `help` selects the default text.
  void RegisterOptions(Command& command, std::string pair_kind, std::string help = "");
  // Adds --KIND and --remove-KIND.
  void RegisterOptionsWithRemoval(Command& command, std::string pair_kind);

  bool empty() const { return assignments_.empty() && removed_keys_.empty(); }
  absl::Status ApplyTo(frontend::StringMap& pairs) const;

 private:
  std::string pair_kind_;
  std::vector<std::string> assignments_;
  std::vector<std::string> removed_keys_;
};

// Binds --KIND to `pairs`. The other parameters are those of PairOptions::RegisterOptions().
void AddPairOption(Command& command, std::string pair_kind, frontend::StringMap* pairs,
                   std::string help = "");

// --constraint and --or.
class ConstraintOptions {
 public:
  void RegisterOptions(Command& command);

  // Whether neither option was specified.
  bool empty() const { return groups_.empty(); }
  absl::StatusOr<v1::Constraints> BuildMessage() const;

 private:
  std::vector<std::vector<std::string>> groups_;
};

// --reserve, --create-volume and the other operations, which apply in command-line order.
class OperationOptions {
 public:
  void RegisterOptions(Command& command);

  absl::StatusOr<google::protobuf::RepeatedPtrField<v1::Operation>> BuildMessage() const;

 private:
  absl::Status SetResizeAmount(const std::string& text);

  std::vector<Operation> operations_;
};

// Returns the non-empty `values` of a repeated option, so that '' alone yields an empty list.
google::protobuf::RepeatedPtrField<std::string> ToNonEmptyList(std::vector<std::string> values);

google::protobuf::Duration ToDurationMessage(absl::Duration duration);

}  // namespace allot::cli
