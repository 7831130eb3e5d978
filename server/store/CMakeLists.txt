find_package(ZLIB REQUIRED)

allot_proto_library(allot_batch_messages PROTOS allot/store/v1/batch.proto)
allot_proto_library(allot_record_messages PROTOS allot/store/v1/records.proto)
allot_proto_library(allot_etcd_messages PROTOS etcdserverpb/etcd.proto)
allot_proto_library(allot_etcd_service GRPC PROTOS etcdserverpb/etcd.proto DEPS allot_etcd_messages)

allot_library(allot_codec
  SOURCES codec/*.cc
  DEPS allot_resources absl::int128
  PRIVATE_DEPS absl::flat_hash_map allot_record_messages)

allot_library(allot_store
  SOURCES *.cc sqlite/*.cc
  DEPS absl::function_ref absl::status absl::statusor absl::strings absl::time
  PRIVATE_DEPS absl::flat_hash_set absl::str_format allot_batch_messages allot_codec
               SQLite::SQLite3 Threads::Threads ZLIB::ZLIB)

# A separate library, so that the engine can be built without gRPC.
allot_library(allot_etcd_store
  SOURCES etcd/*.cc
  DEPS allot_store
  PRIVATE_DEPS absl::cord absl::flat_hash_set absl::str_format allot_etcd_service allot_resources
               OpenSSL::Crypto Threads::Threads)
