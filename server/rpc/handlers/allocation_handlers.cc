#include <algorithm>
#include <utility>

#include "allot/core/base/field_error.h"
#include "allot/core/errors.h"
#include "allot/server/rpc/error_details.h"
#include "allot/server/rpc/list_operation.h"
#include "allot/server/rpc/parse.h"
#include "allot/server/rpc/render.h"
#include "allot/server/rpc/rpc_operation.h"

namespace allot::server {
namespace {

using ItemResults = std::vector<absl::StatusOr<MutationResult>>;

// Limit on the total size of the item error messages in one reply, which keeps the reply under 4
// MiB.
constexpr size_t kMaxItemErrorBytes = 512 << 10;

absl::StatusOr<std::vector<OfferId>> ParseOfferIds(
    const google::protobuf::RepeatedPtrField<std::string>& ids, absl::string_view field) {
  return ParseBatch(ids, field, [](const std::string& id) { return ParseOfferId(id, ""); });
}

absl::StatusOr<NewAllocation> ParseAcceptItem(const v1::AcceptItem& item) {
  NewAllocation allocation;
  ALLOT_ASSIGN_OR_RETURN(allocation.id,
                         ParseId<AllocationId>(item.allocation_id(), "allocation_id"));
  ALLOT_ASSIGN_OR_RETURN(allocation.offers, ParseOfferIds(item.offer_ids(), "offer_ids"));
  ALLOT_ASSIGN_OR_RETURN(allocation.labels, ParseLabels(item.labels(), "labels"));
  if (item.has_duration()) {
    ALLOT_ASSIGN_OR_RETURN(allocation.duration, FromMessage(item.duration(), "duration"));
  }
  if (item.has_resources()) {
    ALLOT_ASSIGN_OR_RETURN(allocation.resources, FromMessage(item.resources(), "resources"));
  }
  return allocation;
}

absl::StatusOr<AcceptRequest> ParseAcceptRequest(const v1::AcceptRequest& request) {
  ALLOT_RETURN_IF_ERROR(CheckBatchSize(request.allocations_size(), "allocations"));
  AcceptRequest acceptance;
  acceptance.allocations.reserve(request.allocations_size());
  std::vector<std::pair<size_t, absl::Status>> failures;
  for (int i = 0; i < request.allocations_size(); ++i) {
    absl::StatusOr<NewAllocation> allocation = ParseAcceptItem(request.allocations(i));
    if (allocation.ok()) {
      acceptance.allocations.push_back(*std::move(allocation));
    } else {
      failures.emplace_back(i, allocation.status());
    }
  }
  if (!failures.empty()) return MakeBatchError("allocations", failures);
  ALLOT_ASSIGN_OR_RETURN(acceptance.declined,
                         ParseOfferIds(request.declined_offer_ids(), "declined_offer_ids"));
  if (request.has_refuse_for()) {
    ALLOT_ASSIGN_OR_RETURN(acceptance.refuse_for, FromMessage(request.refuse_for(), "refuse_for"));
  }
  return acceptance;
}

RpcOperationOr HandleAccept(const v1::AcceptRequest& request, const HandlerContext& context) {
  ALLOT_ASSIGN_OR_RETURN(Caller caller, ParseCaller(request, context.authorization));
  ALLOT_ASSIGN_OR_RETURN(AcceptRequest acceptance, ParseAcceptRequest(request));
  return MakeRpcOperation<v1::AcceptResponse>(
      [caller = std::move(caller), acceptance = std::move(acceptance)](Allocator& allocator) {
        return allocator.Accept(caller, acceptance);
      },
      [&request](const std::vector<MutationResult>& item_results, auto& response) {
        for (const MutationResult& mutation_result : item_results) {
          const int index = response.results_size();
          v1::AcceptResult& result = *response.add_results();
          result.set_allocation_id(request.allocations(index).allocation_id());
          result.set_changed(mutation_result.changed);
          result.set_uid(static_cast<uint64_t>(mutation_result.object_version.uid));
          result.set_version(mutation_result.object_version.version);
        }
      });
}

// Parses each item of a batch that has per-item results. Returns one StatusOr per item.
template <typename Item, typename Parse>
auto ParseItems(const google::protobuf::RepeatedPtrField<Item>& items, const Parse& parse) {
  std::vector<std::invoke_result_t<Parse, Item>> parsed;
  parsed.reserve(items.size());
  for (const Item& item : items) parsed.push_back(parse(item));
  return parsed;
}

// Calls `method` for each item. STALE_EPOCH and FRAMEWORK_NOT_FOUND would affect every item, so
// they fail the whole call.
template <typename Item>
absl::StatusOr<ItemResults> ExecuteItems(
    Allocator& allocator,
    absl::StatusOr<MutationResult> (Allocator::*method)(const Caller&, const Item&),
    const Caller& caller, const std::vector<absl::StatusOr<Item>>& items) {
  ItemResults item_results;
  item_results.reserve(items.size());
  for (const absl::StatusOr<Item>& item : items) {
    item_results.push_back(item.ok() ? (allocator.*method)(caller, *item) : item.status());
    if (item_results.back().ok()) continue;
    const std::string reason = GetErrorReason(item_results.back().status());
    if (reason == "STALE_EPOCH" || reason == "FRAMEWORK_NOT_FOUND")
      return item_results.back().status();
  }
  return item_results;
}

template <typename Result>
void RenderItemResults(const ItemResults& item_results,
                       google::protobuf::RepeatedPtrField<Result>& results) {
  size_t message_bytes = 0;
  for (const absl::StatusOr<MutationResult>& mutation_result : item_results) {
    Result& result = *results.Add();
    if (mutation_result.ok()) {
      result.set_changed(mutation_result->changed);
      continue;
    }
    v1::ItemError& error = *result.mutable_error();
    error.set_code(static_cast<int>(mutation_result.status().code()));
    error.set_reason(GetErrorReason(mutation_result.status()));
    message_bytes += mutation_result.status().message().size();
    if (message_bytes <= kMaxItemErrorBytes) {
      error.set_message(EscapeUnprintable(mutation_result.status().message()));
      error.set_field(GetErrorField(mutation_result.status()));
    }
  }
}

absl::StatusOr<OfferDecline> ParseDeclineItem(const v1::DeclineItem& item) {
  OfferDecline decline{.reason = item.reason()};
  ALLOT_ASSIGN_OR_RETURN(decline.offer, ParseOfferId(item.offer_id(), "offer_id"));
  if (item.has_refuse_for()) {
    ALLOT_ASSIGN_OR_RETURN(decline.refuse_for, FromMessage(item.refuse_for(), "refuse_for"));
  }
  return decline;
}

RpcOperationOr HandleDecline(const v1::DeclineRequest& request, const HandlerContext& context) {
  ALLOT_ASSIGN_OR_RETURN(Caller caller, ParseCaller(request, context.authorization));
  ALLOT_RETURN_IF_ERROR(CheckBatchSize(request.offers_size(), "offers"));
  return MakeRpcOperation<v1::DeclineResponse>(
      [caller = std::move(caller),
       items = ParseItems(request.offers(), ParseDeclineItem)](Allocator& allocator) {
        return ExecuteItems(allocator, &Allocator::Decline, caller, items);
      },
      [&request](const ItemResults& item_results, auto& response) {
        RenderItemResults(item_results, *response.mutable_results());
        for (int i = 0; i < request.offers_size(); ++i) {
          response.mutable_results(i)->set_offer_id(
              TruncateUtf8(request.offers(i).offer_id(), kMaxNameBytes));
        }
      });
}

absl::StatusOr<AllocationRelease> ParseReleaseItem(const v1::ReleaseItem& item) {
  AllocationRelease release{.precondition = ParsePrecondition(item.precondition()),
                            .lower_count = item.lower_count()};
  ALLOT_ASSIGN_OR_RETURN(release.id, ParseId<AllocationId>(item.allocation_id(), "allocation_id"));
  if (item.has_outcome()) release.outcome = {item.outcome().exit_code(), item.outcome().message()};
  return release;
}

// If any item fails, the allocator's last uid is stored in the idempotency record. A retry then
// reapplies the items, but only to allocations that existed at the first attempt.
absl::StatusOr<ItemResults> ReleaseIdempotently(
    Allocator& allocator, const IdempotencyGuard& idempotency_guard, const Caller& caller,
    const std::vector<absl::StatusOr<AllocationRelease>>& items) {
  std::optional<ItemResults> first_attempt_results;
  const auto release_allocations = [&]() -> absl::StatusOr<MutationResult> {
    ALLOT_ASSIGN_OR_RETURN(first_attempt_results,
                           ExecuteItems(allocator, &Allocator::Release, caller, items));
    const bool all_succeeded =
        std::ranges::all_of(*first_attempt_results, &absl::StatusOr<MutationResult>::ok);
    return MutationResult{.object_version = {all_succeeded ? Uid{} : allocator.last_uid()}};
  };
  ALLOT_ASSIGN_OR_RETURN(const MutationResult mutation_result,
                         idempotency_guard.RunMutation(allocator, release_allocations));
  if (first_attempt_results) return *std::move(first_attempt_results);
  if (mutation_result.object_version.uid == Uid{})
    return ItemResults(items.size(), MutationResult{});
  std::vector<absl::StatusOr<AllocationRelease>> retry_items = items;
  for (absl::StatusOr<AllocationRelease>& item : retry_items) {
    if (item.ok()) item->max_uid = mutation_result.object_version.uid;
  }
  return ExecuteItems(allocator, &Allocator::Release, caller, retry_items);
}

RpcOperationOr HandleRelease(const v1::ReleaseRequest& request, const HandlerContext& context) {
  ALLOT_ASSIGN_OR_RETURN(Caller caller, ParseCaller(request, context.authorization));
  ALLOT_RETURN_IF_ERROR(CheckBatchSize(request.allocations_size(), "allocations"));
  ALLOT_ASSIGN_OR_RETURN(const IdempotencyGuard idempotency_guard,
                         IdempotencyGuard::FromRequest(request, context.authorization));
  ALLOT_ASSIGN_OR_RETURN(const auto agent,
                         ParseOptionalId<AgentId>(request.agent_id(), "agent_id"));
  auto items = ParseItems(request.allocations(), ParseReleaseItem);
  for (absl::StatusOr<AllocationRelease>& item : items) {
    if (item.ok()) item->agent = agent;
  }
  return MakeRpcOperation<v1::ReleaseResponse>(
      [idempotency_guard, caller = std::move(caller),
       items = std::move(items)](Allocator& allocator) {
        return ReleaseIdempotently(allocator, idempotency_guard, caller, items);
      },
      [&request](const ItemResults& item_results, auto& response) {
        RenderItemResults(item_results, *response.mutable_results());
        for (int i = 0; i < request.allocations_size(); ++i) {
          response.mutable_results(i)->set_allocation_id(
              TruncateUtf8(request.allocations(i).allocation_id(), kMaxNameBytes));
        }
      });
}

RpcOperationOr HandleReclaimAllocation(const v1::ReclaimAllocationRequest& request,
                                       const HandlerContext& context) {
  AllocationReclaim reclaim{.cancel = request.cancel(),
                            .precondition = ParsePrecondition(request.precondition())};
  ALLOT_ASSIGN_OR_RETURN(reclaim.framework,
                         ParseId<FrameworkId>(request.framework_id(), "framework_id"));
  ALLOT_ASSIGN_OR_RETURN(reclaim.id,
                         ParseId<AllocationId>(request.allocation_id(), "allocation_id"));
  if (request.has_grace()) {
    ALLOT_ASSIGN_OR_RETURN(reclaim.grace, FromMessage(request.grace(), "grace"));
  }
  return MakeIdempotentOperation<v1::ReclaimAllocationResponse>(
      request, context, [reclaim = std::move(reclaim)](Allocator& allocator) {
        return allocator.ReclaimAllocation(reclaim);
      });
}

RpcOperationOr HandleUpdateAllocation(const v1::UpdateAllocationRequest& request,
                                      const HandlerContext& context) {
  ALLOT_ASSIGN_OR_RETURN(Caller caller, ParseCaller(request, context.authorization));
  AllocationUpdate update{.request_id = request.request_id(),
                          .precondition = ParsePrecondition(request.precondition()),
                          .force = request.force()};
  if (request.has_duration()) {
    ALLOT_ASSIGN_OR_RETURN(update.duration, FromMessage(request.duration(), "duration"));
    if (update.duration == Duration::zero()) {
      return MakeFieldError("duration",
                            "must be greater than 0; to remove the time limit, use `no_end`");
    }
  }
  if (request.no_end()) update.duration = Duration::zero();
  ALLOT_ASSIGN_OR_RETURN(update.id,
                         ParseId<AllocationId>(request.allocation_id(), "allocation_id"));
  ALLOT_ASSIGN_OR_RETURN(update.operations, ParseOperations(request.operations()));
  ALLOT_ASSIGN_OR_RETURN(update.give_back, FromMessage(request.give_back(), "give_back"));
  if (request.has_labels()) {
    ALLOT_ASSIGN_OR_RETURN(update.labels, ParseLabels(request.labels().values(), "labels"));
  }
  return MakeRpcOperation<v1::UpdateAllocationResponse>(
      [caller = std::move(caller), update = std::move(update)](
          Allocator& allocator) -> absl::StatusOr<MutationReply<AllocationView>> {
        ALLOT_ASSIGN_OR_RETURN(const MutationResult mutation_result,
                               allocator.UpdateAllocation(caller, update));
        ALLOT_ASSIGN_OR_RETURN(AllocationView view,
                               allocator.GetAllocation(caller.framework, update.id));
        return MutationReply<AllocationView>{mutation_result.changed, std::move(view)};
      },
      [](const MutationReply<AllocationView>& result, auto& response) {
        response.set_changed(result.changed);
        RenderMessage(result.view, *response.mutable_allocation());
      });
}

RpcOperationOr HandleGetAllocation(const v1::GetAllocationRequest& request) {
  ALLOT_ASSIGN_OR_RETURN(auto framework,
                         ParseId<FrameworkId>(request.framework_id(), "framework_id"));
  ALLOT_ASSIGN_OR_RETURN(auto id, ParseId<AllocationId>(request.allocation_id(), "allocation_id"));
  return MakeRpcOperation<v1::GetAllocationResponse>(
      [framework = std::move(framework), id = std::move(id)](Allocator& allocator) {
        return allocator.GetAllocation(framework, id);
      },
      [](const AllocationView& allocation, auto& response) {
        RenderMessage(allocation, *response.mutable_allocation());
      });
}

RpcOperationOr HandleListAllocations(const v1::ListAllocationsRequest& request) {
  ALLOT_ASSIGN_OR_RETURN(const PageRequest page,
                         ParsePage(request.page_size(), request.page_token()));
  AllocationFilter filter{.noticed_only = request.noticed_only()};
  ALLOT_ASSIGN_OR_RETURN(filter.framework,
                         ParseOptionalId<FrameworkId>(request.framework_id(), "framework_id"));
  ALLOT_ASSIGN_OR_RETURN(filter.agent, ParseOptionalId<AgentId>(request.agent_id(), "agent_id"));
  ALLOT_ASSIGN_OR_RETURN(filter.demand,
                         ParseOptionalId<DemandId>(request.demand_id(), "demand_id"));
  ALLOT_ASSIGN_OR_RETURN(filter.role, ParseOptionalRole(request.role(), "role"));
  ALLOT_ASSIGN_OR_RETURN(filter.labels, ParseLabels(request.labels(), "labels"));
  return MakeListOperation(&Allocator::ListAllocations, std::move(filter), page,
                           &v1::ListAllocationsResponse::mutable_allocations);
}

}  // namespace

void AddAllocationRoutes(Router& router) {
  router.AddHandlers(HandleAccept, HandleDecline, HandleRelease, HandleReclaimAllocation,
                     HandleUpdateAllocation, HandleGetAllocation, HandleListAllocations);
}

}  // namespace allot::server
