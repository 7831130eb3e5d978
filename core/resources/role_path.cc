#include "allot/core/resources/role_path.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot {
namespace {

// Returns null if `segment` is valid.
const char* FindSegmentError(absl::string_view segment) {
  if (segment.empty()) return "has an empty path segment";
  if (segment == "." || segment == ".." || segment == "*")
    return "must not have '.', '..' or '*' as a path segment";
  if (segment.front() == '-') return "has a path segment that starts with '-'";
  for (; !segment.empty(); segment.remove_prefix(1)) {
    if (GetLeadingSpaceLength(segment) > 0) return "must not contain whitespace";
  }
  return nullptr;
}

}  // namespace

absl::StatusOr<RolePath> RolePath::Parse(absl::string_view text) {
  if (text == "*") return RolePath();
  ALLOT_RETURN_IF_ERROR(ValidateName("role", text));
  size_t depth = 0;
  for (const absl::string_view segment : absl::StrSplit(text, '/')) {
    if (const char* error = FindSegmentError(segment)) {
      return absl::InvalidArgumentError(absl::StrCat("role ", QuoteText(text), " ", error));
    }
    ++depth;
  }
  if (depth > kMaxRoleDepth) {
    return absl::InvalidArgumentError(absl::StrCat("role ", QuoteText(text), " has ", depth,
                                                   " path segments; the maximum is ",
                                                   kMaxRoleDepth));
  }
  return RolePath(std::string(text));
}

std::optional<RolePath> RolePath::GetParent() const {
  const size_t slash = path_.rfind('/');
  if (slash == std::string::npos) return std::nullopt;
  return RolePath(path_.substr(0, slash));
}

bool IsRoleWithin(absl::string_view role, absl::string_view ancestor) {
  return absl::StartsWith(role, ancestor) &&
         (role.size() == ancestor.size() || role[ancestor.size()] == '/');
}

}  // namespace allot
