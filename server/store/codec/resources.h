#pragma once

// Codec for stored resources and labels.

#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"

#include "allot/core/resources/resources.h"
#include "allot/server/store/codec/fields.h"
#include "allot/store/v1/records.pb.h"

namespace allot::server::codec {

std::string EncodeKind(const Kind& kind);
void EncodeField(const Labels& labels, RepeatedPtrField<stored::Label>* message);
void EncodeField(const Value& value, stored::Resource* message);
void EncodeField(const Resources& resources, RepeatedPtrField<stored::Resource>* message);

Labels ReadLabels(const RepeatedPtrField<stored::Label>& message);
absl::StatusOr<Value> ReadValue(ValueType type, const stored::Resource& message);

// Decodes resources, caching the parsed kinds.
class ResourceReader {
 public:
  absl::StatusOr<Resources> ReadResources(const RepeatedPtrField<stored::Resource>& message);
  absl::StatusOr<Kind> ReadKind(const std::string& bytes);

 private:
  absl::flat_hash_map<std::string, Kind> kind_cache_;
};

}  // namespace allot::server::codec
