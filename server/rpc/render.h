#pragma once

#include "allot/core/events.h"
#include "allot/core/explanation.h"
#include "allot/core/history.h"
#include "allot/core/views.h"
#include "allot/server/stream/watch/watch_change.h"
#include "allot/v1/allocator.pb.h"
#include "allot/v1/usage.pb.h"

// Converts allocator views to API messages. The output message must be empty.
namespace allot::server {

class Engine;

// Converts an allocator enum to the proto enum that has the same order, offset by 1 for
// UNSPECIFIED.
template <typename Wire, typename Enum>
constexpr Wire ToWireEnum(Enum value) {
  return static_cast<Wire>(static_cast<int>(value) + 1);
}

void RenderMessage(const AgentView& agent, v1::Agent& message);
void RenderMessage(const AllocationView& allocation, v1::Allocation& message);
void RenderMessage(const Warning& warning, v1::Warning& message);
void RenderMessage(const ClusterView& cluster, v1::Cluster& message);
void RenderMessage(const DemandView& demand, v1::Demand& message);
void RenderMessage(const Event& event, v1::Event& message);
void RenderMessage(const Finding& finding, v1::Finding& message);
void RenderMessage(const FrameworkView& framework, v1::Framework& message);
void RenderMessage(const HistoryEntry& entry, v1::HistoryEntry& message);
void RenderMessage(const HoldingView& grant, v1::Holding& message);
void RenderMessage(const Notice& notice, v1::Notice& message);
void RenderMessage(const OfferView& offer, v1::Offer& message);
void RenderMessage(const RoleView& role, v1::Role& message);
void RenderMessage(const Run& run, v1::Run& message);
void RenderMessage(const VolumesView& volumes, v1::AgentVolumes& message);
void RenderMessage(const WatchChange& change, v1::Change& message);

template <typename View, typename Message>
void RenderMessages(const std::vector<View>& views,
                    google::protobuf::RepeatedPtrField<Message>& messages) {
  messages.Reserve(static_cast<int>(views.size()));
  for (const View& view : views) RenderMessage(view, *messages.Add());
}

void RenderServerStatus(const Engine& engine, v1::Server& message);

}  // namespace allot::server
