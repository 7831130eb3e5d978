#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

#include "allot/server/access/access_file.h"
#include "allot/server/access/audit_log.h"
#include "allot/server/access/authorization_context.h"
#include "allot/server/access/file_change_detector.h"
#include "allot/server/access/tls.h"

namespace grpc {
class ServerContextBase;
}  // namespace grpc

namespace allot::server {

// Values of the allotd flags with the same names. An empty path means unset.
struct AccessOptions {
  std::string tls_cert;
  std::string tls_key;
  std::string tls_client_ca;
  std::string access_file;
  bool insecure = false;
};

// Authenticates callers and enforces the access rules. A background thread reloads changed files
// within one second, and keeps the previous version if the new one is invalid. Thread-safe.
class AccessControl {
 public:
  // Fails if a file is invalid, or if `listen_address` is not local and `options` has neither both
  // TLS and an access file nor `insecure`.
  static absl::StatusOr<std::unique_ptr<AccessControl>> Open(const AccessOptions& options,
                                                             absl::string_view listen_address);

  // Returns credentials for ServerBuilder::AddListeningPort(). This object must outlive the server.
  std::shared_ptr<grpc::ServerCredentials> CreateServerCredentials();

  // Must be called for every RPC before anything else reads `request`, which it may modify (see
  // AuthorizeRequest()). Logs a rejected call, and returns Unauthenticated or PermissionDenied.
  absl::StatusOr<AuthorizationContext> AuthorizeCall(const grpc::ServerContextBase& context,
                                                     google::protobuf::Message& request);

  // Must be called with the `result` of each authorized call. Logs audited actions, and access
  // errors that occurred after AuthorizeCall().
  void AuditResult(const AuthorizationContext& authorization, const absl::Status& result);

  // Must be called before each message of a long-lived call, including heartbeats; an error ends
  // the call. Returns Unauthenticated if the credential was revoked, or Unavailable if the
  // principal's permissions changed, so that the client retries under the new permissions.
  absl::Status RevalidateAuthorization(const AuthorizationContext& authorization) const;

  // Returns false while a file on disk is invalid and its previous version is in use.
  bool IsUpToDate() const { return access_file_current_ && tls_current_; }

 private:
  explicit AccessControl(const AccessOptions& options);

  std::shared_ptr<const AccessFile> access_file() const;
  absl::Status AuthenticateAndAuthorize(const grpc::ServerContextBase& context,
                                        google::protobuf::Message& request,
                                        AuthorizationContext& authorization) const;
  absl::Status LoadAccessFile();
  absl::Status LoadTls();
  void RunReloadLoop(const std::stop_token& stop_token);

  const AccessOptions options_;
  const std::shared_ptr<const Principal> anonymous_principal_;
  FileChangeDetector watched_access_file_;
  FileChangeDetector watched_tls_;
  std::atomic<bool> access_file_current_ = true;
  std::atomic<bool> tls_current_ = true;
  ServerTls tls_;
  AuditLog audit_log_;
  mutable std::mutex mutex_;
  std::shared_ptr<const AccessFile> access_file_;
  std::jthread reloader_;
};

}  // namespace allot::server
