#include "allot/client/agent/gpus.h"

#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "re2/re2.h"

#include "allot/client/agent/subprocess.h"

namespace allot::agent {
namespace {

struct ListedGpu {
  std::string index;
  std::string name;
  std::string uuid;
  bool is_mig_instance = false;
};

}  // namespace

GpuInventory ParseGpuList(absl::string_view listing) {
  static const RE2 gpu_pattern(R"(GPU (\d+): (?:NVIDIA )?(.+) \(UUID: (\S+)\)\s*)");
  static const RE2 mig_instance_pattern(R"(\s+MIG (\S+)\s+Device\s+\d+: \(UUID: (\S+)\)\s*)");
  static const RE2 separators("[^A-Za-z0-9.]+");
  std::vector<ListedGpu> listed_gpus;
  std::string parent_gpu_name;
  for (const std::string& line : std::vector<std::string>(absl::StrSplit(listing, '\n'))) {
    ListedGpu gpu;
    if (RE2::FullMatch(line, gpu_pattern, &gpu.index, &gpu.name, &gpu.uuid)) {
      parent_gpu_name = gpu.name;
      listed_gpus.push_back(gpu);
    } else if (RE2::FullMatch(line, mig_instance_pattern, &gpu.name, &gpu.uuid) &&
               !listed_gpus.empty()) {
      if (!listed_gpus.back().is_mig_instance) listed_gpus.pop_back();
      listed_gpus.push_back(
          {.name = parent_gpu_name + " MIG", .uuid = gpu.uuid, .is_mig_instance = true});
    }
  }
  const bool use_uuids = std::ranges::any_of(listed_gpus, &ListedGpu::is_mig_instance);
  GpuInventory gpus;
  std::set<std::string> models;
  for (ListedGpu& gpu : listed_gpus) {
    gpus.ids.push_back(use_uuids ? gpu.uuid : gpu.index);
    RE2::GlobalReplace(&gpu.name, separators, "-");
    models.emplace(absl::StripSuffix(gpu.name, "-"));
  }
  gpus.model = absl::StrJoin(models, "+");
  return gpus;
}

absl::StatusOr<GpuInventory> DetectGpus() {
  const absl::StatusOr<SubprocessResult> result =
      RunSubprocess({"nvidia-smi", "-L"}, absl::Minutes(1));
  if (absl::IsNotFound(result.status())) return GpuInventory();
  if (result.ok() && (result->exit_code == 0 || absl::StartsWith(result->output, "No devices")))
    return ParseGpuList(result->output);
  return absl::FailedPreconditionError(
      "`nvidia-smi -L` failed: " +
      ExtractFirstLine(result.ok() ? result->output : result.status().message()) +
      "; repair the driver, or declare the GPUs in --resources (gpus:0 for none)");
}

}  // namespace allot::agent
