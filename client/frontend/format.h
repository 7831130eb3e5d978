#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"

#include "allot/v1/agents.pb.h"
#include "allot/v1/allocations.pb.h"
#include "allot/v1/demands.pb.h"
#include "allot/v1/resources.pb.h"
#include "allot/v1/roles.pb.h"

// Human-readable formatting of values. Empty or absent values are formatted as "".
namespace allot::frontend {

using AmountMap = google::protobuf::Map<std::string, double>;
using StringMap = google::protobuf::Map<std::string, std::string>;

// Returns, for example, "1,480", or "" if `count` is zero.
std::string FormatNonZeroCount(uint64_t count);

// Formats "mem" and "disk" rounded and with a binary unit, such as "17.5G", and other resources
// exactly.
std::string FormatAmount(absl::string_view name, double amount);
// Returns, for example, "cpus:9;mem:18G".
std::string FormatAmounts(const AmountMap& amounts);
// Returns, for example, "cpus:9;mem:18G;cpus{REV}:2".
std::string FormatAmounts(const v1::Amounts& amounts);

// Returns the canonical text notation.
std::string FormatResources(const v1::Resources& resources);
// Returns the scalar value of `entry`, or the item count for ranges and sets.
double ComputeEntryAmount(const v1::Resource& entry);

// Formats the totals per resource name, like FormatAmounts(). Ranges and sets contribute their item
// count.
std::string FormatResourceTotals(const v1::Resources& resources);

// Joins up to three names. A longer list is truncated, as in "n1,n2 and 6 more".
std::string FormatTruncatedList(const std::vector<std::string>& names);

// Returns `id` for a job submitted with `allot submit`, and otherwise "FRAMEWORK/ID".
std::string FormatQualifiedId(const std::string& framework_id, const std::string& id);

// Returns, for example, "model=A10,rack=r1".
std::string FormatPairs(const StringMap& pairs);

// Returns a bar such as "######...." for a `fraction` from 0 to 1. A positive `fraction` fills at
// least one cell.
std::string FormatBar(double fraction, int width);
// Returns, for example, "62.5%".
std::string FormatPercent(double fraction);

absl::Time ToAbslTime(const google::protobuf::Timestamp& time);
absl::Duration ToAbslDuration(const google::protobuf::Duration& duration);

// Formats the two largest units of `duration`, such as "45s", "3h12m" or "2d4h".
std::string FormatRoundedDuration(absl::Duration duration);
// Returns, for example, "in 30s" or "5m2s ago".
std::string FormatRelativeTime(const google::protobuf::Timestamp& time);

// Returns, for example, "2027-01-09 08:00:00 CET, in 3d2h", in the local time zone.
std::string FormatTimestamp(const google::protobuf::Timestamp& time);
// Formats `duration` without rounding, such as "1h30m".
std::string FormatExactDuration(const google::protobuf::Duration& duration);
// Formats `effective`. If `configured` differs, appends that value, or "(inherited)" if it is
// unset.
std::string FormatExactDuration(const google::protobuf::Duration& configured,
                                const google::protobuf::Duration& effective);

// Returns, for example, "agent removed" for "REASON_AGENT_REMOVED".
std::string FormatEnumName(absl::string_view enumerator);
// Returns, for example, "drain, due in 30s".
std::string FormatNotice(const v1::Notice& notice);
// Returns the conditions that exclude `agent` from grants now or later, such as "unreachable" and
// "draining".
std::vector<std::string> ListAgentConditions(const v1::Agent& agent);
// Returns, for example, "waiting for quota".
std::string FormatDemandState(v1::DemandState state);
// Returns, for example, "gpus:3 for capacity, gpus:49 for quota".
std::string FormatWaitingQuantities(const v1::WaitingQuantities& waiting);

}  // namespace allot::frontend
