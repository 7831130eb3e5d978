#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "google/protobuf/message.h"

#include "allot/core/allocator.h"
#include "allot/core/base/status_macros.h"
#include "allot/server/access/authorization_context.h"
#include "allot/server/base/size_estimate.h"
#include "allot/server/engine/writer_task.h"
#include "allot/server/rpc/idempotency_guard.h"

// A handler is a free function that validates and converts a request, and returns an RpcOperation:
// the step to execute on the writer thread, and the step that renders its result as a reply. The
// writer therefore never processes protobuf messages.
namespace allot::server {

class Engine;

class RpcOperation {
 public:
  virtual ~RpcOperation() = default;

  virtual absl::Status Execute(Allocator& allocator) = 0;
  // The next two methods require a successful Execute().
  virtual size_t EstimateResultSize() const = 0;
  virtual google::protobuf::Message& RenderResponse(Revision revision,
                                                    google::protobuf::Arena& arena) = 0;
};

using RpcOperationOr = absl::StatusOr<std::unique_ptr<RpcOperation>>;

// `run` takes an Allocator& and returns StatusOr<T>. `render` takes that T and a Response&.
template <typename Response, typename RunFunction, typename RenderFunction>
std::unique_ptr<RpcOperation> MakeRpcOperation(RunFunction run, RenderFunction render) {
  class LambdaRpcOperation final : public RpcOperation {
   public:
    LambdaRpcOperation(RunFunction run, RenderFunction render)
        : run_(std::move(run)), render_(std::move(render)) {}

    absl::Status Execute(Allocator& allocator) override {
      ALLOT_ASSIGN_OR_RETURN(result_, run_(allocator));
      return absl::OkStatus();
    }

    size_t EstimateResultSize() const override {
      if constexpr (requires { EstimateSize(*result_); }) return EstimateSize(*result_);
      return 0;
    }

    google::protobuf::Message& RenderResponse(Revision revision,
                                              google::protobuf::Arena& arena) override {
      Response& response = *google::protobuf::Arena::CreateMessage<Response>(&arena);
      response.set_revision(revision);
      render_(*result_, response);
      return response;
    }

   private:
    RunFunction run_;
    RenderFunction render_;
    std::optional<typename std::invoke_result_t<RunFunction, Allocator&>::value_type> result_;
  };
  return std::make_unique<LambdaRpcOperation>(std::move(run), std::move(render));
}

template <typename Response>
void RenderMutationResult(const MutationResult& result, Response& response) {
  response.set_changed(result.changed);
  if constexpr (requires { response.uid(); }) {
    response.set_uid(static_cast<uint64_t>(result.object_version.uid));
    response.set_version(result.object_version.version);
  }
}

// Whether a mutation changed an object, and the object's resulting view.
template <typename View>
struct MutationReply {
  bool changed = false;
  View view;

  friend size_t EstimateSize(const MutationReply& reply) { return EstimateSize(reply.view); }
};

// Handler inputs other than the request. The request and both references outlive the operation.
struct HandlerContext {
  const AuthorizationContext& authorization;
  const Engine& engine;
};

// Builds the operation for a mutation that has a `request_id`. The reply contains `changed` and,
// except for removals, the object's uid and version.
template <typename Response, typename Request, typename RunFunction>
RpcOperationOr MakeIdempotentOperation(const Request& request, const HandlerContext& context,
                                       RunFunction run) {
  ALLOT_ASSIGN_OR_RETURN(IdempotencyGuard idempotency_guard,
                         IdempotencyGuard::FromRequest(request, context.authorization));
  return MakeRpcOperation<Response>(
      [idempotency_guard, run = std::move(run)](Allocator& allocator) {
        return idempotency_guard.RunMutation(allocator, [&] { return run(allocator); });
      },
      RenderMutationResult<Response>);
}

// Maps each request type to its handler.
class Router {
 public:
  // Each handler takes its request type and, optionally, the HandlerContext.
  void AddHandlers(auto... handlers) { (AddHandler(handlers), ...); }

  RpcOperationOr DispatchRequest(const google::protobuf::Message& request,
                                 const HandlerContext& context) const {
    const auto handler = handlers_.find(request.GetDescriptor());
    if (handler == handlers_.end())
      return absl::UnimplementedError("the server has no handler for " + request.GetTypeName());
    return handler->second(request, context);
  }

 private:
  using Handler =
      std::function<RpcOperationOr(const google::protobuf::Message&, const HandlerContext&)>;

  template <typename Request>
  void AddHandler(RpcOperationOr (*handler)(const Request&, const HandlerContext&)) {
    handlers_[Request::descriptor()] = [handler](const auto& request, const auto& context) {
      return handler(static_cast<const Request&>(request), context);
    };
  }

  template <typename Request>
  void AddHandler(RpcOperationOr (*handler)(const Request&)) {
    handlers_[Request::descriptor()] = [handler](const auto& request, const auto& /*context*/) {
      return handler(static_cast<const Request&>(request));
    };
  }

  absl::flat_hash_map<const google::protobuf::Descriptor*, Handler> handlers_;
};

void AddAgentRoutes(Router& router);
void AddFrameworkRoutes(Router& router);
void AddAllocationRoutes(Router& router);
void AddDemandRoutes(Router& router);
void AddClusterRoutes(Router& router);
void AddUsageRoutes(Router& router);

}  // namespace allot::server
