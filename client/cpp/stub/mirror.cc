#include "allot/client/mirror.h"

namespace allot::client {
namespace {

std::string GetMirrorKey(const v1::Role& role) { return role.name(); }
std::string GetMirrorKey(const v1::Agent& agent) { return agent.id(); }
std::string GetMirrorKey(const v1::Framework& framework) { return framework.id(); }
Mirror::FrameworkAndId GetMirrorKey(const auto& object) {
  return {object.framework_id(), object.id()};
}

void ApplyMirrorChange(v1::Change::Type type, const auto& object, auto& objects) {
  if (type == v1::Change::TYPE_SET) objects[GetMirrorKey(object)] = object;
  if (type == v1::Change::TYPE_REMOVED) objects.erase(GetMirrorKey(object));
}

}  // namespace

void Mirror::Apply(const v1::WatchResponse& message) {
  if (!message.has_heartbeat_interval()) return;  // WatchStream::Next has timed out.
  for (const v1::Change& change : message.changes()) {
    const v1::Change::Type type = change.type();
    if (type == v1::Change::TYPE_SNAPSHOT_BEGIN) *this = {};
    if (change.has_agent()) ApplyMirrorChange(type, change.agent(), agents);
    if (change.has_role()) ApplyMirrorChange(type, change.role(), roles);
    if (change.has_framework()) ApplyMirrorChange(type, change.framework(), frameworks);
    if (change.has_demand()) ApplyMirrorChange(type, change.demand(), demands);
    if (change.has_allocation()) ApplyMirrorChange(type, change.allocation(), allocations);
  }
  revision = message.revision();
  consistent = message.consistent();
  settled = message.settled();
}

}  // namespace allot::client
