# Assembles the package in build/python, with the layout of the wheel, for the tests and mypy.
file(GLOB sources CONFIGURE_DEPENDS allot/*.py allot/v1/*.py)
file(GLOB protos CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/protos/allot/v1/*.proto)
set(output_directory ${PROJECT_BINARY_DIR}/python)
add_custom_command(
  OUTPUT ${output_directory}/allot/__init__.py
  DEPENDS ${sources} ${protos}
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${output_directory}
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${CMAKE_CURRENT_SOURCE_DIR}/allot ${output_directory}/allot
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/protos --python_out=${output_directory}
          --pyi_out=${output_directory} ${protos})
add_custom_target(allot_python ALL DEPENDS ${output_directory}/allot/__init__.py)
