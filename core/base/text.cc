#include "allot/core/base/text.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"

#include "allot/core/base/field_error.h"

namespace allot {
namespace {

constexpr size_t kMaxQuotedBytes = 120;

struct Utf8Character {
  char32_t code = 0;
  size_t byte_count = 0;  // Zero if the bytes are not UTF-8.

  bool IsControl() const { return code < 0x20 || (code >= 0x7f && code < 0xa0); }
};

// Requires that `text` is not empty.
Utf8Character DecodeFirstCharacter(absl::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1};
  if (lead < 0xc2 || lead > 0xf4) return {};
  const size_t byte_count = size_t{2} + (lead >= 0xe0 ? 1 : 0) + (lead >= 0xf0 ? 1 : 0);
  if (text.size() < byte_count) return {};
  char32_t code = lead & (0x7fU >> byte_count);
  for (size_t i = 1; i < byte_count; ++i) {
    const auto next = static_cast<unsigned char>(text[i]);
    if ((next & 0xc0U) != 0x80) return {};
    code = code << 6U | (next & 0x3fU);
  }
  constexpr std::array<char32_t, 5> kMinCodePoint = {0, 0, 0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xd800 && code < 0xe000;
  if (code < kMinCodePoint[byte_count] || code > 0x10ffff || is_surrogate) return {};
  return {code, byte_count};
}

// Appends escaped characters of `text` until `out` has at least `max_bytes` bytes. Returns whether
// all of `text` was appended.
bool AppendPrintable(absl::string_view text, size_t max_bytes, std::string& out) {
  while (!text.empty() && out.size() < max_bytes) {
    const Utf8Character character = DecodeFirstCharacter(text);
    const absl::string_view bytes = text.substr(0, std::max<size_t>(character.byte_count, 1));
    if (character.IsControl()) {
      for (const char byte : bytes) {
        absl::StrAppend(&out, "\\x", absl::Hex(static_cast<unsigned char>(byte), absl::kZeroPad2));
      }
    } else {
      out.append(bytes.data(), bytes.size());
    }
    text.remove_prefix(bytes.size());
  }
  return text.empty();
}

}  // namespace

absl::Status ValidateText(absl::string_view field_name, absl::string_view text, size_t max_bytes) {
  if (text.size() > max_bytes) {
    return absl::InvalidArgumentError(
        absl::StrCat(field_name, " ", QuoteText(text), " is ", FormatWithCommas(text.size()),
                     " bytes long; the limit is ", FormatWithCommas(max_bytes), " bytes"));
  }
  for (size_t offset = 0; offset < text.size();) {
    if (text[offset] >= ' ' && text[offset] <= '~') [[likely]] {
      ++offset;
      continue;
    }
    const Utf8Character character = DecodeFirstCharacter(text.substr(offset));
    if (character.IsControl()) {
      const char* cause =
          character.byte_count == 0 ? " is not valid UTF-8" : " contains a control character";
      return absl::InvalidArgumentError(absl::StrCat(field_name, " ", QuoteText(text), cause));
    }
    offset += character.byte_count;
  }
  return absl::OkStatus();
}

absl::Status ValidateName(absl::string_view field_name, absl::string_view name) {
  if (name.empty())
    return absl::InvalidArgumentError(absl::StrCat(field_name, " must not be empty"));
  return ValidateText(field_name, name);
}

absl::Status ValidateTextField(absl::string_view field, absl::string_view text, size_t max_bytes) {
  return NestUnderField(ValidateText("value", text, max_bytes), field);
}

absl::Status ValidateNameField(absl::string_view field, absl::string_view name) {
  return NestUnderField(ValidateName("value", name), field);
}

size_t GetLeadingSpaceLength(absl::string_view text) {
  if (text.empty()) return 0;
  const auto [code, byte_count] = DecodeFirstCharacter(text);
  if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r') ? 1 : 0;
  constexpr std::array<char32_t, 9> kSpaces = {0x85,   0xa0,   0x1680, 0x2028, 0x2029,
                                               0x202f, 0x205f, 0x3000, 0xfeff};
  const bool is_space =
      (code >= 0x2000 && code <= 0x200b) || std::ranges::binary_search(kSpaces, code);
  return is_space ? byte_count : 0;
}

std::string EscapeUnprintable(absl::string_view text) {
  std::string out;
  out.reserve(text.size());
  AppendPrintable(text, std::string::npos, out);
  return out;
}

std::string QuoteText(absl::string_view text) {
  std::string out = "'";
  out += AppendPrintable(text, kMaxQuotedBytes, out) ? "'" : "...'";
  return out;
}

uint64_t ComputeSortPrefix(absl::string_view text) {
  uint64_t prefix = 0;
  for (size_t i = 0; i < sizeof prefix; ++i) {
    prefix = prefix << 8U | (i < text.size() ? static_cast<unsigned char>(text[i]) : 0U);
  }
  return prefix;
}

std::string FormatCount(uint64_t count, absl::string_view noun) {
  return absl::StrCat(FormatWithCommas(count), " ", noun, count == 1 ? "" : "s");
}

std::string FormatWithCommas(uint64_t number) {
  std::string digits = absl::StrCat(number);
  for (size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

}  // namespace allot
