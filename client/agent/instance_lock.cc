#include "allot/client/agent/instance_lock.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>

#include "allot/core/base/fingerprint.h"
#include "allot/core/base/text.h"

namespace allot::agent {

absl::StatusOr<process::UniqueFd> AcquireInstanceLock(const std::string& agent_id,
                                                      std::vector<std::string> servers) {
  std::ranges::sort(servers);
  Fingerprint key;
  key.Add(agent_id);
  for (const std::string& server : servers) key.Add(server);
  // A leading NUL selects the abstract socket namespace: there is no file, and the name is released
  // when the socket closes.
  sockaddr_un socket_name{.sun_family = AF_UNIX};
  absl::StrCat("allot-agent-", absl::Hex(key.value()))
      .copy(&socket_name.sun_path[1], sizeof socket_name.sun_path - 1);
  const auto* address = reinterpret_cast<const sockaddr*>(&socket_name);
  process::UniqueFd lock_socket(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (bind(lock_socket.get(), address, sizeof socket_name) == 0 &&
      listen(lock_socket.get(), SOMAXCONN) == 0)
    return lock_socket;

  // Any user can bind an abstract name. Only a holder that is root or this user may prevent the
  // daemon from starting.
  ucred holder{};
  socklen_t size = sizeof holder;
  if (connect(lock_socket.get(), address, sizeof socket_name) != 0 ||
      getsockopt(lock_socket.get(), SOL_SOCKET, SO_PEERCRED, &holder, &size) != 0 ||
      (holder.uid != 0 && holder.uid != geteuid())) {
    return process::UniqueFd();
  }
  return absl::FailedPreconditionError(
      absl::StrCat("another daemon (pid ", holder.pid, ") already serves agent ",
                   QuoteText(agent_id), " on this machine; stop it, or use a different --id"));
}

}  // namespace allot::agent
