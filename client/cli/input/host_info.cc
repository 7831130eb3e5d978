#include "allot/client/cli/input/host_info.h"

#include <sched.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>

#include "allot/core/base/status_macros.h"

namespace allot::cli {
namespace {

Quantities DetectHostCapacity() {
  std::array<cpu_set_t, 8> cpus{};  // 8,192 CPUs, the maximum that Linux supports.
  sched_getaffinity(0, sizeof(cpus), cpus.data());
  const int64_t bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  Quantities capacity;
  capacity.Set("cpus", Scalar::FromUnits(CPU_COUNT_S(sizeof(cpus), cpus.data())));
  capacity.Set("mem", Scalar::FromUnits(bytes / (int64_t{1024} * 1024)));
  return capacity;
}

}  // namespace

std::string GetHostname() {
  utsname host{};
  uname(&host);
  return host.nodename;
}

absl::StatusOr<Resources> AddHostCapacity(Resources resources) {
  const Quantities declared = resources.ToDeclared().ToQuantities();
  for (const auto& [name, amount] : DetectHostCapacity()) {
    ALLOT_ASSIGN_OR_RETURN(const Kind kind, Kind::FromSpec({.name = name}));
    if (declared.Get(name).is_zero()) resources.Add(Resource{kind, amount});
  }
  return Resources::FromEntries({resources.begin(), resources.end()});
}

}  // namespace allot::cli
