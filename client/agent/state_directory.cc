#include "allot/client/agent/state_directory.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <fstream>
#include <system_error>

#include "absl/strings/numbers.h"
#include "absl/time/clock.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::agent {
namespace {

constexpr char kCommandFifoExtension[] = ".orders";
constexpr char kExitStatusExtension[] = ".ending";
constexpr mode_t kGroupOrOtherWrite = S_IWGRP | S_IWOTH;

absl::Status CheckOnlyRootCanMove(std::filesystem::path path) {
  while (path.has_relative_path()) {
    path = path.parent_path();
    struct stat directory_stat{};
    if (stat(path.c_str(), &directory_stat) == 0 && directory_stat.st_uid == 0 &&
        ((directory_stat.st_mode & kGroupOrOtherWrite) == 0 ||
         (directory_stat.st_mode & S_ISVTX) != 0)) {
      continue;
    }
    return absl::FailedPreconditionError(
        "the state directory must not be inside " + QuoteText(path.string()) +
        ", which is writable by non-root users; use a different --state-dir");
  }
  return absl::OkStatus();
}

bool OverwriteFile(const std::filesystem::path& path, const std::string& text) {
  const process::UniqueFd file(
      open(path.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
  return file.is_open() && write(file.get(), text.data(), text.size()) == std::ssize(text);
}

}  // namespace

absl::StatusOr<StateDirectory> StateDirectory::Open(const std::filesystem::path& path) {
  const std::string quoted_path = QuoteText(path.string());
  std::error_code ignored_error;  // On failure, open() below reports the error.
  if (std::filesystem::create_directories(path, ignored_error)) chmod(path.c_str(), 0700);
  process::UniqueFd lock(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  struct stat directory_stat{};
  if (!lock.is_open() || fstat(lock.get(), &directory_stat) != 0)
    return process::MakeErrnoError("create or open state directory " + quoted_path);
  if (directory_stat.st_uid != geteuid() || (directory_stat.st_mode & kGroupOrOtherWrite) != 0) {
    return absl::FailedPreconditionError(
        "state directory " + quoted_path +
        " must be owned by the daemon's user, and not writable by group or others; correct it with "
        "chown and chmod, or use a different --state-dir");
  }
  std::filesystem::path canonical_path = std::filesystem::canonical(path, ignored_error);
  if (geteuid() == 0) ALLOT_RETURN_IF_ERROR(CheckOnlyRootCanMove(canonical_path));
  // Wait for the lock: the launcher of a daemon that was just killed may still be starting a job.
  const absl::Time deadline = absl::Now() + absl::Seconds(2);
  while (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    if (absl::Now() >= deadline) {
      return absl::FailedPreconditionError("another daemon uses state directory " + quoted_path +
                                           "; stop it, or use a different --state-dir");
    }
    absl::SleepFor(absl::Milliseconds(10));
  }
  return StateDirectory(std::move(canonical_path), std::move(lock));
}

std::vector<Uid> StateDirectory::ListJobs() const {
  std::vector<Uid> jobs;
  std::error_code ignored_error;
  for (const auto& entry : std::filesystem::directory_iterator(path_, ignored_error)) {
    uint64_t uid = 0;
    if (entry.path().extension() == kCommandFifoExtension &&
        absl::SimpleAtoi(entry.path().stem().string(), &uid))
      jobs.push_back(Uid{uid});
  }
  return jobs;
}

absl::StatusOr<process::UniqueFd> StateDirectory::CreateCommandFifo(Uid job_uid) const {
  const std::filesystem::path path = GetJobFilePath(job_uid, kCommandFifoExtension);
  // Preallocate the status file, so that the exit status is not lost if the disk fills up.
  if (!OverwriteFile(GetJobFilePath(job_uid, kExitStatusExtension), std::string(512, ' ')))
    return process::MakeErrnoError("write to state directory " + QuoteText(path_.string()));
  if (mkfifo(path.c_str(), 0600) != 0)
    return process::MakeErrnoError("create FIFO " + QuoteText(path.string()));
  process::UniqueFd command_fd(open(path.c_str(), O_RDWR | O_CLOEXEC));
  if (!command_fd.is_open())
    return process::MakeErrnoError("open FIFO " + QuoteText(path.string()));
  return command_fd;
}

absl::StatusOr<process::UniqueFd> StateDirectory::OpenCommandFifo(Uid job_uid) const {
  process::UniqueFd command_fd(open(GetJobFilePath(job_uid, kCommandFifoExtension).c_str(),
                                    O_WRONLY | O_NONBLOCK | O_CLOEXEC));
  if (!command_fd.is_open() && errno != ENXIO) {
    return process::MakeErrnoError(
        "open the job supervisor's FIFO " +
        QuoteText(GetJobFilePath(job_uid, kCommandFifoExtension).string()));
  }
  return command_fd;
}

std::string StateDirectory::GetEnvironmentMarker(Uid job_uid) const {
  return "ALLOT_KEEPER=" + GetJobFilePath(job_uid, "").string();
}

void StateDirectory::WriteExitStatus(Uid job_uid, const JobExitStatus& job_status) const {
  OverwriteFile(
      GetJobFilePath(job_uid, kExitStatusExtension),
      absl::StrCat(job_status.exit_status.exit_code, " ",
                   static_cast<int>(job_status.exit_status.cause), " ", job_status.message, "\n"));
}

std::optional<JobExitStatus> StateDirectory::ReadExitStatus(Uid job_uid) const {
  std::ifstream file(GetJobFilePath(job_uid, kExitStatusExtension));
  JobExitStatus job_status;
  int cause = 0;
  if (!std::getline((file >> job_status.exit_status.exit_code >> cause).ignore(),
                    job_status.message))
    return std::nullopt;
  job_status.exit_status.cause = static_cast<process::ExitStatus::Cause>(cause);
  return job_status;
}

void StateDirectory::RemoveJobFiles(Uid job_uid) const {
  unlink(GetJobFilePath(job_uid, kExitStatusExtension).c_str());
  unlink(GetJobFilePath(job_uid, kCommandFifoExtension).c_str());
}

std::filesystem::path StateDirectory::GetJobFilePath(Uid job_uid, const char* extension) const {
  return path_ / absl::StrCat(static_cast<uint64_t>(job_uid), extension);
}

}  // namespace allot::agent
