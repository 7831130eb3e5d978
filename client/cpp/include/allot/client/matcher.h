#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

#include "allot/v1/offers.pb.h"

// Selects resources from an offer according to a list of criteria, or reports why none match:
//
//   MatchOffer(offer, {MinCpus(2), MinMemory(4096), Ports(1), MaxExecutors(10)}, running)
//
// An executor is the process or task that runs in one allocation.
namespace allot::client {

// The executors and CPUs that the scheduler already has.
struct Running {
  size_t executors = 0;
  double cpus = 0;
};

struct Verdict {
  static Verdict Holds() { return {true, ""}; }
  static Verdict Fails(std::string reason) { return {false, std::move(reason)}; }

  bool holds = false;
  std::string why_not;
};

enum class Revocable : uint8_t { kNever, kIfShort };

// The next executor, which the criteria build from the offer's remaining resources.
class Candidate {
 public:
  Candidate(const Candidate&) = delete;
  Candidate& operator=(const Candidate&) = delete;

  const v1::Offer& offer() const;
  // Includes the executors already matched from this offer, but not this candidate.
  const Running& running() const;

  // Available() returns the amount or item count of resource `name` that Take() could still take.
  // Taken() returns the amount that this candidate has.
  double Available(absl::string_view name, Revocable revocable = Revocable::kNever) const;
  double Taken(absl::string_view name) const;

  // Takes all of `amount` or nothing, using the most specific reservation and the lowest items
  // first. For devices, takes either a share of the most allocated device that fits, or whole
  // devices. Never takes volumes, mount disks or labeled reservations.
  Verdict Take(absl::string_view name, double amount, Revocable revocable = Revocable::kNever);
  // Takes exactly `resources`, such as "ports:[8080]" or a volume. An entry that names no
  // reservation may be taken from a reservation.
  Verdict TakeExactly(absl::string_view resources);

 private:
  friend class OfferMatcher;
  struct State;

  explicit Candidate(State& state) : state_(state) {}

  State& state_;
};

// Criteria that take resources are evaluated first, in list order, so that the criteria that only
// test see all taken resources.
class Criterion {
 public:
  static Criterion Taking(std::function<Verdict(Candidate&)> take);
  static Criterion Testing(std::function<Verdict(const Candidate&)> test);

 private:
  friend class OfferMatcher;

  Criterion(std::function<Verdict(Candidate&)> evaluate, bool takes_resources);

  std::function<Verdict(Candidate&)> evaluate_;
  bool takes_resources_;
};

// Each of these criteria takes exactly the amount in its argument from the offer.
Criterion AtLeast(std::string name, double amount, Revocable revocable = Revocable::kNever);
Criterion MinCpus(double cpus);
Criterion MinMemory(double mebibytes);
Criterion Ports(size_t count);
// See Candidate::TakeExactly(). List it before any criterion that could take the same items.
Criterion Exactly(std::string resources);
// Returns one AtLeast() criterion for each amount in text such as "cpus:2;mem:4G;ports:1".
absl::StatusOr<std::vector<Criterion>> Needs(absl::string_view amounts);

// Requires the agent to have attribute `name`, with one of `values` unless that set is empty.
// `hostname` counts as an attribute.
Criterion HasAttribute(std::string name, std::set<std::string> values = {});
// Rejects the agents whose id or hostname is in `agents`.
Criterion AvoidAgents(std::set<std::string> agents);
// These limits apply to all executors, including the candidate.
Criterion MaxTotalCpus(double limit);
Criterion MaxExecutors(size_t limit);

struct Match {
  // The resources to accept for each executor. Empty if the offer should be declined.
  std::vector<v1::Resources> executors;
  // If fewer executors matched than were requested, one reason for each failed criterion.
  std::vector<std::string> reasons;
};

// Finds up to `requested_count` executors in `offer`. Returns InvalidArgument if the criteria pass
// without taking any resources.
absl::StatusOr<Match> MatchOffer(const v1::Offer& offer, const std::vector<Criterion>& criteria,
                                 const Running& running = {}, size_t requested_count = 1);

// Returns a DeclineItem for `offer` with the reasons in `match`, truncated to the server's length
// limit.
v1::DeclineItem ToDecline(const v1::Offer& offer, const Match& match);

}  // namespace allot::client
