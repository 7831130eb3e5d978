#pragma once

#include "absl/status/statusor.h"

#include "allot/server/base/types.h"

namespace allot::server {

// A callback that has read the writer's state, and may expose it only once that state is durable.
class Completion {
 public:
  virtual ~Completion() = default;

  // Called exactly once, on any thread; must not block. If `commit_result` is an error, the state
  // that was read must not be exposed, and it is unknown whether the changes were persisted.
  virtual void Finish(const absl::StatusOr<Revision>& commit_result) = 0;
  // Returns whether calling Finish() costs less than waking another thread to call it.
  virtual bool CanFinishInline() const { return false; }
};

}  // namespace allot::server
