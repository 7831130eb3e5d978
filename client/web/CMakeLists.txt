set(page_directory ${ALLOT_GENERATED_DIR}/page)
add_subdirectory(ui)

allot_library(allot_web
  SOURCES server/**/*.cc
  DEPS allot_frontend allot_web_messages
  PRIVATE_DEPS absl::flat_hash_map absl::flat_hash_set OpenSSL::Crypto PkgConfig::RE2
               Threads::Threads allot_core ${CIVETWEB_LIBRARY})
add_dependencies(allot_web allot_page)
set_source_files_properties(server/assets.cc PROPERTIES
                            SKIP_UNITY_BUILD_INCLUSION ON
                            COMPILE_DEFINITIONS ALLOT_PAGE_DIR="${page_directory}"
                            OBJECT_DEPENDS "${page_directory}/page.js;${page_directory}/page.css")
