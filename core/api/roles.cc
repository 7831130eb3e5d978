// SetRoles: validates the resulting role tree, applies it, and rescinds offers that violate the new
// quota.

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"

#include "allot/core/allocator.h"
#include "allot/core/api/allocator_impl.h"
#include "allot/core/api/lookup.h"
#include "allot/core/api/object_limits.h"
#include "allot/core/api/validation.h"
#include "allot/core/base/durations.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/status_payload.h"
#include "allot/core/base/text.h"
#include "allot/core/errors.h"
#include "allot/core/resources/guarantees.h"
#include "allot/core/state/offers.h"

namespace allot::core {
namespace {

using RoleConfigs = std::map<RolePath, RoleConfig, RolePreorderLess>;

absl::Status CheckRoleConfig(const RolePath& role, const RoleConfig& config) {
  if (!(config.weight >= kMinWeight && config.weight <= kMaxWeight)) {  // NaN fails too.
    return absl::InvalidArgumentError(
        absl::StrCat("weight ", config.weight, " must be between 1e-9 and 1e9"));
  }
  ALLOT_RETURN_IF_ERROR(CheckDuration("default_duration", config.default_duration));
  ALLOT_RETURN_IF_ERROR(CheckDuration("max_duration", config.max_duration));
  if (config.max_duration > Duration::zero() && config.default_duration > config.max_duration) {
    return absl::InvalidArgumentError(
        absl::StrCat("`default_duration` of ", FormatDuration(config.default_duration),
                     " exceeds `max_duration` of ", FormatDuration(config.max_duration),
                     "; lower the default, or raise the maximum"));
  }
  if (role.is_star() && (!config.guarantee.empty() || !config.limit.empty() || config.lend)) {
    return absl::InvalidArgumentError(
        "the default role can have a weight, but not a guarantee, a limit or lending");
  }
  return absl::OkStatus();
}

// Validates `updates`, and returns the configurations that differ from the current ones.
absl::StatusOr<RoleConfigs> CollectChangedConfigs(const ClusterState& state,
                                                  const std::vector<RoleUpdate>& updates) {
  RoleConfigs changed;
  std::set<RolePath> seen_roles;
  NewNameLimitChecker name_checker(state);
  for (const RoleUpdate& update : updates) {
    const Role* role = state.role_tree().Find(update.role);
    const RoleConfig previous_config = role != nullptr ? role->config : RoleConfig();
    const RoleConfig config{update.weight.value_or(previous_config.weight),
                            update.guarantee.value_or(previous_config.guarantee),
                            update.limit.value_or(previous_config.limit),
                            update.lend.value_or(previous_config.lend),
                            update.default_duration.value_or(previous_config.default_duration),
                            update.max_duration.value_or(previous_config.max_duration)};
    absl::Status status =
        seen_roles.insert(update.role).second
            ? CheckRoleConfig(update.role, config)
            : absl::InvalidArgumentError(
                  "the role appears more than once in the request; merge its updates");
    if (status.ok() && update.must_be_new && previous_config != RoleConfig()) {
      status =
          MakeError(Reason::kAlreadyExists, "the role is already configured; update it instead");
    }
    if (status.ok() && config != previous_config) {
      status = CheckPrecondition("role", update.precondition,
                                 role != nullptr ? role->object_version : ObjectVersion{});
    }
    if (!status.ok()) {
      return AddErrorDetail(AddErrorContext(status, "role " + QuoteText(update.role.str())), "role",
                            update.role.str());
    }
    if (config == previous_config) continue;
    name_checker.AddRole(update.role);
    for (const auto& [name, amount] : config.guarantee) name_checker.AddName(name);
    for (const auto& [name, bound] : config.limit) name_checker.AddName(name);
    changed.emplace(update.role, config);
  }
  ALLOT_RETURN_IF_ERROR(name_checker.CheckLimits());
  return changed;
}

// Visits only the changed roles and their ancestors, since each role caches the sum of its
// children's guarantees. Returns the sum of all guarantees.
absl::StatusOr<Quantities> CheckQuotaTree(const ClusterState& state, const RoleConfigs& changed) {
  // For each role still to visit, the sum of its children's guarantees after the change.
  std::map<RolePath, Quantities, RolePreorderLess> child_guarantees;
  const auto get_child_guarantees = [&](const RolePath& path) -> Quantities& {
    const auto [entry, is_new] = child_guarantees.try_emplace(path);
    const Role* role = state.role_tree().Find(path);
    if (is_new && role != nullptr) entry->second = role->descendant_guarantees;
    return entry->second;
  };
  for (const auto& [path, config] : changed) get_child_guarantees(path);

  Quantities total_guarantees = state.role_tree().root().descendant_guarantees;
  while (!child_guarantees.empty()) {
    const auto last = child_guarantees.extract(
        std::prev(child_guarantees.end()));  // Children come before parents.
    const RolePath& path = last.key();
    const Role* role = state.role_tree().Find(path);
    const auto update = changed.find(path);
    RoleConfig config;
    if (role != nullptr) config = role->config;
    if (update != changed.end()) config = update->second;
    const absl::StatusOr<Quantities> effective_guarantee =
        ComputeEffectiveGuarantee(path.str(), config.guarantee, config.limit, last.mapped());
    if (!effective_guarantee.ok()) {
      return AddErrorDetail(
          MakeError(Reason::kInvalidQuota, effective_guarantee.status().message()), "role",
          path.str());
    }

    const std::optional<RolePath> parent = path.GetParent();
    Quantities& sum = parent ? get_child_guarantees(*parent) : total_guarantees;
    if (role != nullptr) {
      for (const auto& [name, amount] : role->ComputeTotalGuarantee()) sum.Add(name, -amount);
    }
    if (const absl::Status status = AddGuarantees(*effective_guarantee, sum); !status.ok()) {
      return MakeError(Reason::kLimitExceeded, status.message());
    }
  }
  return total_guarantees;
}

bool HasModelNameSyntax(const ClusterState& state, const std::string& name) {
  const size_t slash = name.find('/');
  return slash != std::string::npos &&
         state.resource_names().Find(name.substr(0, slash)) != nullptr &&
         !ParseModelName(state.options(), name);
}

// Returns a warning if the server does not count the resource name `text`, which has a guarantee or
// limit.
std::optional<Warning> MakeUncountedQuotaWarning(const ClusterState& state,
                                                 const std::string& text) {
  const ResourceNameTable::Entry* name = state.resource_names().Find(text);
  const auto make_warning = [&](absl::string_view detail) {
    return Warning{Warning::Kind::kQuotaWithoutEffect, text,
                   absl::StrCat("quota on resource ", QuoteText(text),
                                " has no effect, because the server does not count ", detail)};
  };
  if (name != nullptr && !name->IsCounted())
    return make_warning("its items; add the resource to --count-items");
  if ((name == nullptr || name->kind_count == 0) && HasModelNameSyntax(state, text))
    return make_warning("it by model; add the resource to --count-by");
  return std::nullopt;
}

std::vector<Warning> CollectQuotaWarnings(const ClusterState& state, const RoleConfigs& changed,
                                          const Quantities& guaranteed) {
  std::set<std::string> quota_names;
  for (const auto& [path, config] : changed) {
    for (const auto& [name, amount] : config.guarantee) quota_names.insert(name);
    for (const auto& [name, bound] : config.limit) quota_names.insert(name);
  }
  std::vector<Warning> warnings;
  for (const std::string& text : quota_names) {
    const ResourceNameTable::Entry* name = state.resource_names().Find(text);
    const Scalar total = name != nullptr ? name->regular : Scalar();
    if (std::optional<Warning> warning = MakeUncountedQuotaWarning(state, text)) {
      warnings.push_back(*std::move(warning));
    } else if (guaranteed.Get(text) > total) {
      warnings.emplace_back(
          Warning::Kind::kShortfall, text,
          absl::StrCat("the guarantees of resource ", QuoteText(text), " total ",
                       guaranteed.Get(text).ToString(),
                       ", which exceeds the cluster's capacity of ", total.ToString(), " by ",
                       (guaranteed.Get(text) - total).ToString()));
    } else if (!state.agents().empty() &&
               (name == nullptr || (name->kind_count == 0 && name->GetTotal().is_zero()))) {
      warnings.emplace_back(Warning::Kind::kUnknownResource, text,
                            absl::StrCat("no agent has resource ", QuoteText(text),
                                         "; check the spelling of the resource name"));
    }
  }
  return warnings;
}

// Returns true if rescinding `offer` would reduce some role's excess over its limit: either the
// role's consumption exceeds the limit, or its commitment does and no guarantee on the path to the
// offer's role needs the offer.
bool IsOfferOverQuota(const ClusterState& state, const Offer& offer) {
  const ResourceQuantities pooled =
      SumPooledQuantities(ToResourceSlices(state, *offer.agent, offer.resources));
  return std::ranges::any_of(pooled, [&](const NamedAmount& granted) {
    bool beyond_guarantees = true;
    for (const Role* role = offer.framework_role->role; role != nullptr;
         role = role->parent_role()) {
      const QuotaEntry row = role->quota.Get(granted.name);
      const Scalar limit = GetEffectiveLimit(*role, row, state.resource_names());
      beyond_guarantees = beyond_guarantees && row.used > row.guarantee;
      if (row.consumed > limit || (beyond_guarantees && row.committed > limit)) return true;
    }
    return false;
  });
}

size_t RescindOffersOverQuota(ClusterState& state) {
  const size_t previous_count = state.offers().size();
  ForEachOfferNewestFirst(state, state.offers().by_age(), [&](Offer& offer) {
    if (IsOfferOverQuota(state, offer)) RescindOffer(state, offer, Rescinded::Cause::kQuotaChanged);
  });
  return previous_count - state.offers().size();
}

}  // namespace
}  // namespace allot::core

namespace allot {

absl::StatusOr<SetRolesResult> Allocator::SetRoles(const std::vector<RoleUpdate>& updates,
                                                   bool validate_only) {
  core::ClusterState& state = impl_->state;
  ALLOT_ASSIGN_OR_RETURN(const core::RoleConfigs changed,
                         core::CollectChangedConfigs(state, updates));
  ALLOT_ASSIGN_OR_RETURN(const Quantities guaranteed, core::CheckQuotaTree(state, changed));
  SetRolesResult result{.warnings = core::CollectQuotaWarnings(state, changed, guaranteed)};
  bool is_quota_tightened = false;
  for (const auto& [path, config] : changed) {
    result.changed.push_back(path);
    if (validate_only) continue;
    const core::Role* role = state.role_tree().Find(path);
    const RoleConfig previous_config = role != nullptr ? role->config : RoleConfig();
    is_quota_tightened = is_quota_tightened ||
                         !previous_config.guarantee.Covers(config.guarantee) ||
                         (previous_config.lend && !config.lend) ||
                         std::ranges::any_of(config.limit, [&](const auto& bound) {
                           return bound.second < previous_config.limit.Get(bound.first);
                         });
    ObjectVersion object_version = role != nullptr ? role->object_version : ObjectVersion{};
    if (object_version == ObjectVersion{}) object_version.uid = state.GenerateUid();
    ++object_version.version;
    state.ConfigureRole({object_version, path, config});
  }
  if (is_quota_tightened) result.rescinded_offers = core::RescindOffersOverQuota(state);
  return result;
}

std::vector<Warning> Allocator::ListWarnings() const {
  const core::ResourceNameTable& names = impl_->state.resource_names();
  std::vector<Warning> warnings;
  for (const auto& [text, id] : names.ids()) {
    if (names[id].quota_count == 0) continue;
    if (std::optional<Warning> warning = core::MakeUncountedQuotaWarning(impl_->state, text))
      warnings.push_back(*std::move(warning));
  }
  std::ranges::sort(warnings, {}, &Warning::resource);
  return warnings;
}

}  // namespace allot
