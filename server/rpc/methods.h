#pragma once

#include "google/protobuf/descriptor.h"

#include "allot/v1/allocator.pb.h"

namespace allot::server {

inline const google::protobuf::ServiceDescriptor& GetServiceDescriptor() {
  static const auto* const kService =
      google::protobuf::DescriptorPool::generated_pool()->FindServiceByName(
          "allot.v1.AllocatorService");
  return *kService;
}

// Returns whether `method` is a server stream or the Offer long poll.
inline bool IsLongLivedMethod(const google::protobuf::MethodDescriptor& method) {
  return method.server_streaming() || method.input_type() == v1::OfferRequest::descriptor();
}

}  // namespace allot::server
