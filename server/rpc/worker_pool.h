#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace allot::server {

// Thread pool for work that is too slow for the polling, writer and commit threads. The queue is
// unbounded, so callers must limit it. The destructor runs the remaining tasks. Thread-safe.
class WorkerPool {
 public:
  explicit WorkerPool(size_t thread_count);

  void PostTask(std::function<void()> task);

 private:
  void RunWorkerLoop(const std::stop_token& stop_token);

  std::mutex mutex_;
  std::condition_variable_any task_posted_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::jthread> threads_;
};

}  // namespace allot::server
