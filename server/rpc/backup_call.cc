#include "allot/server/rpc/backup_call.h"

#include <future>
#include <memory>

#include "allot/core/base/status_macros.h"
#include "allot/server/engine/engine.h"
#include "allot/server/rpc/call.h"
#include "allot/server/rpc/limits.h"
#include "allot/server/store/backup.h"
#include "allot/v1/cluster.pb.h"

namespace allot::server {

absl::Status SendBackup(Call& call, Store& store, const Engine& engine) {
  return WriteBackup(store, [&](absl::string_view data) -> absl::Status {
    ALLOT_RETURN_IF_ERROR(call.RevalidateAuthorization());
    ALLOT_RETURN_IF_ERROR(engine.CheckLeading());
    v1::BackupResponse chunk;
    chunk.set_data(data.data(), data.size());
    const auto promise = std::make_shared<std::promise<absl::Status>>();
    std::future<absl::Status> send_result = promise->get_future();
    call.SendStreamMessage(chunk,
                           [promise](const absl::Status& status) { promise->set_value(status); });
    if (send_result.wait_for(kBackupStallTimeout) == std::future_status::timeout)
      call.server_call().Cancel();
    return send_result.get();
  });
}

}  // namespace allot::server
