allot_test(allot_access_tests
  SOURCES *.cc
  DEPS allot_rpc allot_test_support gRPC::grpc++ OpenSSL::Crypto
  RUNS allotd)
