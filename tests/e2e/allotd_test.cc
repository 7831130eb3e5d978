#include <csignal>
#include <filesystem>
#include <regex>

#include "allot/tests/e2e/server_fixture.h"
#include "allot/tests/support/programs.h"

namespace allot::testing {
namespace {

using ::testing::HasSubstr;

using AllotdTest = ServerFixture;

ProcessResult RunAllotd(std::vector<std::string> flags) {
  flags.insert(flags.begin(), GetProgramPath("allotd"));
  return RunProcess(flags);
}

TEST_F(AllotdTest, ReportsVersionPolicyStoreAndTerm) {
  StartServer({"--policy=hdrf"});
  const v1::Server server_info = ValueOrThrow(client().GetCluster({})).server();
  EXPECT_EQ(RunAllotd({"--version"}).out, "allotd " + server_info.version() + "\n");
  EXPECT_EQ(server_info.policy(), "hdrf");
  EXPECT_EQ(server_info.store(), "sqlite");
  EXPECT_TRUE(server_info.leader());
  server().Restart();
  EXPECT_GT(ValueOrThrow(client().GetCluster({})).server().term(), server_info.term());
}

TEST_F(AllotdTest, ErrorNamesInvalidFlag) {
  for (const std::string flag :
       {"--policy=fair", "--offer-timeout=30", "--offer-timeout=-1s", "--offer-timeout=inf",
        "--min-offer=cpus", "--listen=7456", "--metrics-listen=127.0.0.1:99999", "--max-agents=-1",
        "--max-calls=0", "--max-backlog-bytes=lots", "--heartbeat-interval=0", "--etcd-lease=5s",
        "--data-dir=x", "--log-level=loud", "--max-refusal=1s", "--count-items=a\tb",
        "--nonsense"}) {
    const ProcessResult result = RunAllotd({"--in-memory", flag});
    EXPECT_EQ(result.exit_code, 2) << flag << result;
    EXPECT_THAT(result.err, HasSubstr(flag.substr(0, flag.find('='))));
  }
}

TEST_F(AllotdTest, FailsIfPortIsInUse) {
  StartServer();
  for (const auto& [rpc, metrics] :
       {std::pair<std::string, std::string>(server().address(), "127.0.0.1:0"),
        {"127.0.0.1:0", server().metrics_address()}}) {
    const ProcessResult second =
        RunAllotd({"--in-memory", "--listen", rpc, "--metrics-listen", metrics});
    EXPECT_EQ(second.exit_code, 1) << second;
    EXPECT_THAT(second.err, HasSubstr("the address is in use"));
  }
}

TEST_F(AllotdTest, StoresStateUnderUserStateDirectory) {
  const TempDir temp_directory;
  const std::string& home = temp_directory.path();
  for (const auto& [state_home, expected] :
       {std::pair(home + "/state", home + "/state/allot"), {"", home + "/.local/state/allot"}}) {
    const Process allotd({GetProgramPath("allotd"), "--listen=127.0.0.1:0", "--no-metrics"},
                         {.environment = {{"HOME", home}, {"XDG_STATE_HOME", state_home}}});
    ASSERT_TRUE(allotd.WaitForOutput("listening on")) << allotd.err();
    EXPECT_FALSE(std::filesystem::is_empty(expected));
    allotd.SendSignal(SIGINT);
    EXPECT_EQ(allotd.Wait(), 0);
  }
}

TEST_F(AllotdTest, AppliesPolicyFlags) {
  StartServer({"--min-offer=cpus:2", "--min-offer=mem:1G", "--scarce=fpgas,gpus",
               "--count-items=gpus", "--exclude-from-fairness=mem", "--agent-order=id"});
  AddAgent("a-too-small", "cpus:1");
  AddAgent("b-scarce", "cpus:8;gpus:{0,1}");
  AddAgent("c", "mem:1G");
  AddFramework("f");
  EXPECT_EQ(WaitForOffer("f").agent_id(), "c");
  EXPECT_EQ(GetCluster().offer_count(), 1);
  EXPECT_EQ(GetCluster().total().regular().at("gpus"), 2);
  EXPECT_EQ(ValueOrThrow(client().ListRoles({})).roles().at(0).dominant_share(), 0);
}

TEST_F(AllotdTest, DocsMentionOnlyExistingFlags) {
  const std::string pages =
      ReadFile(GetSourcePath("docs/operating.md")) + ReadFile(GetSourcePath("docs/limits.md"));
  const std::string help = RunAllotd({"--help"}).out;
  const std::regex flag("`(--[a-z-]+)[` ]");
  int flag_count = 0;
  for (std::sregex_iterator match(pages.begin(), pages.end(), flag), end; match != end;
       ++match, ++flag_count)
    EXPECT_TRUE(std::regex_search(help, std::regex((*match)[1].str() + "[ ,\n]"))) << (*match)[1];
  EXPECT_GT(flag_count, 10);
}

TEST_F(AllotdTest, InvalidConfigurationExitsWithCodeThatStopsSystemdRestarts) {
  const auto run_with_flag = [](const std::string& flag) {
    return RunAllotd({"--in-memory", "--listen=127.0.0.1:0", flag});
  };
  const ProcessResult ipv6 = run_with_flag("--metrics-listen=[::1]:0");
  EXPECT_THAT(ipv6.err, ::testing::HasSubstr("does not support IPv6"));
  EXPECT_EQ(ipv6.exit_code, 78);
  EXPECT_EQ(run_with_flag("--access-file=/dev/null/absent").exit_code, 78);
  EXPECT_EQ(run_with_flag("--no-such-flag").exit_code, 2);
  EXPECT_THAT(ReadFile(GetSourcePath("cmake/package/allotd.service")),
              ::testing::ContainsRegex("\nRestartPreventExitStatus=2 78\n"));
}

}  // namespace
}  // namespace allot::testing
