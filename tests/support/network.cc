#include "allot/tests/support/network.h"

#include <curl/curl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <random>
#include <stdexcept>

#include "absl/strings/str_cat.h"

#include "allot/tests/support/wait.h"

namespace allot::testing {
namespace {

// Test ports are below Linux's ephemeral range, so that neither port 0 nor an outgoing connection
// takes one between CanBind() and the program's bind, or while the program restarts.
constexpr unsigned kFirstTestPort = 10'000;
constexpr unsigned kTestPortCount = 20'000;

bool CanBind(int port) {
  const sockaddr_in address{.sin_family = AF_INET,
                            .sin_port = htons(port),
                            .sin_addr = {.s_addr = htonl(INADDR_LOOPBACK)}};
  const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const bool bound = bind(fd, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0;
  close(fd);
  return bound;
}

size_t AppendToBody(const char* data, size_t size, size_t count, void* body) {
  static_cast<std::string*>(body)->append(data, size * count);
  return size * count;
}

}  // namespace

int FindFreePort() {
  static std::atomic<unsigned> next_offset = std::random_device()();
  for (unsigned attempt = 0; attempt < kTestPortCount; ++attempt) {
    const int port = static_cast<int>(kFirstTestPort + next_offset++ % kTestPortCount);
    if (CanBind(port)) return port;
  }
  throw std::runtime_error(absl::StrCat(
      "none of the ", kTestPortCount, " loopback ports starting at ", kFirstTestPort, " is free"));
}

std::string MakeLoopbackAddress(int port) { return absl::StrCat("127.0.0.1:", port); }

absl::StatusOr<std::string> FetchUrl(const std::string& url) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl(curl_easy_init(),
                                                                 curl_easy_cleanup);
  std::string body;
  curl_easy_setopt(curl.get(), CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_PROXY, "");
  curl_easy_setopt(curl.get(), CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_TIMEOUT, absl::ToInt64Seconds(kTestTimeout));
  curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, AppendToBody);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, &body);
  if (const CURLcode result = curl_easy_perform(curl.get()); result != CURLE_OK) {
    return absl::UnavailableError(absl::StrCat(url, ": ", curl_easy_strerror(result)));
  }
  int64_t code = 0;
  curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &code);
  if (code != 200) return absl::UnknownError(absl::StrCat(url, ": HTTP ", code, ": ", body));
  return body;
}

std::string EscapeUrl(absl::string_view text) {
  const std::unique_ptr<char, decltype(&curl_free)> escaped(
      curl_easy_escape(nullptr, std::string(text).c_str(), 0), curl_free);
  return escaped.get();
}

}  // namespace allot::testing
