#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

#include "allot/server/store/store.h"

namespace allot::server {

// The net effect of a sequence of commits on each key. Both backends first append commits to a log,
// and checkpoint them into their records later.
using WriteOverlay = std::map<std::string, std::optional<std::string>, std::less<>>;

void MergeCommit(Batch commit, WriteOverlay& writes);

// Visits the records of `scan` in key order, with `writes` applied on top.
absl::Status ScanWithOverlay(const WriteOverlay& writes,
                             absl::FunctionRef<absl::Status(Store::Visitor)> scan,
                             Store::Visitor visit);

}  // namespace allot::server
