#pragma once

#include <chrono>

#include "allot/benchmarks/load/report.h"
#include "allot/benchmarks/load/server_under_test.h"

namespace allot::load {

// Scenario parameters. The performance goals apply to these default sizes.
struct Workload {
  // The duration of each timed measurement.
  Clock::duration duration = std::chrono::seconds(10);
  int in_flight = 64;
  int batch = 100;
  int agents = 50'000;
  int frameworks = 5'000;
  int allocations = 1'000'000;
  int samples = 2'000;
};

// Each scenario requires an empty server. GetScenarios() in main.cc describes what each measures.
void MeasureMutations(const Workload& workload, ServerUnderTest& target, Report& report);
void MeasureOpenBatches(const Workload& workload, ServerUnderTest& target, Report& report);
void MeasureWatchedBatches(const Workload& workload, ServerUnderTest& target, Report& report);
void MeasureDemandBatches(const Workload& workload, ServerUnderTest& target, Report& report);
void MeasureWakeUp(const Workload& workload, ServerUnderTest& target, Report& report);
void MeasureInterference(const Workload& workload, ServerUnderTest& target, Report& report);
void MeasurePlacement(const Workload& workload, ServerUnderTest& target, Report& report);
void MeasureMixedQueue(const Workload& workload, ServerUnderTest& target, Report& report);
void MeasureGangQueue(const Workload& workload, ServerUnderTest& target, Report& report);
void MeasureLimitedQueue(const Workload& workload, ServerUnderTest& target, Report& report);
void MeasureClaims(const Workload& workload, ServerUnderTest& target, Report& report);
void MeasureForecast(const Workload& workload, ServerUnderTest& target, Report& report);
void MeasureScale(const Workload& workload, ServerUnderTest& target, Report& report);
void MeasureHeartbeats(const Workload& workload, ServerUnderTest& target, Report& report);
void RunSoakTest(const Workload& workload, ServerUnderTest& target, Report& report);

}  // namespace allot::load
