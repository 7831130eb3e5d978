# A downstream project that uses allot from a git repository, or else from the installed package.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C CXX)

if(ALLOT_URL)
  include(FetchContent)
  FetchContent_Declare(allot GIT_REPOSITORY ${ALLOT_URL} GIT_TAG ${ALLOT_TAG})
  FetchContent_MakeAvailable(allot)
else()
  find_package(allot 0.1 REQUIRED)
endif()

add_executable(first_offer first_offer.cc)
target_link_libraries(first_offer PRIVATE allot::client)
