allot_proto_library(allot_error_info PROTOS google/rpc/error_info.proto)
allot_program(allotd
  SOURCES *.cc
  DEPS allot_etcd_store allot_error_info allot_metrics allot_rpc absl::cleanup CLI11::CLI11 spdlog::spdlog)
# Only gRPC reflection uses the ErrorInfo descriptor, so -u stops the linker from discarding it.
target_link_options(allotd PRIVATE LINKER:-u,descriptor_table_google_2frpc_2ferror_5finfo_2eproto)
allot_link_malloc(allotd)
