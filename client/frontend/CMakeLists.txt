# Code shared by the two front ends, the CLI and the web server.
allot_library(allot_frontend
  SOURCES *.cc
  DEPS allot_client allot_convert nlohmann_json::nlohmann_json
  PRIVATE_DEPS absl::str_format ${CSV_LIBRARY})
