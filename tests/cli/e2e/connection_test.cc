#include <csignal>
#include <string>

#include "absl/strings/str_cat.h"

#include "allot/tests/cli/e2e/shell.h"
#include "allot/tests/support/test_etcd.h"

namespace allot::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

TEST_F(CliTest, ReportsUnreachableServer) {
  server_.Stop();
  EXPECT_THAT(shell_.TryRun("env -u ALLOT_TIMEOUT allot status"),
              AllOf(FailsWith(4, server_.address()), FailsWith(4, "Start `allotd`")));
  EXPECT_THAT(shell_.TryRun("allot backup b --timeout 100ms"), FailsWith(4, "--server"));
  EXPECT_EQ(shell_.Run("ls"), "");
}

TEST_F(CliTest, TimesOutOnSuspendedServer) {
  server_.process().SendSignal(SIGSTOP);
  EXPECT_THAT(shell_.TryRun("allot agent list --timeout 200ms"), FailsWith(4, "--timeout"));
  server_.process().SendSignal(SIGCONT);
}

TEST_F(CliTest, ReportsServerWithoutTls) {
  const ProcessResult result = shell_.TryRun("allot agent list --tls");
  EXPECT_THAT(result, FailsWith(4, "The server does not use TLS"));
  EXPECT_THAT(result.err, ::testing::MatchesRegex("error: [^\n]*\nThe [^\n]*\n"));
}

TEST(CliAccessTest, UsesTokensAndCertificatesOverTls) {
  const Shell shell("127.0.0.1:0");
  shell.Run(R"(for name in server viewer; do
                 openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=$name \
                   -addext subjectAltName=IP:127.0.0.1 -keyout $name.key -out $name.pem
               done
               echo "principals: [{name: ops, operator: true, $(allot token new ops.token)},
                                  {name: etl, scheduler: {roles: a}, $(allot token new etl.token)},
                                  {name: viewer, viewer: true, certificate: viewer}]" > access.yaml)");
  EXPECT_EQ(shell.Run("stat -c %a ops.token"), "600\n");
  const TempDir& directory = shell.directory();
  const TestServer server({.flags = {"--tls-cert", directory.GetPath("server.pem"), "--tls-key",
                                     directory.GetPath("server.key"), "--tls-client-ca",
                                     directory.GetPath("viewer.pem"), "--access-file",
                                     directory.GetPath("access.yaml")}});
  const std::string allot =
      absl::StrCat("ALLOT_TLS_CA=server.pem allot --server ", server.address());

  // The server sets the reservation's principal, which the next apply must not report as a
  // difference.
  directory.CreateFile("c.yaml", "agents: [{id: n, resources: 'cpus:2;cpus(a dynamic):1'}]");
  shell.Run(allot + " --token-file ops.token agent add n --resources cpus:3");
  EXPECT_THAT(shell.Run(allot + " --token-file ops.token apply -f c.yaml"), HasSubstr("1 changed"));
  EXPECT_THAT(shell.Run("ALLOT_TOKEN=$(cat ops.token) " + allot + " apply -f c.yaml"),
              HasSubstr("1 unchanged"));

  const std::string viewer = allot + " --tls-cert viewer.pem --tls-key viewer.key";
  EXPECT_THAT(shell.Run(viewer + " agent get n"), HasSubstr("cpus(a dynamic=ops):1"));
  EXPECT_THAT(shell.TryRun(viewer + " agent remove n"), FailsWith(5, "access file"));
  EXPECT_THAT(shell.TryRun(allot + " status"), FailsWith(5, "--token-file"));
  EXPECT_THAT(shell.TryRun(allot + " status --tls=false --timeout 200ms"),
              FailsWith(4, "--tls-ca"));
  EXPECT_THAT(shell.TryRun(allot + " status --tls-ca viewer.pem"), FailsWith(4, "Specify the CA"));
  EXPECT_THAT(shell.TryRun(allot + " status --tls-server-name other"),
              FailsWith(4, "with --tls-server-name"));
  EXPECT_THAT(shell.TryRun(allot + " --token-file etl.token allocation list"),
              FailsWith(5, "must specify a framework that it owns"));

  // The example programs read the same environment variables.
  const std::string launcher =
      absl::StrCat(" ALLOT_TLS_CA=server.pem ALLOT_SERVER=", server.address(),
                   " allot_executor_launcher --framework etl --role a --for 100ms");
  for (const std::string token : {"ALLOT_TOKEN=$(cat etl.token)", "ALLOT_TOKEN_FILE=etl.token"}) {
    EXPECT_THAT(shell.Run(token + launcher), HasSubstr("etl: registered in role a"));
  }
  EXPECT_NE(shell.Run("allot token new"), shell.Run("allot token new"));
}

TEST(CliStandbyTest, StatusShowsEachServerAndFollowsTheLeader) {
  const TestEtcd etcd;
  const TestServerOptions options{
      .flags = {"--etcd", etcd.GetEndpoints().front(), "--etcd-lease", "30s"}};
  TestServer first(options);
  Shell(first.address()).Run("allot agent add n --resources cpus:1");
  const TestServer second(options);
  const Shell shell(second.address() + "," + first.address());
  shell.WaitForOutput("allot status", second.address() + " standby 0 ");
  shell.WaitForOutput("allot status", first.address() + " leader ");
  EXPECT_EQ(second.GetMetric("allot_standby_lag_entries"), 0);

  first.Stop();
  EXPECT_THAT(shell.Run("allot status"),
              AllOf(HasSubstr("1 agent,"), HasSubstr(first.address() + " no answer")));
  shell.WaitForOutput("allot status", second.address() + " leader ");
}

}  // namespace
}  // namespace allot::testing
