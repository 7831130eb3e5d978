#include "allot/server/base/paging.h"

#include <utility>

namespace allot::server {

RolePage FillRolePage(const Allocator& allocator, const std::optional<RolePath>& within,
                      const std::optional<RolePath>& after, size_t page_size) {
  constexpr size_t kMaxChunkSize = 256;
  RolePage page;
  size_t bytes = 0;
  while (true) {
    // Request one extra role to detect whether this is the last page.
    const size_t chunk_size = std::min(kMaxChunkSize, page_size + 1 - page.items.size());
    std::vector<RoleView> chunk = allocator.ListRoles(
        within, page.items.empty() ? after : page.items.back().role, chunk_size);
    for (RoleView& role : chunk) {
      bytes += EstimateSize(role);
      if (!page.items.empty() && (page.items.size() == page_size || bytes > kMaxPageBytes)) {
        page.next = page.items.back().role;
        return page;
      }
      page.items.push_back(std::move(role));
    }
    if (chunk.size() < chunk_size) return page;
  }
}

}  // namespace allot::server
