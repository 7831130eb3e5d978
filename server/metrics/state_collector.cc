#include "allot/server/metrics/state_collector.h"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <map>
#include <tuple>
#include <utility>

#include "allot/core/base/status_macros.h"
#include "allot/server/access/access_control.h"
#include "allot/server/base/paging.h"
#include "allot/server/engine/writer_query.h"
#include "allot/server/metrics/series.h"

namespace allot::server {
namespace {

constexpr ClientId kScraperClientId{0};
constexpr size_t kScrapePageSize = 500;
// If the store hangs, the scrape still returns the server series after this timeout.
constexpr std::chrono::seconds kPageQueryTimeout{5};

template <typename Query>
auto QueryWithTimeout(Engine& engine, Query query) {
  auto future = SubmitQuery(engine, kScraperClientId, std::move(query));
  using Result = decltype(future.get());
  if (future.wait_for(kPageQueryTimeout) == std::future_status::ready) return future.get();
  return Result(absl::DeadlineExceededError(
      "timed out waiting for the writer thread to run a metrics query after " +
      std::to_string(kPageQueryTimeout.count()) + "s; try again later"));
}

absl::StatusOr<MetricFamilies> CollectRoles(Engine& engine) {
  MetricFamilies families = MakeEmptyRoleFamilies();
  std::optional<RolePath> after;
  do {
    ALLOT_ASSIGN_OR_RETURN(const auto page, QueryWithTimeout(engine, [after](WriterState& state) {
                             return FillRolePage(state.allocator, std::nullopt, after,
                                                 kScrapePageSize);
                           }));
    for (const RoleView& role : page.value.items) AddRoleSeries(role, families);
    after = page.value.next;
  } while (after);
  return families;
}

// Returns usage since this server became leader. Removed roles are included, so that short-lived
// work is visible.
absl::StatusOr<std::map<RolePath, ResourceTime>> CollectUsage(Engine& engine) {
  std::map<RolePath, ResourceTime> usage_by_subtree;
  std::optional<Account> from;
  do {
    ALLOT_ASSIGN_OR_RETURN(const auto page, QueryWithTimeout(engine, [from](WriterState& state) {
                             return state.allocator.ListUsage(
                                 {.span = UsageQuery::Span::kSinceResume}, from, kScrapePageSize);
                           }));
    for (const UsageRow& row : page.value.items) {
      for (std::optional<RolePath> role = row.account.role; role; role = role->GetParent())
        usage_by_subtree[*role] += row.used;
    }
    from = page.value.next;
  } while (from);
  return usage_by_subtree;
}

absl::StatusOr<MetricFamilies> CollectFrameworks(Engine& engine) {
  MetricFamilies families = MakeEmptyFrameworkFamilies();
  for (std::optional<PagePosition> after = PagePosition{}; after;) {
    ALLOT_ASSIGN_OR_RETURN(const auto page, QueryWithTimeout(engine, [after](WriterState& state) {
                             return FillPage(
                                 {*after, kScrapePageSize}, [&](PageRequest page_request) {
                                   return state.allocator.ListFrameworks({}, page_request);
                                 });
                           }));
    for (const FrameworkView& framework : page.value.items) AddFrameworkSeries(framework, families);
    after = page.value.next;
  }
  return families;
}

}  // namespace

MetricFamilies StateCollector::Collect() const {
  MetricFamilies families;
  // Discard partial results: missing roles would appear to have been removed.
  if (!CollectState(families).ok()) families.clear();
  AddServerSeries({.engine = engine_.GetStatus(),
                   .policy = engine_.allocator_options().policy,
                   .in_flight = admission_.GetTotalCounts(),
                   .access_up_to_date = access_.IsUpToDate()},
                  families);
  std::erase_if(families, [](const auto& family) { return family.metric.empty(); });
  return families;
}

absl::Status StateCollector::CollectState(MetricFamilies& families) const {
  ALLOT_ASSIGN_OR_RETURN(const auto totals, QueryWithTimeout(engine_, [](WriterState& state) {
                           return std::tuple(state.allocator.GetCluster(), state.feeds.GetStats(),
                                             state.watches.GetStats());
                         }));
  const auto& [cluster, feeds, watches] = totals.value;
  AddClusterSeries(cluster, feeds, watches, totals.revision, families);
  ALLOT_ASSIGN_OR_RETURN(MetricFamilies roles, CollectRoles(engine_));
  std::ranges::move(roles, std::back_inserter(families));
  ALLOT_ASSIGN_OR_RETURN(const auto usage, CollectUsage(engine_));
  AddUsageSeries(usage, families);
  if (!per_framework_) return absl::OkStatus();
  ALLOT_ASSIGN_OR_RETURN(MetricFamilies frameworks, CollectFrameworks(engine_));
  std::ranges::move(frameworks, std::back_inserter(families));
  return absl::OkStatus();
}

}  // namespace allot::server
