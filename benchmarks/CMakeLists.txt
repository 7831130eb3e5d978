allot_program(allot_failover SOURCES failover.cc DEPS absl::str_format allot_server_group CLI11::CLI11)
target_compile_options(allot_failover PRIVATE -O0)  # The program is I/O-bound.
add_dependencies(allot_failover allotd)
add_subdirectory(load)

allot_program(allot_benchmarks
  SOURCES core/*.cc
  DEPS allot_core benchmark::benchmark_main)
allot_link_malloc(allot_benchmarks)
