#include "allot/client/cli/commands/common_options.h"

#include <array>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"

#include "allot/client/cli/input/user_input.h"
#include "allot/client/cli/input/value_parsers.h"
#include "allot/client/frontend/format.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/resources/notation.h"
#include "allot/protos/convert/resources.h"
#include "allot/protos/convert/time.h"

namespace allot::cli {
namespace {

bool IsResize(const Operation& operation) {
  return operation.type == Operation::Type::kGrowVolume ||
         operation.type == Operation::Type::kShrinkVolume;
}

struct OperationOption {
  const char* name;
  const char* placeholder;
  Operation::Type type;
  const char* help;
};

constexpr std::array<OperationOption, 6> kOperationOptions = {{
    {"--reserve", "RESOURCES", Operation::Type::kReserve,
     "Create this reservation, such as 'cpus(eng dynamic):1'."},
    {"--unreserve", "RESOURCES", Operation::Type::kUnreserve,
     "Remove the last reservation of these resources."},
    {"--create-volume", "VOLUME", Operation::Type::kCreateVolume,
     "Create this volume from reserved disk, such as 'disk(eng dynamic)[db1:data]:10G'."},
    {"--destroy-volume", "VOLUME", Operation::Type::kDestroyVolume,
     "Convert this volume back to reserved disk."},
    {"--grow-volume", "VOLUME", Operation::Type::kGrowVolume,
     "Grow this volume, specified with its current size."},
    {"--shrink-volume", "VOLUME", Operation::Type::kShrinkVolume,
     "Shrink this volume, specified with its current size."},
}};

}  // namespace

Option& AddDryRunOption(Command& command) {
  return command.AddFlag("--dry-run", &command.global_options().dry_run,
                         "Validate the request without applying it.");
}

void AddMustBeNewOption(Command& command, Binding binding) {
  command.AddFlag("--must-be-new", std::move(binding),
                  "Fail if the object already exists, even if it is identical.");
}

void AddRequestIdOption(Command& command, std::string* request_id) {
  command.AddOption("--request-id", "ID", request_id,
                    "An idempotency key: repeating the request with the same id has no effect.");
}

PreconditionOptions AddPreconditionOptions(Command& command, v1::Precondition* precondition) {
  return {.precondition = precondition,
          .uid = &command.AddOption("--if-uid", "N", {precondition, &v1::Precondition::set_uid},
                                    "Fail unless the object has this uid."),
          .version =
              &command
                   .AddOption("--if-version", "N", {precondition, &v1::Precondition::set_version},
                              "Fail unless the object has this version.")
                   .SetRequestField("precondition")};
}

Option& AddResourcesOption(Command& command, const std::string& name, Binding binding,
                           absl::string_view help) {
  return command.AddOption(name, "RESOURCES", std::move(binding),
                           absl::StrCat(help, " Accepts text, Mesos JSON or file://PATH."));
}

absl::StatusOr<v1::Resources> ReadAgentResourcesOption(absl::string_view name,
                                                       const std::string& text, Console& console) {
  ALLOT_ASSIGN_OR_RETURN(const Resources resources, PrefixError(name, ReadAgentResources(text)));
  for (const std::string& warning : LintResources(resources)) console.PrintWarning(warning);
  v1::Resources message;
  ToMessageWithoutText(resources, &message);
  return message;
}

void PairOptions::RegisterOptions(Command& command, std::string pair_kind, std::string help) {
  pair_kind_ = std::move(pair_kind);
  command
      .AddOption("--" + pair_kind_, "KEY=VALUE", &assignments_,
                 help.empty() ? absl::StrCat("Set this ", pair_kind_, ".") : std::move(help))
      .MarkAsRepeated();
}

void PairOptions::RegisterOptionsWithRemoval(Command& command, std::string pair_kind) {
  RegisterOptions(command, std::move(pair_kind));
  command
      .AddOption("--remove-" + pair_kind_, "KEY", &removed_keys_,
                 absl::StrCat("Remove this ", pair_kind_, "."))
      .MarkAsRepeated();
}

absl::Status PairOptions::ApplyTo(frontend::StringMap& pairs) const {
  ALLOT_ASSIGN_OR_RETURN(const Labels new_pairs, ParsePairs(pair_kind_, assignments_));
  for (const std::string& key : removed_keys_) pairs.erase(key);
  for (const auto& [key, value] : new_pairs) pairs[key] = value;
  return absl::OkStatus();
}

void AddPairOption(Command& command, std::string pair_kind, frontend::StringMap* pairs,
                   std::string help) {
  const auto options = std::make_shared<PairOptions>();
  options->RegisterOptions(command, std::move(pair_kind), std::move(help));
  command.AddFinalizer([options, pairs] { return options->ApplyTo(*pairs); });
}

void ConstraintOptions::RegisterOptions(Command& command) {
  const auto add_test = [this](const std::string& test) {
    if (groups_.empty()) groups_.emplace_back();
    if (!test.empty()) groups_.back().push_back(test);
    return absl::OkStatus();
  };
  const auto start_group = [this](const std::string&) {
    groups_.resize(groups_.empty() ? 2 : groups_.size() + 1);
    return absl::OkStatus();
  };
  command
      .AddOption("--constraint", "TEST", add_test,
                 "Use only agents whose attribute or hostname satisfies NAME=VALUE, NAME!=VALUE, "
                 "NAME~REGEX, NAME!~REGEX, NAME or !NAME. '' clears the constraints.")
      .MarkAsRepeated();
  command
      .AddFlag("--or", start_group,
               "Start another group of constraints. An agent must satisfy at least one group.")
      .MarkAsRepeated();
}

absl::StatusOr<v1::Constraints> ConstraintOptions::BuildMessage() const {
  v1::Constraints constraints;
  for (const std::vector<std::string>& tests : groups_) {
    if (tests.empty() && groups_.size() > 1)
      return absl::InvalidArgumentError("--or requires a --constraint before and after it");
    ALLOT_ASSIGN_OR_RETURN(const v1::Constraints group, ParseConstraints(tests));
    constraints.MergeFrom(group);
  }
  return constraints;
}

void OperationOptions::RegisterOptions(Command& command) {
  for (const OperationOption& option : kOperationOptions) {
    const auto add_operation = [this, type = option.type](const std::string& text) -> absl::Status {
      ALLOT_ASSIGN_OR_RETURN(Resources resources, ReadResources(text));
      operations_.push_back({.type = type, .resources = std::move(resources)});
      return absl::OkStatus();
    };
    command.AddOption(option.name, option.placeholder, add_operation, option.help).MarkAsRepeated();
  }
  command
      .AddOption(
          "--by", "AMOUNT", [this](const std::string& text) { return SetResizeAmount(text); },
          "The size change for the preceding --grow-volume or --shrink-volume, such as 5G.")
      .MarkAsRepeated();
}

absl::StatusOr<google::protobuf::RepeatedPtrField<v1::Operation>> OperationOptions::BuildMessage()
    const {
  google::protobuf::RepeatedPtrField<v1::Operation> messages;
  for (const Operation& operation : operations_) {
    if (IsResize(operation) && operation.amount.is_zero()) {
      return absl::InvalidArgumentError(
          "each --grow-volume or --shrink-volume requires --by with a positive amount, but "
          "volume " +
          QuoteText(ToString(operation.resources)) + " has none");
    }
    ToMessage(operation, messages.Add());
  }
  return messages;
}

absl::Status OperationOptions::SetResizeAmount(const std::string& text) {
  if (operations_.empty() || !IsResize(operations_.back()) ||
      !operations_.back().amount.is_zero()) {
    return absl::InvalidArgumentError(
        "the option must follow a --grow-volume or --shrink-volume, once for each; move or remove "
        "--by " +
        QuoteText(text));
  }
  ALLOT_ASSIGN_OR_RETURN(operations_.back().amount, ParseAmount("disk", text));
  return absl::OkStatus();
}

google::protobuf::RepeatedPtrField<std::string> ToNonEmptyList(std::vector<std::string> values) {
  std::erase(values, "");
  return {values.begin(), values.end()};
}

google::protobuf::Duration ToDurationMessage(absl::Duration duration) {
  google::protobuf::Duration message;
  ToMessage(absl::ToChronoNanoseconds(duration), &message);
  return message;
}

}  // namespace allot::cli
