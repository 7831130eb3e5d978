allot_proto_library(allot_messages PROTOS
  allot/v1/agents.proto
  allot/v1/allocations.proto
  allot/v1/allocator.proto
  allot/v1/cluster.proto
  allot/v1/common.proto
  allot/v1/demands.proto
  allot/v1/errors.proto
  allot/v1/forecast.proto
  allot/v1/frameworks.proto
  allot/v1/jobs.proto
  allot/v1/offers.proto
  allot/v1/resources.proto
  allot/v1/roles.proto
  allot/v1/runs.proto
  allot/v1/usage.proto
  allot/v1/watch.proto)
# Parsing the protobuf runtime takes over a third of the time to compile each generated file.
target_precompile_headers(allot_messages PRIVATE <google/protobuf/generated_message_reflection.h>
                          <google/protobuf/map_field_inl.h> <google/protobuf/wire_format.h>)
if(ALLOT_BUILD_SERVER)
  allot_proto_library(allot_service GRPC PROTOS allot/v1/allocator.proto DEPS allot_messages)
  allot_proto_library(allot_web_messages PROTOS allot/web/v1/views.proto DEPS allot_messages)
  # Only tests call these stubs.
  target_compile_options(allot_service PRIVATE -O0)
endif()
allot_library(allot_convert
  SOURCES convert/*.cc
  DEPS allot_messages allot_resources
  PRIVATE_DEPS absl::time)
