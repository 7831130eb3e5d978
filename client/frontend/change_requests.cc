#include "allot/client/frontend/change_requests.h"

#include <cmath>

#include "absl/strings/numbers.h"
#include "absl/strings/string_view.h"
#include "absl/time/clock.h"

#include "allot/client/frontend/time_parser.h"
#include "allot/core/base/durations.h"
#include "allot/core/base/status_annotate.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/resources/notation.h"
#include "allot/protos/convert/resources.h"
#include "allot/protos/convert/time.h"

namespace allot::frontend {
namespace {

// Stores `parsed` in `field`, or returns its error with `option_name` as a prefix.
template <typename Value, typename Message>
absl::Status SetParsedField(absl::string_view option_name, const absl::StatusOr<Value>& parsed,
                            Message* field) {
  if (parsed.ok()) ToMessage(*parsed, field);
  return AddErrorContext(parsed.status(), option_name);
}

}  // namespace

absl::StatusOr<v1::RoleUpdate> BuildRoleUpdate(const std::string& role,
                                               const RoleSettings& settings) {
  v1::RoleUpdate update;
  update.set_name(role);
  if (settings.weight) {
    double weight = 0;
    if (!absl::SimpleAtod(*settings.weight, &weight) || !std::isfinite(weight)) {
      return absl::InvalidArgumentError("--weight: expected a finite number, but got " +
                                        QuoteText(*settings.weight));
    }
    update.set_weight(weight);
  }
  if (settings.lend) update.set_lend(*settings.lend);
  if (const auto& text = settings.guarantee) {
    ALLOT_RETURN_IF_ERROR(
        SetParsedField("--guarantee", ParseQuantities(*text), update.mutable_guarantee()));
  }
  if (const auto& text = settings.limit)
    ALLOT_RETURN_IF_ERROR(SetParsedField("--limit", ParseLimits(*text), update.mutable_limit()));
  if (const auto& text = settings.default_duration) {
    ALLOT_RETURN_IF_ERROR(SetParsedField("--default-duration", ParseDuration(*text),
                                         update.mutable_default_duration()));
  }
  if (const auto& text = settings.max_duration) {
    ALLOT_RETURN_IF_ERROR(
        SetParsedField("--max-duration", ParseDuration(*text), update.mutable_max_duration()));
  }
  return update;
}

absl::StatusOr<v1::DrainAgentRequest> BuildDrainRequest(
    const std::string& agent_id, const std::optional<std::string>& start_time) {
  v1::DrainAgentRequest request;
  request.set_agent_id(agent_id);
  if (!start_time) return request;
  const absl::StatusOr<absl::Time> time =
      ParseFutureTime(*start_time, absl::Now(), absl::LocalTimeZone());
  if (!time.ok()) return AddErrorContext(time.status(), "--at");
  ToMessage(absl::ToChronoTime(*time), request.mutable_start_time());
  return request;
}

}  // namespace allot::frontend
