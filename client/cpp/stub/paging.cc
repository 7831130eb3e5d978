#include "allot/client/paging.h"

#include <algorithm>
#include <iterator>

#include "allot/core/base/status_macros.h"

namespace allot::client {
namespace {

template <typename Item, typename Method, typename Request, typename Response>
absl::StatusOr<std::vector<Item>> CollectAllPages(
    const Client& client, Method call, const Request& request,
    google::protobuf::RepeatedPtrField<Item>* (Response::*items)(), const CallOptions& options) {
  std::vector<Item> all_items;
  const auto append_page = [&](Response page) {
    auto& page_items = *(page.*items)();
    std::move(page_items.begin(), page_items.end(), std::back_inserter(all_items));
    return absl::OkStatus();
  };
  ALLOT_RETURN_IF_ERROR(ForEachPage(client, call, request, append_page, options));
  return all_items;
}

}  // namespace

// Defines the overload for the RPC `Method`, whose response lists each `Item` in `field`.
#define ALLOT_DEFINE_LIST_ALL(Method, Item, field)                                            \
  absl::StatusOr<std::vector<v1::Item>> ListAll(                                              \
      const Client& client, const v1::Method##Request& request, const CallOptions& options) { \
    return CollectAllPages<v1::Item>(client, &Client::Method, request,                        \
                                     &v1::Method##Response::mutable_##field, options);        \
  }

ALLOT_DEFINE_LIST_ALL(ListAgents, Agent, agents)
ALLOT_DEFINE_LIST_ALL(ListFrameworks, Framework, frameworks)
ALLOT_DEFINE_LIST_ALL(ListAllocations, Allocation, allocations)
ALLOT_DEFINE_LIST_ALL(ListDemands, Demand, demands)
ALLOT_DEFINE_LIST_ALL(ListRoles, Role, roles)
ALLOT_DEFINE_LIST_ALL(ListRuns, Run, runs)
ALLOT_DEFINE_LIST_ALL(ListVolumes, AgentVolumes, agents)
ALLOT_DEFINE_LIST_ALL(Forecast, ExpectedStart, starts)
ALLOT_DEFINE_LIST_ALL(ListHistory, HistoryEntry, entries)
ALLOT_DEFINE_LIST_ALL(ListUsage, UsageRow, rows)

#undef ALLOT_DEFINE_LIST_ALL

}  // namespace allot::client
