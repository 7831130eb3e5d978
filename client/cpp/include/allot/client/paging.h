#pragma once

#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "allot/client/client.h"

// Pages are fetched sequentially, so they are not a consistent snapshot if the cluster changes.
namespace allot::client {

// Calls a paginated method, such as &Client::ListAgents, and passes each page to `visit`, which
// returns an absl::Status. Stops at the first error from the call or from `visit`. The timeout
// applies to each page.
template <typename Request, typename Response, typename Visitor>
absl::Status ForEachPage(const Client& client,
                         absl::StatusOr<Response> (Client::*call)(const Request&,
                                                                  const CallOptions&) const,
                         Request request, Visitor visit, const CallOptions& options = {}) {
  do {
    absl::StatusOr<Response> page = (client.*call)(request, options);
    if (!page.ok()) return page.status();
    request.set_page_token(page->next_page_token());
    if (absl::Status status = visit(*std::move(page)); !status.ok()) return status;
  } while (!request.page_token().empty());
  return absl::OkStatus();
}

// Returns the items that match `request`, from all pages.
absl::StatusOr<std::vector<v1::Agent>> ListAll(const Client& client,
                                               const v1::ListAgentsRequest& request,
                                               const CallOptions& options = {});
absl::StatusOr<std::vector<v1::Framework>> ListAll(const Client& client,
                                                   const v1::ListFrameworksRequest& request,
                                                   const CallOptions& options = {});
absl::StatusOr<std::vector<v1::Allocation>> ListAll(const Client& client,
                                                    const v1::ListAllocationsRequest& request,
                                                    const CallOptions& options = {});
absl::StatusOr<std::vector<v1::Demand>> ListAll(const Client& client,
                                                const v1::ListDemandsRequest& request,
                                                const CallOptions& options = {});
absl::StatusOr<std::vector<v1::Role>> ListAll(const Client& client,
                                              const v1::ListRolesRequest& request,
                                              const CallOptions& options = {});
absl::StatusOr<std::vector<v1::Run>> ListAll(const Client& client,
                                             const v1::ListRunsRequest& request,
                                             const CallOptions& options = {});
absl::StatusOr<std::vector<v1::AgentVolumes>> ListAll(const Client& client,
                                                      const v1::ListVolumesRequest& request,
                                                      const CallOptions& options = {});
absl::StatusOr<std::vector<v1::ExpectedStart>> ListAll(const Client& client,
                                                       const v1::ForecastRequest& request,
                                                       const CallOptions& options = {});
absl::StatusOr<std::vector<v1::HistoryEntry>> ListAll(const Client& client,
                                                      const v1::ListHistoryRequest& request,
                                                      const CallOptions& options = {});
absl::StatusOr<std::vector<v1::UsageRow>> ListAll(const Client& client,
                                                  const v1::ListUsageRequest& request,
                                                  const CallOptions& options = {});

}  // namespace allot::client
