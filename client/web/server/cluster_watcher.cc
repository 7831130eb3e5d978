#include "allot/client/web/server/cluster_watcher.h"

#include "absl/time/clock.h"

#include "allot/client/cpp/transport/retry.h"
#include "allot/client/web/server/fair_share.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/protos/convert/time.h"

namespace allot::web {
namespace {

constexpr absl::Duration kPollInterval = absl::Seconds(1);
constexpr absl::Duration kPollTimeout = absl::Seconds(3);
constexpr absl::Duration kStalenessThreshold = absl::Seconds(5);
constexpr int kMaxActiveRoles = 26;

bool IsAuthError(const absl::Status& status) {
  return absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status);
}

// Returns true if a snapshot is in progress after `message`. `in_snapshot` is the state before it.
bool IsWithinSnapshot(const api::WatchResponse& message, bool in_snapshot) {
  for (const api::Change& change : message.changes()) {
    if (change.type() == api::Change::TYPE_SNAPSHOT_BEGIN) in_snapshot = true;
    if (change.type() == api::Change::TYPE_SNAPSHOT_END) in_snapshot = false;
  }
  return in_snapshot;
}

}  // namespace

ClusterWatcher::ClusterWatcher(client::Client client)
    : client_(std::move(client)),
      object_thread_([this](const std::stop_token& stop) { WatchObjects(stop); }),
      summary_thread_([this](const std::stop_token& stop) { PollSummary(stop); }) {}

v1::ConnectionState ClusterWatcher::GetConnectionState() const {
  const std::scoped_lock lock(mutex_);
  const absl::Time now = absl::Now();
  v1::ConnectionState state;
  ToMessage(absl::ToChronoTime(now), state.mutable_current_time());
  if (HasSnapshot()) {
    ToMessage(absl::ToChronoTime(
                  std::min(*objects_status_.last_sync_time, *summary_status_.last_sync_time)),
              state.mutable_last_sync_time());
  }
  if (snapshot_.summary.has_caller()) *state.mutable_caller() = snapshot_.summary.caller();
  state.set_loaded_object_count(loaded_object_count_.value_or(0));
  for (const auto& [name, role] : snapshot_.objects.roles) {
    if (!HasSnapshot() || state.active_roles_size() == kMaxActiveRoles) break;
    if (role.framework_count() > 0) state.add_active_roles(name);
  }

  const absl::Status& error =
      objects_status_.connection.ok() ? summary_status_.connection : objects_status_.connection;
  state.set_error_message(EscapeUnprintable(error.message()));
  if (!error.ok()) {
    const bool is_denied = IsAuthError(error) || absl::IsResourceExhausted(error);
    state.set_state(is_denied ? v1::ConnectionState::STATE_DENIED
                              : v1::ConnectionState::STATE_UNREACHABLE);
  } else if (loaded_object_count_ || !HasSnapshot()) {
    state.set_state(v1::ConnectionState::STATE_LOADING);
  } else {
    state.set_state(now - *objects_status_.last_sync_time > kStalenessThreshold
                        ? v1::ConnectionState::STATE_LAGGING
                        : v1::ConnectionState::STATE_LIVE);
  }
  return state;
}

absl::Status ClusterWatcher::ReadSnapshot(
    absl::FunctionRef<void(const ClusterSnapshot&)> reader) const {
  const std::scoped_lock lock(mutex_);
  if (!HasSnapshot()) {
    return absl::UnavailableError(
        "the cluster state has not been loaded from the server yet; try again later");
  }
  reader(snapshot_);
  return absl::OkStatus();
}

// Retries after an authorization error too, because the access file may change.
void ClusterWatcher::WatchObjects(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    const absl::Status stream_error = ReadStream(stop);
    {
      const std::scoped_lock lock(mutex_);
      objects_status_.connection = stream_error;
      if (IsAuthError(stream_error)) {
        snapshot_.objects = {};
        objects_status_.last_sync_time.reset();
      }
    }
    client::SleepUntil(absl::Now() + 2 * kPollInterval, stop);
  }
}

absl::Status ClusterWatcher::ReadStream(const std::stop_token& stop) {
  client::WatchStream stream = client_.Watch({});
  const std::stop_callback cancel(stop, [&] { stream.Cancel(); });
  client::Mirror staging_mirror;
  std::optional<size_t> loaded_count;
  while (true) {
    ALLOT_ASSIGN_OR_RETURN(const api::WatchResponse message, stream.Next(kPollInterval));
    const bool is_snapshot_incomplete = IsWithinSnapshot(message, loaded_count.has_value());
    const bool is_part_of_snapshot = loaded_count || is_snapshot_incomplete;
    if (is_part_of_snapshot) staging_mirror.Apply(message);
    loaded_count = is_snapshot_incomplete
                       ? std::optional(loaded_count.value_or(0) + message.changes_size())
                       : std::nullopt;

    client::Mirror old_mirror;  // Declared before the lock, so that it is freed after unlocking.
    const std::scoped_lock lock(mutex_);
    objects_status_.connection = stream.connection();
    if (!message.has_heartbeat_interval() && !objects_status_.connection.ok()) continue;
    loaded_object_count_ = loaded_count;
    if (is_snapshot_incomplete) continue;
    if (is_part_of_snapshot) {
      old_mirror = std::exchange(snapshot_.objects, std::exchange(staging_mirror, {}));
    } else {
      snapshot_.objects.Apply(message);
    }
    const bool is_first_sync = !objects_status_.last_sync_time;
    if (is_part_of_snapshot || snapshot_.objects.consistent)
      objects_status_.last_sync_time = absl::Now();
    if (is_first_sync) UpdateFairShares();
  }
}

void ClusterWatcher::PollSummary(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    const auto reply = client_.GetCluster({}, {.timeout = kPollTimeout, .stop = stop});
    const absl::Time reply_time = absl::Now();
    {
      const std::scoped_lock lock(mutex_);
      summary_status_.connection = reply.status();
      if (IsAuthError(reply.status())) summary_status_.last_sync_time.reset();
      if (reply.ok()) UpdateSummary(*reply, reply_time);
    }
    // Sleep at least nine times as long as the update took, so that with many roles it holds the
    // lock at most 10% of the time.
    if (!absl::IsDeadlineExceeded(reply.status())) {
      client::SleepUntil(absl::Now() + std::max(kPollInterval, (absl::Now() - reply_time) * 9),
                         stop);
    }
  }
}

void ClusterWatcher::UpdateFairShares() {
  snapshot_.fair_shares = EstimateFairShares(snapshot_.objects, snapshot_.total);
}

void ClusterWatcher::UpdateSummary(const api::GetClusterResponse& summary, absl::Time now) {
  summary_status_.last_sync_time = now;
  snapshot_.summary = summary;
  const auto& total = snapshot_.summary.cluster().total().regular();
  snapshot_.total = {total.begin(), total.end()};
  UpdateFairShares();
  if (!HasSnapshot() || loaded_object_count_ || !objects_status_.connection.ok()) return;

  std::map<ShareTimeSeries::RoleAndResource, v1::RoleShare> shares;
  for (const auto& [name, role] : snapshot_.objects.roles) {
    const Amounts& fair_share = snapshot_.fair_shares[name];
    Amounts resources = fair_share;
    AddAmounts(resources, role.guarantee().amounts());
    resources[""] = 0;
    for (const auto& [resource, unused] : resources)
      shares[{name, resource}] = ComputeRoleShare(role, fair_share, resource, snapshot_.total);
  }
  snapshot_.share_series.RecordSample(now, shares);
}

}  // namespace allot::web
