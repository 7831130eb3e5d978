#pragma once

#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

#include "allot/client/errors.h"
#include "allot/client/options.h"
#include "allot/client/subscription.h"
#include "allot/client/watch.h"
#include "allot/v1/allocator.pb.h"

namespace allot::client {

class Transport;

// RPC client for the allocator. allot/v1/allocator.proto documents each method.
//
// A call is retried with jittered backoff until its timeout, while there is no leader or the leader
// is overloaded. The client discovers the leader, and generates a `request_id` if it is empty, so
// that retries are idempotent. After DeadlineExceeded, Unavailable or Cancelled, a mutation may or
// may not have been applied.
//
// Thread-safe. Copies share their connections.
class Client {
 public:
  // Validates `options`. Connections are opened on first use.
  static absl::StatusOr<Client> Create(ClientOptions options = {});

  absl::StatusOr<v1::AddAgentResponse> AddAgent(const v1::AddAgentRequest& request,
                                                const CallOptions& options = {}) const;
  absl::StatusOr<v1::UpdateAgentResponse> UpdateAgent(const v1::UpdateAgentRequest& request,
                                                      const CallOptions& options = {}) const;
  absl::StatusOr<v1::HeartbeatResponse> Heartbeat(const v1::HeartbeatRequest& request,
                                                  const CallOptions& options = {}) const;
  absl::StatusOr<v1::RemoveAgentResponse> RemoveAgent(const v1::RemoveAgentRequest& request,
                                                      const CallOptions& options = {}) const;
  absl::StatusOr<v1::DrainAgentResponse> DrainAgent(const v1::DrainAgentRequest& request,
                                                    const CallOptions& options = {}) const;
  absl::StatusOr<v1::ConvertResourcesResponse> ConvertResources(
      const v1::ConvertResourcesRequest& request, const CallOptions& options = {}) const;
  absl::StatusOr<v1::GetAgentResponse> GetAgent(const v1::GetAgentRequest& request,
                                                const CallOptions& options = {}) const;
  absl::StatusOr<v1::ListAgentsResponse> ListAgents(const v1::ListAgentsRequest& request,
                                                    const CallOptions& options = {}) const;
  absl::StatusOr<v1::ListVolumesResponse> ListVolumes(const v1::ListVolumesRequest& request,
                                                      const CallOptions& options = {}) const;

  absl::StatusOr<v1::AddFrameworkResponse> AddFramework(const v1::AddFrameworkRequest& request,
                                                        const CallOptions& options = {}) const;
  absl::StatusOr<v1::UpdateFrameworkResponse> UpdateFramework(
      const v1::UpdateFrameworkRequest& request, const CallOptions& options = {}) const;
  absl::StatusOr<v1::RemoveFrameworkResponse> RemoveFramework(
      const v1::RemoveFrameworkRequest& request, const CallOptions& options = {}) const;
  absl::StatusOr<v1::SuppressResponse> Suppress(const v1::SuppressRequest& request,
                                                const CallOptions& options = {}) const;
  absl::StatusOr<v1::ReviveResponse> Revive(const v1::ReviveRequest& request,
                                            const CallOptions& options = {}) const;
  absl::StatusOr<v1::KeepAliveResponse> KeepAlive(const v1::KeepAliveRequest& request,
                                                  const CallOptions& options = {}) const;
  absl::StatusOr<v1::GetFrameworkResponse> GetFramework(const v1::GetFrameworkRequest& request,
                                                        const CallOptions& options = {}) const;
  absl::StatusOr<v1::ListFrameworksResponse> ListFrameworks(
      const v1::ListFrameworksRequest& request, const CallOptions& options = {}) const;

  absl::StatusOr<v1::OfferResponse> Offer(const v1::OfferRequest& request,
                                          const CallOptions& options = {}) const;
  absl::StatusOr<v1::AcceptResponse> Accept(const v1::AcceptRequest& request,
                                            const CallOptions& options = {}) const;
  absl::StatusOr<v1::DeclineResponse> Decline(const v1::DeclineRequest& request,
                                              const CallOptions& options = {}) const;

  absl::StatusOr<v1::UpdateAllocationResponse> UpdateAllocation(
      const v1::UpdateAllocationRequest& request, const CallOptions& options = {}) const;
  absl::StatusOr<v1::ReleaseResponse> Release(const v1::ReleaseRequest& request,
                                              const CallOptions& options = {}) const;
  absl::StatusOr<v1::ReclaimAllocationResponse> ReclaimAllocation(
      const v1::ReclaimAllocationRequest& request, const CallOptions& options = {}) const;
  absl::StatusOr<v1::GetAllocationResponse> GetAllocation(const v1::GetAllocationRequest& request,
                                                          const CallOptions& options = {}) const;
  absl::StatusOr<v1::ListAllocationsResponse> ListAllocations(
      const v1::ListAllocationsRequest& request, const CallOptions& options = {}) const;

  absl::StatusOr<v1::SetDemandResponse> SetDemand(const v1::SetDemandRequest& request,
                                                  const CallOptions& options = {}) const;
  absl::StatusOr<v1::SetDemandsResponse> SetDemands(const v1::SetDemandsRequest& request,
                                                    const CallOptions& options = {}) const;
  absl::StatusOr<v1::AdjustDemandResponse> AdjustDemand(const v1::AdjustDemandRequest& request,
                                                        const CallOptions& options = {}) const;
  absl::StatusOr<v1::CancelDemandResponse> CancelDemand(const v1::CancelDemandRequest& request,
                                                        const CallOptions& options = {}) const;
  absl::StatusOr<v1::RemoveDemandResponse> RemoveDemand(const v1::RemoveDemandRequest& request,
                                                        const CallOptions& options = {}) const;
  absl::StatusOr<v1::ListDemandsResponse> ListDemands(const v1::ListDemandsRequest& request,
                                                      const CallOptions& options = {}) const;
  absl::StatusOr<v1::ListRunsResponse> ListRuns(const v1::ListRunsRequest& request,
                                                const CallOptions& options = {}) const;
  absl::StatusOr<v1::GetPayloadResponse> GetPayload(const v1::GetPayloadRequest& request,
                                                    const CallOptions& options = {}) const;

  absl::StatusOr<v1::SetRolesResponse> SetRoles(const v1::SetRolesRequest& request,
                                                const CallOptions& options = {}) const;
  absl::StatusOr<v1::ListRolesResponse> ListRoles(const v1::ListRolesRequest& request,
                                                  const CallOptions& options = {}) const;

  absl::StatusOr<v1::GetClusterResponse> GetCluster(const v1::GetClusterRequest& request,
                                                    const CallOptions& options = {}) const;
  absl::StatusOr<v1::ExplainResponse> Explain(const v1::ExplainRequest& request,
                                              const CallOptions& options = {}) const;
  absl::StatusOr<v1::ListUsageResponse> ListUsage(const v1::ListUsageRequest& request,
                                                  const CallOptions& options = {}) const;
  absl::StatusOr<v1::ListHistoryResponse> ListHistory(const v1::ListHistoryRequest& request,
                                                      const CallOptions& options = {}) const;
  absl::StatusOr<v1::ForecastResponse> Forecast(const v1::ForecastRequest& request,
                                                const CallOptions& options = {}) const;
  absl::StatusOr<v1::WhatIfResponse> WhatIf(const v1::WhatIfRequest& request,
                                            const CallOptions& options = {}) const;

  // The returned streams may outlive this client.
  Subscription Subscribe(v1::SubscribeRequest request) const;
  WatchStream Watch(v1::WatchRequest request) const;

  // Passes the chunks of a backup to `write` in order, and stops at the first error that `write`
  // returns. The chunks form a complete file only if the result is OK. The timeout applies to each
  // chunk, and the call is not retried once the first chunk has arrived.
  absl::Status Backup(const v1::BackupRequest& request,
                      absl::FunctionRef<absl::Status(absl::string_view)> write,
                      const CallOptions& options = {}) const;

 private:
  explicit Client(std::shared_ptr<Transport> transport);

  std::shared_ptr<Transport> transport_;
};

}  // namespace allot::client
