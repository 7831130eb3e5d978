#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <string>
#include <utility>

#include "allot/core/allocator.h"

namespace allot::testing {

// Sets a pod and rack topology, and enables accounting of GPUs by model.
void AddHardwareOptions(Options& options);

std::string GenerateBytes(uint64_t seed, size_t count);

// Generates request fields from a byte string, so that either a seed or a fuzzer can drive it.
// Names and amounts come from short lists, so that ties, collisions and contention are common.
class Generator {
 public:
  explicit Generator(std::string bytes) : bytes_(std::move(bytes)) {}

  // Once the input is exhausted, every choice returns the first alternative.
  bool IsExhausted() const { return next_index_ >= bytes_.size(); }
  // Returns a value in [0, `bound`). Requires 0 < `bound` <= 256.
  size_t PickIndex(size_t bound) {
    return IsExhausted() ? 0 : static_cast<unsigned char>(bytes_[next_index_++]) % bound;
  }
  bool SampleOneIn(size_t odds) { return PickIndex(odds) == odds - 1; }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[PickIndex(choices.size())];
  }
  // Requires that `choices` is not empty.
  const auto& PickFrom(const auto& choices) {
    return *std::next(choices.begin(), static_cast<ptrdiff_t>(PickIndex(choices.size())));
  }

  RolePath PickRole();
  // Never returns the default role `*`.
  RolePath PickNamedRole();
  RoleUpdate GenerateRoleUpdate();
  Labels GenerateAttributes();
  Constraints GenerateConstraints();
  std::vector<Quantities> GenerateMinOffer();
  FrameworkSpec GenerateFrameworkSpec();
  DemandSpec GenerateDemandSpec(const RolePath& role);
  // Returns unreserved CPUs, memory, GPUs and ports.
  Resources GenerateUnreservedResources();
  // Like GenerateUnreservedResources(), plus static reservations and disks of each source type.
  Resources GenerateDeclaredResources();
  // The next four methods require AddHardwareOptions().
  Resources GenerateMachineResources();
  Labels GenerateTopologyAttributes();
  RoleUpdate GenerateModelQuota(const RolePath& role);
  // Randomly adds fractional GPUs, a GPU model, parts, elastic growth and a topology constraint to
  // `spec`.
  void AddHardwareFeatures(DemandSpec& spec);
  // The result has no dependencies.
  RunOnce GenerateRunOnce();
  // Returns nullopt, exit code 0 or exit code 1.
  std::optional<RunOutcome> GenerateRunOutcome();
  Resources GenerateRevocableResources();
  // Returns a random subset of `whole`, which is empty only if `whole` is empty.
  Resources GenerateSubset(const Resources& whole);
  // Returns an operation by `role` on `resources`, which must not be empty. The operation may be
  // invalid.
  Operation GenerateOperation(const Resources& resources, const RolePath& role);

 private:
  Resource GenerateSubset(const Resource& entry);
  Operation GenerateDiskOperation(const Resource& disk);

  std::string bytes_;
  size_t next_index_ = 0;
};

}  // namespace allot::testing
