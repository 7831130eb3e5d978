allot_library(allot_metrics
  SOURCES *.cc
  DEPS allot_engine prometheus-cpp::core
  PRIVATE_DEPS allot_access prometheus-cpp::pull)
