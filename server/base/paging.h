#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <optional>
#include <vector>

#include "allot/core/allocator.h"
#include "allot/server/base/size_estimate.h"

namespace allot::server {

// Maximum estimated size (see EstimateSize()) of a page or feed message. A single item may exceed
// it.
inline constexpr size_t kMaxPageBytes = 2 << 20;

// Returns how many leading `items` fit in kMaxPageBytes; at least 1.
template <typename View>
size_t CountItemsFittingPage(const std::vector<View>& items) {
  size_t count = 0;
  for (size_t bytes = 0; count < items.size(); ++count) {
    bytes += EstimateSize(items[count]);
    if (bytes > kMaxPageBytes) break;
  }
  return std::max<size_t>(count, 1);
}

// Builds a page limited by both item count and kMaxPageBytes. `list_page` takes a PageRequest and
// returns a Page. It yields a resume position only at the end of each call, and items may be very
// large, so it is called first for `chunk_size` items and then for chunks of doubling size.
template <typename ListFunction>
auto FillPage(const PageRequest& request, const ListFunction& list_page, size_t chunk_size = 4) {
  constexpr size_t kMaxChunkSize = 64;
  decltype(list_page(request)) page{.next = request.after};
  size_t bytes = 0;
  while (page.next && page.items.size() < request.size) {
    chunk_size = std::min(chunk_size, request.size - page.items.size());
    auto chunk = list_page(PageRequest{.after = *page.next, .size = chunk_size});
    bytes += EstimateSize(chunk.items);
    if (bytes > kMaxPageBytes) {
      if (!page.items.empty()) break;
      if (chunk.items.size() == 1) return chunk;
      return list_page(
          PageRequest{.after = *page.next, .size = CountItemsFittingPage(chunk.items)});
    }
    page.next = chunk.next;
    std::ranges::move(chunk.items, std::back_inserter(page.items));
    // The allocator reached its work limit for one page.
    if (chunk.items.size() < chunk_size) break;
    chunk_size = std::min(chunk_size * 2, kMaxChunkSize);
  }
  return page;
}

struct RolePage {
  std::vector<RoleView> items;
  std::optional<RolePath> next;

  friend size_t EstimateSize(const RolePage& page) { return server::EstimateSize(page.items); }
};

// Like Allocator::ListRoles(), but also limited to kMaxPageBytes.
RolePage FillRolePage(const Allocator& allocator, const std::optional<RolePath>& within,
                      const std::optional<RolePath>& after, size_t page_size);

}  // namespace allot::server
