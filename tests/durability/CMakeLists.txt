allot_library(allot_server_group
  SOURCES rpc_helpers.cc server_group.cc
  DEPS allot_client allot_test_support
  PRIVATE_DEPS allot_service)

allot_test(allot_durability_tests
  SOURCES *.cc EXCLUDE rpc_helpers.cc server_group.cc
  DEPS allot_server_group nlohmann_json::nlohmann_json
  RUNS allot allotd allot_autoscaler allot_ci_runner allot_python)
