#pragma once

#include <cstddef>
#include <mutex>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"

#include "allot/server/base/types.h"

namespace allot::server {

// Server resources in use by calls, from the arrival of a request until its reply is fully sent.
struct InFlightCounts {
  size_t call_count = 0;
  // Streams and long polls. They are long-lived, so they are counted separately from `call_count`.
  size_t stream_count = 0;
  // Total size of requests, results and unsent replies.
  size_t bytes = 0;
};

struct AdmissionLimits {
  InFlightCounts per_client = {.call_count = 1'024, .stream_count = 10'000, .bytes = 64 << 20};
  // The last 25% of each total limit is reserved for clients that use at most 1/64 of their
  // per-client limit, so that a few heavy clients cannot starve the others.
  InFlightCounts total = {.call_count = 16'384, .stream_count = 200'000, .bytes = 512 << 20};
};

// Limits the calls, streams and memory in flight, per client and in total. Thread-safe.
class AdmissionController {
 public:
  // RAII handle that counts one call against the limits until it is destroyed. Not thread-safe.
  class AdmissionToken {
   public:
    AdmissionToken(AdmissionToken&& other) noexcept
        : admission_(std::exchange(other.admission_, nullptr)),
          client_(other.client_),
          counts_(other.counts_) {}
    AdmissionToken& operator=(AdmissionToken&&) = delete;
    ~AdmissionToken();

    ClientId client() const { return client_; }
    size_t bytes() const { return counts_.bytes; }
    // Updates the call's memory usage to `bytes`. Never fails, because the memory is already
    // allocated.
    void SetBytes(size_t bytes);
    // Returns ResourceExhausted if the byte limit is exceeded, in which case no further reply
    // should be built.
    absl::Status CheckByteLimit() const;

   private:
    friend class AdmissionController;
    AdmissionToken(AdmissionController* admission, ClientId client, InFlightCounts counts)
        : admission_(admission), client_(client), counts_(counts) {}

    AdmissionController* admission_;
    ClientId client_;
    InFlightCounts counts_;
  };

  explicit AdmissionController(AdmissionLimits limits = {}) : limits_(limits) {}

  // Admits a call. `counts` must contain exactly one call or one stream. Returns ResourceExhausted,
  // naming the limit, if admitting it would exceed one.
  absl::StatusOr<AdmissionToken> AdmitCall(ClientId client, InFlightCounts counts);
  InFlightCounts GetTotalCounts() const;

 private:
  // `flag` is the allotd flag that sets the total limit on `counter`.
  absl::Status CheckLimit(const InFlightCounts& client_counts, const InFlightCounts& requested,
                          size_t InFlightCounts::* counter, const char* unit,
                          const char* flag) const;
  void UpdateCounts(ClientId client, const InFlightCounts& old_counts,
                    const InFlightCounts& new_counts);

  const AdmissionLimits limits_;
  mutable std::mutex mutex_;
  InFlightCounts total_;
  absl::flat_hash_map<ClientId, InFlightCounts> counts_by_client_;
};

}  // namespace allot::server
