#include "allot/tests/core/harness/generator.h"

#include <algorithm>
#include <random>
#include <utility>

#include "absl/strings/str_cat.h"

#include "allot/tests/core/harness/literals.h"

namespace allot::testing {

std::string GenerateBytes(uint64_t seed, size_t count) {
  std::mt19937_64 random(seed);
  std::string bytes(count, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

void AddHardwareOptions(Options& options) {
  options.topology = {"pod", "rack"};
  options.count_by = {{"gpus", "model"}};
}

Resources Generator::GenerateMachineResources() {
  return MakeResources(absl::StrCat(
      Pick({"gpus[DEVICES]:4;mem:16;cpus:8", "gpus[DEVICES]:2;mem:8;cpus:4", "gpus:4;mem:16;cpus:4",
            "gpus[DEVICES]:2;gpus(b)[DEVICE:x]:1;mem:16;cpus:4", "mem:16;cpus:6"}),
      Pick({"", "", ";ports:[443-444]", ";cpus(a):2"})));
}

Labels Generator::GenerateTopologyAttributes() {
  Labels attributes = {{"pod", Pick({"p1", "p1", "p2"})},
                       {"rack", Pick({"r1", "r1", "r2"})},
                       {"model", Pick({"A", "B"})}};
  if (SampleOneIn(5)) attributes.erase(Pick({"pod", "rack", "model"}));
  return attributes;
}

RoleUpdate Generator::GenerateModelQuota(const RolePath& role) {
  if (SampleOneIn(2))
    return {.role = role, .limit = MakeLimits(Pick({"gpus/A:2", "gpus/A:0;gpus:3", "gpus/A:3"}))};
  return {.role = role,
          .guarantee = MakeQuantities(Pick({"gpus/A:2", "gpus/A:2;gpus:2", "gpus/A:1;gpus:4"})),
          .lend = !SampleOneIn(4)};
}

void Generator::AddHardwareFeatures(DemandSpec& spec) {
  const uint32_t gang_count = std::max(spec.count / spec.gang, 1U);
  if (SampleOneIn(3)) {
    spec.unit = MakeResources(
        Pick({"gpus:0.5", "gpus:0.6;cpus:1", "gpus/A:1", "gpus/A:2;mem:2", "gpus:1.5"}));
  }
  if (SampleOneIn(3)) {
    spec.parts = {{"head", MakeResources(Pick({"cpus:2", "cpus:4;mem:8", "gpus:1;cpus:3"}))},
                  {"workers", std::exchange(spec.unit, {}), Pick({1U, 2U, 3U})}};
    if (SampleOneIn(3))
      spec.parts[0].constraints = {{{"model", AttributeTest::Op::kNotEquals, "A"}}};
    spec.gang = 1 + spec.parts[1].count;
  }
  spec.count = spec.gang * gang_count;
  if (SampleOneIn(3)) {
    spec.grow_step = Pick({1U, 2U});
    spec.count = spec.gang + Pick({1U, 2U, 4U});
  }
  spec.within = Pick({"", "", "", "rack", "rack", "pod", "agent"});
  if ((spec.within.empty() || spec.within == "pod") && SampleOneIn(3)) spec.prefer_within = "rack";
}

RunOnce Generator::GenerateRunOnce() {
  return {.max_running = Pick({0U, 0U, 1U, 2U}),
          .max_tries = Pick({1U, 2U, 5U}),
          .exempts_preempted_tries = SampleOneIn(2)};
}

std::optional<RunOutcome> Generator::GenerateRunOutcome() {
  return SampleOneIn(3) ? std::nullopt : std::optional(RunOutcome{SampleOneIn(5) ? 1 : 0});
}

RolePath Generator::PickRole() { return SampleOneIn(10) ? RolePath() : PickNamedRole(); }

// The names exercise sort order: `a-x` sorts between `a` and `a/.`, and `a/+` before `a/.`.
RolePath Generator::PickNamedRole() {
  return MakeRole(Pick({"a", "b", "a/b", "a/c", "a", "a/b/c", "b/a", "a-x", "a/+", "a/b"}));
}

RoleUpdate Generator::GenerateRoleUpdate() {
  RoleUpdate update{.role = PickNamedRole()};
  if (SampleOneIn(3)) update.weight = Pick({1.0, 2.0, 0.5, 4.0, 3.0});
  if (SampleOneIn(2)) {
    update.guarantee = MakeQuantities(Pick({"", "cpus:1", "cpus:3", "cpus:6;mem:32",
                                            "cpus:2;gpus:2", "disk:60", "mem:16", "cpus:20"}));
  }
  if (SampleOneIn(2)) {
    update.limit = MakeLimits(
        Pick({"", "cpus:2", "cpus:6", "cpus:9;mem:48", "gpus:0", "gpus:2;disk:80", "mem:40", ""}));
  }
  if (SampleOneIn(6)) update.lend = SampleOneIn(2);
  return update;
}

Labels Generator::GenerateAttributes() {
  Labels attributes;
  if (!SampleOneIn(4)) attributes["rack"] = Pick({"r1", "r2", "r10"});
  if (SampleOneIn(2)) attributes["ssd"] = "yes";
  return attributes;
}

Constraints Generator::GenerateConstraints() {
  using enum AttributeTest::Op;
  Constraints constraints(SampleOneIn(3) ? 1 + PickIndex(2) : 0);
  for (auto& group : constraints) {
    group.resize(1 + PickIndex(2));
    for (AttributeTest& test : group) {
      test = Pick<AttributeTest>({{"ssd", kExists},
                                  {"ssd", kAbsent},
                                  {"rack", kEquals, "r1"},
                                  {"rack", kNotEquals, "r2"},
                                  {"rack", kMatches, "r[12]"},
                                  {"rack", kNotMatches, "r1"},
                                  {"hostname", kNotMatches, "n[0-2]"}});
    }
  }
  return constraints;
}

std::vector<Quantities> Generator::GenerateMinOffer() {
  std::vector<Quantities> alternatives(SampleOneIn(3) ? 1 + PickIndex(2) : 0);
  for (Quantities& minimum : alternatives) {
    minimum =
        MakeQuantities(Pick({"cpus:1", "cpus:2;mem:8", "mem:16", "cpus:1;ports:3", "gpus:1"}));
  }
  return alternatives;
}

FrameworkSpec Generator::GenerateFrameworkSpec() {
  FrameworkSpec spec{.roles = {PickRole()},
                     .revocable = SampleOneIn(2),
                     .shared = SampleOneIn(2),
                     .min_offer = GenerateMinOffer(),
                     .constraints = GenerateConstraints()};
  if (SampleOneIn(3)) spec.roles.insert(PickRole());
  if (SampleOneIn(2)) spec.scarce = {"gpus"};
  return spec;
}

DemandSpec Generator::GenerateDemandSpec(const RolePath& role) {
  DemandSpec spec{
      .role = role,
      .unit = MakeResources(Pick({"cpus:1", "cpus:1;mem:4", "cpus:3;mem:2", "cpus:0.5;mem:16",
                                  "cpus:1;gpus:1", "cpus:2;ports:2", "gpus:2;mem:8"})),
      .count = static_cast<uint32_t>(1 + PickIndex(6)),
      .priority = Pick({0, 0, 1, -1}),
      .constraints = GenerateConstraints(),
      .auto_accept = SampleOneIn(2)};
  if (SampleOneIn(4)) {
    spec.placement = Placement::kSpread;
    spec.spread_over = Pick({"", "rack"});
  }
  return spec;
}

Resources Generator::GenerateUnreservedResources() {
  Resources resources =
      MakeResources(Pick({"cpus:4;mem:32", "cpus:2;mem:16", "cpus:8;mem:16", "cpus:1.5"}));
  if (SampleOneIn(2)) resources.Add(MakeResources(Pick({"ports:[1-4]", "ports:[1-2,7-12]"})));
  if (SampleOneIn(3)) resources.Add(MakeResources(Pick({"gpus:2", "gpus:4"})));
  return resources;
}

Resources Generator::GenerateDeclaredResources() {
  Resources resources = GenerateUnreservedResources();
  if (SampleOneIn(2)) resources.Add(MakeResources("disk:50"));
  if (SampleOneIn(4))
    resources.Add(MakeResources(Pick({"disk[MOUNT:/m]:30", "disk[PATH:/p]:20", "nics:{x,y}"})));
  if (SampleOneIn(2)) {
    const std::string reservation = absl::StrCat("(", PickNamedRole().str(), ")");
    resources.Add(MakeResources(
        absl::StrCat("cpus", reservation, ":", 1 + PickIndex(3), ";disk", reservation, ":40")));
  }
  return resources;
}

Resources Generator::GenerateRevocableResources() {
  return MakeResources(Pick({"", "cpus{REV}:1", "cpus{REV}:4;mem{REV}:8", "cpus{REV}:2.5"}));
}

Resource Generator::GenerateSubset(const Resource& entry) {
  if (entry.kind.indivisible()) return entry;
  const Scalar amount = Scalar::FromThousandths(Pick({1000, 2000, 500, 8000, 20'000}));
  const Value part = entry.value.TruncateTo(amount);
  return part.empty() ? entry : Resource{entry.kind, part};
}

Resources Generator::GenerateSubset(const Resources& whole) {
  Resources part;
  for (const Resource& entry : whole) {
    if (!SampleOneIn(4)) part.Add(GenerateSubset(entry));
  }
  return part.empty() ? whole : part;
}

Operation Generator::GenerateDiskOperation(const Resource& disk) {
  using enum Operation::Type;
  if (disk.kind.spec().volume) {
    return {Pick({kDestroyVolume, kGrowVolume, kShrinkVolume}), Resources::FromValidEntries({disk}),
            Scalar::FromUnits(Pick({1, 2}))};
  }
  KindSpec spec = disk.kind.spec();
  spec.volume = Volume{Pick({"v1", "v2", "v3"}), "data"};
  spec.shared = SampleOneIn(2);
  return {kCreateVolume, Resources::FromValidEntries(
                             {{RequireOk(Kind::FromSpec(spec)), GenerateSubset(disk).value}})};
}

Operation Generator::GenerateOperation(const Resources& resources, const RolePath& role) {
  const Resources disks = resources.FilterEntries([](const Resource& entry) {
    return entry.kind.name() == "disk" && entry.kind.reserved() && !entry.kind.revocable();
  });
  if (!disks.empty() && !SampleOneIn(3)) return GenerateDiskOperation(PickFrom(disks));
  const Resource part = GenerateSubset(PickFrom(resources));
  KindSpec spec = part.kind.spec();
  spec.reservations.push_back({.role = SampleOneIn(8) ? PickRole() : role, .dynamic = true});
  if (SampleOneIn(3)) spec.reservations.back().labels["tier"] = "db";
  const absl::StatusOr<Kind> reserved = Kind::FromSpec(spec);
  if (!reserved.ok()) return {Operation::Type::kUnreserve, Resources::FromValidEntries({part})};
  return {Operation::Type::kReserve, Resources::FromValidEntries({{*reserved, part.value}})};
}

}  // namespace allot::testing
