#pragma once

#include <functional>
#include <string>

#include "allot/benchmarks/load/report.h"

namespace allot::load {

// Measures the latency of alternating reads and mutations on a separate connection while `work`
// runs. Requires agent 0 and framework 0.
Latencies ProbeLatencyDuring(const std::string& address, const std::function<void()>& work);

}  // namespace allot::load
