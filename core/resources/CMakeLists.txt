allot_library(allot_resources
  SOURCES *.cc ../base/*.cc EXCLUDE ../base/malloc_options.cc
  DEPS absl::function_ref absl::hash absl::inlined_vector absl::status absl::statusor absl::strings
  PRIVATE_DEPS absl::cord absl::int128 absl::time $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
