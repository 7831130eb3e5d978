#include "allot/server/allotd/daemon.h"

#include <pthread.h>

#include <csignal>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "spdlog/spdlog.h"

#include "allot/core/base/loopback.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/server/engine/build_info.h"
#include "allot/server/metrics/event_metrics.h"
#include "allot/server/metrics/metrics_endpoint.h"
#include "allot/server/metrics/state_collector.h"
#include "allot/server/rpc/service.h"
#include "allot/server/rpc/transport.h"
#include "allot/server/store/backup.h"

namespace allot::server {
namespace {

absl::StatusOr<std::unique_ptr<Store>> OpenStore(const Settings& settings, EtcdOptions etcd) {
  if (settings.in_memory) return OpenMemoryStore();
  if (etcd.endpoints.empty()) return OpenSqliteStore(settings.data_dir);
  if (etcd.advertised_address.empty()) etcd.advertised_address = settings.listen;
  etcd.on_problem = [](const std::string& problem) {
    spdlog::warn("etcd: {}", EscapeUnprintable(problem));
  };
  return OpenEtcdStore(std::move(etcd));
}

std::string FormatStoreLocation(const Settings& settings) {
  if (settings.in_memory) return "in memory only";
  if (settings.etcd.endpoints.empty()) return "in " + EscapeUnprintable(settings.data_dir);
  return "in etcd under prefix " + EscapeUnprintable(settings.etcd.prefix);
}

// Reports leadership changes to the log and the gRPC health service.
class LeadershipReporter final : public LeadershipListener {
 public:
  LeadershipReporter(Transport& transport, const MetricsEndpoint* metrics)
      : transport_(transport), metrics_(metrics) {}

  void OnStandby(const std::string& leader) override {
    spdlog::info("running as a standby; the leader is at {}", EscapeUnprintable(leader));
    LogAddressesOnce();
  }

  void OnLeadershipAcquired(uint64_t term) override {
    transport_.SetServing(true);
    spdlog::info("became the leader in term {}", term);
    LogAddressesOnce();
  }

  void OnWarning(const std::string& message) override {
    spdlog::warn("{}", EscapeUnprintable(message));
  }

  void OnLeadershipLost(const absl::Status& reason) override {
    transport_.SetServing(false);
    if (!reason.ok()) spdlog::warn("stopped serving: {}", EscapeUnprintable(reason.message()));
  }

 private:
  void LogAddressesOnce() {
    if (std::exchange(has_logged_addresses_, true)) return;
    if (metrics_ != nullptr) spdlog::info("serving metrics on {}", metrics_->address());
    spdlog::info("listening on {}", transport_.address());
  }

  Transport& transport_;
  const MetricsEndpoint* metrics_;
  bool has_logged_addresses_ = false;
};

// Lets the store wake the engine. The indirection is needed because the store outlives the engine.
class EngineWaker {
 public:
  void SetEngine(Engine* engine) {
    const std::lock_guard lock(mutex_);
    engine_ = engine;
  }

  void WakeEngine() {
    const std::lock_guard lock(mutex_);
    if (engine_ != nullptr) engine_->WakeWriter();
  }

 private:
  std::mutex mutex_;
  Engine* engine_ = nullptr;
};

// New threads inherit the signal mask, so only the thread from StartSignalThread() receives these
// signals.
sigset_t BlockStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

std::jthread StartSignalThread(const sigset_t& signals, Engine& engine) {
  return std::jthread([signals, &engine](const std::stop_token& stop_token) {
    const std::stop_callback interrupt_wait(
        stop_token, [self = pthread_self()] { pthread_kill(self, SIGINT); });
    int signal = 0;
    sigwait(&signals, &signal);
    if (stop_token.stop_requested()) return;
    spdlog::info("stopping on {}", signal == SIGTERM ? "SIGTERM" : "SIGINT");
    engine.Stop();
  });
}

absl::StatusOr<std::unique_ptr<MetricsEndpoint>> ServeMetrics(
    const Settings& settings, const EventMetrics& event_metrics,
    std::shared_ptr<StateCollector> state) {
  if (settings.no_metrics) return nullptr;
  if (!IsLocalAddress(settings.metrics_listen)) {
    spdlog::warn(
        "the metrics endpoint {} is not on loopback and has no authentication; metrics include "
        "role names; set --metrics-listen to a loopback address to restrict access",
        EscapeUnprintable(settings.metrics_listen));
  }
  return MetricsEndpoint::Listen(settings.metrics_listen,
                                 {std::move(state), event_metrics.registry()});
}

}  // namespace

absl::Status RunDaemon(const Settings& settings) {
  const sigset_t stop_signals = BlockStopSignals();
  spdlog::info("starting allotd {} with policy {} and seed {}; state is stored {}", GetVersion(),
               settings.engine.allocator.policy, settings.engine.allocator.seed,
               FormatStoreLocation(settings));
  ALLOT_ASSIGN_OR_RETURN(const auto access, AccessControl::Open(settings.access, settings.listen));
  ALLOT_ASSIGN_OR_RETURN(
      const auto transport,
      Transport::Listen(settings.listen, access->CreateServerCredentials(), settings.rpc_threads));

  EngineWaker waker;
  EtcdOptions etcd = settings.etcd;
  etcd.on_deposed = [&waker](const absl::Status& /*reason*/) { waker.WakeEngine(); };
  if (etcd.advertised_address.empty()) etcd.advertised_address = transport->address();
  if (!etcd.endpoints.empty() && (absl::StartsWith(etcd.advertised_address, "0.0.0.0:") ||
                                  absl::StartsWith(etcd.advertised_address, "[::]:"))) {
    return absl::InvalidArgumentError(
        absl::StrCat("advertised address ", QuoteText(etcd.advertised_address),
                     " is a wildcard address; set --advertise to an address at which clients can "
                     "reach this server"));
  }
  ALLOT_ASSIGN_OR_RETURN(const auto store, OpenStore(settings, std::move(etcd)));

  const SteadyClock clock;
  EventMetrics event_metrics(GetMethodNames());
  AdmissionController admission(settings.admission);
  Engine engine(settings.engine, *store, clock, event_metrics);
  waker.SetEngine(&engine);
  const absl::Cleanup disconnect = [&] { waker.SetEngine(nullptr); };
  ALLOT_ASSIGN_OR_RETURN(const auto metrics,
                         ServeMetrics(settings, event_metrics,
                                      std::make_shared<StateCollector>(
                                          engine, admission, *access, settings.framework_metrics)));

  Service service({engine, *store, *access, admission, event_metrics, settings.heartbeat_interval,
                   settings.forecasts});
  transport->Serve([&](std::shared_ptr<ServerCall> call) { service.HandleCall(std::move(call)); });
  const std::jthread signal_thread = StartSignalThread(stop_signals, engine);
  LeadershipReporter reporter(*transport, metrics.get());
  absl::Status result = engine.Run(reporter);
  transport->Shutdown();
  return result;
}

absl::Status RunRestore(const Settings& settings) {
  ALLOT_ASSIGN_OR_RETURN(const auto store, OpenStore(settings, settings.etcd));
  const absl::StatusOr<uint64_t> record_count = RestoreBackup(settings.restore, *store);
  store->Close();
  if (record_count.ok()) {
    spdlog::info("restored {} records {}", FormatWithCommas(*record_count),
                 FormatStoreLocation(settings));
  }
  return record_count.status();
}

}  // namespace allot::server
