#include <sysexits.h>

#include <csignal>
#include <variant>

#include "spdlog/sinks/stdout_sinks.h"
#include "spdlog/spdlog.h"

#include "allot/core/base/text.h"
#include "allot/server/allotd/daemon.h"
#include "allot/server/allotd/settings.h"

int main(int argc, char** argv) {
  namespace server = allot::server;
  const auto parsed = server::ParseFlags(argc, argv);
  if (const auto* exit = std::get_if<server::ExitCode>(&parsed)) return exit->value;
  const auto& settings = std::get<server::Settings>(parsed);

  spdlog::set_default_logger(spdlog::stderr_logger_mt("allotd"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);
  spdlog::set_level(spdlog::level::from_str(settings.log_level));
  // Write failures are reported by the failing call, so SIGPIPE and SIGXFSZ are not needed. Neither
  // is SIGHUP, because files are reloaded automatically.
  for (const int signal : {SIGPIPE, SIGXFSZ, SIGHUP}) (void)std::signal(signal, SIG_IGN);

  const absl::Status result =
      settings.restore.empty() ? server::RunDaemon(settings) : server::RunRestore(settings);
  if (result.ok()) return 0;
  spdlog::error("{}", allot::EscapeUnprintable(result.message()));
  // EX_CONFIG tells a service manager that a restart would fail in the same way.
  return absl::IsInvalidArgument(result) || absl::IsDataLoss(result) ? EX_CONFIG : 1;
}
