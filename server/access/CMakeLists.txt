allot_library(allot_access
  SOURCES *.cc
  DEPS allot_core absl::flat_hash_map
  PRIVATE_DEPS allot_convert absl::flat_hash_set gRPC::grpc++ OpenSSL::SSL spdlog::spdlog
               allot_yaml)
