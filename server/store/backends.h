#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"

#include "allot/server/store/store.h"

namespace allot::server {

// Opens a store that is not persisted. For evaluation and tests.
std::unique_ptr<Store> OpenMemoryStore();

// Creates `directory` if necessary, and locks it for the lifetime of the store. Returns
// FailedPrecondition if another server holds the lock. Store::AcquireLeadership() rejects a corrupt
// store, or one with a newer format, without modifying it.
absl::StatusOr<std::unique_ptr<Store>> OpenSqliteStore(const std::filesystem::path& directory);

struct EtcdOptions {
  // HOST:PORT of each member.
  std::vector<std::string> endpoints;
  // Servers with the same prefix share one state.
  std::string prefix = "/allot";
  // The address that standbys redirect callers to while this server is the leader.
  std::string advertised_address;
  // Whole seconds, from 2 to 600.
  absl::Duration lease_ttl = absl::Seconds(4);
  // How much etcd history the leader retains when it compacts. Zero disables compaction.
  absl::Duration history_retention = absl::Minutes(1);

  // PEM files. `ca_file` enables TLS; `cert_file` and `key_file` authenticate this server to etcd.
  std::filesystem::path ca_file;
  std::filesystem::path cert_file;
  std::filesystem::path key_file;

  // Both callbacks may run on any thread, and must neither block nor call the store.
  // `on_problem` is called for each new etcd error, for logging.
  std::function<void(const std::string& problem)> on_problem;
  // Called when leadership is lost, after HoldsLease() has become false, so that an idle leader
  // need not poll. It is only a hint to check HoldsLease(), and may arrive after the next term has
  // begun.
  std::function<void(const absl::Status& reason)> on_deposed;
};

// Validates `options` and reads the PEM files. Does not wait for etcd; Store::AcquireLeadership()
// does.
absl::StatusOr<std::unique_ptr<Store>> OpenEtcdStore(EtcdOptions options);

}  // namespace allot::server
