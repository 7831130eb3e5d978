#include "allot/core/config/option_flags.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

#include "allot/core/allocator.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/resources/notation.h"

namespace allot {
namespace {

template <typename Value>
OptionFlag MakeChoiceFlag(const char* name, Value Options::* option, std::string help,
                          const std::vector<std::pair<std::string, Value>>& choices) {
  using Choice = std::pair<std::string, Value>;
  const auto parse_choice = [=](const std::string& text, Options& options) {
    const auto chosen = std::ranges::find(choices, text, &Choice::first);
    if (chosen == choices.end()) {
      const auto append_name = [](std::string* out, const Choice& choice) { *out += choice.first; };
      return absl::InvalidArgumentError(QuoteText(text) + " is not one of " +
                                        absl::StrJoin(choices, ", ", append_name));
    }
    options.*option = chosen->second;
    return absl::OkStatus();
  };
  return {name, "NAME", std::move(help), parse_choice, [=](const Options& options) {
            return std::ranges::find(choices, options.*option, &Choice::second)->first;
          }};
}

OptionFlag MakeNameSetFlag(const char* name, std::set<std::string> Options::* option,
                           const char* help) {
  return {name, "NAME,...", help, [=](const std::string& text, Options& options) {
            for (const absl::string_view item : absl::StrSplit(text, ',', absl::SkipEmpty())) {
              ALLOT_RETURN_IF_ERROR(ValidateName("resource name", item));
              (options.*option).emplace(item);
            }
            return text.empty() ? ValidateName("resource name", text) : absl::OkStatus();
          }};
}

OptionFlag MakeDurationFlag(const char* name, Duration Options::* option, const char* help) {
  return {name, "DURATION", help,
          [=](const std::string& text, Options& options) {
            ALLOT_ASSIGN_OR_RETURN(options.*option, ParseDuration(text));
            return absl::OkStatus();
          },
          [=](const Options& options) { return FormatDuration(options.*option); }};
}

absl::Status SetSeed(const std::string& text, Options& options) {
  if (absl::SimpleAtoi(text, &options.seed)) return absl::OkStatus();
  return absl::InvalidArgumentError(QuoteText(text) + " is not an integer from 0 to 2^64 - 1");
}

absl::Status AddMinOffer(const std::string& text, Options& options) {
  ALLOT_ASSIGN_OR_RETURN(options.min_offer.emplace_back(), ParseQuantities(text));
  return absl::OkStatus();
}

absl::Status AddTopologyLevels(const std::string& text, Options& options) {
  for (const absl::string_view level : absl::StrSplit(text, ','))
    options.topology.emplace_back(absl::StripAsciiWhitespace(level));
  return ValidateOptions({.topology = options.topology});
}

absl::Status AddCountBy(const std::string& text, Options& options) {
  for (const absl::string_view item : absl::StrSplit(text, ',')) {
    const std::pair<std::string, std::string> pair = absl::StrSplit(item, absl::MaxSplits('=', 1));
    if (pair.first.empty() || pair.second.empty()) {
      return absl::InvalidArgumentError(QuoteText(item) +
                                        " is not of the form NAME=ATTRIBUTE, such as gpus=model");
    }
    if (!options.count_by.insert(pair).second) {
      return absl::InvalidArgumentError(
          absl::StrCat("resource ", QuoteText(pair.first), " is specified more than once"));
    }
  }
  return ValidateOptions({.count_by = options.count_by});
}

}  // namespace

std::vector<OptionFlag> MakePolicyFlags() {
  std::vector<std::pair<std::string, std::string>> policies;
  for (const std::string& name : ListPolicyNames()) policies.emplace_back(name, name);
  return {
      MakeChoiceFlag("--policy", &Options::policy,
                     "Fair-share policy: " + absl::StrJoin(ListPolicyNames(), ", "), policies),
      MakeChoiceFlag("--agent-order", &Options::agent_order,
                     "Order in which agents are offered: shuffled or id",
                     {{"shuffled", AgentOrder::kShuffled}, {"id", AgentOrder::kById}}),
      MakeChoiceFlag("--backfill-order", &Options::backfill_order,
                     "Order in which demands are backfilled before a planned start: queue, or "
                     "shortest (by duration)",
                     {{"queue", BackfillOrder::kQueue}, {"shortest", BackfillOrder::kShortest}}),
      {"--seed", "N", "Random seed for the shuffled agent order and the random policy", SetSeed,
       [](const Options& options) { return absl::StrCat(options.seed); }},
      {"--min-offer", "AMOUNTS",
       "Minimum resources in an offer; repeat the flag to give alternatives", AddMinOffer},
      MakeNameSetFlag(
          "--scarce", &Options::scarce,
          "Scarce resources; agents that have one are offered only to frameworks that request it"),
      MakeNameSetFlag("--exclude-from-fairness", &Options::exclude_from_fairness,
                      "Resources to exclude from dominant shares"),
      MakeNameSetFlag("--count-items", &Options::count_items,
                      "Set or range resources whose items count toward shares and quota"),
      {"--count-by", "NAME=ATTRIBUTE",
       "Also count a resource by an agent attribute; with gpus=model, quota can be set on "
       "gpus/MODEL",
       AddCountBy},
      {"--topology", "ATTRIBUTE,...",
       "Agent attributes that define the topology levels, widest first, such as pod,rack",
       AddTopologyLevels},
      MakeDurationFlag("--usage-half-life", &Options::usage_half_life,
                       "Half-life of past usage in the fair-share ranking; 0 ignores past usage")};
}

std::vector<OptionFlag> MakeTimeFlags() {
  return {
      MakeDurationFlag("--offer-timeout", &Options::offer_timeout,
                       "Time after which an unanswered offer expires"),
      MakeDurationFlag("--default-refusal", &Options::default_refusal,
                       "Initial filter duration for a decline that specifies none"),
      MakeDurationFlag("--min-refusal", &Options::min_refusal,
                       "Minimum duration of a decline's filter"),
      MakeDurationFlag("--max-refusal", &Options::max_refusal,
                       "Upper bound on the exponential growth of filter and back-off durations"),
      MakeDurationFlag("--back-off", &Options::back_off,
                       "Initial back-off period for a framework that declines every offer"),
      MakeDurationFlag("--revive-interval", &Options::revive_interval,
                       "Minimum interval between revives that remove filters"),
      MakeDurationFlag(
          "--hold-after", &Options::hold_after,
          "Wait time after which a demand that is bypassed by lower-ranked demands can get a hold"),
      MakeDurationFlag("--max-wait", &Options::max_wait,
                       "Wait time after which any demand can get a hold, regardless of its rank"),
      MakeDurationFlag("--hold-timeout", &Options::hold_timeout,
                       "Interval at which a hold is replanned"),
      MakeDurationFlag("--reclaim-grace", &Options::reclaim_grace,
                       "Grace period from a reclaim notice to its deadline"),
      MakeDurationFlag("--reclaim-interval", &Options::reclaim_interval,
                       "Minimum interval between periodic reviews of claims and holds")};
}

}  // namespace allot
