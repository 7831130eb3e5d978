#include "allot/server/rpc/worker_pool.h"

#include <utility>

namespace allot::server {

WorkerPool::WorkerPool(size_t thread_count) {
  threads_.reserve(thread_count);
  for (size_t i = 0; i < thread_count; ++i) {
    threads_.emplace_back([this](const std::stop_token& stop_token) { RunWorkerLoop(stop_token); });
  }
}

void WorkerPool::PostTask(std::function<void()> task) {
  {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
  }
  task_posted_.notify_one();
}

void WorkerPool::RunWorkerLoop(const std::stop_token& stop_token) {
  while (true) {
    std::unique_lock lock(mutex_);
    if (!task_posted_.wait(lock, stop_token, [&] { return !tasks_.empty(); })) return;
    const std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
  }
}

}  // namespace allot::server
