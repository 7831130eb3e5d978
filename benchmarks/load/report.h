#pragma once

#include <optional>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

#include "allot/benchmarks/load/connection.h"

namespace allot::load {

double ToSeconds(Clock::duration duration);

// Returns the nearest-rank percentile of `values` for `fraction` in [0, 1]. `values` must not be
// empty.
double ComputePercentile(std::vector<double> values, double fraction);

class Latencies {
 public:
  void RecordSince(Clock::time_point start) {
    milliseconds_.push_back(1e3 * ToSeconds(Clock::now() - start));
  }
  void Merge(const Latencies& other) {
    milliseconds_.insert(milliseconds_.end(), other.milliseconds_.begin(),
                         other.milliseconds_.end());
  }
  double GetPercentileMs(double fraction) const {
    return ComputePercentile(milliseconds_, fraction);
  }
  size_t size() const { return milliseconds_.size(); }

 private:
  std::vector<double> milliseconds_;
};

struct Goal {
  static Goal AtLeast(double value) { return {value, true}; }
  static Goal AtMost(double value) { return {value, false}; }

  bool IsMetBy(double measured) const { return at_least ? measured >= value : measured <= value; }

  double value;
  bool at_least;
};

// The results of one run. Each is printed to `progress` when it is added.
class Report {
 public:
  explicit Report(std::ostream& progress) : progress_(progress) {}

  void BeginScenario(std::string name) { scenario_ = std::move(name); }
  void AddResult(const std::string& name, double value, const std::string& unit,
                 std::optional<Goal> goal = {});
  // Adds the sample count, the median, the 99th percentile with `p99_goal`, and the maximum.
  void AddLatencies(const std::string& name, const Latencies& latencies,
                    std::optional<Goal> p99_goal = {});

  std::string ToJson() const;

 private:
  struct BenchmarkResult {
    std::string ToLine() const;

    std::string scenario;
    std::string name;
    double value;
    std::string unit;
    std::optional<Goal> goal;
  };

  std::ostream& progress_;
  std::string scenario_;
  std::vector<BenchmarkResult> results_;
};

}  // namespace allot::load
