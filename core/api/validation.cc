#include "allot/core/api/validation.h"

#include <algorithm>
#include <iterator>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

#include "allot/core/api/object_limits.h"
#include "allot/core/base/durations.h"
#include "allot/core/base/field_error.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/containers/sort_unique.h"
#include "allot/core/errors.h"
#include "allot/core/resources/notation.h"
#include "allot/core/state/time_limits.h"

namespace allot::core {
namespace {

// Returns an item that occurs in two of `entries`, which share a resource name. Only entries whose
// revocability equals `revocable` are compared.
std::optional<std::string> FindDuplicateItem(std::span<const Resource> entries, bool revocable) {
  std::vector<Range> ranges;
  std::set<absl::string_view> items;
  for (const auto& [kind, value] : entries) {
    if (kind.revocable() != revocable) continue;
    if (kind.type() == ValueType::kRanges) {
      std::ranges::copy(value.ranges().ranges(), std::back_inserter(ranges));
      continue;
    }
    for (const std::string& item : value.items().items()) {
      if (!items.insert(item).second) return item;
    }
  }
  std::ranges::sort(ranges, {}, &Range::begin);
  const auto overlap = std::ranges::adjacent_find(
      ranges, [](const Range& first, const Range& next) { return next.begin <= first.end; });
  if (overlap == ranges.end()) return std::nullopt;
  return absl::StrCat(std::next(overlap)->begin);
}

}  // namespace

absl::Status CheckDuration(absl::string_view field, std::optional<Duration> duration) {
  if (!duration || (*duration >= Duration::zero() && *duration <= kMaxDuration)) {
    return absl::OkStatus();
  }
  return MakeFieldError(field, absl::StrCat("duration ", FormatDuration(*duration),
                                            " must be between 0 and 10 years"));
}

absl::Status CheckMaxDuration(const Role& role, Duration duration) {
  const Role* strictest = FindDurationLimitingRole(role);
  if (strictest == nullptr || duration <= strictest->config.max_duration) return absl::OkStatus();
  return MakeFieldError(
      Reason::kDurationTooLong, "duration",
      absl::StrCat(duration == Duration::max() ? "an unlimited duration" : FormatDuration(duration),
                   " exceeds the maximum duration of ",
                   FormatDuration(strictest->config.max_duration), " for role ",
                   QuoteText(strictest->path.str())));
}

absl::Status CheckUniqueDisks(const Resources& resources) {
  std::set<std::pair<RolePath, std::string>> volumes;
  const Resource* previous = nullptr;
  for (const Resource& entry : resources) {
    if (!entry.kind.indivisible() || !entry.kind.converted()) continue;
    const std::optional<Volume>& volume = entry.kind.spec().volume;
    if (volume && !volumes.emplace(entry.kind.reserved_for(), volume->id).second) {
      return MakeError(Reason::kVolumeExists,
                       absl::StrCat("volume ", QuoteText(volume->id), " of role ",
                                    QuoteText(entry.kind.reserved_for().str()),
                                    " already exists on the agent; use another volume id"));
    }
    if (previous != nullptr && previous->kind == entry.kind) {
      return absl::InvalidArgumentError(
          absl::StrCat("the agent would have two identical mount disks ",
                       QuoteText(ToString(entry.kind)), "; give each disk a distinct root path"));
    }
    previous = &entry;
  }
  return absl::OkStatus();
}

absl::Status CheckUniqueItems(const Resources& resources) {
  for (auto first = resources.begin(), last = first; first != resources.end(); first = last) {
    const std::string& name = first->kind.name();
    ++last;
    while (last != resources.end() && last->kind.HasSameName(first->kind)) ++last;
    if (first->value.is_scalar() || last - first == 1) continue;
    for (const bool revocable : {false, true}) {
      if (const std::optional<std::string> item = FindDuplicateItem({first, last}, revocable)) {
        return absl::InvalidArgumentError(absl::StrCat(
            "item ", QuoteText(*item), " of resource ", QuoteText(name),
            " appears under two different reservations; list each item under one reservation"));
      }
    }
  }
  return absl::OkStatus();
}

absl::Status CheckNoRevocableReservation(const Resources& resources) {
  for (const Resource& entry : resources) {
    if (!entry.kind.revocable() || !entry.kind.converted()) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("resource ", QuoteText(ToString(entry.kind)),
                     " is revocable and cannot be reserved dynamically"));
  }
  return absl::OkStatus();
}

absl::Status ValidateAndNormalizeAgent(AgentRecord& record) {
  ALLOT_RETURN_IF_ERROR(CheckDuration("heartbeat_timeout", record.heartbeat_timeout));
  ALLOT_RETURN_IF_ERROR(ValidateTextField("health_problem", record.health_problem));
  AgentProfile& profile = record.profile;
  ALLOT_RETURN_IF_ERROR(CheckCountLimit("principals in `runs_jobs_for`",
                                        profile.runs_jobs_for.size(), kMaxPrincipalsPerAgent));
  for (const std::string& principal : profile.runs_jobs_for)
    ALLOT_RETURN_IF_ERROR(ValidateNameField("runs_jobs_for", principal));
  profile.runs_jobs_for = SortAndDeduplicate(std::move(profile.runs_jobs_for));
  ALLOT_RETURN_IF_ERROR(ValidateName("agent id", profile.id.str()));
  ALLOT_RETURN_IF_ERROR(ValidateTextField("hostname", profile.hostname));
  ALLOT_RETURN_IF_ERROR(
      NestUnderField(ValidateLabels("attribute", profile.attributes), "attributes"));
  if (profile.attributes.contains(std::string(kHostname))) {
    return MakeFieldError("attributes",
                          "attribute name 'hostname' is reserved; set `hostname` instead");
  }
  if (profile.hostname.empty()) profile.hostname = profile.id.str();
  return absl::OkStatus();
}

bool IsFreeOnAgent(const ClusterState& state, const Agent& agent, const Resources& resources) {
  const AgentResourceEntry* previous = nullptr;
  int64_t copy_count = 0;
  return std::ranges::all_of(resources, [&](const Resource& entry) {
    const AgentResourceEntry* agent_entry = agent.resources.Find(state.kind_registry(), entry);
    if (agent_entry == nullptr || !agent_entry->HasFree(entry.value)) return false;
    copy_count = agent_entry == std::exchange(previous, agent_entry) ? copy_count + 1 : 1;
    return copy_count == 1 || agent_entry->free.scalar() >= entry.value.scalar() * copy_count;
  });
}

absl::Status CheckUsableByRole(const RolePath& role, const Resources& resources) {
  for (const Resource& entry : resources) {
    if (!entry.kind.reserved() || role.IsWithin(entry.kind.reserved_for())) continue;
    return MakeError(Reason::kRoleMismatch,
                     absl::StrCat("role ", QuoteText(role.str()), " cannot use resource ",
                                  QuoteText(ToString(entry.kind)), ", which is reserved for role ",
                                  QuoteText(entry.kind.reserved_for().str())));
  }
  return absl::OkStatus();
}

void AddLabelsToFingerprint(Fingerprint& fingerprint, const Labels& labels) {
  for (const auto& [key, value] : labels) fingerprint.Add(key).Add(value);
  fingerprint.Add(labels.size());
}

}  // namespace allot::core
