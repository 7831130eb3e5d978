#include "allot/client/cli/input/user_input.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

#include "allot/core/base/text.h"

namespace allot::cli {
namespace {

size_t ComputeEditDistance(absl::string_view a, absl::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char character : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 0; i < b.size(); ++i) {
      const size_t substitution_cost = diagonal + (absl::ascii_tolower(character) == b[i] ? 0 : 1);
      diagonal =
          std::exchange(row[i + 1], std::min({row[i] + 1, row[i + 1] + 1, substitution_cost}));
    }
  }
  return row.back();
}

}  // namespace

absl::StatusOr<std::string> ReadInput(const std::string& path, size_t max_mebibytes) {
  std::FILE* file = path == "-" ? stdin : std::fopen(path.c_str(), "rbe");
  if (file == nullptr) return MakeInputError(FormatInputName(path), std::strerror(errno));
  const absl::Cleanup close_file = [file] {
    if (file != stdin) std::fclose(file);
  };
  std::string content;
  std::array<char, 1U << 16U> buffer{};
  while (const size_t size = std::fread(buffer.data(), 1, buffer.size(), file)) {
    content.append(buffer.data(), size);
    if (content.size() > max_mebibytes << 20U) {
      return MakeInputError(FormatInputName(path),
                            absl::StrCat("the input exceeds the size limit of ", max_mebibytes,
                                         " MiB; specify a smaller input"));
    }
  }
  if (std::ferror(file) != 0) return MakeInputError(FormatInputName(path), std::strerror(errno));
  return content;
}

std::string FormatInputName(const std::string& path) {
  return path == "-" ? "standard input" : EscapeUnprintable(path);
}

absl::string_view StripByteOrderMark(absl::string_view text) {
  return absl::StripPrefix(text, "\xef\xbb\xbf");
}

absl::Status MakeInputError(absl::string_view context, absl::string_view cause) {
  return PrefixError(context, absl::InvalidArgumentError(cause));
}

absl::Status CombineErrors(const std::vector<absl::Status>& errors) {
  constexpr size_t kMaxShownCount = 20;
  if (errors.empty()) return absl::OkStatus();
  std::string message(errors.front().message());
  for (size_t i = 1; i < std::min(errors.size(), kMaxShownCount); ++i) {
    absl::StrAppend(&message, "\n", errors[i].message());
  }
  if (errors.size() > kMaxShownCount) {
    absl::StrAppend(&message, "\nand ", FormatWithCommas(errors.size() - kMaxShownCount),
                    " more errors");
  }
  return ReplaceErrorMessage(errors.front(), message);
}

std::string FormatSpellingSuggestion(absl::string_view word,
                                     const std::vector<std::string>& candidates) {
  if (word.size() > kMaxNameBytes) return "";
  size_t min_distance = word.size() <= 3 ? 2 : 3;
  std::string suggestion;
  for (const std::string& candidate : candidates) {
    if (const size_t distance = ComputeEditDistance(word, candidate); distance < min_distance) {
      min_distance = distance;
      suggestion = absl::StrCat("; did you mean ", QuoteText(candidate), "?");
    }
  }
  return suggestion;
}

}  // namespace allot::cli
