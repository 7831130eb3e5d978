# Install rules for `cmake --install` and for the Debian package that CPack builds.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The client library. Only allot::client and its headers are public; the other archives are installed
# because allot::client is a static library that links them.
set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/allot)

set_target_properties(allot_client PROPERTIES EXPORT_NAME client)
foreach(library convert messages resources)
  set_target_properties(allot_${library} PROPERTIES EXPORT_NAME internal_${library})
endforeach()
install(TARGETS allot_client allot_convert allot_messages allot_resources
        EXPORT allot-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT allot-targets NAMESPACE allot:: DESTINATION ${config_dir})
write_basic_package_version_file(allot-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/package/allot-config.cmake ${PROJECT_BINARY_DIR}/allot-config-version.cmake
        DESTINATION ${config_dir})

install(DIRECTORY client/cpp/include/allot DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY protos/allot/v1 ${ALLOT_GENERATED_DIR}/allot/v1
        DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/allot
        FILES_MATCHING PATTERN *.proto PATTERN *.h PATTERN *.grpc.pb.h EXCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)

if(NOT ALLOT_BUILD_SERVER)
  return()
endif()

install(TARGETS allotd allot)
install(FILES cmake/package/allotd.service cmake/package/allot-agent.service
        DESTINATION lib/systemd/system)
install(FILES cmake/package/allot.sysusers DESTINATION lib/sysusers.d RENAME allot.conf)
if(ALLOT_STATIC_CLI)
  foreach(library grpc protobuf absl re2)
    install(FILES /usr/share/doc/lib${library}-dev/copyright OPTIONAL
            DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright.${library})
  endforeach()
endif()
# The licenses of the npm packages that are bundled into `allot`.
set(node_modules client/web/ui/node_modules)
foreach(license preact/LICENSE chart.js/LICENSE.md @kurkle/color/LICENSE)
  cmake_path(GET license PARENT_PATH package)
  cmake_path(GET package FILENAME name)
  install(FILES ${node_modules}/${license} DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright.${name})
endforeach()
# This package has no license file: its notices are in the source file headers.
install(FILES ${node_modules}/@bufbuild/protobuf/dist/esm/index.js
        DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright.protobuf-es)
install(FILES ${node_modules}/@bufbuild/protobuf/dist/esm/wire/varint.js
        DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright.protobuf-es-varint)
install(FILES README.md CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES client/examples/cluster.yaml client/examples/scheduler.py
              client/examples/ci_runner.py client/examples/autoscaler.py
              client/examples/made_up_sacct.py
              docker/prometheus/rules.yaml docker/grafana/dashboard.json
        DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)

function(allot_install_completion shell directory name)
  set(script ${PROJECT_BINARY_DIR}/completion.${shell})
  install(CODE "execute_process(COMMAND \"$<TARGET_FILE:allot>\" completion ${shell}
                                OUTPUT_FILE \"${script}\" COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES ${script} DESTINATION ${CMAKE_INSTALL_DATADIR}/${directory} RENAME ${name})
endfunction()
allot_install_completion(bash bash-completion/completions allot)
allot_install_completion(zsh zsh/vendor-completions _allot)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The allot authors")
set(CPACK_PACKAGE_DESCRIPTION "Shares a cluster's machines among teams by weight and quota.
Has the server, the command line, and the C++ client library.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libgrpc++-dev, libprotobuf-dev, protobuf-compiler-grpc")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/cmake/package/postinst
                                       ${PROJECT_SOURCE_DIR}/cmake/package/prerm)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
