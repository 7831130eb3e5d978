#include "allot/client/cli/commands/cluster_file/quota.h"

#include <algorithm>
#include <iterator>

#include "allot/core/base/status_macros.h"
#include "allot/core/resources/guarantees.h"
#include "allot/protos/convert/resources.h"

namespace allot::cli {

absl::StatusOr<Quantities> SumTopLevelGuarantees(const RolesByName& roles) {
  // Keyed by role, with "" for the root. A role sorts after its ancestors.
  std::map<std::string, Quantities> guarantee_sums = {{"", {}}};
  for (const auto& [path, role] : roles) guarantee_sums.try_emplace(path);
  while (guarantee_sums.size() > 1) {
    const auto last_node = guarantee_sums.extract(std::prev(guarantee_sums.end()));
    const std::string& path = last_node.key();
    if (const auto role = roles.find(path); role != roles.end()) {
      ALLOT_ASSIGN_OR_RETURN(last_node.mapped(),
                             ComputeEffectiveGuarantee(path, role->second.guarantee,
                                                       role->second.limit, last_node.mapped()));
    }
    const size_t slash = path.rfind('/');
    Quantities& sum = guarantee_sums[slash == std::string::npos ? "" : path.substr(0, slash)];
    ALLOT_RETURN_IF_ERROR(AddGuarantees(last_node.mapped(), sum));
  }
  return guarantee_sums.begin()->second;
}

std::vector<v1::RoleUpdate> ComputeGuaranteeReductions(const RolesByName& current,
                                                       const RolesByName& desired) {
  std::vector<v1::RoleUpdate> updates;
  for (const auto& [path, role] : current) {
    Quantities min_guarantee;
    for (const auto& [name, amount] : role.guarantee) {
      min_guarantee.Set(name, std::min(amount, desired.at(path).guarantee.Get(name)));
    }
    if (min_guarantee == role.guarantee) continue;
    v1::RoleUpdate& update = updates.emplace_back();
    update.set_name(path);
    ToMessage(min_guarantee, update.mutable_guarantee());
  }
  std::ranges::reverse(updates);
  return updates;
}

}  // namespace allot::cli
