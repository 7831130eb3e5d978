# Functions that define the project's targets. Each takes SOURCES, EXCLUDE and DEPS. SOURCES and
# EXCLUDE are file names or glob patterns; a pattern with "**/" also matches in subdirectories.

# Headers are included as "allot/core/...", through links in the build directory.
set(ALLOT_INCLUDE_DIR ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${ALLOT_INCLUDE_DIR}/allot)
foreach(directory core protos server client tests benchmarks)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${directory} ${ALLOT_INCLUDE_DIR}/allot/${directory} SYMBOLIC)
endforeach()

set(ALLOT_GENERATED_DIR ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${ALLOT_GENERATED_DIR})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

function(allot_glob result)
  set(files)
  foreach(pattern ${ARGN})
    if(pattern MATCHES "\\*\\*/")
      string(REPLACE "**/" "" pattern ${pattern})
      file(GLOB_RECURSE matches CONFIGURE_DEPENDS ${pattern})
    else()
      file(GLOB matches CONFIGURE_DEPENDS ${pattern})
    endif()
    if(NOT matches)
      message(FATAL_ERROR "no file matches '${pattern}' in ${CMAKE_CURRENT_SOURCE_DIR}")
    endif()
    list(APPEND files ${matches})
  endforeach()
  set(${result} ${files} PARENT_SCOPE)
endfunction()

function(allot_add_sources target patterns excluded_patterns)
  allot_glob(sources ${patterns})
  allot_glob(excluded ${excluded_patterns})
  list(REMOVE_ITEM sources ${excluded})
  target_sources(${target} PRIVATE ${sources})
endfunction()

function(allot_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${ALLOT_INCLUDE_DIR}>)
  # Designated initializers intentionally omit fields that keep their defaults.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
endfunction()

function(allot_library target)
  cmake_parse_arguments(ARG "" "" "SOURCES;EXCLUDE;DEPS;PRIVATE_DEPS" ${ARGN})
  add_library(${target} STATIC)
  allot_add_sources(${target} "${ARG_SOURCES}" "${ARG_EXCLUDE}")
  allot_configure(${target})
  target_link_libraries(${target} PUBLIC ${ARG_DEPS} PRIVATE ${ARG_PRIVATE_DEPS})
endfunction()

function(allot_program target)
  cmake_parse_arguments(ARG "" "" "SOURCES;EXCLUDE;DEPS" ${ARGN})
  add_executable(${target})
  allot_add_sources(${target} "${ARG_SOURCES}" "${ARG_EXCLUDE}")
  allot_configure(${target})
  target_link_libraries(${target} PRIVATE ${ARG_DEPS})
endfunction()

# Links jemalloc, for programs that hold a whole cluster in memory. See docs/performance.md.
function(allot_link_malloc target)
  if(ALLOT_USE_JEMALLOC)
    target_sources(${target} PRIVATE ${PROJECT_SOURCE_DIR}/core/base/malloc_options.cc)
    target_link_libraries(${target} PRIVATE PkgConfig::JEMALLOC)
    target_compile_definitions(${target} PRIVATE ALLOT_USE_JEMALLOC)
  endif()
endfunction()

# Defines a GoogleTest program; RUNS lists the programs it starts. `ctest -L TARGET` runs its tests.
function(allot_test target)
  cmake_parse_arguments(ARG "" "" "SOURCES;EXCLUDE;DEPS;RUNS" ${ARGN})
  allot_program(${target} SOURCES ${ARG_SOURCES} EXCLUDE ${ARG_EXCLUDE}
                DEPS ${ARG_DEPS} GTest::gmock_main)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test-bin)
  # GNU ld takes several times longer to link these large, unoptimized programs.
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    target_link_options(${target} PRIVATE -fuse-ld=gold)
  endif()
  if(ARG_RUNS)
    add_dependencies(${target} ${ARG_RUNS})
  endif()
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT 600 LABELS ${target})
endfunction()

# Defines a library generated from PROTOS (paths relative to protos/). With GRPC, it contains the
# service stubs instead of the messages.
function(allot_proto_library target)
  cmake_parse_arguments(ARG "GRPC" "" "PROTOS;DEPS" ${ARGN})
  set(root ${PROJECT_SOURCE_DIR}/protos)
  if(ARG_GRPC)
    set(suffix .grpc.pb)
    set(generator --grpc_out=${ALLOT_GENERATED_DIR}
                  --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
    set(runtime gRPC::grpc++)
  else()
    set(suffix .pb)
    set(generator --cpp_out=${ALLOT_GENERATED_DIR})
    set(runtime protobuf::libprotobuf)
  endif()
  foreach(proto ${ARG_PROTOS})
    string(REGEX REPLACE "\\.proto$" ${suffix} stem ${ALLOT_GENERATED_DIR}/${proto})
    list(APPEND outputs ${stem}.cc ${stem}.h)
  endforeach()
  list(TRANSFORM ARG_PROTOS PREPEND ${root}/ OUTPUT_VARIABLE inputs)
  add_custom_command(OUTPUT ${outputs} DEPENDS ${inputs}
                     COMMAND protobuf::protoc -I ${root} ${generator} ${inputs})
  # A separate target, so that generation does not wait until all of DEPS have been compiled.
  add_custom_target(${target}_code DEPENDS ${outputs})
  add_library(${target} STATIC ${outputs})
  add_dependencies(${target} ${target}_code)
  # Each generated file defines the same static names.
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${ALLOT_GENERATED_DIR}>)
  target_link_libraries(${target} PUBLIC ${runtime} ${ARG_DEPS})
endfunction()
