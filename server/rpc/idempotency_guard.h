#pragma once

#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "google/protobuf/message.h"

#include "allot/core/allocator.h"
#include "allot/server/access/authorization_context.h"

namespace allot::server {

// Ensures that a mutation with a `request_id` is applied at most once.
class IdempotencyGuard {
 public:
  template <typename Request>
  static absl::StatusOr<IdempotencyGuard> FromRequest(const Request& request,
                                                      const AuthorizationContext& authorization) {
    if constexpr (requires { request.validate_only(); }) {
      if (request.validate_only()) return IdempotencyGuard();
    }
    return FromRequest(request, request.request_id(), authorization.owner());
  }

  // Must run on the writer thread. A duplicate request returns the original uid and version, with
  // `changed` false.
  absl::StatusOr<MutationResult> RunMutation(
      Allocator& allocator, absl::FunctionRef<absl::StatusOr<MutationResult>()> mutate) const;

  // Overload for mutations with another result type. A duplicate request returns
  // `duplicate_result`.
  template <typename Result>
  absl::StatusOr<Result> RunMutation(Allocator& allocator, Result duplicate_result,
                                     auto mutate) const {
    absl::StatusOr<Result> result = std::move(duplicate_result);
    absl::Status status = RunMutation(allocator, [&]() -> absl::StatusOr<MutationResult> {
                            result = mutate();
                            if (!result.ok()) return result.status();
                            return MutationResult{};
                          }).status();
    if (!status.ok()) return status;
    return result;
  }

 private:
  static absl::StatusOr<IdempotencyGuard> FromRequest(const google::protobuf::Message& request,
                                                      const std::string& request_id,
                                                      const std::string& principal);

  std::optional<RequestKey> key_;
};

}  // namespace allot::server
