# Installs the npm packages, generates TypeScript from the protos, and bundles page.js and page.css.
set(node_modules ${CMAKE_CURRENT_SOURCE_DIR}/node_modules)
add_custom_command(
  OUTPUT modules.stamp
  DEPENDS package-lock.json
  COMMAND ${CMAKE_COMMAND} -DNPM=${NPM} -DROOT=${CMAKE_CURRENT_SOURCE_DIR}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/NodeModules.cmake
  COMMAND ${CMAKE_COMMAND} -E touch modules.stamp)
if(NOT EXISTS ${node_modules})
  file(REMOVE ${CMAKE_CURRENT_BINARY_DIR}/modules.stamp)
endif()

file(GLOB protos CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/protos/allot/v1/*.proto
                                   ${PROJECT_SOURCE_DIR}/protos/allot/web/v1/*.proto)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*)
add_custom_command(
  OUTPUT ${page_directory}/page.js ${page_directory}/page.css
  DEPENDS modules.stamp tsconfig.json ${protos} ${sources}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  COMMAND ${CMAKE_COMMAND} -E make_directory ${page_directory}
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/protos ${protos}
          --es_out=target=ts:${page_directory} --plugin=${node_modules}/.bin/protoc-gen-es
  COMMAND ${CMAKE_COMMAND} -E env NODE_PATH=${node_modules}
          ${node_modules}/.bin/esbuild src/main.tsx --bundle --minify --target=es2022
          --alias:@allot=${page_directory}/allot --outfile=${page_directory}/page.js
          --log-level=warning)
add_custom_target(allot_page DEPENDS ${page_directory}/page.js ${page_directory}/page.css)
