allot_program(allot_load
  SOURCES *.cc
  DEPS allot_messages allot_test_support absl::flat_hash_map absl::str_format absl::synchronization CLI11::CLI11
       gRPC::grpc++ nlohmann_json::nlohmann_json)
add_dependencies(allot_load allotd)
