allot_test(allot_docs_tests
  SOURCES *.cc
  DEPS allot_test_support nlohmann_json::nlohmann_json
  RUNS allotd allot allot_executor_launcher allot_place_tasks allot_ci_runner allot_python)
