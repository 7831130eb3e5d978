allot_test(allot_web_tests
  SOURCES *.cc
  DEPS allot_web)

find_program(NODE node REQUIRED)
foreach(part Guards Outages Report Views)
  string(TOLOWER ${part} file)
  add_test(NAME PageInChromium.${part} COMMAND ${NODE} ${CMAKE_CURRENT_SOURCE_DIR}/${file}.test.mjs)
  set_tests_properties(PageInChromium.${part} PROPERTIES TIMEOUT 900
    ENVIRONMENT ALLOT_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
    ENVIRONMENT_MODIFICATION PATH=path_list_prepend:${PROJECT_SOURCE_DIR}/build/tools/usr/bin)
endforeach()
