add_subdirectory(resources)

if(NOT ALLOT_BUILD_SERVER)
  return()
endif()

add_subdirectory(config/yaml)

allot_library(allot_core
  SOURCES **/*.cc EXCLUDE base/*.cc config/yaml/*.cc resources/*.cc
  DEPS allot_resources absl::int128
  PRIVATE_DEPS absl::btree absl::cord absl::flat_hash_map absl::flat_hash_set absl::inlined_vector
               absl::node_hash_map PkgConfig::RE2)
# The sources share most headers, and hot paths cross files, so they are always compiled in batches.
set_target_properties(allot_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 48)
# With the inlining of -O3, generating an offer takes an eighth fewer instructions.
target_compile_options(allot_core PRIVATE $<$<CONFIG:Release>:-O3>)
