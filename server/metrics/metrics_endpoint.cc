#include "allot/server/metrics/metrics_endpoint.h"

#include <exception>
#include <utility>

#include "absl/strings/str_cat.h"
#include "prometheus/exposer.h"

#include "allot/core/base/text.h"

namespace allot::server {

MetricsEndpoint::MetricsEndpoint() = default;

MetricsEndpoint::~MetricsEndpoint() {
  // Blocks until scrapes in progress have finished reading the sources.
  for (const auto& source : sources_) exposer_->RemoveCollectable(source);
  // Stopping the HTTP server takes up to two seconds, so it is deliberately leaked until process
  // exit. The static pointer keeps it reachable for leak checkers.
  [[maybe_unused]] static prometheus::Exposer* volatile leaked_exposer = nullptr;
  leaked_exposer = exposer_.release();
}

absl::StatusOr<std::unique_ptr<MetricsEndpoint>> MetricsEndpoint::Listen(
    const std::string& address, std::vector<std::shared_ptr<prometheus::Collectable>> sources) {
  std::unique_ptr<MetricsEndpoint> endpoint(new MetricsEndpoint);
  try {
    // The request timeout prevents an idle connection from occupying a thread indefinitely.
    endpoint->exposer_ = std::make_unique<prometheus::Exposer>(std::vector<std::string>{
        "listening_ports", address, "num_threads", "4", "request_timeout_ms", "10000"});
  } catch (const std::exception&) {
    if (address.starts_with('[')) {
      return absl::InvalidArgumentError(
          absl::StrCat("cannot serve metrics on ", QuoteText(address),
                       ": the HTTP library (Debian's civetweb) does not support IPv6; set "
                       "--metrics-listen to an IPv4 address"));
    }
    return absl::UnavailableError(
        absl::StrCat("cannot serve metrics on ", QuoteText(address),
                     ": the address is in use, or is not a local HOST:PORT; change "
                     "--metrics-listen, or specify --no-metrics"));
  }
  endpoint->sources_ = std::move(sources);
  for (const auto& source : endpoint->sources_) endpoint->exposer_->RegisterCollectable(source);
  endpoint->address_ = absl::StrCat(address.substr(0, address.rfind(':')), ":",
                                    endpoint->exposer_->GetListeningPorts().front());
  return endpoint;
}

}  // namespace allot::server
