#include "allot/server/engine/fair_queue.h"

#include <algorithm>
#include <utility>

namespace allot::server {

void FairQueue::PushTask(std::unique_ptr<WriterTask> task) {
  const auto [client_queue, is_new] = client_queues_.try_emplace(task->client());
  if (is_new) client_heap_.push({new_client_virtual_time_, next_sequence_++, task->client()});
  if (client_queue->second.empty()) ++nonempty_queue_count_;
  client_queue->second.push_back(std::move(task));
}

void FairQueue::RunNextTask(absl::FunctionRef<Duration(std::unique_ptr<WriterTask>)> run_task) {
  while (true) {
    const ClientEntry entry = client_heap_.top();
    client_heap_.pop();
    const auto client_queue = client_queues_.find(entry.client);
    if (client_queue->second.empty()) {
      client_queues_.erase(client_queue);
      continue;
    }
    std::unique_ptr<WriterTask> task = std::move(client_queue->second.front());
    client_queue->second.pop_front();
    const Duration elapsed = run_task(std::move(task));
    // Advance the virtual time of new clients by an equal share. Otherwise a steady arrival of new
    // clients would starve those that have already used time.
    const Duration share = elapsed / nonempty_queue_count_;
    if (client_queue->second.empty()) --nonempty_queue_count_;
    new_client_virtual_time_ = std::max(new_client_virtual_time_, entry.virtual_time) + share;
    client_heap_.push({entry.virtual_time + elapsed, next_sequence_++, entry.client});
    return;
  }
}

}  // namespace allot::server
