#include "allot/server/store/write_overlay.h"

#include <utility>

#include "allot/core/base/status_macros.h"

namespace allot::server {

void MergeCommit(Batch commit, WriteOverlay& writes) {
  for (Write& write : commit) writes.insert_or_assign(std::move(write.key), std::move(write.value));
}

absl::Status ScanWithOverlay(const WriteOverlay& writes,
                             absl::FunctionRef<absl::Status(Store::Visitor)> scan,
                             Store::Visitor visit) {
  auto overlay_it = writes.begin();
  const auto visit_overlay_entry = [&] {
    const auto& [key, value] = *overlay_it++;
    return value ? visit(key, *value) : absl::OkStatus();
  };
  ALLOT_RETURN_IF_ERROR(scan([&](absl::string_view key, absl::string_view value) {
    while (overlay_it != writes.end() && overlay_it->first < key)
      ALLOT_RETURN_IF_ERROR(visit_overlay_entry());
    return overlay_it != writes.end() && overlay_it->first == key ? visit_overlay_entry()
                                                                  : visit(key, value);
  }));
  while (overlay_it != writes.end()) ALLOT_RETURN_IF_ERROR(visit_overlay_entry());
  return absl::OkStatus();
}

}  // namespace allot::server
