#pragma once

#include "allot/server/base/completion.h"
#include "allot/server/base/types.h"

namespace allot {
class Allocator;
}  // namespace allot

namespace allot::server {

class FeedManager;
class WatchManager;

// State that only the writer thread may access.
struct WriterState {
  Allocator& allocator;
  FeedManager& feeds;
  WatchManager& watches;
};

// A unit of work for the writer thread. A task that the engine rejects is finished with an error
// without being run.
class WriterTask : public Completion {
 public:
  explicit WriterTask(ClientId client) : client_(client) {}

  ClientId client() const { return client_; }
  virtual void Run(WriterState& state) = 0;
  // Called after Run(). If false, the task has no result to deliver and Finish() is not called.
  virtual bool ShouldAwaitCommit() const { return true; }

 private:
  ClientId client_;
};

}  // namespace allot::server
