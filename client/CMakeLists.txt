add_subdirectory(cpp)

if(ALLOT_BUILD_SERVER)
  # These programs are I/O-bound, and take twice as long to compile at -O2.
  add_compile_options($<$<CONFIG:Release>:-O1>)
  add_subdirectory(agent)
  add_subdirectory(cli)
  add_subdirectory(examples)
  add_subdirectory(frontend)
  add_subdirectory(python)
  add_subdirectory(web)
endif()
