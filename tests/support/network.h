#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace allot::testing {

// Returns a loopback port that is currently free and has not been returned before in this process.
// Prefer port 0 for a program that reports the port it bound.
int FindFreePort();

// Returns "127.0.0.1:PORT".
std::string MakeLoopbackAddress(int port);

// Returns the response body, or an error for any HTTP status other than 200. Never uses a proxy.
absl::StatusOr<std::string> FetchUrl(const std::string& url);

std::string EscapeUrl(absl::string_view text);

}  // namespace allot::testing
