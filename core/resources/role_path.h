#pragma once

#include <compare>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace allot {

inline constexpr size_t kMaxRoleDepth = 16;

// Returns true if `role` is `ancestor` or one of its descendants.
bool IsRoleWithin(absl::string_view role, absl::string_view ancestor);

// A valid role: `*`, which is the default, or a path such as `eng/web`.
class RolePath {
 public:
  RolePath() = default;

  static absl::StatusOr<RolePath> Parse(absl::string_view text);

  const std::string& str() const { return path_; }
  bool is_star() const { return path_ == "*"; }
  // Returns nullopt for a top-level role.
  std::optional<RolePath> GetParent() const;
  // Returns true if this is `ancestor` or one of its descendants.
  bool IsWithin(const RolePath& ancestor) const { return IsRoleWithin(path_, ancestor.path_); }

  friend auto operator<=>(const RolePath&, const RolePath&) = default;
  template <typename H>
  friend H AbslHashValue(H state, const RolePath& role) {
    return H::combine(std::move(state), role.path_);
  }

 private:
  explicit RolePath(std::string path) : path_(std::move(path)) {}

  std::string path_ = "*";
};

}  // namespace allot
