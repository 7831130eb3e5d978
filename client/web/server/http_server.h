#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

#include "allot/client/web/server/query.h"

struct mg_connection;
struct mg_context;

namespace allot::web {

struct HttpRequest {
  std::string method;
  std::string path;
  Query query;
  // The `Host` and `Sec-Fetch-Site` headers. Each is empty if absent.
  std::string host;
  std::string fetch_site;
};

struct HttpResponse {
  int status_code = 200;
  std::string body;
  std::map<std::string, std::string> headers;
};

// An HTTP server on CivetWeb, which `allotd` also uses for metrics. It serves no files from disk.
class HttpServer {
 public:
  // Called concurrently from several threads.
  using Handler = std::function<HttpResponse(const HttpRequest&)>;

  // `ipv4` is a dotted-decimal address. Port 0 selects a free port.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Listen(const std::string& ipv4, uint16_t port,
                                                            Handler handler);
  // Waits for in-flight requests to finish.
  ~HttpServer();
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;

  uint16_t port() const;

 private:
  explicit HttpServer(Handler handler) : handler_(std::move(handler)) {}
  static int HandleConnection(mg_connection* connection);

  const Handler handler_;
  mg_context* context_ = nullptr;
};

}  // namespace allot::web
