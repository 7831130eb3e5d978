#include "allot/server/store/etcd/follower.h"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::server::etcd {
namespace {

// How often a standby polls the store's position, to measure its lag and detect a stalled watch.
constexpr absl::Duration kPollInterval = absl::Milliseconds(500);
constexpr absl::Duration kWatchRetryDelay = absl::Milliseconds(50);

}  // namespace

Follower::Follower(Client& client, const KeyLayout& layout, Replica& replica,
                   ProgressCallback on_progress, const std::stop_token& stop_token)
    : client_(client),
      layout_(layout),
      reader_(client, layout, stop_token),
      replica_(replica),
      on_progress_(std::move(on_progress)),
      stop_token_(stop_token) {}

absl::Status Follower::CatchUp() {
  while (true) {
    ALLOT_ASSIGN_OR_RETURN(const StorePosition latest, reader_.ReadPosition());
    latest_head_ = latest.head;
    absl::Status status = CatchUpToPosition(latest);
    if (status.ok()) position_ = latest;
    if (!IsRevisionUnavailable(status)) return status;
    client_.RecordStatus(absl::AbortedError(
        "etcd was compacted while the state was loading, so loading restarts; if this recurs, "
        "raise --etcd-history or etcd's own compaction retention"));
  }
}

absl::Status Follower::CatchUpToPosition(const StorePosition& target) {
  if (!loaded_ || target.revision < position_.revision) return ReloadReplica(target);
  if (target.head == position_.head) return absl::OkStatus();
  ALLOT_ASSIGN_OR_RETURN(const auto entries, reader_.ReadLog(target, position_.head + 1));
  if (position_.head + std::ssize(entries) != target.head) return ReloadReplica(target);
  for (const std::string& entry : entries) ALLOT_RETURN_IF_ERROR(ApplyEntry(entry));
  return absl::OkStatus();
}

absl::Status Follower::ReloadReplica(const StorePosition& target) {
  loaded_ = false;
  on_progress_(target.leader_address, target.head);
  ALLOT_ASSIGN_OR_RETURN(LogOverlay overlay, reader_.ReadOverlay(target));
  ALLOT_RETURN_IF_ERROR(LoadReplica(
      replica_, [&](Store::Visitor visit) { return reader_.ScanState(target, overlay, visit); }));
  assembler_ = std::move(overlay.partial_commit);
  loaded_ = true;
  return absl::OkStatus();
}

absl::Status Follower::ApplyEntry(absl::string_view entry) {
  ALLOT_ASSIGN_OR_RETURN(const std::optional<Batch> commit, assembler_.AddEntry(entry));
  ++position_.head;
  return commit ? replica_.ApplyWrites(*commit) : absl::OkStatus();
}

absl::Status Follower::FollowUntilLeaderless() {
  ALLOT_RETURN_IF_ERROR(ReportProgress());
  while (position_.leader_lease != 0) {
    ALLOT_RETURN_IF_ERROR(WatchLogEntries());
    ALLOT_RETURN_IF_ERROR(ReportProgress());
  }
  return absl::OkStatus();
}

absl::Status Follower::WatchLogEntries() {
  const auto watch =
      client_.StartWatch(layout_.GetLeaderAndLogRange(), position_.revision + 1, stop_token_);
  auto next_poll = std::chrono::steady_clock::now() + absl::ToChronoMilliseconds(kPollInterval);
  bool is_watch_lagging = false;  // The last poll saw a change that the watch has not delivered.
  while (position_.leader_lease != 0) {
    const auto response =
        watch->WaitForResponse(absl::FromChrono(next_poll - std::chrono::steady_clock::now()));
    if (!response.ok()) {
      SleepUnlessStopped(kWatchRetryDelay, stop_token_);
      return reader_.ReadPosition().status();  // Blocks until a member responds.
    }
    if (const std::optional<pb::WatchResponse>& watch_response = *response) {
      if (watch_response->canceled() || watch_response->compact_revision() != 0) {
        SleepUnlessStopped(kWatchRetryDelay, stop_token_);
        return CatchUp();
      }
      if (!watch_response->events().empty()) is_watch_lagging = false;
      ALLOT_RETURN_IF_ERROR(ApplyEvents(*watch_response));
    }
    if (position_.leader_lease != 0 && std::chrono::steady_clock::now() >= next_poll) {
      ALLOT_ASSIGN_OR_RETURN(const StorePosition latest, reader_.ReadPosition());
      if (latest.revision < position_.revision)
        return CatchUp();  // etcd was restored from a snapshot.
      // Recreating the watch is not sufficient: some etcd versions drop a delete event at the
      // compacted revision.
      if (is_watch_lagging) return CatchUp();
      is_watch_lagging =
          latest.head != position_.head || latest.leader_lease != position_.leader_lease;
      latest_head_ = latest.head;
      next_poll = std::chrono::steady_clock::now() + absl::ToChronoMilliseconds(kPollInterval);
    }
    ALLOT_RETURN_IF_ERROR(ReportProgress());
  }
  return absl::OkStatus();
}

// etcd never splits a revision's events between responses.
absl::Status Follower::ApplyEvents(const pb::WatchResponse& response) {
  for (const pb::Event& event : response.events()) {
    const pb::KeyValue& key_value = event.kv();
    if (key_value.key() == layout_.GetLeaderKey()) {  // Lease and value are empty on deletion.
      position_.leader_lease = key_value.lease();
      position_.leader_address = key_value.value();
    } else if (event.type() == pb::Event::PUT) {
      if (key_value.key() != layout_.GetLogEntryKey(position_.head + 1)) {
        return absl::DataLossError(
            absl::StrCat("the log in etcd is corrupt: expected entry ", position_.head + 1,
                         ", found key ", QuoteText(key_value.key()), "; restore from a backup"));
      }
      ALLOT_RETURN_IF_ERROR(ApplyEntry(key_value.value()));
    }
    position_.revision = key_value.mod_revision();
  }
  return absl::OkStatus();
}

absl::Status Follower::ReportProgress() {
  on_progress_(position_.leader_address, std::max<int64_t>(latest_head_ - position_.head, 0));
  const bool has_leader_changed =
      std::exchange(reported_lease_, position_.leader_lease) != position_.leader_lease;
  return has_leader_changed && position_.leader_lease != 0
             ? replica_.OnStandby(position_.leader_address)
             : absl::OkStatus();
}

}  // namespace allot::server::etcd
