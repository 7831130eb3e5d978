#pragma once

#include <future>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "absl/status/statusor.h"

#include "allot/server/engine/engine.h"

namespace allot::server {

template <typename T>
struct QueryResult {
  T value;
  Revision revision = 0;
};

// Runs `query(WriterState&)` on the writer thread. The future becomes ready once the state that the
// query read is durable.
template <typename Query, typename T = std::invoke_result_t<Query, WriterState&>>
std::future<absl::StatusOr<QueryResult<T>>> SubmitQuery(Engine& engine, ClientId client,
                                                        Query query) {
  class QueryTask final : public WriterTask {
   public:
    QueryTask(ClientId client, Query query) : WriterTask(client), query_(std::move(query)) {}

    void Run(WriterState& state) override { value_.emplace(query_(state)); }
    void Finish(const absl::StatusOr<Revision>& commit_result) override {
      if (commit_result.ok()) {
        promise_.set_value(QueryResult<T>{*std::move(value_), *commit_result});
      } else {
        promise_.set_value(commit_result.status());
      }
    }
    auto GetFuture() { return promise_.get_future(); }

   private:
    Query query_;
    std::optional<T> value_;
    std::promise<absl::StatusOr<QueryResult<T>>> promise_;
  };
  auto task = std::make_unique<QueryTask>(client, std::move(query));
  auto result = task->GetFuture();
  engine.SubmitTask(std::move(task));
  return result;
}

}  // namespace allot::server
