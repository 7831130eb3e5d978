#include "allot/client/cli/commands/cluster_file/conversions.h"

#include <map>
#include <set>
#include <string>
#include <utility>

#include "allot/core/base/status_macros.h"

namespace allot::cli {
namespace {

// An authenticating server records the principal in each reservation. Returns `current` with those
// principals cleared, except for the ones that `desired` lists.
absl::StatusOr<Resources> ClearUnlistedPrincipals(const Resources& current,
                                                  const Resources& desired) {
  std::set<std::pair<RolePath, std::string>> listed_principals;
  for (const Resource& entry : desired) {
    for (const Reservation& reservation : entry.kind.spec().reservations)
      listed_principals.emplace(reservation.role, reservation.principal);
  }
  std::vector<Resource> entries;
  for (const Resource& entry : current) {
    KindSpec spec = entry.kind.spec();
    for (Reservation& reservation : spec.reservations) {
      if (!listed_principals.contains({reservation.role, reservation.principal}))
        reservation.principal.clear();
    }
    ALLOT_ASSIGN_OR_RETURN(Kind kind, Kind::FromSpec(std::move(spec)));
    entries.push_back({std::move(kind), entry.value});
  }
  return Resources::FromValidEntries(std::move(entries));
}

// Returns the dynamic reservations at index `depth` of each reservation stack, as originally
// created: without later refinements or volumes.
absl::StatusOr<Resources> GetReservationsAtDepth(const Resources& total, size_t depth) {
  std::vector<Resource> entries;
  for (const Resource& entry : total) {
    const std::vector<Reservation>& stack = entry.kind.spec().reservations;
    if (stack.size() <= depth || !stack[depth].dynamic) continue;
    KindSpec spec = entry.kind.spec();
    spec.reservations.resize(depth + 1);
    spec.volume.reset();
    spec.shared = false;
    ALLOT_ASSIGN_OR_RETURN(Kind kind, Kind::FromSpec(std::move(spec)));
    entries.push_back({std::move(kind), entry.value});
  }
  return Resources::FromValidEntries(std::move(entries));
}

std::map<std::pair<RolePath, std::string>, Resource> IndexVolumes(const Resources& total) {
  std::map<std::pair<RolePath, std::string>, Resource> volumes;
  for (const Resource& entry : total) {
    const std::optional<Volume>& volume = entry.kind.spec().volume;
    if (volume) volumes.emplace(std::pair(entry.kind.reserved_for(), volume->id), entry);
  }
  return volumes;
}

void AddMissingVolumes(const Resources& desired, const Resources& current,
                       MissingConversions& missing) {
  const auto existing = IndexVolumes(current);
  std::vector<Resource> new_volumes;
  for (const auto& [name, volume] : IndexVolumes(desired)) {
    const auto found = existing.find(name);
    if (found == existing.end()) {
      new_volumes.push_back(volume);
    } else if (found->second != volume) {
      const Operation growth{.type = Operation::Type::kGrowVolume,
                             .resources = Resources::FromValidEntries({found->second}),
                             .amount = volume.value.scalar() - found->second.value.scalar()};
      if (found->second.kind == volume.kind && ToConversion(growth).ok()) {
        missing.operations.push_back(growth);
      } else {
        missing.unmatched_volumes.Add(found->second);
      }
    }
  }
  if (new_volumes.empty()) return;
  missing.operations.push_back({.type = Operation::Type::kCreateVolume,
                                .resources = Resources::FromValidEntries(std::move(new_volumes))});
}

}  // namespace

absl::StatusOr<MissingConversions> FindMissingConversions(const Resources& desired,
                                                          const Resources& current) {
  MissingConversions missing;
  const Resources converted =
      desired.FilterEntries([](const Resource& entry) { return entry.kind.converted(); });
  if (converted.empty()) return missing;
  ALLOT_ASSIGN_OR_RETURN(const Resources comparable, ClearUnlistedPrincipals(current, converted));
  for (size_t depth = 0; depth < kMaxRoleDepth; ++depth) {
    ALLOT_ASSIGN_OR_RETURN(const Resources required, GetReservationsAtDepth(converted, depth));
    ALLOT_ASSIGN_OR_RETURN(const Resources existing, GetReservationsAtDepth(comparable, depth));
    if (Resources missing_resources = required.Difference(existing); !missing_resources.empty()) {
      missing.operations.push_back(
          {.type = Operation::Type::kReserve, .resources = std::move(missing_resources)});
    }
  }
  AddMissingVolumes(converted, comparable, missing);
  return missing;
}

}  // namespace allot::cli
