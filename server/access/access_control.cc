#include "allot/server/access/access_control.h"

#include <chrono>
#include <condition_variable>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "grpc/grpc_security_constants.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server_context.h"
#include "spdlog/spdlog.h"

#include "allot/core/base/loopback.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::server {
namespace {

constexpr std::chrono::milliseconds kFilePollInterval(250);

absl::Status CheckAccessOptions(const AccessOptions& options, absl::string_view address) {
  const bool has_tls = !options.tls_cert.empty();
  if (has_tls == options.tls_key.empty()) {
    return absl::InvalidArgumentError("--tls-cert and --tls-key must be specified together");
  }
  if (!options.tls_client_ca.empty() && (!has_tls || options.access_file.empty())) {
    return absl::InvalidArgumentError("--tls-client-ca requires --tls-cert and --access-file");
  }
  if (IsLocalAddress(address) || (has_tls && !options.access_file.empty())) return absl::OkStatus();
  if (!options.insecure) {
    return absl::InvalidArgumentError(
        absl::StrCat("listen address ", QuoteText(address),
                     " is not a loopback address; specify --tls-cert, --tls-key and --access-file, "
                     "or --insecure"));
  }
  spdlog::warn("--insecure: {}",
               options.access_file.empty()
                   ? "no --access-file is set, so every client has operator permissions"
                   : "TLS is disabled, so bearer tokens are sent unencrypted");
  return absl::OkStatus();
}

absl::StatusOr<Credential> ReadCredential(const grpc::ServerContextBase& context) {
  constexpr absl::string_view kScheme = "Bearer ";
  Credential credential;
  const auto [first, last] = context.client_metadata().equal_range("authorization");
  if (first != last) {
    const absl::string_view header(first->second.data(), first->second.size());
    if (std::next(first) != last || !absl::StartsWithIgnoreCase(header, kScheme)) {
      return absl::UnauthenticatedError(
          "expected exactly one authorization header, of the form 'Bearer TOKEN'");
    }
    credential.token =
        TokenDigest::FromToken(absl::StripAsciiWhitespace(header.substr(kScheme.size())));
  } else if (const auto peer = context.auth_context()) {
    for (const char* property :
         {GRPC_X509_CN_PROPERTY_NAME, GRPC_PEER_DNS_PROPERTY_NAME, GRPC_PEER_URI_PROPERTY_NAME}) {
      for (const grpc::string_ref& name : peer->FindPropertyValues(property)) {
        credential.certificate_names.emplace_back(name.data(), name.size());
      }
    }
  }
  return credential;
}

bool ReportReload(const char* description, const absl::Status& status) {
  if (status.ok()) {
    spdlog::info("reloaded {}", description);
  } else {
    spdlog::error("failed to reload {}; the last valid version remains in use: {}", description,
                  std::string(status.message()));
  }
  return status.ok();
}

}  // namespace

absl::StatusOr<std::unique_ptr<AccessControl>> AccessControl::Open(
    const AccessOptions& options, absl::string_view listen_address) {
  ALLOT_RETURN_IF_ERROR(CheckAccessOptions(options, listen_address));
  std::unique_ptr<AccessControl> access(new AccessControl(options));
  if (!options.access_file.empty()) ALLOT_RETURN_IF_ERROR(access->LoadAccessFile());
  if (!options.tls_cert.empty()) ALLOT_RETURN_IF_ERROR(access->LoadTls());
  if (!options.access_file.empty() || !options.tls_cert.empty()) {
    access->reloader_ = std::jthread(
        [self = access.get()](const std::stop_token& stop) { self->RunReloadLoop(stop); });
  }
  return access;
}

AccessControl::AccessControl(const AccessOptions& options)
    : options_(options),
      anonymous_principal_(std::make_shared<const Principal>(Principal{.is_operator = true})),
      watched_access_file_({options.access_file}),
      watched_tls_({options.tls_cert, options.tls_key, options.tls_client_ca}) {}

std::shared_ptr<grpc::ServerCredentials> AccessControl::CreateServerCredentials() {
  return options_.tls_cert.empty() ? grpc::InsecureServerCredentials() : tls_.CreateCredentials();
}

absl::StatusOr<AuthorizationContext> AccessControl::AuthorizeCall(
    const grpc::ServerContextBase& context, google::protobuf::Message& request) {
  AuthorizationContext authorization{.principal = anonymous_principal_};
  absl::Status result = AuthenticateAndAuthorize(context, request, authorization);
  if (!options_.access_file.empty()) {
    authorization.call_description =
        FormatCallDescription(request, context.peer(), authorization.deferred.is_audited);
  }
  if (result.ok()) return authorization;
  AuditResult(authorization, result);
  return result;
}

absl::Status AccessControl::AuthenticateAndAuthorize(const grpc::ServerContextBase& context,
                                                     google::protobuf::Message& request,
                                                     AuthorizationContext& authorization) const {
  if (!options_.access_file.empty()) {
    ALLOT_ASSIGN_OR_RETURN(authorization.credential, ReadCredential(context));
    ALLOT_ASSIGN_OR_RETURN(authorization.principal,
                           access_file()->Authenticate(authorization.credential));
  }
  ALLOT_ASSIGN_OR_RETURN(authorization.deferred,
                         AuthorizeRequest(*authorization.principal, request));
  return absl::OkStatus();
}

void AccessControl::AuditResult(const AuthorizationContext& authorization,
                                const absl::Status& result) {
  if (options_.access_file.empty()) return;
  if (authorization.deferred.is_audited) {
    AuditLog::LogAction(authorization.principal->name, authorization.call_description, result);
  } else if (absl::IsPermissionDenied(result) || absl::IsUnauthenticated(result)) {
    audit_log_.LogRejection(authorization.call_description, result);
  }
}

absl::Status AccessControl::RevalidateAuthorization(
    const AuthorizationContext& authorization) const {
  if (options_.access_file.empty()) return absl::OkStatus();
  ALLOT_ASSIGN_OR_RETURN(const auto principal,
                         access_file()->Authenticate(authorization.credential));
  if (principal == authorization.principal || *principal == *authorization.principal)
    return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("the permissions of principal ",
                                             QuoteText(authorization.principal->name),
                                             " have changed; retry the call"));
}

std::shared_ptr<const AccessFile> AccessControl::access_file() const {
  const std::lock_guard lock(mutex_);
  return access_file_;
}

absl::Status AccessControl::LoadAccessFile() {
  ALLOT_ASSIGN_OR_RETURN(const std::string yaml, ReadAccessControlFile(options_.access_file));
  absl::StatusOr<AccessFile> parsed = AccessFile::Parse(yaml);
  if (!parsed.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat(EscapeUnprintable(options_.access_file), ": ", parsed.status().message()));
  }
  auto file = std::make_shared<const AccessFile>(*std::move(parsed));
  const std::lock_guard lock(mutex_);
  access_file_.swap(file);
  return absl::OkStatus();
}

absl::Status AccessControl::LoadTls() {
  TlsMaterial material;
  ALLOT_ASSIGN_OR_RETURN(material.certificate_chain, ReadAccessControlFile(options_.tls_cert));
  ALLOT_ASSIGN_OR_RETURN(material.key, ReadAccessControlFile(options_.tls_key));
  if (!options_.tls_client_ca.empty()) {
    ALLOT_ASSIGN_OR_RETURN(material.client_ca_certificates,
                           ReadAccessControlFile(options_.tls_client_ca));
  }
  ALLOT_RETURN_IF_ERROR(
      ValidateTlsMaterial(material, options_.tls_cert, options_.tls_key, options_.tls_client_ca));
  tls_.SetMaterial(std::move(material));
  return absl::OkStatus();
}

void AccessControl::RunReloadLoop(const std::stop_token& stop_token) {
  std::mutex idle;
  std::unique_lock lock(idle);
  std::condition_variable_any timer;
  while (!timer.wait_for(lock, stop_token, kFilePollInterval,
                         [&] { return stop_token.stop_requested(); })) {
    if (watched_access_file_.PollForStableChange()) {
      access_file_current_ = ReportReload("the access file", LoadAccessFile());
    }
    if (watched_tls_.PollForStableChange()) tls_current_ = ReportReload("the TLS files", LoadTls());
  }
}

}  // namespace allot::server
