allot_library(allot_cli
  SOURCES **/*.cc EXCLUDE main.cc
  DEPS allot_agent allot_client allot_convert allot_frontend allot_web
  PRIVATE_DEPS absl::cleanup absl::cord absl::flat_hash_map absl::str_format CLI11::CLI11
               nlohmann_json::nlohmann_json OpenSSL::Crypto Threads::Threads ZLIB::ZLIB
               PkgConfig::RE2 allot_core allot_yaml ${CSV_LIBRARY})

allot_program(allot SOURCES main.cc DEPS allot_cli)
if(ALLOT_STATIC_CLI)
  # The archives come first, so the shared libraries that follow are not needed. OpenSSL stays shared.
  cmake_path(GET Protobuf_LIBRARY PARENT_PATH library_directory)
  file(GLOB archives ${library_directory}/libabsl_*.a)
  foreach(name grpc++ grpc gpr upb address_sorting protobuf re2)
    list(APPEND archives ${library_directory}/lib${name}.a)
  endforeach()
  foreach(name cli web web_messages frontend agent client convert messages core yaml resources)
    list(APPEND archives $<TARGET_FILE:allot_${name}>)
  endforeach()
  set_property(TARGET allot PROPERTY LINK_LIBRARIES
               -Wl,--start-group ${archives} -Wl,--end-group,--as-needed allot_cli)
  target_link_options(allot PRIVATE -static-libstdc++ -static-libgcc
                      LINKER:--gc-sections,--exclude-libs,ALL,-z,pack-relative-relocs)
endif()
target_compile_definitions(allot PRIVATE ALLOT_VERSION="${PROJECT_VERSION}")
