# Optimizing the examples would double their compile time, most of which is CLI11.
add_compile_options(-O0)

allot_library(allot_example_flags SOURCES flags.cc DEPS allot_client CLI11::CLI11
  PRIVATE_DEPS allot_resources)

allot_program(allot_executor_launcher
  SOURCES executor_launcher.cc executor_launcher_main.cc
  DEPS allot_example_flags allot_resources Threads::Threads)

allot_library(allot_task_placement
  SOURCES place_tasks/*.cc EXCLUDE place_tasks/main.cc
  DEPS allot_client allot_convert
  PRIVATE_DEPS nlohmann_json::nlohmann_json)
allot_program(allot_place_tasks
  SOURCES place_tasks/main.cc
  DEPS allot_example_flags allot_task_placement absl::str_format Threads::Threads)

allot_program(allot_ci_runner SOURCES ci_runner.cc DEPS allot_example_flags Threads::Threads)
allot_program(allot_autoscaler SOURCES autoscaler.cc DEPS allot_example_flags)
