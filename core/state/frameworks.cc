#include "allot/core/state/frameworks.h"

#include <algorithm>
#include <utility>

#include "allot/core/base/fingerprint.h"
#include "allot/core/state/allocations.h"
#include "allot/core/state/framework_role.h"
#include "allot/core/state/notices.h"
#include "allot/core/state/offers.h"

namespace allot::core {
namespace {

size_t ComputeOfferLimit(const Options& options, const FrameworkSpec& spec) {
  size_t limit = kNoOfferLimit;
  for (const size_t configured_limit :
       {options.max_offers_per_framework, size_t{spec.max_offers}}) {
    if (configured_limit > 0) limit = std::min(limit, configured_limit);
  }
  return limit;
}

void SetFrameworkOwner(ClusterState& state, Framework& framework, const std::string& owner) {
  if (owner == framework.owner) return;
  state.principal_usage().Update(framework.owner, [&](PrincipalUsage& previous_usage) {
    previous_usage.frameworks.erase(&framework);
    previous_usage.demand_counts.Add(framework.demand_counts, -1);
    previous_usage.allocation_count -= framework.allocations.size();
  });
  framework.owner = owner;
  framework.principal_usage = state.principal_usage().Update(owner, [&](PrincipalUsage& usage) {
    usage.frameworks.insert(&framework);
    usage.demand_counts.Add(framework.demand_counts, 1);
    usage.allocation_count += framework.allocations.size();
  });
}

bool HasKeepaliveReader(const Framework& framework) {
  return framework.reader_count > 0 && !framework.spec.only_calls_count;
}

void UnsubscribeRole(ClusterState& state, FrameworkRole& framework_role) {
  framework_role.subscribed = false;
  framework_role.suppressed = false;
  RescindOffers(state, framework_role.framework, Rescinded::Cause::kFrameworkChanged,
                [&](const Offer& offer) { return offer.framework_role == &framework_role; });
  state.NotifyObservers(&ClusterStateObserver::OnFrameworkRoleDropped, framework_role);
  UpdateEligibility(state, framework_role);
  EraseFrameworkRoleIfUnused(state, framework_role);
}

void UnsubscribeOtherRoles(ClusterState& state, Framework& framework,
                           const std::set<RolePath>& retained_roles) {
  std::vector<FrameworkRole*> dropped;
  for (const auto& [role, framework_role] : framework.framework_roles) {
    if (framework_role->subscribed && !retained_roles.contains(role))
      dropped.push_back(framework_role.get());
  }
  for (FrameworkRole* framework_role : dropped) UnsubscribeRole(state, *framework_role);
}

}  // namespace

Framework& InsertFramework(ClusterState& state, FrameworkRecord record, AgentSelector selector) {
  Framework& framework = state.frameworks().Insert(record.object_version.uid, record.id);
  framework.last_activity_time = state.now();
  ApplyFrameworkRecord(state, framework, std::move(record), std::move(selector));
  return framework;
}

void ApplyFrameworkRecord(ClusterState& state, Framework& framework, FrameworkRecord record,
                          AgentSelector selector) {
  state.NotifyObservers(&ClusterStateObserver::OnFrameworkChanging, framework);
  framework.object_version = record.object_version;
  framework.spec = std::move(record.spec);
  SetFrameworkOwner(state, framework, record.owner);
  framework.epoch = record.epoch;
  framework.request_fingerprint = record.request_fingerprint;
  framework.selector = std::move(selector);
  framework.min_offer = CompileMinOffer(state.resource_names(), framework.spec.min_offer);
  framework.offer_limit = ComputeOfferLimit(state.options(), framework.spec);

  for (const RolePath& role : framework.spec.roles) {
    FrameworkRole& framework_role = GetOrCreateFrameworkRole(state, framework, role);
    framework_role.subscribed = true;
    framework_role.suppressed = record.suppressed.contains(role);
    if (!framework.spec.on_demand) state.sorter().RequestSweep(framework_role);
  }
  UnsubscribeOtherRoles(state, framework, framework.spec.roles);
  state.NotifyObservers(&ClusterStateObserver::OnFrameworkChanged, framework);
  UpdateEligibility(state, framework);
  state.frameworks().ResetTimeout(framework);
  state.MarkDirty(&DirtyKeys::frameworks, framework.object_version.uid);
}

FrameworkRecord ToRecord(const Framework& framework) {
  FrameworkRecord record{framework.object_version,
                         framework.id,
                         framework.spec,
                         {},
                         framework.owner,
                         framework.epoch,
                         framework.request_fingerprint};
  for (const auto& [role, framework_role] : framework.framework_roles) {
    if (framework_role->suppressed) record.suppressed.insert(role);
  }
  return record;
}

void EraseFramework(ClusterState& state, Framework& framework) {
  RescindOffers(state, framework, Rescinded::Cause::kFrameworkChanged,
                [](const Offer&) { return true; });
  state.NotifyObservers(&ClusterStateObserver::OnFrameworkRemoving, framework);
  while (!framework.allocations.empty()) {
    EndAllocation(state, *framework.allocations.front(), Lost::Cause::kFrameworkRemoved);
  }
  UnsubscribeOtherRoles(state, framework, {});
  state.EmitEvent(framework, FrameworkRemoved{});
  SetFrameworkOwner(state, framework, "");
  state.MarkDirty(&DirtyKeys::frameworks, framework.object_version.uid);
  state.frameworks().Erase(framework);
  ReconcileStaleNotices(state);
}

bool SetSuppressed(ClusterState& state, FrameworkRole& framework_role, bool suppressed) {
  if (std::exchange(framework_role.suppressed, suppressed) == suppressed) return false;
  UpdateEligibility(state, framework_role);
  return true;
}

void MarkFrameworkListening(ClusterState& state, Framework& framework) {
  if (!std::exchange(framework.listening, true)) UpdateEligibility(state, framework);
}

IdempotencyKey MakeEpochKey(const FrameworkId& id) {
  return IdempotencyKey{Fingerprint().Add("epoch").Add(id.str()).value()};
}

void RecordFrameworkActivity(ClusterState& state, Framework& framework) {
  framework.last_activity_time = state.now();
  if (state.frameworks().SetActive(framework, true)) UpdateEligibility(state, framework);
}

void DeactivateUnresponsiveFramework(ClusterState& state, Framework& framework) {
  // The poll that fetched the offer ended just after the offer was created, and must not count as
  // activity.
  const bool is_unresponsive =
      !HasKeepaliveReader(framework) &&
      state.now() - framework.last_activity_time >= state.options().offer_timeout / 2;
  if (is_unresponsive && state.frameworks().SetActive(framework, false))
    UpdateEligibility(state, framework);
}

// Resetting the timer on every call would be expensive, so the timer re-checks the last activity
// time when it fires.
void RemoveTimedOutFrameworks(ClusterState& state) {
  while (Framework* framework = state.frameworks().PopTimedOut(state.now())) {
    if (HasKeepaliveReader(*framework)) framework->last_activity_time = state.now();
    if (state.now() - framework->last_activity_time >= framework->spec.release_after) {
      if (framework->epoch > 0) {
        state.idempotency_cache().Put({MakeEpochKey(framework->id),
                                       Fingerprint().Add(framework->owner).value(),
                                       state.now() + kEpochRetention, framework->epoch});
      }
      EraseFramework(state, *framework);
    } else {
      state.frameworks().ResetTimeout(*framework);
    }
  }
}

}  // namespace allot::core
