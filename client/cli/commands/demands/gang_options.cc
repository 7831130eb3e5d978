#include "allot/client/cli/commands/demands/gang_options.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

#include "allot/client/cli/commands/common_options.h"
#include "allot/client/cli/input/user_input.h"
#include "allot/client/cli/input/value_parsers.h"
#include "allot/client/frontend/format.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::cli {
namespace {

// Exceeds the server's maximum gang size, and prevents overflow in the sum of the part counts.
constexpr uint32_t kMaxPartUnitCount = 1'000'000;

std::pair<std::string, std::string> SplitAtFirst(char separator, absl::string_view text) {
  return absl::StrSplit(text, absl::MaxSplits(separator, 1));
}

// Parses NAME=COUNT:UNIT into `part`. Returns the number of units by which the part may grow.
absl::StatusOr<uint32_t> ParseGangPart(const std::string& text, v1::GangPart& part) {
  const auto [name, remaining] = SplitAtFirst('=', text);
  const auto [counts, unit] = SplitAtFirst(':', remaining);
  const auto [min_text, max_text] = SplitAtFirst('-', counts);
  uint32_t min_count = 0;
  uint32_t max_count = 0;
  if (unit.empty() || !absl::SimpleAtoi(min_text, &min_count) ||
      !absl::SimpleAtoi(counts == min_text ? min_text : max_text, &max_count)) {
    return MakeValueError("NAME=COUNT:UNIT, such as workers=4:gpus:8 or workers=4-8:gpus:8", text);
  }
  if (min_count == 0 || max_count < min_count || max_count > kMaxPartUnitCount) {
    return MakeValueError("a COUNT from 1 to 1,000,000, or an ascending range of such counts",
                          counts);
  }
  part.set_name(name);
  part.set_count(min_count);
  ALLOT_RETURN_IF_ERROR(ParseValue(unit, part.mutable_unit()));
  return max_count - min_count;
}

absl::Status ReplaceParts(const GangOptions& options, v1::DemandSpec& spec) {
  const auto old_parts = std::exchange(*spec.mutable_parts(), {});
  uint32_t gang_size = 0;
  uint32_t growth_count = 0;
  for (const std::string& text : options.parts) {
    if (growth_count > 0) {
      return absl::InvalidArgumentError(
          "--part: only the last part may have a COUNT range, but part " +
          QuoteText(spec.parts().rbegin()->name()) + " has one; move that part to the end");
    }
    v1::GangPart& part = *spec.add_parts();
    ALLOT_ASSIGN_OR_RETURN(growth_count, PrefixError("--part", ParseGangPart(text, part)));
    gang_size += part.count();
    const auto old_part = std::find_if(
        old_parts.begin(), old_parts.end(),
        [&](const v1::GangPart& candidate) { return candidate.name() == part.name(); });
    if (old_part != old_parts.end() && old_part->has_constraints())
      *part.mutable_constraints() = old_part->constraints();
  }
  if (growth_count > 0 && options.count) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--count cannot be combined with a --part that has a COUNT range; remove --count ",
        *options.count, ", or the range in --part ", QuoteText(options.parts.back())));
  }
  if (growth_count > 0 || gang_size != spec.gang_size() || spec.grow_step() > 0)
    spec.set_count(gang_size + growth_count);
  spec.set_grow_step(growth_count > 0 ? std::max(spec.grow_step(), 1U) : 0);
  spec.set_gang_size(gang_size);
  spec.clear_unit();
  return absl::OkStatus();
}

absl::Status EditPartConstraints(const GangOptions& options, v1::DemandSpec& spec) {
  std::map<std::string, std::vector<std::string>> tests_by_part;
  for (const std::string& text : options.part_constraints) {
    const auto [name, test] = SplitAtFirst(':', text);
    std::vector<std::string>& tests = tests_by_part[name];
    if (!test.empty()) tests.push_back(test);
  }
  for (v1::GangPart& part : *spec.mutable_parts()) {
    if (const auto tests = tests_by_part.extract(part.name())) {
      ALLOT_ASSIGN_OR_RETURN(*part.mutable_constraints(), ParseConstraints(tests.mapped()));
    }
  }
  if (tests_by_part.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("part ", QuoteText(tests_by_part.begin()->first),
                   " does not exist; expected NAME:TEST, such as workers:model=A100"));
}

}  // namespace

void GangOptions::RegisterOptions(Command& command, v1::DemandSpec& spec, FieldEdits& edits) {
  const Option& unit_option =
      AddResourcesOption(command, "--unit", &unit,
                         "The resources of one unit; 'ports:2' means any two ports. A new demand "
                         "requires --unit or --part.");
  command.AddOption("--count", "N", &count,
                    "The number of units to keep allocated. Default: one gang.");
  const Option& gang_size_option = command.AddOption(
      "--gang-size", "N", edits.MakeRecordingBinding({&spec, &v1::DemandSpec::set_gang_size}),
      "The number of units that are granted together, atomically.");
  command
      .AddOption("--part", "NAME=COUNT:UNIT", &parts,
                 "One part of a gang, such as workers=4:gpus:8. The last part may be elastic, with "
                 "a COUNT range such as 4-8. Replaces all existing parts.")
      .MarkAsRepeated()
      .ExcludeOption(unit_option)
      .ExcludeOption(gang_size_option);
  command
      .AddOption("--part-constraint", "NAME:TEST", &part_constraints,
                 "A --constraint for one part. 'NAME:' clears the part's constraints.")
      .MarkAsRepeated();
  command.AddOption("--grow-step", "N",
                    edits.MakeRecordingBinding({&spec, &v1::DemandSpec::set_grow_step}),
                    "Make the demand one elastic gang that grows to --count in steps of N units. 0 "
                    "disables growth.");
  command.AddBoolFlag("--one-per-agent",
                      edits.MakeRecordingBinding({&spec, &v1::DemandSpec::set_one_per_agent}),
                      "With --once: place each unit of a gang on a different agent.");
  command.AddOption(
      "--within", "LEVEL", edits.MakeRecordingBinding({&spec, &v1::DemandSpec::mutable_within}),
      "Place each gang in one domain of this topology level, such as rack. '' removes "
      "the requirement.");
  command.AddOption("--prefer-within", "LEVEL",
                    edits.MakeRecordingBinding({&spec, &v1::DemandSpec::mutable_prefer_within}),
                    "Like --within, but best-effort.");
}

absl::Status GangOptions::ApplyTo(v1::DemandSpec& spec) const {
  if (!parts.empty()) ALLOT_RETURN_IF_ERROR(ReplaceParts(*this, spec));
  if (unit) {
    *spec.mutable_unit() = *unit;
    spec.clear_parts();
  }
  ALLOT_RETURN_IF_ERROR(PrefixError("--part-constraint", EditPartConstraints(*this, spec)));
  if (count) spec.set_count(*count);
  return absl::OkStatus();
}

std::string FormatDemandUnits(const v1::DemandSpec& spec) {
  if (spec.parts().empty()) return frontend::FormatResources(spec.unit());
  return absl::StrJoin(spec.parts(), " ", [&](std::string* out, const v1::GangPart& part) {
    absl::StrAppend(out, part.name(), "=", part.count());
    if (&part == &*spec.parts().rbegin() && spec.grow_step() > 0 && spec.count() > spec.gang_size())
      absl::StrAppend(out, "-", part.count() + spec.count() - spec.gang_size());
    absl::StrAppend(out, ":", frontend::FormatResources(part.unit()));
  });
}

std::string FormatPartConstraints(const v1::DemandSpec& spec) {
  std::vector<std::string> texts;
  for (const v1::GangPart& part : spec.parts()) {
    if (part.has_constraints())
      texts.push_back(part.name() + ": " + FormatConstraintGroups(part.constraints()));
  }
  return absl::StrJoin(texts, "; ");
}

}  // namespace allot::cli
