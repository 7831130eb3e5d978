#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace allot::agent {

struct GpuInventory {
  // Values for CUDA_VISIBLE_DEVICES: indexes, or UUIDs if any GPU is partitioned by MIG. A
  // partitioned GPU is replaced by its MIG instances.
  std::vector<std::string> ids;
  // For example "H100-80GB-HBM3" or "A100-MIG". Different models are joined by "+".
  std::string model;
};

// Parses the output of `nvidia-smi -L`.
GpuInventory ParseGpuList(absl::string_view listing);

// Returns an empty inventory if nvidia-smi is not installed, and an error if it fails.
absl::StatusOr<GpuInventory> DetectGpus();

}  // namespace allot::agent
