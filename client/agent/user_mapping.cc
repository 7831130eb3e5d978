#include "allot/client/agent/user_mapping.h"

#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "absl/strings/str_cat.h"

#include "allot/client/process/unique_fd.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/config/yaml/tree.h"
#include "allot/core/job_names.h"

namespace allot::agent {
namespace {

absl::Status MakeUnsafeAccountError(const std::string& account, absl::string_view reason) {
  return absl::InvalidArgumentError(absl::StrCat("account ", QuoteText(account), " ", reason));
}

// Rejects an account that owns one of `paths`, since an owner can change the permissions.
absl::Status CheckNotOwner(const passwd& account, const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    struct stat file_stat{};
    if (stat(path.c_str(), &file_stat) == 0 && file_stat.st_uid == account.pw_uid) {
      return MakeUnsafeAccountError(
          account.pw_name,
          "must not own the daemon's file " + QuoteText(path) + "; change the file's owner");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckLacksAccess(const std::string& account, const std::vector<std::string>& paths,
                              int mode) {
  for (const std::string& path : paths) {
    if (access(path.c_str(), mode) != 0) continue;
    return MakeUnsafeAccountError(
        account,
        absl::StrCat("must not be able to ", mode == R_OK ? "read" : "write", " the daemon's file ",
                     QuoteText(path), "; restrict the file's permissions"));
  }
  return absl::OkStatus();
}

// Write access to a directory allows replacing its entries, unless the directory is sticky and
// owned by another user.
absl::Status CheckCannotReplace(const std::string& account, const std::filesystem::path& file) {
  std::error_code ignored_error;
  for (std::filesystem::path path :
       {file, std::filesystem::weakly_canonical(file, ignored_error)}) {
    while (path.has_relative_path()) {
      path = path.parent_path();
      struct stat directory_stat{};
      if (stat(path.c_str(), &directory_stat) != 0) continue;
      if (directory_stat.st_uid == geteuid() ||
          ((directory_stat.st_mode & S_ISVTX) == 0 && access(path.c_str(), W_OK) == 0)) {
        return MakeUnsafeAccountError(
            account, "must not be able to replace the daemon's file " + QuoteText(file.string()) +
                         "; restrict write access to " + QuoteText(path.string()));
      }
    }
  }
  return absl::OkStatus();
}

absl::Status ValidateMappingEntry(const YamlNode& principal, const YamlNode& account) {
  ALLOT_RETURN_IF_ERROR(ValidateName("the principal", principal.text));
  if (principal.text == kAnyPrincipal) {
    return absl::InvalidArgumentError(
        "the wildcard '*' is not supported; list each principal by name");
  }
  if (account.type == YamlNode::Type::kScalar) return ValidateName("the account", account.text);
  return absl::InvalidArgumentError(
      "principal " + QuoteText(principal.text) +
      " must map to a single account name; write `PRINCIPAL: ACCOUNT`");
}

}  // namespace

absl::StatusOr<UserMapping> UserMapping::CreateForAnyPrincipal() {
  if (geteuid() == 0) {
    return absl::InvalidArgumentError(
        "--trust-anyone cannot be used by root, because jobs never run as root; start the daemon "
        "as a non-root user");
  }
  UserMapping mapping;
  mapping.allows_any_principal_ = true;
  return mapping;
}

absl::StatusOr<UserMapping> UserMapping::FromYaml(absl::string_view text,
                                                  ProtectedPaths protected_paths,
                                                  const Logger& log) {
  ALLOT_ASSIGN_OR_RETURN(const std::vector<YamlRef> documents, ParseYaml(text, "line "));
  if (documents.size() != 1 || documents[0]->type != YamlNode::Type::kMapping) {
    return absl::InvalidArgumentError(
        "the accounts file must be one YAML mapping, with a line `PRINCIPAL: ACCOUNT` for each "
        "user");
  }
  UserMapping mapping;
  mapping.protected_paths_ = std::move(protected_paths);
  const auto add_entry = [&](const YamlNode& principal, const YamlNode& account) -> absl::Status {
    ALLOT_RETURN_IF_ERROR(ValidateMappingEntry(principal, account));
    const passwd* passwd_entry = getpwnam(account.text.c_str());
    if (passwd_entry != nullptr && passwd_entry->pw_uid == 0) {
      return MakeUnsafeAccountError(
          account.text,
          "has uid 0, and jobs must not run as root; specify an unprivileged account");
    }
    if (passwd_entry == nullptr || (geteuid() != 0 && passwd_entry->pw_uid != geteuid())) {
      log.warn(absl::StrCat(
          "jobs of principal ", QuoteText(principal.text),
          " will not run on this machine: account ", QuoteText(account.text),
          passwd_entry == nullptr
              ? " does not exist; create it, and restart the daemon"
              : " is not the daemon's own, and the daemon is not running as root; run it as root"));
      return absl::OkStatus();
    }
    mapping.user_by_principal_[principal.text] = account.text;
    if (geteuid() == 0) return mapping.CheckSwitchUserInChild(principal.text);
    if (mapping.user_by_principal_.size() == 1) return absl::OkStatus();
    return MakeUnsafeAccountError(account.text,
                                  "is the daemon's own and cannot be shared by several principals, "
                                  "because their jobs could read each other's data; run the daemon "
                                  "as root, with one account per principal");
  };
  for (const auto& [principal, account] : documents[0]->fields) {
    if (const absl::Status status = add_entry(*principal, *account); !status.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat("line ", principal->line, ": ", status.message()));
    }
  }
  return mapping;
}

std::vector<std::string> UserMapping::ListPrincipals() const {
  std::vector<std::string> principals;
  if (allows_any_principal_) principals.emplace_back(kAnyPrincipal);
  for (const auto& [principal, account] : user_by_principal_) principals.push_back(principal);
  return principals;
}

bool UserMapping::HasPrincipal(const std::string& principal) const {
  return allows_any_principal_ || user_by_principal_.contains(principal);
}

absl::Status UserMapping::SwitchUser(const std::string& principal) const {
  if (!HasPrincipal(principal)) {
    return absl::PermissionDeniedError(
        "this machine's --accounts file has no account for principal " + QuoteText(principal) +
        "; add one, and restart the daemon");
  }
  if (geteuid() != 0) return absl::OkStatus();
  const std::string& name = user_by_principal_.at(principal);
  const passwd* account = getpwnam(name.c_str());
  if (account == nullptr) {
    return MakeUnsafeAccountError(name,
                                  "no longer exists; create it, or update the --accounts file");
  }
  if (account->pw_uid == 0) {
    return MakeUnsafeAccountError(
        name, "has uid 0, and jobs must not run as root; specify an unprivileged account");
  }
  ALLOT_RETURN_IF_ERROR(CheckNotOwner(*account, protected_paths_.unreadable));
  ALLOT_RETURN_IF_ERROR(CheckNotOwner(*account, protected_paths_.unwritable));
  const uid_t uid = account->pw_uid;
  const gid_t gid = account->pw_gid;
  setenv("HOME", account->pw_dir, 1);
  setenv("USER", name.c_str(), 1);
  setenv("LOGNAME", name.c_str(), 1);
  if (initgroups(name.c_str(), gid) != 0 || setresgid(gid, gid, gid) != 0 ||
      setresuid(uid, uid, uid) != 0) {
    return process::MakeErrnoError("switch to account " + QuoteText(name));
  }
  ALLOT_RETURN_IF_ERROR(CheckLacksAccess(name, protected_paths_.unreadable, R_OK));
  for (const std::string& file : protected_paths_.unwritable)
    ALLOT_RETURN_IF_ERROR(CheckCannotReplace(name, file));
  return CheckLacksAccess(name, protected_paths_.unwritable, W_OK);
}

absl::Status UserMapping::CheckSwitchUserInChild(const std::string& principal) const {
  std::array<int, 2> pipe_fds{};
  if (pipe(pipe_fds.data()) != 0) {
    return process::MakeErrnoError("create a pipe to check the account of principal " +
                                   QuoteText(principal));
  }
  const process::UniqueFd read_fd(pipe_fds[0]);
  const pid_t child = fork();
  if (child == 0) {
    const absl::Status status = SwitchUser(principal);
    dprintf(pipe_fds[1], "%s", std::string(status.message()).c_str());
    _exit(status.ok() ? 0 : 1);
  }
  close(pipe_fds[1]);
  int wait_status = 0;
  if (child < 0 || waitpid(child, &wait_status, 0) < 0) {
    return process::MakeErrnoError("fork a process to check the account of principal " +
                                   QuoteText(principal));
  }
  if (wait_status == 0) return absl::OkStatus();
  std::array<char, 1'024> message{};
  const ssize_t size = read(read_fd.get(), message.data(), message.size());
  return absl::InvalidArgumentError(absl::string_view(message.data(), std::max<ssize_t>(size, 0)));
}

}  // namespace allot::agent
