#pragma once

#include <memory>
#include <string>
#include <vector>

#include "allot/benchmarks/load/connection.h"

namespace allot::testing {
class TestServer;
}  // namespace allot::testing

namespace allot::load {

// The id prefix of every agent and framework that a scenario creates.
inline constexpr char kIdPrefix[] = "load-";

// Either an allotd of this build, launched on loopback with its store in a temporary directory
// under $TMPDIR, or an existing server.
class ServerUnderTest {
 public:
  static std::unique_ptr<ServerUnderTest> Launch(std::vector<std::string> flags);
  // Uses the existing server at `address`. Throws if it has agents or frameworks, so that a cluster
  // in use is never load-tested.
  static std::unique_ptr<ServerUnderTest> Attach(const std::string& address);
  ~ServerUnderTest();

  const std::string& address() const { return address_; }
  bool IsLaunched() const { return server_ != nullptr; }
  // Stops a launched server, which must exit cleanly, or removes the scenario's objects from an
  // attached one.
  void TearDown();

  // The remaining methods require a launched server.
  std::string ScrapeMetrics() const;
  double GetResidentMegabytes() const;
  double GetPeakResidentMegabytes() const;
  double GetStoreMegabytes() const;
  double GetCpuSeconds() const;
  // Kills and restarts the server, and returns the time from the restart to the first response.
  Clock::duration KillAndRestart();

 private:
  ServerUnderTest();
  double ReadMemoryMegabytes(const std::string& field) const;

  std::string address_;
  std::unique_ptr<testing::TestServer> server_;
};

}  // namespace allot::load
