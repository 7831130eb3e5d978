#include "allot/server/access/tls.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509.h>

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "grpc/grpc.h"
#include "grpc/grpc_security.h"
#include "grpcpp/security/server_credentials.h"

#include "allot/core/base/text.h"

namespace allot::server {
namespace {

using X509Ptr = std::unique_ptr<X509, decltype(&X509_free)>;

auto OpenPemBuffer(const std::string& pem) {
  return std::unique_ptr<BIO, decltype(&BIO_free)>(
      BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
}

// Passphrase callback that always fails. Without a callback, OpenSSL would prompt on the terminal.
int RejectPassphraseRequest(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) {
  return -1;
}

// Returns an empty vector if `pem` contains no certificate, or a malformed one.
std::vector<X509Ptr> ReadCertificates(const std::string& pem) {
  std::vector<X509Ptr> certificates;
  const auto input = OpenPemBuffer(pem);
  while (X509* certificate =
             PEM_read_bio_X509(input.get(), nullptr, RejectPassphraseRequest, nullptr)) {
    certificates.emplace_back(certificate, X509_free);
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) certificates.clear();
  ERR_clear_error();
  return certificates;
}

// OpenSSL rejects keys and signatures that are too weak for the system's security policy. This
// check reports that as an error, whereas gRPC would only log it.
absl::Status CheckCertificateStrength(const std::vector<X509Ptr>& chain,
                                      const std::string& cert_path) {
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_server_method()),
                                                                  SSL_CTX_free);
  bool is_accepted = SSL_CTX_use_certificate(context.get(), chain[0].get()) == 1;
  for (size_t i = 1; is_accepted && i < chain.size(); ++i)
    is_accepted = SSL_CTX_add1_chain_cert(context.get(), chain[i].get()) == 1;
  if (is_accepted) return absl::OkStatus();
  const absl::string_view cause =
      absl::NullSafeStringView(ERR_reason_error_string(ERR_peek_last_error()));
  ERR_clear_error();
  return absl::InvalidArgumentError(absl::StrCat(
      "OpenSSL rejected the certificate in --tls-cert: ", cause, "; replace ",
      EscapeUnprintable(cert_path), " with a certificate that meets OpenSSL's security level"));
}

}  // namespace

absl::Status ValidateTlsMaterial(const TlsMaterial& material, const std::string& cert_path,
                                 const std::string& key_path, const std::string& client_ca_path) {
  const std::vector<X509Ptr> chain = ReadCertificates(material.certificate_chain);
  if (chain.empty()) {
    return absl::InvalidArgumentError(
        "the --tls-cert file does not contain a valid PEM certificate: " +
        EscapeUnprintable(cert_path));
  }
  if (X509_cmp_current_time(X509_get0_notAfter(chain[0].get())) <= 0) {
    return absl::InvalidArgumentError("the certificate in --tls-cert has expired; renew " +
                                      EscapeUnprintable(cert_path));
  }
  const std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key(
      PEM_read_bio_PrivateKey(OpenPemBuffer(material.key).get(), nullptr, RejectPassphraseRequest,
                              nullptr),
      EVP_PKEY_free);
  if (key == nullptr) {
    return absl::InvalidArgumentError(
        "the --tls-key file does not contain an unencrypted PEM private key: " +
        EscapeUnprintable(key_path));
  }
  if (X509_check_private_key(chain[0].get(), key.get()) != 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("the private key in --tls-key does not match the certificate in --tls-cert (",
                     EscapeUnprintable(key_path), " and ", EscapeUnprintable(cert_path),
                     "); specify a matching pair"));
  }
  if (material.client_ca_certificates &&
      ReadCertificates(*material.client_ca_certificates).empty()) {
    return absl::InvalidArgumentError(
        "the --tls-client-ca file does not contain valid PEM certificates: " +
        EscapeUnprintable(client_ca_path));
  }
  return CheckCertificateStrength(chain, cert_path);
}

// gRPC's file watcher loads inconsistent files, such as a new certificate with the old key, and
// then fails every handshake. This class uses gRPC's C API instead, which fetches the configuration
// through a callback before each handshake.
class ServerTls::ReloadingCredentials final : public grpc::ServerCredentials {
 public:
  explicit ReloadingCredentials(ServerTls& tls) : tls_(tls) {}

  void SetAuthMetadataProcessor(
      const std::shared_ptr<grpc::AuthMetadataProcessor>& /*processor*/) override {}

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    grpc_server_credentials* credentials = grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(
            GetClientCertificatePolicy(), FetchCertificateConfig, &tls_));
    const int port = grpc_server_add_http2_port(server, address.c_str(), credentials);
    grpc_server_credentials_release(credentials);
    return port;
  }

  // A client certificate is optional, because a caller may present a token instead.
  grpc_ssl_client_certificate_request_type GetClientCertificatePolicy() {
    const std::lock_guard lock(tls_.mutex_);
    return tls_.material_.client_ca_certificates ? GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY
                                                 : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE;
  }

  static grpc_ssl_certificate_config_reload_status FetchCertificateConfig(
      void* data, grpc_ssl_server_certificate_config** config) {
    ServerTls& tls = *static_cast<ServerTls*>(data);
    const std::lock_guard lock(tls.mutex_);
    if (std::exchange(tls.is_material_fetched_, true))
      return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    const auto& [chain, key, ca_certificates] = tls.material_;
    const grpc_ssl_pem_key_cert_pair pair{.private_key = key.c_str(), .cert_chain = chain.c_str()};
    // gRPC aborts if no CA certificates are given, even when it requests no client certificate and
    // never uses them.
    *config = grpc_ssl_server_certificate_config_create(ca_certificates.value_or(chain).c_str(),
                                                        &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  ServerTls& tls_;
};

void ServerTls::SetMaterial(TlsMaterial material) {
  const std::lock_guard lock(mutex_);
  material_ = std::move(material);
  is_material_fetched_ = false;
}

std::shared_ptr<grpc::ServerCredentials> ServerTls::CreateCredentials() {
  return std::make_shared<ReloadingCredentials>(*this);
}

}  // namespace allot::server
