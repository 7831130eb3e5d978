#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"

#include "allot/core/base/field_error.h"
#include "allot/core/base/text.h"
#include "allot/server/rpc/list_operation.h"
#include "allot/server/rpc/parse.h"
#include "allot/server/rpc/render.h"
#include "allot/server/rpc/rpc_operation.h"
#include "allot/v1/usage.pb.h"

namespace allot::server {
namespace {

// Returns the user that the listing is restricted to, if any.
template <typename Request>
absl::StatusOr<std::optional<std::string>> ResolveUserFilter(
    const Request& request, const AuthorizationContext& authorization) {
  if (!request.has_user()) return authorization.GetOwnerFilter();
  if (request.user() == authorization.GetOwnerFilter().value_or(request.user()))
    return request.user();
  return authorization.principal->MakePermissionDeniedError(
      absl::StrCat("is not a viewer, and may not list the usage or history of user ",
                   QuoteText(request.user()), "; omit `user`, or use a viewer's credentials"));
}

// Returns the half-open interval [start_time, end_time). Either bound may be unset.
template <typename Request>
absl::StatusOr<std::pair<std::optional<Time>, std::optional<Time>>> ParseTimeRange(
    const Request& request) {
  std::optional<Time> start;
  std::optional<Time> end;
  if (request.has_start_time()) {
    ALLOT_ASSIGN_OR_RETURN(start, FromMessage(request.start_time(), "start_time"));
  }
  if (request.has_end_time()) {
    ALLOT_ASSIGN_OR_RETURN(end, FromMessage(request.end_time(), "end_time"));
  }
  if (start && end && *end <= *start) {
    return MakeFieldError(
        "end_time",
        absl::StrCat("must be later than `start_time` (",
                     absl::FormatTime(absl::FromChrono(*start), absl::UTCTimeZone()), "), but is ",
                     absl::FormatTime(absl::FromChrono(*end), absl::UTCTimeZone())));
  }
  return std::pair(start, end);
}

// The page token is the role and user of the next account, joined by this character, which neither
// can contain.
constexpr char kAccountTokenSeparator = '\n';

absl::StatusOr<std::optional<Account>> ParseAccountToken(const std::string& token) {
  if (token.empty()) return std::nullopt;
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(token, absl::MaxSplits(kAccountTokenSeparator, 1));
  ALLOT_ASSIGN_OR_RETURN(RolePath role, ParseRole(parts.first, "page_token"));
  return Account{std::move(role), parts.second};
}

void RenderUsage(const UsagePage& page, v1::ListUsageResponse& response) {
  for (const auto& [account, day, used] : page.items) {
    v1::UsageRow& row = *response.add_rows();
    row.set_role(account.role.str());
    row.set_user(account.user);
    if (day) row.set_day(absl::FormatTime("%F", absl::FromChrono(*day), absl::UTCTimeZone()));
    for (const auto& [name, product] : used)
      (*row.mutable_resource_seconds())[name] = ResourceTime::ToSeconds(product);
  }
  if (page.next)
    response.set_next_page_token(page.next->role.str() + kAccountTokenSeparator + page.next->user);
}

RpcOperationOr HandleListUsage(const v1::ListUsageRequest& request, const HandlerContext& context) {
  using Span = UsageQuery::Span;
  UsageQuery query{.span = request.by_day() ? Span::kEachDay : Span::kAllDays};
  ALLOT_ASSIGN_OR_RETURN(const auto time_range, ParseTimeRange(request));
  if (time_range.first) query.first = ToDay(*time_range.first);
  if (time_range.second) query.last = ToDay(*time_range.second - Duration(1));
  ALLOT_ASSIGN_OR_RETURN(query.role, ParseOptionalRole(request.role(), "role"));
  ALLOT_ASSIGN_OR_RETURN(query.user, ResolveUserFilter(request, context.authorization));
  ALLOT_ASSIGN_OR_RETURN(auto from, ParseAccountToken(request.page_token()));
  return MakeRpcOperation<v1::ListUsageResponse>(
      [query = std::move(query), from = std::move(from),
       page_size = ParsePageSize(request.page_size())](Allocator& allocator)
          -> absl::StatusOr<UsagePage> { return allocator.ListUsage(query, from, page_size); },
      RenderUsage);
}

RpcOperationOr HandleListHistory(const v1::ListHistoryRequest& request,
                                 const HandlerContext& context) {
  ALLOT_ASSIGN_OR_RETURN(const PageRequest page,
                         ParsePage(request.page_size(), request.page_token()));
  ALLOT_ASSIGN_OR_RETURN(const auto time_range, ParseTimeRange(request));
  HistoryFilter filter{.from = time_range.first.value_or(Time::min()),
                       .before = time_range.second.value_or(Time::max())};
  ALLOT_ASSIGN_OR_RETURN(filter.framework,
                         ParseOptionalId<FrameworkId>(request.framework_id(), "framework_id"));
  ALLOT_ASSIGN_OR_RETURN(filter.demand,
                         ParseOptionalId<DemandId>(request.demand_id(), "demand_id"));
  ALLOT_ASSIGN_OR_RETURN(filter.agent, ParseOptionalId<AgentId>(request.agent_id(), "agent_id"));
  ALLOT_ASSIGN_OR_RETURN(filter.role, ParseOptionalRole(request.role(), "role"));
  ALLOT_ASSIGN_OR_RETURN(filter.user, ResolveUserFilter(request, context.authorization));
  return MakeListOperation(&Allocator::ListHistory, std::move(filter), page,
                           &v1::ListHistoryResponse::mutable_entries);
}

}  // namespace

void AddUsageRoutes(Router& router) { router.AddHandlers(HandleListUsage, HandleListHistory); }

}  // namespace allot::server
