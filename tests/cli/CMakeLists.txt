allot_test(allot_cli_tests
  SOURCES *_test.cc
  DEPS allot_cli allot_test_support)

if(ALLOT_BUILD_FUZZERS)
  allot_program(allot_fuzz_yaml SOURCES fuzz_yaml.cc DEPS allot_access allot_cli)
  target_link_options(allot_fuzz_yaml PRIVATE -fsanitize=fuzzer)
endif()

add_subdirectory(e2e)
