#include "allot/server/engine/errors.h"

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"

#include "allot/core/errors.h"

namespace allot::server {
namespace {

constexpr absl::string_view kLeaderPayload = "allot/leader";
constexpr absl::string_view kOverloadPayload = "allot/overloaded";

}  // namespace

absl::Status MakeNotLeaderError(absl::string_view leader) {
  absl::Status status = absl::UnavailableError(
      leader.empty() ? "this server is not the leader, and no leader is known; try again later"
                     : absl::StrCat("this server is not the leader; the leader is at ", leader));
  status.SetPayload(kLeaderPayload, absl::Cord(leader));
  return status;
}

absl::Status MakeOverloadedError(absl::string_view message) {
  absl::Status status = absl::ResourceExhaustedError(absl::StrCat(message, "; try again later"));
  status.SetPayload(kOverloadPayload, absl::Cord());
  return status;
}

std::string GetServerErrorReason(const absl::Status& status) {
  if (status.GetPayload(kLeaderPayload)) return "NOT_LEADER";
  if (status.GetPayload(kOverloadPayload)) return "OVERLOADED";
  return GetErrorReason(status);
}

std::optional<std::string> GetLeaderAddress(const absl::Status& status) {
  const auto leader = status.GetPayload(kLeaderPayload);
  if (!leader || leader->empty()) return std::nullopt;
  return std::string(*leader);
}

}  // namespace allot::server
