#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

#include "allot/client/client.h"

namespace allot::client {

// The reason why an allocation's work must stop immediately. Later releases may add values.
enum class Loss : uint8_t {
  // The server ended the allocation: its agent was lost, or another client released it.
  kEnded,
  // No RPC has succeeded for three quarters of the framework's `release_after`, so the server may
  // soon end the allocation. If it still exists after reconnecting, the scheduler releases it.
  kCutOff,
  // Run() is about to return an error: the framework was removed or taken over, or access is
  // denied. With OutagePolicy::kStopWork, any other error that ends the event stream counts too.
  kShutOut,
};

// What a scheduler does if it cannot reach the server for most of the framework's `release_after`.
enum class OutagePolicy : uint8_t {
  // Report every allocation as Loss::kCutOff, so that its resources are never in use twice.
  kStopWork,
  // Keep the allocations. Work then survives a server outage of any length, but during a network
  // partition it continues after the server has granted its resources to others. If the event
  // stream ends with a possibly transient error, as during a certificate renewal, it is reopened.
  kContinueWork,
};

// Callbacks, invoked on the thread that calls Run(). Each is optional and should return quickly. No
// callback is invoked for an allocation after it is finished, released or lost.
//
// Later releases may append fields. Use designated initializers.
struct SchedulerCalls {
  // Start the allocation's work. Also called for each allocation left by a previous instance of the
  // scheduler.
  std::function<void(const v1::Allocation&)> granted;
  // Stop the allocation's work by its notice's deadline, and release it. Called again if the notice
  // changes.
  std::function<void(const v1::Allocation&)> reclaimed;
  std::function<void(const v1::Allocation&)> withdrawn;
  std::function<void(const v1::Allocation&, Loss)> lost;
  // Called once for each existing demand, and then whenever its spec, units or runs change.
  std::function<void(const v1::Demand&)> demand_changed;
  // Accept or decline the offer through client(). Accepted allocations are passed to `granted`.
  std::function<void(const v1::Offer&)> offered;
  // Called only for a demand that was passed to `demand_changed`. Its allocations remain.
  std::function<void(const std::string& demand_id)> demand_removed;
  // Gives the server's reason just before `lost` reports Loss::kEnded. The reason is
  // REASON_UNSPECIFIED if the allocation is missing from a snapshot.
  std::function<void(const v1::Allocation&, v1::Lost::Reason)> ended;
  // Called about once a second for periodic work, except while the scheduler is cut off.
  // `connection` is OK, or the error that interrupted the event stream.
  std::function<void(const absl::Status& connection)> tick;
};

// Implements the protocol of a long-running scheduler: claims an epoch, keeps the framework alive,
// processes its events across snapshots, restarts and failovers, and retries releases. Thread-safe.
class Scheduler {
 public:
  // Adds the framework, or takes over an existing one and updates it to `spec`. The new epoch
  // fences off any previous instance.
  static absl::StatusOr<std::unique_ptr<Scheduler>> Start(Client client, std::string framework_id,
                                                          const v1::FrameworkSpec& spec,
                                                          const CallOptions& options = {});
  // Sends pending releases, as Close() does. The framework, its demands and its unreleased
  // allocations remain.
  ~Scheduler();

  // Invokes `callbacks` until Stop() is called. Returns an error in the cases listed at
  // Loss::kShutOut. Call it only once.
  absl::Status Run(const SchedulerCalls& callbacks,
                   OutagePolicy outage_policy = OutagePolicy::kStopWork);
  void Stop();
  // Stops the scheduler and sends the pending releases, applying `options` to each call. Returns an
  // error if any is not delivered; its work may then be granted again. Call it from one thread
  // only.
  absl::Status Close(const CallOptions& options = {});

  // Creates or replaces a demand, with auto-accept. Its units are passed to `granted`.
  absl::StatusOr<v1::Demand> SetDemand(const std::string& id, v1::DemandSpec spec,
                                       std::optional<std::string> payload = std::nullopt,
                                       const CallOptions& options = {}) const;

  // Finish() and Release() return immediately, and retry in the background until they succeed. Only
  // the first call for an allocation has an effect, and none does once it is lost.
  //
  // Finish() reports that the work is complete and must not be granted again. `message` is
  // truncated to the server's length limit.
  void Finish(const v1::Allocation& allocation, int32_t exit_code = 0,
              absl::string_view message = "");
  // Reports that the work was stopped before completion. Its demand requests the unit again.
  void Release(const v1::Allocation& allocation);

  // Returns a request with this framework's id and epoch set, for use with client().
  template <typename Request>
  Request New() const {
    Request request;
    request.set_framework_id(framework_id_);
    request.set_epoch(epoch_);
    return request;
  }
  const Client& client() const { return client_; }
  const std::string& framework_id() const { return framework_id_; }

 private:
  struct Impl;

  Scheduler(Client client, std::string framework_id, uint64_t epoch);

  absl::Status RunEventLoop(const SchedulerCalls& callbacks, OutagePolicy outage_policy);

  const Client client_;
  const std::string framework_id_;
  const uint64_t epoch_;
  std::unique_ptr<Impl> impl_;
};

}  // namespace allot::client
