allot_test(allot_resources_test
  SOURCES resources/*.cc
  DEPS allot_resources)

if(NOT TARGET allot_core)
  return()
endif()

allot_program(allot_conformance
  SOURCES conformance/*.cc
  DEPS allot_core nlohmann_json::nlohmann_json)
file(GLOB case_files CONFIGURE_DEPENDS cases/*.jsonl)
foreach(file ${case_files})
  cmake_path(GET file STEM name)
  add_test(NAME Conformance.${name} COMMAND allot_conformance ${file})
endforeach()

allot_library(allot_core_harness
  SOURCES fuzz/*_target.cc harness/*.cc
  DEPS allot_core)

allot_test(allot_core_test
  SOURCES *.cc scenarios/*.cc properties/heartbeat_loss_test.cc
  DEPS allot_core_harness)
# The files are short, so compiling them separately would mostly parse the same headers again.
set_target_properties(allot_core_test PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

allot_test(allot_model_test
  SOURCES fuzz/seeded_test.cc properties/*.cc reference/*.cc
  EXCLUDE properties/heartbeat_loss_test.cc
  DEPS allot_core_harness absl::int128 PkgConfig::RE2)

set_target_properties(allot_core_harness allot_model_test PROPERTIES UNITY_BUILD ON)
# Unlike in the other tests, run time far exceeds compile time here.
foreach(target allot_core_harness allot_model_test)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()
if(ALLOT_USE_JEMALLOC)
  target_link_libraries(allot_model_test PRIVATE PkgConfig::JEMALLOC)
endif()

option(ALLOT_BUILD_FUZZERS "Build the libFuzzer programs (see tests/core/README.md)" OFF)
if(ALLOT_BUILD_FUZZERS)
  foreach(target Notation Requests)
    string(TOLOWER allot_fuzz_${target} program)
    allot_program(${program} SOURCES fuzz/main.cc DEPS allot_core_harness)
    target_compile_definitions(${program} PRIVATE ALLOT_FUZZ_TARGET=Fuzz${target})
    target_link_options(${program} PRIVATE -fsanitize=fuzzer)
  endforeach()
endif()
