#include "allot/core/resources/tokens.h"

#include <array>

#include "allot/core/base/text.h"

namespace allot {
namespace {

constexpr std::array<bool, 128> kIsDelimiter = [] {
  std::array<bool, 128> is_delimiter{};
  for (const char c : absl::string_view(" \t\n\v\f\r;:,=()[]{}<>\"")) {
    is_delimiter[static_cast<unsigned char>(c)] = true;
  }
  return is_delimiter;
}();

}  // namespace

size_t GetBareTokenLength(absl::string_view text) {
  for (size_t index = 0; index < text.size(); ++index) {
    const auto byte = static_cast<unsigned char>(text[index]);
    if (byte < kIsDelimiter.size() ? kIsDelimiter[byte]
                                   : GetLeadingSpaceLength(text.substr(index)) > 0)
      return index;
  }
  return text.size();
}

void AppendToken(absl::string_view token, std::string& out) {
  if (!token.empty() && GetBareTokenLength(token) == token.size()) {
    out.append(token.data(), token.size());
    return;
  }
  out += '"';
  for (const char c : token) {
    if (c == '"' || c == '\\') out += '\\';
    out += c;
  }
  out += '"';
}

}  // namespace allot
