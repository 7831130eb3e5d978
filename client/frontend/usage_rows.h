#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "allot/client/client.h"
#include "allot/client/frontend/accounting_request.h"

namespace allot::frontend {

// Usage aggregated by `keys`.
struct UsageRows {
  std::map<std::string, double> ComputeTotalHours() const;
  std::vector<std::string> GetKeyValues(const v1::UsageRow& row) const;
  // Returns the header line and the rows, without line terminators.
  std::vector<std::string> ToCsvLines() const;

  // A subset of "day", "role" and "user", in that order.
  std::set<std::string> keys;
  v1::ListUsageRequest request;
  v1::ListUsageResponse reply;
};

double GetResourceHours(const v1::UsageRow& row, const std::string& resource_name);

// `group_by` is a comma-separated list of keys, such as "role,user".
absl::StatusOr<UsageRows> FetchUsage(const client::Client& server, const AccountingFilter& filter,
                                     const std::string& group_by,
                                     const client::CallOptions& options = {});

}  // namespace allot::frontend
