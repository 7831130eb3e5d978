#include "allot/server/allotd/settings.h"

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <map>
#include <random>
#include <thread>

#include "CLI/CLI.hpp"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/time.h"

#include "allot/core/allocator.h"
#include "allot/core/base/durations.h"
#include "allot/core/base/text.h"
#include "allot/core/config/option_flags.h"
#include "allot/server/engine/build_info.h"

namespace allot::server {
namespace {

constexpr int kUsageError = 2;

// Adds flags to one section of the help output.
class FlagGroup {
 public:
  FlagGroup(CLI::App& app, const char* title) : app_(app), title_(title) {}

  CLI::Option* AddBoolFlag(const char* name, bool& value, const char* help) {
    return app_.add_flag(name, value, help)->group(title_);
  }

  // Adds a flag that calls `set_value` once for each of its values.
  CLI::Option* AddCallbackFlag(const std::string& name, const std::string& type,
                               const std::string& help,
                               const std::function<absl::Status(const std::string&)>& set_value) {
    const auto set_all_values = [name, set_value](const std::vector<std::string>& values) {
      for (const std::string& value : values) {
        if (const absl::Status status = set_value(value); !status.ok()) {
          throw CLI::ValidationError(name, std::string(status.message()));
        }
      }
      return true;
    };
    return app_.add_option(name, CLI::callback_t(set_all_values), help)
        ->type_name(type)
        ->group(title_);
  }

  template <typename Target>
  CLI::Option* AddStringFlag(const char* name, const char* type, Target& value, const char* help) {
    return AddCallbackFlag(name, type, help,
                           [&value](const std::string& text) {
                             value = text;
                             return text.empty()
                                        ? absl::InvalidArgumentError("the value must not be empty")
                                        : absl::OkStatus();
                           })
        ->default_str(value);
  }

  CLI::Option* AddAddressFlag(const char* name, std::string& value, const char* help) {
    return AddCallbackFlag(
               name, "HOST:PORT", help,
               [&value](const std::string& text) {
                 value = text;
                 const size_t colon = text.rfind(':');
                 uint32_t port = 0;
                 if (absl::StartsWith(text, "unix:") ||
                     (colon != std::string::npos && colon > 0 &&
                      absl::SimpleAtoi(text.substr(colon + 1), &port) && port <= 65'535)) {
                   return absl::OkStatus();
                 }
                 return absl::InvalidArgumentError(
                     QuoteText(text) + " is not of the form HOST:PORT, such as 127.0.0.1:7456");
               })
        ->default_str(value);
  }

  template <typename Integer>
  CLI::Option* AddIntegerFlag(const char* name, Integer& value, const char* help,
                              uint64_t min_value = 1,
                              uint64_t max_value = std::numeric_limits<int64_t>::max()) {
    return AddCallbackFlag(
               name, "N", help,
               [&value, min_value, max_value](const std::string& text) {
                 uint64_t count = 0;
                 if (!absl::SimpleAtoi(text, &count) || count < min_value || count > max_value) {
                   return absl::InvalidArgumentError(absl::StrCat(
                       QuoteText(text), " is not an integer from ", min_value, " to ", max_value));
                 }
                 value = static_cast<Integer>(count);
                 return absl::OkStatus();
               })
        ->default_str(absl::StrCat(value));
  }

  void AddSizeFlag(const char* name, size_t& value, const char* help) {
    app_.add_option(name, value, help)
        ->transform(CLI::AsSizeValue(false).description(""))
        ->check(CLI::Range(size_t{1} << 10U, size_t{1} << 40U).description(""))
        ->type_name("SIZE")
        ->default_str(absl::StrCat(value >> 20U, "MiB"))
        ->group(title_);
  }

  CLI::Option* AddDurationFlag(const char* name, absl::Duration& value, const char* help) {
    return AddDurationFlag(name, value, help,
                           [&value](absl::Duration duration) { value = duration; });
  }

  CLI::Option* AddDurationFlag(const char* name, Duration& value, const char* help) {
    return AddDurationFlag(name, absl::FromChrono(value), help, [&value](absl::Duration duration) {
      value = absl::ToChronoNanoseconds(duration);
    });
  }

 private:
  CLI::Option* AddDurationFlag(const char* name, absl::Duration default_value, const char* help,
                               const std::function<void(absl::Duration)>& set_value) {
    return AddCallbackFlag(name, "DURATION", help,
                           [set_value](const std::string& text) {
                             const absl::StatusOr<Duration> duration = ParseDuration(text);
                             if (duration.ok()) set_value(absl::FromChrono(*duration));
                             return duration.status();
                           })
        ->default_str(absl::FormatDuration(default_value));
  }

  CLI::App& app_;
  const char* title_;
};

void AddServingFlags(FlagGroup flags, Settings& settings) {
  flags.AddAddressFlag("--listen", settings.listen,
                       "Address of the gRPC server; port 0 selects a free port");
  CLI::Option* metrics = flags.AddAddressFlag("--metrics-listen", settings.metrics_listen,
                                              "Address of the Prometheus /metrics endpoint");
  flags.AddBoolFlag("--no-metrics", settings.no_metrics, "Disable the metrics endpoint")
      ->excludes(metrics);
  flags.AddBoolFlag("--framework-metrics", settings.framework_metrics,
                    "Export per-framework metrics");
  flags.AddDurationFlag(
      "--heartbeat-interval", settings.heartbeat_interval,
      "Maximum interval between messages on a stream; an idle stream gets heartbeats");
  flags.AddIntegerFlag("--rpc-threads", settings.rpc_threads,
                       "Number of threads that read and parse requests", 1, 64);
  flags
      .AddStringFlag("--log-level", "LEVEL", settings.log_level,
                     "Minimum level to log: info, warn or error")
      ->check(CLI::IsMember({"info", "warn", "error"}).description(""));
}

void AddStoreFlags(FlagGroup flags, Settings& settings) {
  CLI::Option* data_dir =
      flags.AddStringFlag("--data-dir", "DIR", settings.data_dir,
                          "Directory of the SQLite store [$XDG_STATE_HOME/allot]");
  CLI::Option* in_memory =
      flags.AddBoolFlag("--in-memory", settings.in_memory, "Do not persist the state; for testing");
  flags
      .AddStringFlag("--restore", "FILE", settings.restore,
                     "Restore this backup into an empty store, and exit")
      ->excludes(in_memory);
  flags.AddBoolFlag("--audit", settings.engine.audit,
                    "Check the state's invariants after loading and before exit");
  EtcdOptions& etcd = settings.etcd;
  CLI::Option* endpoints_flag =
      flags
          .AddCallbackFlag(
              "--etcd", "HOST:PORT,...",
              "Endpoints of the etcd cluster that stores the state; enables standby servers",
              [&etcd](const std::string& endpoint) {
                etcd.endpoints.push_back(endpoint);
                return absl::OkStatus();
              })
          ->delimiter(',')
          ->take_all();
  in_memory->excludes(data_dir);
  endpoints_flag->excludes(data_dir, in_memory);
  for (CLI::Option* etcd_flag :
       {flags.AddStringFlag("--etcd-prefix", "KEY", etcd.prefix,
                            "Key prefix in etcd; servers with the same prefix share one state"),
        flags.AddDurationFlag("--etcd-lease", etcd.lease_ttl,
                              "TTL of the leader lease; a standby takes over when it expires"),
        flags.AddDurationFlag(
            "--etcd-history", etcd.history_retention,
            "Period of etcd history that compaction retains; 0 disables compaction"),
        flags.AddStringFlag("--etcd-ca", "FILE", etcd.ca_file,
                            "CA certificate with which to verify etcd; enables TLS to etcd"),
        flags.AddStringFlag("--etcd-cert", "FILE", etcd.cert_file, "Client certificate for etcd"),
        flags.AddStringFlag("--etcd-key", "FILE", etcd.key_file, "Private key for --etcd-cert"),
        flags.AddAddressFlag("--advertise", etcd.advertised_address,
                             "Address to which standbys redirect clients while this server is the "
                             "leader [--listen]")}) {
    etcd_flag->needs(endpoints_flag);
  }
}

void AddAccessFlags(FlagGroup flags, AccessOptions& access) {
  flags.AddStringFlag("--tls-cert", "FILE", access.tls_cert,
                      "Server certificate chain; enables TLS");
  flags.AddStringFlag("--tls-key", "FILE", access.tls_key, "Private key for --tls-cert");
  flags.AddStringFlag("--tls-client-ca", "FILE", access.tls_client_ca,
                      "CA certificates with which to verify client certificates");
  flags.AddStringFlag("--access-file", "FILE", access.access_file,
                      "YAML file of principals and their permissions");
  flags.AddBoolFlag("--insecure", access.insecure,
                    "Allow a non-loopback --listen address without TLS or an access file");
}

void AddOptionFlags(FlagGroup flags, const std::vector<OptionFlag>& option_flags,
                    Options& options) {
  for (const OptionFlag& flag : option_flags) {
    CLI::Option* option =
        flags.AddCallbackFlag(flag.name, flag.placeholder, flag.help,
                              [set_value = flag.parse, &options](const std::string& text) {
                                return set_value(text, options);
                              });
    flag.IsRepeatable() ? option->take_all() : option->default_str(flag.format(options));
  }
}

void AddAgentLossFlags(FlagGroup flags, Options& options) {
  flags.AddDurationFlag("--lost-after", options.lost_after,
                        "Time without a heartbeat after which an agent that has a heartbeat "
                        "timeout loses its allocations; 0 means never");
  flags.AddDurationFlag("--loss-interval", options.loss_interval,
                        "Minimum interval between two agents losing their allocations");
}

void AddStateLimitFlags(FlagGroup flags, Options& options) {
  ObjectLimits& limits = options.object_limits;
  flags.AddIntegerFlag("--max-agents", limits.max_agents, "Maximum number of agents");
  flags.AddIntegerFlag("--max-frameworks", limits.max_frameworks, "Maximum number of frameworks");
  flags.AddIntegerFlag("--max-roles", limits.max_roles,
                       "Maximum number of roles, including their ancestors");
  flags.AddIntegerFlag("--max-allocations", limits.max_allocations,
                       "Maximum number of allocations");
  flags.AddIntegerFlag("--max-demands", limits.max_demands, "Maximum number of demands");
  flags.AddIntegerFlag("--max-runs", limits.max_runs,
                       "Maximum number of runs of all run-once demands, including unstarted runs");
  flags.AddSizeFlag("--max-payload-bytes", limits.max_payload_bytes,
                    "Maximum total size of demand payloads");
  flags.AddDurationFlag(
      "--keep-finished", options.keep_finished,
      "Retention period of a finished run-once demand; 0 retains it until it is removed");
  flags.AddIntegerFlag("--max-resource-names", limits.max_resource_names,
                       "Maximum number of distinct resource names", 1, 8'192);
  flags.AddIntegerFlag("--max-offers-per-framework", options.max_offers_per_framework,
                       "Maximum number of outstanding offers per framework; 0 means unlimited", 0);
  flags.AddIntegerFlag("--max-filters-per-framework", options.max_filters_per_framework,
                       "Maximum number of filters per framework; the oldest are evicted");
}

void AddAccountingAndForecastFlags(FlagGroup flags, Options& options, ForecastLimits& forecasts) {
  ObjectLimits& limits = options.object_limits;
  flags.AddDurationFlag("--keep-usage", options.keep_usage,
                        "Retention period of usage records; 0 disables usage accounting");
  flags.AddIntegerFlag("--max-usage-accounts", limits.max_accounts_per_day,
                       "Maximum number of (role, user) pairs per day; further usage is aggregated");
  flags.AddDurationFlag("--keep-history", options.keep_history,
                        "Retention period of history entries; 0 disables the history");
  flags.AddIntegerFlag("--max-history", limits.max_history_entries,
                       "Maximum number of history entries; the oldest are evicted");
  flags.AddSizeFlag("--max-history-bytes", limits.max_history_bytes,
                    "Maximum total size of history entries");
  flags.AddIntegerFlag(
      "--max-forecast-objects", forecasts.max_object_count,
      "Maximum number of agents, frameworks, allocations, demands and runs that a forecast copies",
      0);
  flags.AddDurationFlag("--max-forecast-time", forecasts.timeout, "Timeout of one forecast");
}

void AddLoadLimitFlags(FlagGroup flags, AdmissionLimits& admission, FeedLimits& feeds,
                       WatchLimits& watches) {
  flags.AddIntegerFlag("--max-calls", admission.total.call_count,
                       "Maximum number of calls in flight");
  flags.AddIntegerFlag("--max-calls-per-client", admission.per_client.call_count,
                       "Maximum number of calls in flight per client");
  flags.AddIntegerFlag("--max-readers", admission.total.stream_count,
                       "Maximum number of open streams and long polls");
  flags.AddIntegerFlag("--max-readers-per-client", admission.per_client.stream_count,
                       "Maximum number of open streams and long polls per client");
  flags.AddIntegerFlag("--max-readers-per-framework", feeds.subscribers_per_framework,
                       "Maximum number of open streams and long polls per framework");
  flags.AddSizeFlag("--max-queued-bytes", admission.total.bytes,
                    "Maximum total size of requests in flight and unsent responses");
  flags.AddSizeFlag("--max-queued-bytes-per-client", admission.per_client.bytes,
                    "Maximum size of requests in flight and unsent responses per client");
  flags.AddSizeFlag("--max-backlog-bytes", feeds.total_backlog_bytes,
                    "Maximum total size of events buffered for framework feeds");
  flags.AddSizeFlag("--max-backlog-bytes-per-framework", feeds.backlog_bytes,
                    "Maximum size of events buffered per framework");
  flags.AddIntegerFlag("--max-watchers", watches.watchers_per_scope,
                       "Maximum number of Watch streams per agent, per framework, and for all "
                       "wider scopes together");
  flags.AddSizeFlag("--max-watch-log-bytes", watches.log_bytes,
                    "Maximum size of changes buffered for Watch streams");
}

// Follows the XDG Base Directory Specification. Returns an empty string if neither XDG_STATE_HOME
// nor HOME is usable.
std::string GetDefaultDataDirectory() {
  const char* state_home = std::getenv("XDG_STATE_HOME");
  if (state_home != nullptr && *state_home == '/') return absl::StrCat(state_home, "/allot");
  const char* home = std::getenv("HOME");
  return home != nullptr && *home != '\0' ? absl::StrCat(home, "/.local/state/allot") : "";
}

absl::Status FinalizeSettings(Settings& settings) {
  settings.engine.rejoin = !settings.etcd.endpoints.empty();
  if (settings.etcd.endpoints.empty() && !settings.in_memory && settings.data_dir.empty()) {
    settings.data_dir = GetDefaultDataDirectory();
    if (settings.data_dir.empty()) {
      return absl::InvalidArgumentError(
          "--data-dir is required, because neither XDG_STATE_HOME nor HOME is set");
    }
  }
  if (settings.heartbeat_interval < std::chrono::milliseconds(10)) {
    return absl::InvalidArgumentError(absl::StrCat("--heartbeat-interval (",
                                                   FormatDuration(settings.heartbeat_interval),
                                                   ") must be at least 10ms"));
  }
  const Options& allocator = settings.engine.allocator;
  if (allocator.max_refusal < allocator.default_refusal) {
    return absl::InvalidArgumentError(absl::StrCat(
        "--max-refusal (", FormatDuration(allocator.max_refusal),
        ") must be at least --default-refusal (", FormatDuration(allocator.default_refusal), ")"));
  }
  return ValidateOptions(allocator);
}

}  // namespace

std::variant<Settings, ExitCode> ParseFlags(int argc, const char* const* argv) {
  Settings settings;
  settings.rpc_threads =
      std::clamp(static_cast<int>(std::thread::hardware_concurrency()) / 4, 1, 8);
  std::random_device entropy;
  settings.engine.allocator.seed = std::uniform_int_distribution<uint64_t>()(entropy);

  CLI::App app("allotd is the server that allocates a cluster's resources among roles.", "allotd");
  app.set_version_flag("--version", absl::StrCat("allotd ", GetVersion()));
  app.get_formatter()->column_width(50);
  app.footer("Example: allotd --data-dir /var/lib/allot --scarce gpus --min-offer 'cpus:1;mem:32'");
  AddServingFlags({app, "Serving"}, settings);
  AddStoreFlags({app, "State"}, settings);
  AddAccessFlags({app, "Access"}, settings.access);
  AddOptionFlags({app, "Policy"}, MakePolicyFlags(), settings.engine.allocator);
  app.get_option("--seed")->default_str("random");
  AddOptionFlags({app, "Timing"}, MakeTimeFlags(), settings.engine.allocator);
  AddAgentLossFlags({app, "Timing"}, settings.engine.allocator);
  AddStateLimitFlags({app, "State limits"}, settings.engine.allocator);
  AddAccountingAndForecastFlags({app, "Usage, history and forecasts"}, settings.engine.allocator,
                                settings.forecasts);
  AddLoadLimitFlags({app, "Load limits"}, settings.admission, settings.engine.feeds,
                    settings.engine.watches);

  absl::Status status;
  try {
    app.parse(argc, argv);
    status = FinalizeSettings(settings);
  } catch (const CLI::Success& success) {
    return ExitCode{app.exit(success)};
  } catch (const CLI::ParseError& error) {
    status = absl::InvalidArgumentError(error.what());
  }
  if (status.ok()) return settings;
  std::cerr << "allotd: " << EscapeUnprintable(status.message()) << "\nSee allotd --help.\n";
  return ExitCode{kUsageError};
}

}  // namespace allot::server
