#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "allot/core/base/status_macros.h"

// Matchers and assertions for absl::Status and absl::StatusOr.
namespace allot::testing {

inline absl::Status GetStatus(const absl::Status& status) { return status; }

template <typename T>
absl::Status GetStatus(const absl::StatusOr<T>& result) {
  return result.status();
}

inline ::testing::AssertionResult AssertStatusOk(const absl::Status& status) {
  if (status.ok()) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << status.ToString();
}

MATCHER_P(IsOkAndHolds, value, "") {
  *result_listener << arg.status().ToString() << " ";
  return arg.ok() && ::testing::ExplainMatchResult(value, *arg, result_listener);
}

MATCHER_P(StatusIs, code, "") {
  *result_listener << GetStatus(arg).ToString();
  return GetStatus(arg).code() == code;
}

// `message` is a matcher, such as HasSubstr("weight").
MATCHER_P2(StatusIs, code, message, "") {
  const absl::Status status = GetStatus(arg);
  *result_listener << status.ToString();
  return status.code() == code && ::testing::Value(std::string(status.message()), message);
}

}  // namespace allot::testing

#define EXPECT_OK(...) \
  EXPECT_TRUE(::allot::testing::AssertStatusOk(::allot::testing::GetStatus(__VA_ARGS__)))
#define ASSERT_OK(...) \
  ASSERT_TRUE(::allot::testing::AssertStatusOk(::allot::testing::GetStatus(__VA_ARGS__)))

// Moves the value of an absl::StatusOr into `target`, or fails the test fatally.
#define ASSERT_OK_AND_ASSIGN(target, ...) \
  ASSERT_OK_AND_ASSIGN_VIA(ALLOT_JOIN(allot_result_, __LINE__), target, __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define ASSERT_OK_AND_ASSIGN_VIA(result, target, ...) \
  auto result = (__VA_ARGS__);                        \
  ASSERT_OK(result) << #__VA_ARGS__;                  \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
