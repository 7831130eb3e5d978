allot_library(allot_agent
  SOURCES *.cc ../process/*.cc
  DEPS allot_client allot_convert
  PRIVATE_DEPS PkgConfig::RE2 Threads::Threads allot_yaml)
