include(GoogleTest)

# Compiling the tests with optimization costs more time than it saves at run time.
add_compile_options(-O0)

add_test(NAME Dependencies.IncludesFollowTheDependencyList
  COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/dependencies/check_dependencies.py
          ${PROJECT_SOURCE_DIR})

add_subdirectory(support)
add_subdirectory(core)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(cli)
add_subdirectory(web)
add_subdirectory(e2e)
add_subdirectory(docs)
add_subdirectory(durability)
