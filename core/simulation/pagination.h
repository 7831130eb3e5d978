#pragma once

#include <optional>

#include "allot/core/views.h"

namespace allot::simulation {

// Calls `callback` with each item of every page. `list_page` takes a PageRequest and returns one
// page.
void ForEachPagedItem(const auto& list_page, const auto& callback) {
  for (std::optional<PagePosition> next = PagePosition(); next;) {
    const auto page = list_page(PageRequest{.after = *next});
    for (const auto& item : page.items) callback(item);
    next = page.next;
  }
}

}  // namespace allot::simulation
