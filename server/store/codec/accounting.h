#pragma once

// Codec for the accounting records: decayed usage, daily usage, open usage intervals and history.

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

#include "allot/core/records.h"
#include "allot/server/store/batch.h"
#include "allot/server/store/codec/resources.h"

namespace allot::server::codec {

void EncodeAccountingRecords(const Changes& changes, Batch& batch);

bool IsAccountingKey(absl::string_view key);
// Requires IsAccountingKey(write.key).
absl::Status DecodeAccountingRecord(const Write& write, ResourceReader& resources,
                                    Changes& changes);

}  // namespace allot::server::codec
