#include "allot/server/store/etcd/log.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::server::etcd {
namespace {

// Flags in the first byte of a log entry.
constexpr unsigned kBeginsCommit = 1;
constexpr unsigned kEndsCommit = 2;

std::string FormatStoreName(const KeyLayout& layout) {
  return "the store in etcd under prefix " + QuoteText(layout.root());
}

}  // namespace

absl::StatusOr<std::vector<std::string>> SplitIntoEntries(const Batch& batch) {
  // An oversized key would fit in the log, but could never be checkpointed.
  for (const Write& write : batch) {
    if (write.key.size() <= kMaxKeyBytes) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("a record key exceeds the maximum of ", kMaxKeyBytes,
                     " bytes for the etcd store: the key has ", write.key.size(), " bytes"));
  }
  ALLOT_ASSIGN_OR_RETURN(const std::string bytes, SerializeBatch(batch));
  std::vector<std::string> entries;
  for (size_t offset = 0; offset == 0 || offset < bytes.size(); offset += kChunkBytes) {
    const unsigned flags = (offset == 0 ? kBeginsCommit : 0) |
                           (offset + kChunkBytes >= bytes.size() ? kEndsCommit : 0);
    entries.emplace_back(1, static_cast<char>(flags)).append(bytes, offset, kChunkBytes);
  }
  return entries;
}

absl::StatusOr<std::optional<Batch>> CommitAssembler::AddEntry(absl::string_view entry) {
  if (entry.empty()) {
    return absl::DataLossError(
        "the log in etcd is corrupt: an entry is empty; restore from a backup");
  }
  const unsigned flags = static_cast<unsigned char>(entry.front());
  if ((flags & kBeginsCommit) != 0) pending_.clear();
  absl::StrAppend(&pending_, entry.substr(1));
  if ((flags & kEndsCommit) == 0) return std::nullopt;
  return ParseBatch(std::exchange(pending_, {}));
}

absl::StatusOr<StorePosition> StoreReader::ReadPosition() const {
  pb::TxnRequest request;
  for (const auto& key : {layout_.GetHeadKey(), layout_.GetCheckpointCounterKey(),
                          layout_.GetLeaderKey(), layout_.GetFormatKey()}) {
    *request.add_success() = MakeGetOp(key);
  }
  ALLOT_ASSIGN_OR_RETURN(const pb::TxnResponse response,
                         client_.ExecuteTransaction(request, stop_token_));
  StorePosition position{.revision = response.header().revision(),
                         .head = GetTxnResult(response, 0).version(),
                         .checkpoint_count = GetTxnResult(response, 1).version(),
                         .leader_lease = GetTxnResult(response, 2).lease(),
                         .leader_address = GetTxnResult(response, 2).value()};
  if (position.head == 0 && GetTxnResult(response, 3).version() == 0)
    return position;  // A new store.
  int64_t format = 0;
  if (!absl::SimpleAtoi(GetTxnResult(response, 3).value(), &format)) format = 0;
  ALLOT_RETURN_IF_ERROR(CheckFormat(FormatStoreName(layout_), format));
  return position;
}

absl::StatusOr<std::vector<std::string>> StoreReader::ReadLog(const StorePosition& position,
                                                              int64_t first_index) const {
  std::vector<std::string> entries;
  std::string first_key;
  std::string last_key;
  ALLOT_RETURN_IF_ERROR(client_.ForEachKey(layout_.GetLogRange(first_index), position.revision,
                                           stop_token_, [&](const pb::KeyValue& entry) {
                                             if (entries.empty()) first_key = entry.key();
                                             last_key = entry.key();
                                             entries.push_back(entry.value());
                                             return absl::OkStatus();
                                           }));
  if (entries.empty() ||
      (last_key == layout_.GetLogEntryKey(position.head) &&
       first_key == layout_.GetLogEntryKey(position.head - std::ssize(entries) + 1))) {
    return entries;
  }
  return absl::DataLossError(absl::StrCat(
      FormatStoreName(layout_), " is corrupt: log entries are missing at or before index ",
      position.head, "; restore from a backup"));
}

absl::StatusOr<LogOverlay> StoreReader::ReadOverlay(const StorePosition& position) const {
  ALLOT_ASSIGN_OR_RETURN(const std::vector<std::string> entries, ReadLog(position, 0));
  LogOverlay overlay;
  int64_t entry_index = position.head - std::ssize(entries);
  for (const std::string& entry : entries) {
    ++entry_index;
    ALLOT_ASSIGN_OR_RETURN(std::optional<Batch> commit, overlay.partial_commit.AddEntry(entry));
    if (!commit) continue;
    MergeCommit(*std::move(commit), overlay.writes);
    overlay.last_committed_index = entry_index;
  }
  return overlay;
}

absl::Status StoreReader::ScanState(const StorePosition& position, const LogOverlay& overlay,
                                    Store::Visitor visit) const {
  const KeyRange records = layout_.GetRecordRange();
  const auto scan_records = [&](Store::Visitor visit_record) {
    return client_.ForEachKey(records, position.revision, stop_token_, [&](const pb::KeyValue& kv) {
      const absl::string_view key = absl::string_view(kv.key()).substr(records.begin.size());
      return VisitRecord(position, key, kv.value(), visit_record);
    });
  };
  return ScanWithOverlay(overlay.writes, scan_records, visit);
}

absl::Status StoreReader::VisitRecord(const StorePosition& position, absl::string_view key,
                                      const std::string& first_chunk, Store::Visitor visit) const {
  if (first_chunk.size() < kChunkBytes) return visit(key, first_chunk);
  std::string value = first_chunk;
  ALLOT_RETURN_IF_ERROR(client_.ForEachKey(layout_.GetChunkRange(key, 1), position.revision,
                                           stop_token_, [&](const pb::KeyValue& kv) {
                                             value += kv.value();
                                             return absl::OkStatus();
                                           }));
  return visit(key, value);
}

}  // namespace allot::server::etcd
