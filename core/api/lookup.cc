#include "allot/core/api/lookup.h"

#include "absl/strings/str_cat.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/errors.h"
#include "allot/core/state/framework_role.h"
#include "allot/core/state/frameworks.h"

namespace allot::core {

absl::StatusOr<Agent*> RequireAgent(const ClusterState& state, const AgentId& id) {
  if (Agent* agent = state.agents().Find(id)) return agent;
  return MakeError(Reason::kAgentNotFound,
                   absl::StrCat("agent ", QuoteText(id.str()), " does not exist"));
}

absl::StatusOr<Framework*> RequireFramework(const ClusterState& state, const FrameworkId& id) {
  if (Framework* framework = state.frameworks().Find(id)) return framework;
  return MakeError(Reason::kFrameworkNotFound,
                   absl::StrCat("framework ", QuoteText(id.str()), " does not exist"));
}

absl::StatusOr<Allocation*> RequireAllocation(const Framework& framework, const AllocationId& id) {
  if (Allocation* allocation = FindOrNull(framework.allocations_by_id, id.str())) return allocation;
  return MakeError(Reason::kAllocationNotFound,
                   absl::StrCat("allocation ", QuoteText(id.str()), " does not exist in framework ",
                                QuoteText(framework.id.str())));
}

absl::StatusOr<Demand*> RequireDemand(const DemandRegistry& registry, const Framework& framework,
                                      const DemandId& id) {
  if (Demand* demand = registry.Find(framework, id)) return demand;
  return MakeError(Reason::kDemandNotFound,
                   absl::StrCat("demand ", QuoteText(id.str()), " does not exist in framework ",
                                QuoteText(framework.id.str())));
}

absl::StatusOr<FrameworkRole*> RequireRole(const Framework& framework, const RolePath& role) {
  if (FrameworkRole* framework_role = FindSubscribedRole(framework, role)) return framework_role;
  return MakeError(Reason::kRoleMismatch,
                   absl::StrCat("framework ", QuoteText(framework.id.str()), " does not have role ",
                                QuoteText(role.str()), "; add the role to the framework first"));
}

absl::Status CheckEpoch(const FrameworkId& framework, uint64_t current_epoch, uint64_t epoch) {
  if (epoch == 0 || epoch >= current_epoch) return absl::OkStatus();
  return MakeFieldError(Reason::kStaleEpoch, "epoch",
                        absl::StrCat(epoch, " is stale; another scheduler has claimed framework ",
                                     QuoteText(framework.str()), " with epoch ", current_epoch,
                                     "; stop this scheduler, or claim a higher epoch"));
}

absl::StatusOr<Framework*> AdmitCaller(ClusterState& state, const Caller& caller) {
  ALLOT_ASSIGN_OR_RETURN(Framework * framework, RequireFramework(state, caller.framework));
  ALLOT_RETURN_IF_ERROR(CheckEpoch(*framework, caller.epoch));
  if (IsCallFromOwner(*framework, caller.principal)) RecordFrameworkActivity(state, *framework);
  return framework;
}

absl::Status CheckPrecondition(absl::string_view object_type, ObjectVersion expected,
                               ObjectVersion actual) {
  if (!HasUidMismatch(expected, actual) &&
      (expected.version == 0 || expected.version == actual.version)) {
    return absl::OkStatus();
  }
  const auto make_error = [](const auto&... message_parts) {
    return MakeFieldError(Reason::kVersionMismatch, "precondition", absl::StrCat(message_parts...));
  };
  if (actual == ObjectVersion{})
    return make_error("expected an existing ", object_type, ", but it does not exist");
  if (HasUidMismatch(expected, actual)) {
    return make_error("expected uid ", static_cast<uint64_t>(expected.uid), ", but the ",
                      object_type, " has uid ", static_cast<uint64_t>(actual.uid), " and version ",
                      actual.version);
  }
  return make_error("expected version ", expected.version, ", but the ", object_type,
                    " has version ", actual.version, "; read it again and retry");
}

absl::Status MakeAlreadyExistsError(absl::string_view object_type, absl::string_view id) {
  return MakeError(
      Reason::kAlreadyExists,
      absl::StrCat(object_type, " ", QuoteText(id),
                   " already exists; use another id, or update the existing ", object_type));
}

absl::StatusOr<MutationResult> MakeUnchangedResult(absl::string_view object_type,
                                                   ObjectVersion expected, ObjectVersion actual) {
  ALLOT_RETURN_IF_ERROR(CheckPrecondition(object_type, {.uid = expected.uid}, actual));
  return MutationResult{.changed = false, .object_version = actual};
}

}  // namespace allot::core
