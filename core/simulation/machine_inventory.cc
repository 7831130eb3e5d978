#include "allot/core/simulation/machine_inventory.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <set>

#include "allot/core/resources/notation.h"
#include "allot/core/state/topology.h"

namespace allot::simulation {
namespace {

int64_t DivideRoundingUp(int64_t amount, int64_t divisor) {
  return (amount + divisor - 1) / divisor;
}

Quantities DivideIntoUnits(const Quantities& requested, int64_t unit_count) {
  Quantities unit;
  for (const auto& [name, amount] : requested) {
    const bool is_whole = amount == Scalar::FromUnits(amount.whole_units());
    unit.Set(name, is_whole ? Scalar::FromUnits(DivideRoundingUp(amount.whole_units(), unit_count))
                            : Scalar::FromThousandths(
                                  DivideRoundingUp(amount.thousandths(), unit_count)));
  }
  return unit;
}

}  // namespace

MachineInventory::MachineInventory(const std::vector<NewAgent>& agents,
                                   const std::vector<std::string>& topology)
    : domains_by_level_(topology.size()) {
  for (const NewAgent& agent : agents) {
    Quantities size;
    for (const auto& [kind, value] : agent.resources) {
      if (!kind.revocable()) size.Add(kind.name(), value.GetAmount());
    }
    total_ += size;
    const auto add_machine = [&, text = ToString(size)](MachineTypeMap& machines) {
      ++machines.try_emplace(text, MachineType{size}).first->second.count;
    };
    add_machine(machines_);
    for (auto path = core::ComputeDomainPath(topology, agent.profile); !path.empty();
         path.pop_back())
      add_machine(domains_by_level_[path.size() - 1][path]);
  }
}

std::optional<MachineInventory::Gang> MachineInventory::SplitIntoGang(const Job& job) const {
  Quantities requested;
  for (const auto& [name, amount] : job.requested) {
    if (total_.Get(name).is_positive()) requested.Set(name, amount);
  }
  if (requested.empty()) return std::nullopt;

  // For each machine type, the minimum number of machines that the job needs.
  std::set<int64_t> sizes;
  for (const auto& [text, machine_type] : machines_) {
    int64_t size = job.min_machine_count;
    for (const auto& [name, amount] : requested) {
      const int64_t capacity = machine_type.size.Get(name).thousandths();
      size = capacity > 0 ? std::max(size, DivideRoundingUp(amount.thousandths(), capacity))
                          : std::numeric_limits<int64_t>::max();
    }
    if (std::cmp_less_equal(size, kMaxJobMachines)) sizes.insert(size);
  }
  for (const int64_t size : sizes) {
    const Quantities unit = DivideIntoUnits(requested, size);
    const auto has_capacity = [&](const MachineTypeMap& machines) {
      return std::cmp_greater_equal(CountFittingUnits(machines, unit), size);
    };
    if (!has_capacity(machines_)) continue;
    const auto feasible_level_count =
        std::ranges::count_if(domains_by_level_, [&](const auto& domains) {
          return size > 1 && std::ranges::any_of(std::views::values(domains), has_capacity);
        });
    const auto is_rounded = [&](const auto& entry) {
      return entry.second * size > requested.Get(entry.first);
    };
    return Gang{*ParseResources(ToString(unit)), static_cast<uint32_t>(size),
                std::ranges::any_of(unit, is_rounded), static_cast<uint8_t>(feasible_level_count)};
  }
  return std::nullopt;
}

uint64_t MachineInventory::CountFittingUnits(const MachineTypeMap& machines,
                                             const Quantities& unit) {
  uint64_t unit_count = 0;
  for (const auto& [text, machine_type] : machines) {
    int64_t units_per_machine = kMaxJobMachines;
    for (const auto& [name, amount] : unit) {
      units_per_machine = std::min(
          units_per_machine, machine_type.size.Get(name).thousandths() / amount.thousandths());
    }
    unit_count += static_cast<uint64_t>(units_per_machine) * machine_type.count;
  }
  return unit_count;
}

}  // namespace allot::simulation
