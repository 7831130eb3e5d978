#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"

#include "allot/server/access/principal.h"
#include "allot/server/access/token_digest.h"

namespace allot::server {

// The credentials that a caller presented.
struct Credential {
  std::optional<TokenDigest> token;
  // The common name and the DNS and URI names of a verified client certificate.
  std::vector<std::string> certificate_names;
};

// The principals of an access file, indexed by credential. See docs/access.md.
class AccessFile {
 public:
  // Errors include the line number and the cause, but never a value that might be a token.
  static absl::StatusOr<AccessFile> Parse(const std::string& yaml);

  // A token takes precedence, so an invalid token is rejected even with a valid certificate.
  // Without a token, returns Unauthenticated unless the certificate matches exactly one principal.
  absl::StatusOr<std::shared_ptr<const Principal>> Authenticate(const Credential& credential) const;

 private:
  class Parser;

  absl::flat_hash_map<TokenDigest, std::shared_ptr<const Principal>> by_token_;
  absl::flat_hash_map<std::string, std::shared_ptr<const Principal>> by_certificate_name_;
};

}  // namespace allot::server
