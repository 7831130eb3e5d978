#include "allot/client/cli/commands/roles/role_table.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"

#include "allot/client/frontend/format.h"

namespace allot::cli {
namespace {

size_t GetRoleDepth(const v1::Role& role) { return std::ranges::count(role.name(), '/'); }

std::string FormatGuarantee(const v1::Role& role) {
  const std::string amounts = frontend::FormatAmounts(role.guarantee().amounts());
  return role.lend() && !amounts.empty() ? amounts + " (lent)" : amounts;
}

Table::Cell FormatShortfall(const v1::Role& role) {
  // A shortfall is highlighted only if the role has waiting demands.
  return {frontend::FormatAmounts(role.shortfall().amounts()),
          role.waiting().amounts().empty() ? Style::kPlain : Style::kYellow};
}

}  // namespace

Table BuildRoleTreeTable(const v1::ListRolesResponse& reply) {
  Table table({"ROLE", ">WEIGHT", ">SHARE", "", ">AVERAGE?", "ALLOCATED", "OFFERED?", "GUARANTEE?",
               "SHORTFALL?", "LIMIT?", "WAITING?"});
  for (const v1::Role& role : reply.roles()) {
    const size_t indent =
        GetRoleDepth(role) - std::min(GetRoleDepth(role), GetRoleDepth(reply.roles(0)));
    table.AddRow({std::string(2 * indent, ' ') + role.name(),
                  absl::StrCat(role.weight()),
                  frontend::FormatPercent(role.dominant_share()),
                  {frontend::FormatBar(role.dominant_share(), 10), Style::kGreen},
                  FormatAverageShare(role),
                  frontend::FormatAmounts(role.allocated()),
                  frontend::FormatAmounts(role.offered()),
                  FormatGuarantee(role),
                  FormatShortfall(role),
                  frontend::FormatAmounts(role.limit().amounts()),
                  frontend::FormatAmounts(role.waiting().amounts())});
  }
  return table;
}

Table BuildRoleListTable(const v1::ListRolesResponse& reply) {
  Table table({"ROLE", ">WEIGHT", ">SHARE", ">AVERAGE?", "OF?", ">FRAMEWORKS", "CONSUMED",
               "RESERVED?", "GUARANTEE", "SHORTFALL?", "LIMIT", "WAITING?"});
  for (const v1::Role& role : reply.roles()) {
    table.AddRow({role.name(), absl::StrCat(role.weight()),
                  frontend::FormatPercent(role.dominant_share()), FormatAverageShare(role),
                  role.dominant_resource(), frontend::FormatNonZeroCount(role.framework_count()),
                  frontend::FormatAmounts(role.consumed().amounts()),
                  frontend::FormatAmounts(role.reserved().amounts()), FormatGuarantee(role),
                  FormatShortfall(role), frontend::FormatAmounts(role.limit().amounts()),
                  frontend::FormatAmounts(role.waiting().amounts())});
  }
  return table;
}

std::string FormatAverageShare(const v1::Role& role) {
  return role.has_average_share() ? frontend::FormatPercent(role.average_share()) : "";
}

}  // namespace allot::cli
