#pragma once

// Machine-readable key-value details of an error, stored as status payloads.

#include <map>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace allot {

inline constexpr absl::string_view kDetailPayloadPrefix = "allot/detail/";

inline absl::Status AddErrorDetail(absl::Status status, absl::string_view key,
                                   absl::string_view value) {
  status.SetPayload(absl::StrCat(kDetailPayloadPrefix, key), absl::Cord(value));
  return status;
}

inline std::map<std::string, std::string> GetErrorDetails(const absl::Status& status) {
  std::map<std::string, std::string> details;
  status.ForEachPayload([&](absl::string_view type, const absl::Cord& value) {
    if (absl::ConsumePrefix(&type, kDetailPayloadPrefix)) details.emplace(type, value);
  });
  return details;
}

}  // namespace allot
