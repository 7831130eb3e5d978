allot_library(allot_rpc
  SOURCES **/*.cc
  DEPS allot_access allot_convert allot_engine
  PRIVATE_DEPS allot_service absl::synchronization gRPC::grpc++_reflection)
# allocator.proto has no message, so the linker would otherwise discard the service's descriptor.
target_link_options(allot_rpc INTERFACE LINKER:-u,descriptor_table_allot_2fv1_2fallocator_2eproto)
