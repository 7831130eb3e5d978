// Tests which OS account runs each job, on a server with TLS and an access file.

#include <unistd.h>

#include <filesystem>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

#include "allot/tests/cli/e2e/job_test_cluster.h"

namespace allot::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

// Creates an OS account with its own group; the destructor deletes it.
class TempAccount {
 public:
  TempAccount() {
    const ProcessResult result =
        RunAdminCommand({"useradd", "--no-create-home", "--user-group", "--no-log-init"});
    if (result.exit_code != 0) throw std::runtime_error(result.err);
  }
  ~TempAccount() { EXPECT_EQ(RunAdminCommand({"userdel", "--force"}).exit_code, 0); }

  const std::string& name() const { return name_; }

 private:
  ProcessResult RunAdminCommand(std::vector<std::string> command) const {
    command.front().insert(0, "/usr/sbin/");
    command.push_back(name_);
    return RunProcess(command);
  }

  const std::string name_ = absl::StrCat("allot-test-", absl::Hex(std::random_device()()));
};

class AuthenticatedJobsTest : public ::testing::Test {
 protected:
  void SetUp() override {
    shell_.Run(R"(
      openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=allotd \
        -addext subjectAltName=IP:127.0.0.1 -keyout server.key -out server.pem
      chmod 644 server.pem
      entry() { echo "- {name: $1, $(allot token new $1.token), $2}"; }
      { echo principals:
        entry ops 'operator: true'
        entry machine 'agent: {ids: [a]}'
        for person in ann bob cy; do entry $person 'viewer: true, scheduler: {roles: lab}'; done
      } > access.yaml)");
    const TempDir& directory = shell_.directory();
    cluster_.server().options().flags = {"--tls-cert",    directory.GetPath("server.pem"),
                                         "--tls-key",     directory.GetPath("server.key"),
                                         "--access-file", directory.GetPath("access.yaml")};
    cluster_.server().Restart();
  }

  static std::string BuildCommandPrefix(const std::string& principal) {
    return "allot --tls-ca server.pem --token-file " + principal + ".token ";
  }

  Process& StartDaemon(const std::string& user_mapping, const std::string& flags = "--cgroup ''") {
    shell_.directory().CreateFile("accounts.yaml", user_mapping);
    shell_.Run("chmod 644 accounts.yaml");
    return cluster_.StartDaemon(
        "a",
        "--run-jobs --accounts accounts.yaml --state-dir state --resources 'cpus:4;gpus:0' " +
            flags,
        BuildCommandPrefix("machine"));
  }

  std::string SubmitJobAs(const std::string& principal, const std::string& arguments) {
    return std::string(absl::StripAsciiWhitespace(
        shell_.Run(BuildCommandPrefix(principal) + "submit " + arguments)));
  }

  JobTestCluster cluster_;
  const Shell& shell_ = cluster_.shell();
};

TEST_F(AuthenticatedJobsTest, RunningJobsRequiresTlsAndAccessFile) {
  EXPECT_THAT(shell_.TryRun("allot agent serve --resources gpus:0 --run-jobs --accounts none"),
              FailsWith(2, "and TLS to authenticate"));
  EXPECT_THAT(StartDaemon("ann: root").Wait(), 2);
  EXPECT_THAT(cluster_.daemon("a").err(), HasSubstr("line 1: account 'root' has uid 0"));
  EXPECT_THAT(shell_.TryRun(BuildCommandPrefix("bob") +
                            "framework add allot-jobs/ann --role lab --on-demand"),
              FailsWith(5, "another principal's jobs"));

  cluster_.server().options().flags.resize(4);
  cluster_.server().Restart();
  EXPECT_EQ(StartDaemon("ann: no-such-account").Wait(), 1);
  EXPECT_THAT(cluster_.daemon("a").err(), HasSubstr("the server has no access file"));
}

TEST_F(AuthenticatedJobsTest, EachUserRunsUnderOwnAccountAndIsIsolated) {
  if (geteuid() != 0) GTEST_SKIP() << "requires root, to create accounts and run jobs under them";
  const TempAccount ann;
  const TempAccount bob;
  const std::string user_mapping = absl::StrCat("ann: ", ann.name(), "\nbob: ", bob.name(), "\n");
  EXPECT_THAT(shell_.TryRun("allot agent serve --resources gpus:0 --run-jobs --trust-anyone"),
              FailsWith(2, "cannot be used by root"));
  shell_.Run("chgrp " + bob.name() + " machine.token; chmod 640 machine.token");
  EXPECT_EQ(StartDaemon(user_mapping).Wait(), 2);
  EXPECT_THAT(cluster_.daemon("a").err(),
              AllOf(HasSubstr("line 2"), HasSubstr("must not be able to read the daemon's")));
  shell_.Run("chmod 600 machine.token; chmod -t .");
  EXPECT_EQ(StartDaemon(user_mapping).Wait(), 2);
  EXPECT_THAT(cluster_.daemon("a").err(), HasSubstr("must not be able to replace the daemon's"));
  shell_.Run("chmod +t .; install -d -m 700 -o " + ann.name() + " anns; echo safe > roots");
  ASSERT_TRUE(StartDaemon(user_mapping).WaitForOutput("serving as"));

  const std::string ann_job =
      SubmitJobAs("ann", "sh -c 'id -un; id -Gn; ls /proc/$$/fd; env | grep -c machine.token'");
  EXPECT_EQ(shell_.Run(BuildCommandPrefix("ann") + "logs -f " + ann_job),
            absl::StrCat(ann.name(), "\n", ann.name(), "\n0\n1\n2\n0\n"));
  EXPECT_EQ(shell_.Run("stat -c %U allot-" + ann_job + ".out"), ann.name() + "\n");
  EXPECT_THAT(shell_.TryRun(BuildCommandPrefix("cy") + "submit true"),
              FailsWith(1, "no machine runs jobs for user 'cy'"));

  shell_.Run("ln -s roots link");
  for (const char* option :
       {"--log anns/out", "--log link", "--log state/1.ending", "--chdir anns"}) {
    EXPECT_THAT(shell_.TryRun(BuildCommandPrefix("bob") + "wait " +
                              SubmitJobAs("bob", absl::StrCat(option, " echo overwritten"))),
                FailsWith(125, "Permission denied"))
        << option;
  }
  EXPECT_EQ(shell_.Run("ls anns; cat roots"), "safe\n");

  const std::string running_job = SubmitJobAs("ann", "sleep 600");
  EXPECT_EQ(shell_.TryRun(BuildCommandPrefix("bob") + "cancel " + running_job).exit_code, 5);
  EXPECT_EQ(shell_.TryRun(BuildCommandPrefix("bob") + "cancel --user ann").exit_code, 5);
  EXPECT_EQ(shell_.TryRun(BuildCommandPrefix("bob") + "logs " + running_job).exit_code, 5);
  EXPECT_THAT(shell_.Run(BuildCommandPrefix("bob") + "queue -o json"),
              AllOf(HasSubstr("sleep"), Not(HasSubstr("\"600"))));

  // A job runs as the principal who set its payload, even after the framework changes owner.
  shell_.Run(BuildCommandPrefix("ops") + "framework update allot-jobs/ann --owner bob");
  EXPECT_EQ(
      shell_.TryRun(BuildCommandPrefix("bob") + "demand payload allot-jobs/ann " + running_job)
          .exit_code,
      5);
  shell_.Run(BuildCommandPrefix("ann") + "demand payload allot-jobs/ann " + ann_job +
             " -o json | grep -o 'payload\":\"[^\"]*' | "
             "cut -d'\"' -f3 | base64 -d > payload;" +
             BuildCommandPrefix("bob") +
             "demand set allot-jobs/ann copy --once --auto-accept --unit cpus:1 --payload payload");
  cluster_.WaitForLines("allot-copy.out");
  EXPECT_THAT(cluster_.ReadFileOrEmpty("allot-copy.out"), ::testing::StartsWith(bob.name()));

  EXPECT_EQ(shell_
                .TryRun(BuildCommandPrefix("ops") + "cancel " + running_job + ";" +
                        BuildCommandPrefix("ops") + "wait " + running_job)
                .exit_code,
            125);
  shell_.WaitForOutput(BuildCommandPrefix("ops") + "demand get allot-jobs/ann copy", "failed");
}

TEST_F(AuthenticatedJobsTest, EachJobGetsCgroupThatIsRemovedOnExit) {
  const std::string cgroup_root(
      absl::StripAsciiWhitespace(shell_.TryRun("findmnt -nf -t cgroup2 -o TARGET").out));
  if (geteuid() != 0 || access(cgroup_root.c_str(), W_OK) != 0)
    GTEST_SKIP() << "requires root and a writable cgroup (v2) hierarchy";
  const TempAccount ann;
  const std::filesystem::path daemon_cgroup = std::filesystem::path(cgroup_root) / ann.name();
  const Process& daemon = StartDaemon("ann: " + ann.name(), "--cgroup " + daemon_cgroup.string());
  EXPECT_TRUE(daemon.WaitForOutput("serving as"));
  const std::string job = SubmitJobAs(
      "ann", "--resources 'cpus:0.5;mem:512' sh -c 'cd " + cgroup_root +
                 "$(sed -n s/^0:://p /proc/self/cgroup); pwd; cat memory.max cpu.max; true'");
  const std::string output = shell_.Run(BuildCommandPrefix("ann") + "logs -f " + job);
  EXPECT_THAT(output, ::testing::StartsWith((daemon_cgroup / "job-").string()));
  if (absl::StrContains(daemon.err(), "enforces its memory and CPU limits")) {
    EXPECT_THAT(output, ::testing::EndsWith("\n536870912\n50000 100000\n"));
  } else {
    EXPECT_THAT(daemon.err(), ::testing::ContainsRegex("are not enforced|enforces only"));
  }
  EXPECT_EQ(rmdir(daemon_cgroup.c_str()), 0) << "the job's cgroup was not removed";
}

}  // namespace
}  // namespace allot::testing
