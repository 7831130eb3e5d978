#include "allot/client/cpp/transport/credentials.h"

#include <cerrno>
#include <cstring>
#include <fstream>
#include <sstream>
#include <string>

#include "absl/strings/str_cat.h"
#include "grpcpp/security/credentials.h"
#include "openssl/err.h"
#include "openssl/pem.h"
#include "openssl/x509.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::client {
namespace {

template <typename T>
struct PemFile {
  std::string text;
  std::shared_ptr<T> first_object;
};

template <typename T>
absl::StatusOr<PemFile<T>> ReadPem(const std::string& path, absl::string_view description,
                                   T* (*parse)(BIO*, T**, pem_password_cb*, void*),
                                   void (*deleter)(T*)) {
  const std::ifstream file(path);
  if (!file) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot read TLS file ", QuoteText(path), ": ", std::strerror(errno)));
  }
  std::ostringstream content;
  content << file.rdbuf();
  PemFile<T> pem{.text = content.str()};
  const std::shared_ptr<BIO> source(BIO_new_mem_buf(pem.text.c_str(), -1), BIO_free);
  const auto reject_passphrase = [](char*, int, int, void*) { return -1; };
  pem.first_object.reset(parse(source.get(), nullptr, reject_passphrase, nullptr), deleter);
  ERR_clear_error();
  if (pem.first_object) return pem;
  return absl::InvalidArgumentError(
      absl::StrCat("TLS file ", QuoteText(path), " does not contain a PEM ", description));
}

absl::StatusOr<PemFile<X509>> ReadCertificates(const std::string& path) {
  return ReadPem(path, "certificate", PEM_read_bio_X509, X509_free);
}

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> LoadCredentials(
    const std::optional<TlsOptions>& tls) {
  if (!tls) return grpc::InsecureChannelCredentials();
  if (tls->cert_file.empty() != tls->key_file.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the TLS client certificate and its private key must be specified together, but only ",
        tls->key_file.empty() ? "certificate " : "private key ",
        QuoteText(tls->cert_file + tls->key_file), " is specified"));
  }
  grpc::SslCredentialsOptions options;
  if (!tls->ca_file.empty()) {
    ALLOT_ASSIGN_OR_RETURN(const auto authorities, ReadCertificates(tls->ca_file));
    options.pem_root_certs = authorities.text;
  }
  if (!tls->cert_file.empty()) {
    ALLOT_ASSIGN_OR_RETURN(const auto chain, ReadCertificates(tls->cert_file));
    ALLOT_ASSIGN_OR_RETURN(const auto key,
                           ReadPem(tls->key_file, "private key without a passphrase",
                                   PEM_read_bio_PrivateKey, EVP_PKEY_free));
    if (X509_check_private_key(chain.first_object.get(), key.first_object.get()) != 1) {
      ERR_clear_error();
      return absl::InvalidArgumentError(
          absl::StrCat("private key ", QuoteText(tls->key_file), " does not match certificate ",
                       QuoteText(tls->cert_file), "; specify a matching pair"));
    }
    options.pem_cert_chain = chain.text;
    options.pem_private_key = key.text;
  }
  return grpc::SslCredentials(options);
}

}  // namespace allot::client
