allot_test(allot_e2e_tests
  SOURCES *.cc
  DEPS allot_client allot_service allot_test_support
  RUNS allotd)
