#include "allot/client/web/server/http_server.h"

#include <civetweb.h>

#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace allot::web {
namespace {

std::string DecodeUrlComponent(absl::string_view text) {
  std::string decoded(text.size() + 1, '\0');
  const int size = mg_url_decode(std::string(text).c_str(), static_cast<int>(text.size()),
                                 decoded.data(), static_cast<int>(decoded.size()), 1);
  decoded.resize(std::max(size, 0));
  return decoded;
}

HttpRequest ReadHttpRequest(const mg_connection* connection) {
  const mg_request_info& info = *mg_get_request_info(connection);
  std::map<std::string, std::string> parameters;
  for (const absl::string_view parameter :
       absl::StrSplit(absl::NullSafeStringView(info.query_string), '&', absl::SkipEmpty())) {
    const std::pair<absl::string_view, absl::string_view> parts =
        absl::StrSplit(parameter, absl::MaxSplits('=', 1));
    parameters[DecodeUrlComponent(parts.first)] = DecodeUrlComponent(parts.second);
  }
  const auto to_string = [](const char* value) {
    return std::string(absl::NullSafeStringView(value));
  };
  return {to_string(info.request_method), to_string(info.local_uri), Query(std::move(parameters)),
          to_string(mg_get_header(connection, "Host")),
          to_string(mg_get_header(connection, "Sec-Fetch-Site"))};
}

}  // namespace

int HttpServer::HandleConnection(mg_connection* connection) {
  const auto& server = *static_cast<HttpServer*>(mg_get_user_data(mg_get_context(connection)));
  const HttpRequest request = ReadHttpRequest(connection);
  HttpResponse response = server.handler_(request);
  response.headers["Content-Length"] = absl::StrCat(response.body.size());
  response.headers["Connection"] = "close";
  mg_response_header_start(connection, response.status_code);
  for (const auto& [name, value] : response.headers)
    mg_response_header_add(connection, name.c_str(), value.c_str(), -1);
  mg_response_header_send(connection);
  if (request.method != "HEAD") mg_write(connection, response.body.data(), response.body.size());
  return response.status_code;
}

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Listen(const std::string& ipv4,
                                                               uint16_t port, Handler handler) {
  std::unique_ptr<HttpServer> server(new HttpServer(std::move(handler)));
  const std::string address = absl::StrCat(ipv4, ":", port);
  // Each connection occupies one thread, including an idle one that a browser opens speculatively.
  std::array<const char*, 9> options = {"listening_ports",    address.c_str(), "num_threads", "32",
                                        "request_timeout_ms", "10000",         "tcp_nodelay", "1"};
  mg_callbacks callbacks{};
  callbacks.begin_request = HandleConnection;
  server->context_ = mg_start(&callbacks, server.get(), options.data());
  if (server->context_ == nullptr) {
    return absl::FailedPreconditionError(
        absl::StrCat("cannot listen on ", address,
                     ": the port is in use, or the address does not belong to this machine; choose "
                     "another with --listen"));
  }
  return server;
}

HttpServer::~HttpServer() {
  if (context_ != nullptr) mg_stop(context_);
}

uint16_t HttpServer::port() const {
  mg_server_port port_info{};
  mg_get_server_ports(context_, 1, &port_info);
  return port_info.port;
}

}  // namespace allot::web
