#include "allot/client/web/server/http_router.h"

#include <array>

#include "absl/strings/strip.h"

#include "allot/client/frontend/json.h"
#include "allot/client/web/server/assets.h"
#include "allot/client/web/server/views/views.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::web {
namespace {

// Must match the routes in the UI's app.tsx.
constexpr std::array<absl::string_view, 8> kPagePaths = {
    "/", "/teams", "/machines", "/machine", "/queue", "/timeline", "/usage", "/what-if"};

HttpResponse MakeHttpResponse(absl::string_view content_type, std::string body,
                              int status_code = 200) {
  return {status_code,
          std::move(body),
          {{"Content-Type", absl::StrCat(content_type, "; charset=utf-8")}}};
}

HttpResponse MakeErrorResponse(int status_code, absl::string_view message) {
  return MakeHttpResponse("text/plain", EscapeUnprintable(message) + "\n", status_code);
}

HttpResponse MakeJsonResponse(const google::protobuf::Message& message) {
  return MakeHttpResponse("application/json", frontend::SerializeJson(message));
}

template <typename Message>
absl::StatusOr<HttpResponse> MakeJsonResponse(const absl::StatusOr<Message>& message) {
  if (!message.ok()) return message.status();
  return MakeJsonResponse(*message);
}

int ToHttpStatusCode(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kUnauthenticated:
    case absl::StatusCode::kPermissionDenied:
      return 403;
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kOutOfRange:
      return 400;
    default:
      return 503;
  }
}

}  // namespace

HttpResponse HttpRouter::HandleRequest(const HttpRequest& request) {
  HttpResponse response = RouteRequest(request);
  response.headers.insert(
      {{"Content-Security-Policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"},
       {"Cross-Origin-Resource-Policy", "same-origin"},
       {"X-Content-Type-Options", "nosniff"},
       {"Referrer-Policy", "no-referrer"},
       {"Cache-Control", "no-store"},
       {"Allow", "GET, HEAD"}});
  return response;
}

HttpResponse HttpRouter::RouteRequest(const HttpRequest& request) {
  if (!hosts_.IsAllowed(request.host)) {
    return MakeErrorResponse(
        403,
        absl::StrCat("Host header ", QuoteText(request.host),
                     " is not allowed; restart `allot web` with --allow-host and that host name"));
  }
  if (request.method != "GET" && request.method != "HEAD") {
    return MakeErrorResponse(
        405, "HTTP method " + QuoteText(request.method) + " is not allowed; use GET or HEAD");
  }
  if (request.path == "/page.js")
    return MakeHttpResponse("text/javascript", std::string(GetPageScript()));
  if (request.path == "/page.css") return MakeHttpResponse("text/css", std::string(GetPageStyle()));
  if (std::ranges::count(kPagePaths, request.path) > 0) {
    return MakeHttpResponse("text/html",
                            BuildPageHtml(R"(<link rel="stylesheet" href="/page.css">)",
                                          R"(<script src="/page.js"></script>)"));
  }

  absl::string_view view = request.path;
  if (!absl::ConsumePrefix(&view, "/api/")) {
    return MakeErrorResponse(
        404, "page " + QuoteText(request.path) + " does not exist; open / for the overview");
  }
  // A cross-site request cannot read the response, but could still put load on the server.
  if (request.fetch_site == "cross-site" || request.fetch_site == "same-site") {
    return MakeErrorResponse(403, "requests from other sites are not allowed (Sec-Fetch-Site: " +
                                      request.fetch_site + "); open the page directly");
  }
  absl::StatusOr<HttpResponse> response = ServeView(view, request.query);
  return response.ok()
             ? *std::move(response)
             : MakeErrorResponse(ToHttpStatusCode(response.status()), response.status().message());
}

absl::StatusOr<HttpResponse> HttpRouter::ServeView(absl::string_view view, const Query& query) {
  const RpcContext context{client_, {.stop = stop_.get_token()}};
  if (view == "connection-state") return MakeJsonResponse(GetConnectionState());
  if (view == "explain") return MakeJsonResponse(FetchExplanation(context, query));
  if (view == "what-if") return MakeJsonResponse(FetchWhatIfView(context, query));
  if (view == "usage") return MakeJsonResponse(FetchUsageView(context, query));
  if (view != "usage.csv") return ServeSnapshotView(view, query);
  ALLOT_ASSIGN_OR_RETURN(std::string csv, FetchUsageCsv(context, query));
  HttpResponse response = MakeHttpResponse("text/csv", std::move(csv));
  response.headers["Content-Disposition"] = "attachment; filename=usage.csv";
  return response;
}

absl::StatusOr<HttpResponse> HttpRouter::ServeSnapshotView(absl::string_view view,
                                                           const Query& query) {
  const auto serve_view = [&](auto build_view,
                              const auto&... extra_args) -> absl::StatusOr<HttpResponse> {
    std::optional<decltype(build_view(ClusterSnapshot(), query, extra_args...))> view_message;
    ALLOT_RETURN_IF_ERROR(cluster_watcher_.ReadSnapshot([&](const ClusterSnapshot& snapshot) {
      view_message = build_view(snapshot, query, extra_args...);
    }));
    return MakeJsonResponse(*view_message);
  };
  if (view == "overview") return serve_view(BuildOverviewView);
  if (view == "teams") return serve_view(BuildTeamsView);
  if (view == "machines") return serve_view(BuildMachinesView);
  if (view == "machine") return serve_view(BuildMachineView);
  if (view == "queue") return serve_view(BuildQueueView, *forecast_cache_.GetLatest());
  if (view == "timeline") return serve_view(BuildTimelineView, *forecast_cache_.GetLatest());
  return absl::NotFoundError("view " + QuoteText(view) + " does not exist");
}

}  // namespace allot::web
