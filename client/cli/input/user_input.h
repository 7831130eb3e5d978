#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

#include "allot/core/base/status_annotate.h"

// Reads user input and builds error messages about it.
namespace allot::cli {

// Returns the contents of the file at `path`, or of stdin for "-". Every error is InvalidArgument.
absl::StatusOr<std::string> ReadInput(const std::string& path, size_t max_mebibytes);

// Returns the display name of `path` for error messages.
std::string FormatInputName(const std::string& path);

absl::string_view StripByteOrderMark(absl::string_view text);

// Returns InvalidArgument with the message "CONTEXT: CAUSE".
absl::Status MakeInputError(absl::string_view context, absl::string_view cause);

// Prefixes an error's message with `context`. Equivalent to AddErrorContext() with the
// parameters reversed.
inline absl::Status PrefixError(absl::string_view context, const absl::Status& status) {
  return AddErrorContext(status, context);
}

template <typename T>
absl::StatusOr<T> PrefixError(absl::string_view context, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return PrefixError(context, result.status());
}

// Returns the first of `errors`, with the messages of the first 20 on separate lines. Returns OK if
// `errors` is empty.
absl::Status CombineErrors(const std::vector<absl::Status>& errors);

// Returns, for example, "; did you mean 'weight'?" if `word` is a likely typo of one of
// `candidates`, and otherwise "".
std::string FormatSpellingSuggestion(absl::string_view word,
                                     const std::vector<std::string>& candidates);

}  // namespace allot::cli
