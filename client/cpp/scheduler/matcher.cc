#include "allot/client/matcher.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/resources/devices.h"
#include "allot/core/resources/notation.h"
#include "allot/core/resources/resources.h"
#include "allot/protos/convert/resources.h"

namespace allot::client {
namespace {

constexpr size_t kMaxReasonBytes = 1024;

bool IsGeneralPurposeKind(const Kind& kind, Revocable revocable) {
  return !kind.indivisible() && (revocable == Revocable::kIfShort || !kind.revocable()) &&
         std::ranges::all_of(kind.spec().reservations, [](const Reservation& reservation) {
           return reservation.labels.empty();
         });
}

// Returns the entries that can supply a plain amount of `name`, in order of preference.
std::vector<Resource> FindSourceEntries(const Resources& resources, absl::string_view name,
                                        Revocable revocable) {
  std::vector<Resource> sources;
  for (const Resource& entry : resources) {
    if (entry.kind.name() == name && IsGeneralPurposeKind(entry.kind, revocable))
      sources.push_back(entry);
  }
  std::ranges::stable_sort(sources, {}, [](const Resource& entry) {
    const size_t depth = entry.kind.reserved() ? entry.kind.reserved_for().str().size() : 0;
    return std::pair(entry.kind.revocable(), -static_cast<int64_t>(depth));
  });
  return sources;
}

// Returns the part of `requested` that is present in `resources`.
Resources FindExactResources(const Resources& resources, const Resource& requested) {
  if (!requested.kind.marks().empty()) {
    return resources.Contains(requested) ? Resources::FromValidEntries({requested}) : Resources();
  }
  Resources found;
  Value missing = requested.value;
  for (const Resource& source :
       FindSourceEntries(resources, requested.kind.name(), Revocable::kNever)) {
    if (source.kind.type() != missing.type()) break;
    Value selected = missing;
    missing.Remove(source.value);
    selected.Remove(missing);
    if (!selected.empty()) found.Add(Resource{source.kind, selected});
  }
  return found;
}

template <typename Entries>
Scalar SumAmountByName(const Entries& entries, absl::string_view name) {
  Scalar sum;
  for (const Resource& entry : entries) {
    if (entry.kind.name() == name) sum = std::min(sum + entry.value.GetAmount(), kMaxTotal);
  }
  return sum;
}

}  // namespace

struct Candidate::State {
  const v1::Offer& offer;
  Running running;
  Resources remaining;
  Resources taken;

  void TakeResources(const Resources& selected) {
    remaining = remaining.Difference(selected);
    taken.Add(selected);
  }
};

const v1::Offer& Candidate::offer() const { return state_.offer; }

const Running& Candidate::running() const { return state_.running; }

double Candidate::Available(absl::string_view name, Revocable revocable) const {
  return SumAmountByName(FindSourceEntries(state_.remaining, name, revocable), name).ToDouble();
}

double Candidate::Taken(absl::string_view name) const {
  return SumAmountByName(state_.taken, name).ToDouble();
}

Verdict Candidate::Take(absl::string_view name, double amount, Revocable revocable) {
  const absl::StatusOr<Scalar> requested = Scalar::FromDouble(amount);
  if (!requested.ok())
    return Verdict::Fails(absl::StrCat(name, ": ", requested.status().message()));
  const std::vector<Resource> sources = FindSourceEntries(state_.remaining, name, revocable);
  const auto make_failure = [&](absl::string_view reason) {
    return Verdict::Fails(
        absl::StrCat("needs ", name, ":", requested->ToString(), ", but ", reason));
  };
  if (const Scalar available = SumAmountByName(sources, name); available < *requested) {
    return make_failure(absl::StrCat("the offer has ", available.ToString()));
  }
  if (requested->is_positive() && sources.front().kind.is_device()) {
    const Resources devices = SelectDevices(sources, *requested);
    if (devices.empty()) {
      return make_failure(
          "the offered devices can provide only a fraction of one device, or whole devices");
    }
    state_.TakeResources(devices);
    return Verdict::Holds();
  }
  Resources selected;
  Scalar missing = *requested;
  for (const Resource& source : sources) {
    const Value value = source.value.TruncateTo(missing);
    missing -= value.GetAmount();
    if (!value.empty()) selected.Add(Resource{source.kind, value});
  }
  if (missing.is_positive()) return make_failure("the offered items cannot be divided");
  state_.TakeResources(selected);
  return Verdict::Holds();
}

Verdict Candidate::TakeExactly(absl::string_view resources) {
  const absl::StatusOr<Resources> requested = ParseResources(resources);
  if (!requested.ok()) return Verdict::Fails(std::string(requested.status().message()));
  // Match qualified entries (with a reservation or volume) first: each has only one possible
  // source, which an unqualified entry could consume.
  std::vector<Resource> entries(requested->begin(), requested->end());
  std::ranges::stable_partition(entries,
                                [](const Resource& entry) { return !entry.kind.marks().empty(); });
  Resources selected;
  for (const Resource& entry : entries) {
    const Resources found = FindExactResources(state_.remaining.Difference(selected), entry);
    if (SumAmountByName(found, entry.kind.name()) < entry.value.GetAmount()) {
      return Verdict::Fails(
          absl::StrCat("needs ", ToString(entry), ", which the offer does not contain"));
    }
    selected.Add(found);
  }
  state_.TakeResources(selected);
  return Verdict::Holds();
}

Criterion::Criterion(std::function<Verdict(Candidate&)> evaluate, bool takes_resources)
    : evaluate_(std::move(evaluate)), takes_resources_(takes_resources) {}

Criterion Criterion::Taking(std::function<Verdict(Candidate&)> take) {
  return {std::move(take), true};
}

Criterion Criterion::Testing(std::function<Verdict(const Candidate&)> test) {
  return {std::move(test), false};
}

// Matches executors to one offer, one at a time.
class OfferMatcher {
 public:
  OfferMatcher(const v1::Offer& offer, Resources offered, const Running& running)
      : state_{offer, running, std::move(offered), {}} {}

  // Returns the reasons why another executor does not match, or an empty list if it does.
  std::vector<std::string> EvaluateCriteria(const std::vector<Criterion>& criteria) {
    Candidate candidate(state_);
    std::vector<std::string> reasons;
    for (const bool takes_resources : {true, false}) {
      for (const Criterion& criterion : criteria) {
        if (criterion.takes_resources_ != takes_resources) continue;
        Verdict verdict = criterion.evaluate_(candidate);
        if (!verdict.holds) reasons.push_back(std::move(verdict.why_not));
      }
    }
    return reasons;
  }

  // Counts the matched executor as running, and returns its resources.
  Resources CommitExecutor() {
    ++state_.running.executors;
    state_.running.cpus += SumAmountByName(state_.taken, "cpus").ToDouble();
    return std::exchange(state_.taken, {});
  }

 private:
  Candidate::State state_;
};

absl::StatusOr<Match> MatchOffer(const v1::Offer& offer, const std::vector<Criterion>& criteria,
                                 const Running& running, size_t requested_count) {
  ALLOT_ASSIGN_OR_RETURN(Resources offered, FromMessage(offer.resources(), "offer.resources"));
  OfferMatcher matcher(offer, std::move(offered), running);
  Match match;
  while (match.executors.size() < requested_count) {
    match.reasons = matcher.EvaluateCriteria(criteria);
    if (!match.reasons.empty()) break;
    const Resources taken = matcher.CommitExecutor();
    if (taken.empty()) {
      return absl::InvalidArgumentError(
          "the criteria request no resources; add a criterion such as AtLeast()");
    }
    ToMessage(taken, &match.executors.emplace_back());
  }
  return match;
}

v1::DeclineItem ToDecline(const v1::Offer& offer, const Match& match) {
  std::string reason = EscapeUnprintable(absl::StrJoin(match.reasons, "; "));
  if (reason.size() > kMaxReasonBytes) {
    reason.resize(kMaxReasonBytes - 3);
    // Truncation may have split a UTF-8 sequence.
    while (!ValidateText("reason", reason, kMaxReasonBytes).ok()) reason.pop_back();
    reason += "...";
  }
  v1::DeclineItem item;
  item.set_offer_id(offer.id());
  item.set_reason(std::move(reason));
  return item;
}

}  // namespace allot::client
