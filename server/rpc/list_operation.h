#pragma once

#include <memory>
#include <utility>

#include "absl/status/statusor.h"

#include "allot/core/allocator.h"
#include "allot/server/base/paging.h"
#include "allot/server/rpc/parse.h"
#include "allot/server/rpc/render.h"
#include "allot/server/rpc/rpc_operation.h"

namespace allot::server {

// The `mutable_` accessor of the repeated field that holds the items of a List response.
template <typename Response, typename Message>
using ItemsAccessor = google::protobuf::RepeatedPtrField<Message>* (Response::*)();

// Returns a render function for MakeRpcOperation() that converts a Page.
template <typename Response, typename Message>
auto MakePageRenderer(ItemsAccessor<Response, Message> mutable_items) {
  return [mutable_items](const auto& page, Response& response) {
    RenderMessages(page.items, *(response.*mutable_items)());
    response.set_next_page_token(FormatPageToken(page.next));
  };
}

// Builds the operation that replies with one `page` of the items that `list` returns for `filter`.
template <typename View, typename Filter, typename Response, typename Message>
std::unique_ptr<RpcOperation> MakeListOperation(Page<View> (Allocator::*list)(const Filter&,
                                                                              PageRequest) const,
                                                Filter filter, PageRequest page,
                                                ItemsAccessor<Response, Message> mutable_items) {
  return MakeRpcOperation<Response>(
      [list, filter = std::move(filter), page](Allocator& allocator) -> absl::StatusOr<Page<View>> {
        return FillPage(page, [&](PageRequest page_request) {
          return (allocator.*list)(filter, page_request);
        });
      },
      MakePageRenderer(mutable_items));
}

}  // namespace allot::server
