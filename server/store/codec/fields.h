// Conversions shared by the codecs of several record types.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "allot/core/records.h"
#include "allot/server/store/batch.h"
#include "allot/store/v1/records.pb.h"

namespace allot::server::codec {

namespace stored = store::v1;
using google::protobuf::RepeatedPtrField;

inline absl::Status MakeMalformedRecordError() {
  return absl::DataLossError("malformed key or value");
}

// If `write` is an erasure, adds `key` to `removed`. Otherwise parses its value into `message`, and
// returns `append_record(message)`.
template <typename Key>
absl::Status ReadWrite(const Write& write, const Key& key, std::vector<Key>& removed,
                       auto&& message, const auto& append_record) {
  if (!write.value) {
    removed.push_back(key);
    return absl::OkStatus();
  }
  return message.ParseFromString(*write.value) ? append_record(message)
                                               : MakeMalformedRecordError();
}

template <typename Enum>
absl::StatusOr<Enum> ReadEnum(int number, Enum max_value) {
  if (number < 0 || number > static_cast<int>(max_value)) return MakeMalformedRecordError();
  return static_cast<Enum>(number);
}

inline std::optional<Time> ReadOptionalTime(bool is_present, int64_t unix_nanoseconds) {
  return is_present ? std::optional(Time(Duration(unix_nanoseconds))) : std::nullopt;
}

// `message` is a stored run or history entry.
std::optional<RunOutcome> ReadOutcome(const auto& message) {
  if (!message.has_outcome()) return std::nullopt;
  return RunOutcome{message.outcome().exit_code(), message.outcome().message()};
}

inline void EncodeOutcome(const RunOutcome& outcome, stored::Run::Outcome* message) {
  message->set_exit_code(outcome.exit_code);
  message->set_message(outcome.message);
}

}  // namespace allot::server::codec
