#include "allot/core/api/object_limits.h"

#include <span>

#include "absl/strings/str_cat.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/errors.h"
#include "allot/core/state/model_accounting.h"

namespace allot::core {
namespace {

absl::Status CheckNewKind(const ClusterState& state, const Kind& kind) {
  if (const std::optional<ModelName> model = ParseModelName(state.options(), kind.name())) {
    return absl::InvalidArgumentError(
        absl::StrCat("resource name ", QuoteText(kind.name()),
                     " is reserved for a model; instead, give the agent the resource ",
                     QuoteText(model->resource), " and the attribute ",
                     QuoteText(model->attribute + "=" + model->model)));
  }
  const ResourceNameTable::Entry* name = state.resource_names().Find(kind.name());
  if (name == nullptr || name->kind_count == 0 || name->type == kind.type())
    return absl::OkStatus();
  return MakeError(
      Reason::kValueTypeConflict,
      absl::StrCat("resource ", QuoteText(kind.name()), " has value type ", ToString(kind.type()),
                   " in the request, but its type in the cluster is ", ToString(name->type),
                   "; use that type, or another resource name"));
}

// `entries` holds all added entries of one resource name. `name` is null if the name is new.
absl::Status CheckClusterTotalOfName(const ClusterState& state,
                                     const ResourceNameTable::Entry* name,
                                     std::span<const Resource> entries, const Resources& removed) {
  const std::string& text = entries.front().kind.name();
  const bool counts_items =
      !entries.front().value.is_scalar() &&
      (state.options().count_items.contains(text) || state.options().count_by.contains(text));
  Scalar sum = name != nullptr ? name->GetTotal() : Scalar();
  for (const Resource& entry : removed) {
    if (entry.kind.name() == text && sum.is_positive()) sum -= entry.value.GetAmount();
  }
  for (const Resource& entry : entries) {
    const Scalar amount = entry.value.GetAmount();
    sum += amount;
    if (sum > kMaxTotal || (counts_items && amount >= kMaxScalar)) {
      return MakeError(
          Reason::kLimitExceeded,
          absl::StrCat("the cluster total of resource ", QuoteText(text), " would exceed 10^15",
                       counts_items ? ", or one entry would have 10^12 items or more" : ""));
    }
  }
  return absl::OkStatus();
}

void InsertWithAncestors(const RolePath& role, std::set<RolePath>& roles) {
  if (!roles.insert(role).second) return;
  const std::optional<RolePath> parent = role.GetParent();
  if (parent) InsertWithAncestors(*parent, roles);
}

}  // namespace

absl::Status CheckCountLimit(absl::string_view object_name, size_t count, size_t max_count,
                             absl::string_view remedy) {
  if (count <= max_count) return absl::OkStatus();
  return MakeError(Reason::kLimitExceeded,
                   absl::StrCat("the number of ", object_name, " would be ",
                                FormatWithCommas(count), ", which exceeds the limit of ",
                                FormatWithCommas(max_count), remedy.empty() ? "" : "; ", remedy));
}

absl::Status CheckEntryCount(const Resources& agent_total) {
  return CheckCountLimit("resource entries on an agent", agent_total.size(), kMaxEntries);
}

absl::Status CheckPrincipalShare(absl::string_view object_name, absl::string_view remedy,
                                 size_t count, size_t max_count,
                                 const PrincipalUsage* principal_usage,
                                 absl::FunctionRef<size_t()> count_owned) {
  ALLOT_RETURN_IF_ERROR(CheckCountLimit(object_name, count, max_count, remedy));
  if (principal_usage == nullptr || IsWithinPrincipalLimit(count, max_count, count_owned))
    return absl::OkStatus();
  return MakeError(
      Reason::kLimitExceeded,
      absl::StrCat("the number of ", object_name, " would be ", FormatWithCommas(count),
                   ", and the remainder of the limit of ", FormatWithCommas(max_count),
                   " is reserved for principals with low usage; ", remedy));
}

void NewNameLimitChecker::AddName(const std::string& name) {
  if (state_.resource_names().Find(name) == nullptr) names_.insert(name);
}

void NewNameLimitChecker::AddRole(const RolePath& role) {
  if (state_.role_tree().Find(role) != nullptr || !roles_.insert(role).second) return;
  if (const std::optional<RolePath> parent = role.GetParent()) AddRole(*parent);
}

void NewNameLimitChecker::AddKind(const Kind& kind) {
  AddName(kind.name());
  if (kind.reserved()) AddRole(kind.reserved_for());
}

absl::Status NewNameLimitChecker::CheckLimits() const {
  if (names_.empty() && roles_.empty()) return absl::OkStatus();
  PrincipalUsage ownerless_usage;
  if (framework_ != nullptr) ownerless_usage.frameworks.insert(framework_);
  const PrincipalUsage* principal_usage =
      principal_usage_ == nullptr && registry_ != nullptr ? &ownerless_usage : principal_usage_;
  const ObjectLimits& limits = state_.options().object_limits;
  if (!names_.empty()) {
    ALLOT_RETURN_IF_ERROR(CheckPrincipalShare(
        "distinct resource names", "raise the server's --max-resource-names",
        state_.resource_names().size() + names_.size(), limits.max_resource_names, principal_usage,
        [&] { return CountOwnedNames(*principal_usage, limits.max_resource_names / 64); }));
  }
  if (roles_.empty()) return absl::OkStatus();
  return CheckPrincipalShare(
      "roles", "raise the server's --max-roles", state_.role_tree().roles().size() + roles_.size(),
      limits.max_roles, principal_usage,
      [&] { return CountOwnedRoles(*principal_usage, limits.max_roles / 64); });
}

size_t NewNameLimitChecker::CountOwnedNames(const PrincipalUsage& principal_usage,
                                            size_t stop_count) const {
  absl::flat_hash_set<NameId> owned;
  const auto add_names = [&](const ResourceQuantities& amounts) {
    for (const NamedAmount& named_amount : amounts) owned.insert(named_amount.name);
    return owned.size() > stop_count;
  };
  const auto add_framework = [&](const Framework* framework) {
    for (const MinOffer& min_offer : framework->min_offer) add_names(min_offer.amounts);
    if (registry_ == nullptr) return false;
    for (const Demand& demand : registry_->GetFrameworkDemands(*framework)) {
      if (std::ranges::any_of(demand.request().parts, [&](const UnitRequest& part) {
            return add_names(part.unit.total);
          })) {
        break;
      }
    }
    return owned.size() > stop_count;
  };
  if (std::ranges::none_of(principal_usage.frameworks, add_framework)) {
    for (const Agent* agent : principal_usage.agents) {
      add_names(agent->capacity);
      for (const AgentResources::Model& model : agent->resources.models())
        owned.insert(model.name.id());
    }
  }
  return owned.size() + names_.size();
}

size_t NewNameLimitChecker::CountOwnedRoles(const PrincipalUsage& principal_usage,
                                            size_t stop_count) const {
  std::set<RolePath> owned = roles_;
  for (const Framework* framework : principal_usage.frameworks) {
    if (owned.size() > stop_count) break;
    for (const auto& [role, framework_role] : framework->framework_roles)
      InsertWithAncestors(role, owned);
  }
  for (const Agent* agent : principal_usage.agents) {
    if (owned.size() > stop_count) break;
    agent->resources.ForEachEntry([&](const AgentResourceEntry& row) {
      if (row.kind_info->reserved_for != nullptr)
        InsertWithAncestors(row.kind_info->reserved_for->path, owned);
    });
  }
  return owned.size();
}

absl::Status CheckTotalChange(const ClusterState& state, const Resources& added,
                              const Resources& removed, const AgentProfile& profile,
                              const std::string& machine) {
  NewNameLimitChecker name_checker(state, state.principal_usage().Find(machine));
  for (const std::string& model : GetModelNames(state.options(), profile))
    name_checker.AddName(model);
  for (auto first = added.begin(); first != added.end();) {
    const ResourceNameTable::Entry* name = nullptr;
    auto last = first;
    for (; last != added.end() && (last == first || last->kind.HasSameName(first->kind)); ++last) {
      if (const InternedResourceKind* interned_kind = state.kind_registry().Find(last->kind)) {
        name = &state.resource_names()[interned_kind->name()];
        continue;
      }
      ALLOT_RETURN_IF_ERROR(CheckNewKind(state, last->kind));
      name_checker.AddKind(last->kind);
    }
    if (name == nullptr) name = state.resource_names().Find(first->kind.name());
    ALLOT_RETURN_IF_ERROR(CheckClusterTotalOfName(state, name, {first, last}, removed));
    first = last;
  }
  return name_checker.CheckLimits();
}

}  // namespace allot::core
