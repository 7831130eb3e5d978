#include "allot/core/config/yaml/normalize.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

#include "allot/core/base/text.h"

namespace allot {
namespace {

// Returns the code unit of the "\uXXXX" that `text` starts with, or 0.
uint32_t ParseUnicodeEscape(absl::string_view text) {
  uint32_t unit = 0;
  const bool found = absl::StartsWith(text, "\\u") && absl::SimpleHexAtoi(text.substr(2, 4), &unit);
  return found ? unit : 0;
}

// JSON escapes a character above U+FFFF as a surrogate pair, which libyaml rejects.
std::string JoinSurrogatePairs(absl::string_view json) {
  std::string out;
  while (!json.empty()) {
    const uint32_t high = ParseUnicodeEscape(json) - 0xD800;
    const uint32_t low = ParseUnicodeEscape(absl::ClippedSubstr(json, 6)) - 0xDC00;
    if (high < 0x400 && low < 0x400) {
      absl::StrAppendFormat(&out, "\\U%08X", 0x10000 + (high << 10U) + low);
      json.remove_prefix(12);
    } else {
      const absl::string_view plain = json.substr(0, json.find('\\', json.front() == '\\' ? 2 : 1));
      absl::StrAppend(&out, plain);
      json.remove_prefix(plain.size());
    }
  }
  return out;
}

void AppendNormalizedLine(absl::string_view line, bool is_json, std::string& out) {
  const absl::string_view content = absl::StripLeadingAsciiWhitespace(line);
  const size_t start = out.size();
  const size_t comment_start = content.empty() || content.front() == '#'
                                   ? line.size() - content.size()
                                   : std::min({line.find(" #"), line.find("\t#"), line.size()});
  // The '#' may be inside a quoted value, so only the bytes that libyaml rejects are escaped.
  const auto append_printable = [](std::string* output, absl::string_view piece) {
    *output += EscapeUnprintable(piece);
  };
  absl::StrAppend(
      &out, line.substr(0, comment_start),
      absl::StrJoin(absl::StrSplit(line.substr(comment_start), '\t'), "\t", append_printable));
  // Converts tabs to spaces if they indent JSON, a blank line or a comment, or if they follow a
  // list item's dash.
  const size_t indent = line.size() - content.size();
  const size_t from = is_json || comment_start == indent ? 0 : indent;
  const size_t to =
      absl::StartsWith(content, "-\t") ? line.find_first_not_of(" \t", indent + 1) : indent;
  for (size_t i = from; i < std::min(to, comment_start); ++i) {
    if (out[start + i] == '\t') out[start + i] = ' ';
  }
  out += '\n';
}

}  // namespace

std::string NormalizeYaml(absl::string_view text) {
  if (absl::StrContains(text, '\0')) return std::string(text);  // libyaml decodes UTF-16.
  const std::string lines =
      absl::StrReplaceAll(absl::StripPrefix(text, "\xef\xbb\xbf"), {{"\r\n", "\n"}, {"\r", "\n"}});
  const bool is_json = absl::StartsWith(absl::StripAsciiWhitespace(lines), "{");
  std::string out;
  for (const absl::string_view line : absl::StrSplit(lines, '\n'))
    AppendNormalizedLine(line, is_json, out);
  out.pop_back();
  return is_json ? JoinSurrogatePairs(out) : out;
}

}  // namespace allot
