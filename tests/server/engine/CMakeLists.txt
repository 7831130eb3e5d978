allot_test(allot_engine_tests
  SOURCES *.cc
  DEPS allot_engine allot_test_support)
