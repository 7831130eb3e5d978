#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace allot {

// The maximum size in bytes of an id, name or role, and of the key or value of a label or
// attribute.
inline constexpr size_t kMaxNameBytes = 256;

// Returns OK if `text` is UTF-8 without control characters (C0, DEL or C1) and at most `max_bytes`
// long. Otherwise returns InvalidArgument, with a message that starts with `field_name`, such as
// "label value".
absl::Status ValidateText(absl::string_view field_name, absl::string_view text,
                          size_t max_bytes = kMaxNameBytes);

// Like ValidateText(), but also rejects an empty `name`.
absl::Status ValidateName(absl::string_view field_name, absl::string_view name);

// Like ValidateText() and ValidateName(), but the error has the request field path `field`.
absl::Status ValidateTextField(absl::string_view field, absl::string_view text,
                               size_t max_bytes = kMaxNameBytes);
absl::Status ValidateNameField(absl::string_view field, absl::string_view name);

// Returns the byte length of the first character of `text` if it is Unicode white space, a
// zero-width space or a byte-order mark; otherwise 0.
size_t GetLeadingSpaceLength(absl::string_view text);

// Escapes `text` for a terminal or log line: control characters and invalid UTF-8 bytes become
// \xNN, and all other characters are unchanged.
std::string EscapeUnprintable(absl::string_view text);

// Returns `text` escaped and in single quotes, for use in a message. Long text is truncated with
// "...".
std::string QuoteText(absl::string_view text);

// Formats 1480 as "1,480".
std::string FormatWithCommas(uint64_t number);
// Formats a count and its noun, such as "1 agent" or "1,480 agents".
std::string FormatCount(uint64_t count, absl::string_view noun);

// Returns the first eight bytes of `text` as a big-endian integer, which preserves lexicographic
// order.
uint64_t ComputeSortPrefix(absl::string_view text);

}  // namespace allot
