allot_library(allot_client
  SOURCES **/*.cc
  DEPS allot_messages absl::function_ref absl::status absl::statusor absl::strings absl::time
  PRIVATE_DEPS allot_convert absl::cord absl::random_random gRPC::grpc++ OpenSSL::Crypto
               Threads::Threads)
target_include_directories(allot_client PUBLIC
                           $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
add_library(allot::client ALIAS allot_client)
