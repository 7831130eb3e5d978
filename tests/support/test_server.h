#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "allot/tests/support/files.h"
#include "allot/tests/support/process.h"

namespace allot::testing {

struct TestServerOptions {
  std::vector<std::string> flags;
  // Defaults to a temporary directory. Ignored if `flags` has --in-memory or --etcd.
  std::string data_dir;
  ProcessOptions process;
};

// Runs the real allotd on loopback, and prints its log if the test fails. The destructor stops a
// server that is still expected to run and requires a clean exit, so that a crash or a leak fails
// the test.
class TestServer {
 public:
  // Starts allotd and waits until it listens. Throws, with its log, on failure.
  explicit TestServer(TestServerOptions options = {});
  ~TestServer();
  TestServer(const TestServer&) = delete;
  TestServer& operator=(const TestServer&) = delete;

  // Both are "HOST:PORT". address() is stable across restarts.
  const std::string& address() const { return address_; }
  const std::string& metrics_address() const { return metrics_address_; }
  const std::string& data_dir() const { return options_.data_dir; }

  // Changes to the options take effect at the next Start().
  TestServerOptions& options() { return options_; }
  // The most recently started process.
  const Process& process() const { return *process_; }
  std::string log() const { return process_->err(); }

  // Returns the body of /metrics.
  std::string ScrapeMetrics() const;
  // Returns the value of `series`, written as in the scrape: `allot_role_weight{role="eng"}`.
  std::optional<double> GetMetric(const std::string& series) const;

  // Sends SIGTERM, and returns the exit code.
  int Stop();
  // Sends SIGKILL.
  void Kill();
  // Waits for the server to exit without sending it a signal, and returns the exit code.
  int WaitForExit();
  // Starts the server on the same address and data directory, first killing any running process.
  void Start();
  // Calls Stop(), then Start().
  void Restart();

 private:
  std::vector<std::string> BuildCommand() const;
  std::optional<std::string> WaitForAddress(const std::string& prefix) const;

  TempDir temp_directory_;
  TestServerOptions options_;
  std::string address_;
  std::string metrics_address_;
  std::string previous_logs_;
  std::unique_ptr<Process> process_;
  bool expected_to_run_ = false;
};

}  // namespace allot::testing
