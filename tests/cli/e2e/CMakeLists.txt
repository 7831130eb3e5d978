allot_test(allot_cli_e2e_tests
  SOURCES *.cc
  DEPS allot_messages allot_test_support
  RUNS allot allotd allot_executor_launcher)
