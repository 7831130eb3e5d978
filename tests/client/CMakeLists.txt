allot_test(allot_client_tests
  SOURCES *.cc
  DEPS allot_client allot_task_placement allot_test_support gRPC::grpc++
  RUNS allot allotd allot_executor_launcher allot_place_tasks)

add_test(NAME PythonPackage.PassesItsTests
  COMMAND /usr/bin/python3 -B -m unittest discover -s ${CMAKE_CURRENT_SOURCE_DIR}/python)
set_tests_properties(PythonPackage.PassesItsTests PROPERTIES TIMEOUT 600
  ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;ALLOTD=$<TARGET_FILE:allotd>")
