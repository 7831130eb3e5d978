#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/status.h"

namespace grpc {
class ServerCredentials;
}  // namespace grpc

namespace allot::server {

// All fields are PEM-encoded.
struct TlsMaterial {
  std::string certificate_chain;
  std::string key;
  // CA certificates for verifying clients. If unset, no client certificate is requested.
  std::optional<std::string> client_ca_certificates;
};

// Returns OK if all fields parse, the key matches the certificate, and the certificate is unexpired
// and meets OpenSSL's security level. The paths are used only in error messages.
absl::Status ValidateTlsMaterial(const TlsMaterial& material, const std::string& cert_path,
                                 const std::string& key_path, const std::string& client_ca_path);

// Server-side TLS configuration that can be replaced while the server is running. Thread-safe.
class ServerTls {
 public:
  // `material` must already be validated. Affects only new connections.
  void SetMaterial(TlsMaterial material);

  // Returns credentials for one listening address. Requires a prior SetMaterial(). This object must
  // outlive the server that uses the credentials.
  std::shared_ptr<grpc::ServerCredentials> CreateCredentials();

 private:
  class ReloadingCredentials;

  std::mutex mutex_;
  TlsMaterial material_;
  bool is_material_fetched_ = false;  // Whether gRPC has fetched the current `material_`.
};

}  // namespace allot::server
