allot_library(allot_yaml
  SOURCES *.cc
  DEPS absl::statusor absl::strings
  PRIVATE_DEPS absl::cleanup absl::str_format allot_resources PkgConfig::YAML)
