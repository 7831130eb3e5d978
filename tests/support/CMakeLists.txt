find_package(CURL REQUIRED)

allot_library(allot_test_support
  SOURCES *.cc
  DEPS GTest::gmock absl::function_ref absl::status absl::statusor absl::strings absl::time
  PRIVATE_DEPS CURL::libcurl Threads::Threads)
target_compile_definitions(allot_test_support PRIVATE
  ALLOT_SOURCE_DIR="${PROJECT_SOURCE_DIR}" ALLOT_BINARY_DIR="${PROJECT_BINARY_DIR}")
