allot_test(allot_store_tests
  SOURCES *.cc
  DEPS absl::cleanup allot_codec allot_etcd_store allot_test_support)
