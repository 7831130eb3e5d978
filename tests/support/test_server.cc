#include "allot/tests/support/test_server.h"

#include <algorithm>
#include <csignal>
#include <iostream>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"

#include "allot/tests/support/network.h"
#include "allot/tests/support/programs.h"

namespace allot::testing {
namespace {

// Returns the token that follows `prefix` in `text`, or nullopt if it is absent or not yet
// completely written.
std::optional<std::string> FindTokenAfter(const std::string& text, const std::string& prefix) {
  const size_t prefix_position = text.find(prefix);
  if (prefix_position == std::string::npos) return std::nullopt;
  const size_t begin = prefix_position + prefix.size();
  const size_t end = text.find_first_of(" ,\n", begin);
  if (end == std::string::npos) return std::nullopt;
  return text.substr(begin, end - begin);
}

}  // namespace

TestServer::TestServer(TestServerOptions options)
    : options_(std::move(options)), address_(MakeLoopbackAddress(FindFreePort())) {
  if (options_.data_dir.empty()) options_.data_dir = temp_directory_.GetPath("data");
  Start();
}

TestServer::~TestServer() {
  if (expected_to_run_) {
    process_->SendSignal(SIGCONT);
    process_->SendSignal(SIGTERM);
    EXPECT_EQ(process_->Wait(), 0) << "allotd did not exit with status 0 on SIGTERM";
  }
  if (::testing::Test::HasFailure()) {
    constexpr size_t kMaxLogBytes = 20'000;
    const std::string full_log = previous_logs_ + log();
    std::cerr << "The log of allotd on " << address_ << ":\n"
              << full_log.substr(full_log.size() - std::min(full_log.size(), kMaxLogBytes));
  }
}

std::string TestServer::ScrapeMetrics() const {
  auto text = FetchUrl(absl::StrCat("http://", metrics_address_, "/metrics"));
  if (!text.ok()) throw std::runtime_error(text.status().ToString());
  return *std::move(text);
}

std::optional<double> TestServer::GetMetric(const std::string& series) const {
  const auto value = FindTokenAfter(ScrapeMetrics(), absl::StrCat("\n", series, " "));
  return value ? std::optional(std::stod(*value)) : std::nullopt;
}

int TestServer::Stop() {
  process_->SendSignal(SIGTERM);
  return WaitForExit();
}

void TestServer::Kill() {
  process_->SendSignal(SIGKILL);
  WaitForExit();
}

int TestServer::WaitForExit() {
  expected_to_run_ = false;
  if (const auto exit_code = process_->Wait()) return *exit_code;
  throw std::runtime_error("timed out waiting for allotd to exit:\n" + log());
}

void TestServer::Start() {
  if (process_ != nullptr) previous_logs_ += log();
  process_ = nullptr;
  process_ = std::make_unique<Process>(BuildCommand(), options_.process);
  const auto address = WaitForAddress("listening on ");
  const auto metrics_address = address ? WaitForAddress("serving metrics on ") : std::nullopt;
  expected_to_run_ = metrics_address.has_value();
  if (!expected_to_run_) throw std::runtime_error("allotd did not start:\n" + log());
  address_ = *address;
  metrics_address_ = *metrics_address;
}

void TestServer::Restart() {
  EXPECT_EQ(Stop(), 0);
  Start();
}

std::vector<std::string> TestServer::BuildCommand() const {
  const auto has_flag = [&](const std::string& name) {
    return std::ranges::any_of(options_.flags, [&](const std::string& flag) {
      return flag == name || flag.starts_with(name + "=");
    });
  };
  std::vector<std::string> command = {GetProgramPath("allotd")};
  if (!has_flag("--listen")) command.push_back("--listen=" + address_);
  if (!has_flag("--metrics-listen"))
    command.push_back("--metrics-listen=" + MakeLoopbackAddress(0));
  if (!has_flag("--in-memory") && !has_flag("--etcd")) {
    command.push_back("--data-dir=" + options_.data_dir);
  }
  command.insert(command.end(), options_.flags.begin(), options_.flags.end());
  return command;
}

std::optional<std::string> TestServer::WaitForAddress(const std::string& prefix) const {
  const bool finished_waiting = WaitUntil(
      [&] { return !process_->IsRunning() || FindTokenAfter(log(), prefix).has_value(); });
  return finished_waiting ? FindTokenAfter(log(), prefix) : std::nullopt;
}

}  // namespace allot::testing
