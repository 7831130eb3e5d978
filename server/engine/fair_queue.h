#pragma once

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <queue>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "absl/functional/function_ref.h"

#include "allot/core/ids.h"
#include "allot/server/engine/writer_task.h"

namespace allot::server {

// Fair queue of writer tasks. The client that has used the least writer time runs next, so neither
// many tasks nor slow tasks starve other clients. Each client's tasks run in FIFO order. Not
// thread-safe.
class FairQueue {
 public:
  void PushTask(std::unique_ptr<WriterTask> task);
  // Passes the next task to `run_task`, which returns the elapsed time. Requires !empty().
  void RunNextTask(absl::FunctionRef<Duration(std::unique_ptr<WriterTask>)> run_task);

  bool empty() const { return nonempty_queue_count_ == 0; }

 private:
  struct ClientEntry {
    Duration virtual_time;
    uint64_t sequence;
    ClientId client;

    friend auto operator<=>(const ClientEntry&, const ClientEntry&) = default;
  };

  // A client is erased only when it reaches the top of the heap with an empty queue, so a brief
  // idle period does not reset its virtual time.
  absl::node_hash_map<ClientId, std::list<std::unique_ptr<WriterTask>>> client_queues_;
  // One entry per client queue.
  std::priority_queue<ClientEntry, std::vector<ClientEntry>, std::greater<>> client_heap_;
  Duration new_client_virtual_time_{};
  uint64_t next_sequence_ = 0;
  int64_t nonempty_queue_count_ = 0;
};

}  // namespace allot::server
