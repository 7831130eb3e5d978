#include "allot/client/process/environment.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "allot/client/process/job_supervisor.h"
#include "allot/core/resources/item_set.h"

namespace allot::process {
namespace {

std::string FormatGpuIds(const v1::Resources& resources) {
  std::vector<std::string> gpu_ids;
  for (const v1::Resource& entry : resources.entries()) {
    if (entry.name() != "gpus") continue;
    if (!entry.device().empty()) gpu_ids.push_back(entry.device());
    gpu_ids.insert(gpu_ids.end(), entry.set().items().begin(), entry.set().items().end());
    for (const v1::Range& range : entry.ranges().ranges()) {
      // Bounds the loop: an environment larger than kMaxEnvironmentBytes is rejected later.
      for (uint64_t i = range.begin(); i <= range.end() && gpu_ids.size() < kMaxEnvironmentBytes;
           ++i) {
        gpu_ids.push_back(absl::StrCat(i));
      }
    }
  }
  std::ranges::sort(gpu_ids, IsLessInNaturalOrder);
  gpu_ids.erase(std::unique(gpu_ids.begin(), gpu_ids.end()), gpu_ids.end());
  return absl::StrJoin(gpu_ids, ",");
}

// Returns the smallest fraction that `resources` has of any GPU device, or 1 if it has none.
double GetMinGpuShare(const v1::Resources& resources) {
  double share = 1;
  for (const v1::Resource& entry : resources.entries()) {
    if (entry.name() == "gpus" && !entry.device().empty()) share = std::min(share, entry.scalar());
  }
  return share;
}

}  // namespace

EnvironmentVariables BuildAllocationEnvironment(const v1::Allocation& allocation,
                                                const v1::Resources& agent_total,
                                                bool has_device_order) {
  EnvironmentVariables variables = {{"ALLOT_FRAMEWORK", allocation.framework_id()},
                                    {"ALLOT_ALLOCATION", allocation.id()},
                                    {"ALLOT_AGENT", allocation.agent_id()},
                                    {"ALLOT_RESOURCES", allocation.resources().text()}};
  const std::string gpu_ids = FormatGpuIds(allocation.resources());
  // On an agent with GPUs, a command that requested none gets an empty CUDA_VISIBLE_DEVICES.
  if (!gpu_ids.empty() || !FormatGpuIds(agent_total).empty())
    variables["CUDA_VISIBLE_DEVICES"] = gpu_ids;
  if (gpu_ids.empty()) return variables;
  variables["ALLOT_GPU_SHARE"] = absl::StrCat(GetMinGpuShare(allocation.resources()));
  // By default CUDA numbers the fastest GPU first, whereas nvidia-smi uses PCI bus order.
  if (!has_device_order && gpu_ids.find_first_not_of("0123456789,") == std::string::npos)
    variables["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID";
  return variables;
}

}  // namespace allot::process
