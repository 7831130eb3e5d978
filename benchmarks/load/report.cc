#include "allot/benchmarks/load/report.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "nlohmann/json.hpp"

namespace allot::load {

double ToSeconds(Clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

double ComputePercentile(std::vector<double> values, double fraction) {
  const auto rank = static_cast<size_t>(std::ceil(fraction * static_cast<double>(values.size())));
  std::ranges::sort(values);
  return values.at(std::max<size_t>(rank, 1) - 1);
}

void Report::AddResult(const std::string& name, double value, const std::string& unit,
                       std::optional<Goal> goal) {
  results_.push_back({scenario_, name, value, unit, goal});
  progress_ << results_.back().ToLine() << std::endl;
}

void Report::AddLatencies(const std::string& name, const Latencies& latencies,
                          std::optional<Goal> p99_goal) {
  AddResult(name + ", samples", static_cast<double>(latencies.size()), "");
  if (latencies.size() == 0) return;
  AddResult(name + ", p50", latencies.GetPercentileMs(0.5), "ms");
  AddResult(name + ", p99", latencies.GetPercentileMs(0.99), "ms", p99_goal);
  AddResult(name + ", max", latencies.GetPercentileMs(1), "ms");
}

std::string Report::BenchmarkResult::ToLine() const {
  const int decimals = value >= 1'000 || value == std::floor(value) ? 0 : 2;
  std::string line =
      absl::StrFormat("%-13s %-52s %10.*f %-11s", scenario, name, decimals, value, unit);
  if (goal) {
    absl::StrAppendFormat(&line, " goal %s %g: %s", goal->at_least ? ">=" : "<=", goal->value,
                          goal->IsMetBy(value) ? "met" : "MISSED");
  }
  line.erase(line.find_last_not_of(' ') + 1);
  return line;
}

std::string Report::ToJson() const {
  auto results = nlohmann::ordered_json::array();
  for (const BenchmarkResult& result : results_) {
    nlohmann::ordered_json& entry = results.emplace_back();
    entry = {{"scenario", result.scenario},
             {"name", result.name},
             {"value", result.value},
             {"unit", result.unit}};
    if (!result.goal) continue;
    entry["goal"] = result.goal->value;
    entry["bound"] = result.goal->at_least ? "at_least" : "at_most";
    entry["met"] = result.goal->IsMetBy(result.value);
  }
  return nlohmann::ordered_json{{"figures", results}}.dump(2);
}

}  // namespace allot::load
