allot_library(allot_engine
  SOURCES *.cc ../base/*.cc ../forecast/*.cc ../stream/**/*.cc
  DEPS allot_core allot_store absl::btree absl::flat_hash_map absl::flat_hash_set
       absl::node_hash_map Threads::Threads
  PRIVATE_DEPS allot_codec)
target_compile_definitions(allot_engine PRIVATE ALLOT_VERSION="${PROJECT_VERSION}")
