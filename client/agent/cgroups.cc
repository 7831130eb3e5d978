#include "allot/client/agent/cgroups.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <algorithm>
#include <fstream>

#include "absl/strings/str_cat.h"

#include "allot/client/process/unique_fd.h"
#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot::agent {
namespace {

absl::Status WriteControlFile(const std::filesystem::path& file, const std::string& value) {
  const process::UniqueFd control_fd(open(file.c_str(), O_WRONLY | O_CLOEXEC));
  if (control_fd.is_open() && write(control_fd.get(), value.data(), value.size()) >= 0)
    return absl::OkStatus();
  return process::MakeErrnoError("write " + QuoteText(value) + " to " + QuoteText(file.string()));
}

}  // namespace

absl::StatusOr<Cgroups> Cgroups::Open(const std::filesystem::path& directory) {
  Cgroups cgroups;
  cgroups.directory_ = std::filesystem::absolute(directory / ".").lexically_normal().parent_path();
  const std::filesystem::path& path = cgroups.directory_;
  struct statfs filesystem_info{};
  const bool exists = statfs(path.c_str(), &filesystem_info) == 0;
  if (!exists) statfs(path.parent_path().c_str(), &filesystem_info);
  if (filesystem_info.f_type != CGROUP2_SUPER_MAGIC) {
    return absl::InvalidArgumentError(QuoteText(path.string()) +
                                      " is not in a cgroup v2 file system; specify a directory "
                                      "under its mount point, usually /sys/fs/cgroup");
  }
  if ((!exists && mkdir(path.c_str(), 0755) != 0) || access(path.c_str(), W_OK) != 0)
    return process::MakeErrnoError("create cgroups in " + QuoteText(path.string()));
  cgroups.has_memory_controller_ =
      WriteControlFile(path / "cgroup.subtree_control", "+memory").ok();
  cgroups.has_cpu_controller_ = WriteControlFile(path / "cgroup.subtree_control", "+cpu").ok();
  return cgroups;
}

std::string Cgroups::DescribeEnforcement() const {
  if (directory_.empty()) {
    return "no cgroup (v2) is available, so resource limits are not enforced: jobs can use more "
           "than their allocation";
  }
  const std::string location_text =
      "each job runs in a cgroup under " + QuoteText(directory_.string());
  if (has_memory_controller_ && has_cpu_controller_)
    return location_text + ", which enforces its memory and CPU limits";
  if (!has_memory_controller_ && !has_cpu_controller_) {
    return location_text +
           ", which has no memory or cpu controller, so resource limits are not enforced";
  }
  return absl::StrCat(location_text, ", which enforces only its ",
                      has_memory_controller_ ? "memory limit" : "CPU limit");
}

absl::Status Cgroups::CreateAndJoinCgroup(Uid job_uid, JobLimits limits) const {
  if (directory_.empty()) return absl::OkStatus();
  const std::filesystem::path path = GetJobPath(job_uid);
  if (mkdir(path.c_str(), 0755) != 0)
    return process::MakeErrnoError("create cgroup " + QuoteText(path.string()));
  if (has_memory_controller_ && limits.memory_bytes > 0) {
    ALLOT_RETURN_IF_ERROR(WriteControlFile(path / "memory.max", absl::StrCat(limits.memory_bytes)));
    ALLOT_RETURN_IF_ERROR(WriteControlFile(path / "memory.oom.group", "1"));
    // Absent if swap accounting is disabled.
    WriteControlFile(path / "memory.swap.max", "0").IgnoreError();
  }
  if (has_cpu_controller_ && limits.millicpus > 0) {
    // The quota is in microseconds per 100 ms period. The kernel's minimum is 1,000.
    const int64_t quota = std::max<int64_t>(100 * limits.millicpus, 1'000);
    ALLOT_RETURN_IF_ERROR(WriteControlFile(path / "cpu.max", absl::StrCat(quota, " 100000")));
  }
  return WriteControlFile(path / "cgroup.procs", "0");
}

bool Cgroups::WasOomKilled(Uid job_uid) const {
  if (!has_memory_controller_) return false;
  std::ifstream events(GetJobPath(job_uid) / "memory.events");
  std::string name;
  for (int64_t count = 0; events >> name >> count;) {
    if (name == "oom_kill") return count > 0;
  }
  return false;
}

bool Cgroups::KillAndRemoveCgroup(Uid job_uid) const {
  if (directory_.empty()) return true;
  if (rmdir(GetJobPath(job_uid).c_str()) == 0 || errno != EBUSY) return true;
  std::ifstream processes(GetJobPath(job_uid) / "cgroup.procs");
  pid_t first_pid = 0;
  // A job that runs as the daemon's user may have created nested cgroups. They are not removed.
  const bool is_empty = !(processes >> first_pid);
  WriteControlFile(GetJobPath(job_uid) / "cgroup.kill", "1").IgnoreError();
  return is_empty;
}

std::filesystem::path Cgroups::GetJobPath(Uid job_uid) const {
  return directory_ / absl::StrCat("job-", static_cast<uint64_t>(job_uid));
}

}  // namespace allot::agent
