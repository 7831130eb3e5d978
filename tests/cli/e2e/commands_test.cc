#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

#include "allot/tests/cli/e2e/shell.h"
#include "allot/tests/support/programs.h"
#include "allot/v1/allocator.pb.h"

namespace allot::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

TEST_F(CliTest, RunsOfferLifecycle) {
  EXPECT_EQ(shell_.Run("allot agent add node1 --resources 'cpus:9;mem:18G' --attribute rack=r1"),
            "agent node1 added\n");
  shell_.Run("allot role set eng --weight 2 --guarantee 'cpus:4'");
  shell_.Run("allot framework add spark --role eng/batch");
  const std::string accept = "allot offer accept spark " + shell_.WaitForOffer("spark") +
                             " --id task1 --resources 'cpus:1;mem:4G'";
  EXPECT_EQ(shell_.Run(accept), "allocation task1 made\n");
  EXPECT_EQ(shell_.Run(accept), "allocation task1 unchanged\n");
  EXPECT_EQ(shell_.Run("allot allocation update spark task1 --reserve 'cpus(eng/batch dynamic):1'"),
            "allocation task1 updated: cpus(eng/batch dynamic):1;mem:4096\n");
  shell_.Run("allot allocation update spark task1 --label a=1 --label b=2 --give-back mem:1G");
  shell_.Run("allot allocation update spark task1 --remove-label a --label c=3");
  EXPECT_THAT(shell_.Run("allot allocation get spark task1"),
              AllOf(HasSubstr("mem:3072\n"), HasSubstr("Labels: b=2,c=3\n")));
  EXPECT_THAT(shell_.Run("allot allocation list --label c=3"),
              HasSubstr("spark task1 eng/batch node1"));
  EXPECT_EQ(shell_.Run("allot allocation list spark --label c=4"), "");
  EXPECT_THAT(shell_.Run("allot framework get spark"),
              HasSubstr("node1 cpus(eng/batch dynamic):1;mem:3072"));

  EXPECT_THAT(shell_.TryRun("allot allocation release spark task1 --if-version 99"),
              FailsWith(1, "allocation task1: "));
  EXPECT_EQ(shell_.Run("allot allocation release spark task1 task2"),
            "allocation task1 released\nallocation task2 does not exist; nothing to do\n");
  EXPECT_THAT(shell_.Run("allot agent get node1"),
              HasSubstr("Total: cpus:8;cpus(eng/batch dynamic):1;mem:18432"));
}

TEST_F(CliTest, OfferGetWaitsForAnOffer) {
  shell_.Run("allot framework add spark --role eng");
  EXPECT_THAT(shell_.TryRun("allot offer get spark --wait 0"),
              FailsWith(0, "allot explain --framework spark"));
  EXPECT_EQ(shell_.Run("allot offer get spark --wait 10ms -o json"), "{\"offers\":[]}\n");
  shell_.Run("allot framework add late --role eng; allot framework remove spark");
  const auto offer_get_process = shell_.StartProcess("allot offer get late --wait 10m");
  shell_.WaitForOutput("allot framework list", "late eng open active");
  shell_.Run("allot agent add node1 --resources cpus:2");
  EXPECT_EQ(offer_get_process->Wait(), 0);
  EXPECT_THAT(offer_get_process->out(), AllOf(HasSubstr("node1"), HasSubstr("cpus:2")));
}

TEST_F(CliTest, ExplainsDeclinesSuppressionAndConstraints) {
  shell_.Run(
      "allot agent add node1 --resources cpus:2 --attribute model=T4; allot framework add spark "
      "--role eng");
  shell_.Run("allot offer decline spark " + shell_.WaitForOffer("spark") +
             " --refuse-for 1h --reason 'too small'");
  EXPECT_THAT(shell_.Run("allot explain --role eng"),
              AllOf(HasSubstr("\nfilter 1 "), HasSubstr("last on node1: too small")));
  shell_.Run("allot framework suppress spark");
  EXPECT_THAT(shell_.Run("allot framework list --role eng"), HasSubstr("eng (suppressed)"));
  EXPECT_THAT(shell_.Run("allot explain --framework spark"), HasSubstr("\nsuppressed all "));
  shell_.Run("allot framework update spark --constraint model=A10; allot framework revive spark");
  shell_.WaitForOutput("allot explain --framework spark --agent node1", "\nconstraints 1 ");
  shell_.Run("allot framework update spark --constraint ''");
  EXPECT_NE(shell_.WaitForOffer("spark"), "");
}

TEST_F(CliTest, UpdatesOnlySpecifiedFrameworkFields) {
  shell_.Run(
      "allot framework add f --role a --role b --revocable --scarce gpus --min-offer cpus:1 "
      "--min-offer mem:1G "
      "--max-offers 3 --release-after 1h --label team=x --epoch 5 --constraint ssd --or "
      "--constraint 'rack!~r1.*'");
  shell_.Run("allot framework update f --role b --revocable=false --shared --label tier=1");
  EXPECT_THAT(
      shell_.Run("allot framework get f"),
      HasSubstr("Epoch: 5\nState: not listening\nMode: open\nShared: yes\nScarce: gpus\n"
                "Min offer: cpus:1 or mem:1G\nConstraints: ssd, or rack!~r1.*\nMax offers: 3\n"
                "Release after: 1h\nLabels: team=x,tier=1\n"));
  EXPECT_EQ(shell_.RunAndParse<v1::GetFrameworkResponse>("allot framework get f")
                .framework()
                .spec()
                .roles_size(),
            1);
  EXPECT_THAT(shell_.TryRun("allot framework suppress f --epoch 4"), FailsWith(1, "epoch"));
}

TEST_F(CliTest, UpdatesConvertsAndRemovesAgent) {
  shell_.directory().CreateFile("mesos.json",
                                R"([{"name": "cpus", "type": "SCALAR", "scalar": {"value": 4}},
                                          {"name": "disk", "type": "SCALAR", "scalar": {"value": 100}}])");
  EXPECT_EQ(shell_.Run("allot agent add n --resources cpus:1 --dry-run"),
            "agent n would be added\n");
  shell_.Run("allot agent add n --resources file://mesos.json --attributes 'rack:r1;level:10'");
  shell_.Run(
      "allot agent update n --attribute os=linux --remove-attribute level --revocable "
      "'cpus{REV}:1' --active=false");
  shell_.Run(
      "allot agent convert n --reserve 'disk(db dynamic):50' --create-volume 'disk(db "
      "dynamic)[v:data]:10' "
      "--grow-volume 'disk(db dynamic)[v:data]:10' --by 5");
  EXPECT_THAT(
      shell_.Run("allot agent get n"),
      HasSubstr(
          "State: inactive\nAttributes: os=linux,rack=r1\n"
          "Total: cpus:4;cpus{REV}:1;disk:50;disk(db dynamic):35;disk(db dynamic)[v:data]:15\n"));
  EXPECT_THAT(shell_.Run("allot agent list --attribute rack=r1"),
              HasSubstr("n inactive cpus:4;disk:100M;cpus{REV}:1"));
  EXPECT_EQ(shell_.Run("allot agent list --active"), "");
  EXPECT_THAT(shell_.TryRun("allot agent update n --active --if-version 1"),
              FailsWith(1, "has been modified"));
  EXPECT_THAT(shell_.TryRun("allot agent remove n"), FailsWith(1, "force"));
  EXPECT_EQ(shell_.Run("allot agent remove n --force"), "agent n removed\n");
}

TEST_F(CliTest, DetectsLocalHostResources) {
  shell_.Run(
      "allot agent add --detect --resources 'gpus:{0,1}'; allot agent add --detect --resources "
      "'gpus:{0,1}'");
  const std::string expected = shell_.Run(
      "echo \"cpus:$(env -u OMP_NUM_THREADS nproc);gpus:{0,1};"
      "mem:$(($(getconf _PHYS_PAGES) * $(getconf PAGESIZE) / 1048576))\"");
  EXPECT_THAT(shell_.Run("allot agent get \"$(uname -n)\""), HasSubstr("Total: " + expected));
  EXPECT_EQ(shell_.Run("allot agent add other --detect --resources 'cpus(a):3;mem:1G'"),
            "agent other added with cpus:3;mem:1G\n");
}

TEST_F(CliTest, DrainsAnAgentWithAnAdoptedAllocation) {
  shell_.Run(
      "allot framework add db --role db; allot agent add n --resources cpus:4 --adopt "
      "db,main=cpus:1");
  const auto watch = shell_.StartProcess("allot framework watch db");
  ASSERT_TRUE(watch->WaitForOutput("snapshot ends"));
  EXPECT_THAT(watch->out(), HasSubstr("allocated main on n for db: cpus:1"));
  EXPECT_THAT(shell_.TryRun("allot agent drain n --grace 1h --wait 1ms"),
              FailsWith(1, "still draining, with 1 allocation"));
  EXPECT_TRUE(watch->WaitForOutput("reclaim main: drain, due in "));
  EXPECT_THAT(shell_.Run("allot allocation list --noticed"), HasSubstr("drain, due in "));
  EXPECT_EQ(shell_.Run("allot agent drain n --cancel"), "agent n back in service\n");
  EXPECT_TRUE(watch->WaitForOutput("withdrawn main"));

  const auto drain = shell_.StartProcess("allot agent drain n --wait 10m");
  ASSERT_TRUE(drain->WaitForOutput("agent n draining"));
  shell_.Run("allot allocation release db main");
  EXPECT_EQ(drain->Wait(), 0);
  EXPECT_TRUE(watch->WaitForOutput("lost main: released"));
  EXPECT_THAT(shell_.Run("allot agent list --drained"), HasSubstr("n drained"));
}

TEST_F(CliTest, SetsAndResetsRoles) {
  EXPECT_THAT(
      shell_.TryRun("allot role set eng --guarantee cpus:8 --limit 'cpus:16;gpus:0' --lend"),
      FailsWith(0, "warning: "));
  EXPECT_EQ(shell_.Run("allot role set eng --weight 3 --dry-run"), "role eng would be set\n");
  shell_.Run("allot role set eng/web --weight 0.5; allot role set eng --lend=false");
  EXPECT_THAT(shell_.Run("allot role list"),
              HasSubstr("eng 1 0.0% - - cpus:8 cpus:8 cpus:16;gpus:0\neng/web 0.5 "));
  EXPECT_THAT(shell_.TryRun("allot role set eng/web --guarantee cpus:9"),
              FailsWith(1, "allot role list"));
  EXPECT_THAT(shell_.TryRun("allot role set eng --weight 0"), FailsWith(2, "weight"));
  shell_.Run("allot role set eng --limit ''");
  EXPECT_THAT(shell_.Run("allot role list eng"), Not(HasSubstr("cpus:16")));
  EXPECT_EQ(shell_.Run("allot role reset eng; allot role reset eng/web; allot role list"),
            "role eng reset\nrole eng/web reset\n");
}

TEST_F(CliTest, GetsOneRole) {
  shell_.Run(R"(allot role set eng --weight 2 --guarantee cpus:3 --lend
                allot framework add f --role eng/web
                allot agent add n --resources cpus:4 --adopt f,t=cpus:1)");
  EXPECT_THAT(shell_.Run("allot role get eng"),
              HasSubstr("Weight: 2\nGuarantee: cpus:3\nLend: yes\nShare: 25.0% of cpus\n"
                        "Allocated: cpus:1\nConsumed: cpus:1\n"));
  EXPECT_THAT(shell_.Run("allot role get eng/web -o json"),
              HasSubstr(R"("role":{"name":"eng/web")"));
  EXPECT_THAT(shell_.TryRun("allot role get en"), FailsWith(3, "`allot role list`"));
  EXPECT_THAT(shell_.TryRun("allot role get ''"), FailsWith(3, "`allot role list`"));
}

TEST_F(CliTest, WarnsIfCountIsNotMultipleOfGangSize) {
  shell_.Run("allot framework add mpi --role ml --on-demand");
  EXPECT_THAT(shell_.TryRun("allot demand set mpi job --unit gpus:1 --gang-size 4 --count 9"),
              FailsWith(0, "gang size 4, so 1 unit will never be granted"));
  EXPECT_EQ(shell_.TryRun("allot demand set mpi job --count 8").err, "");
  EXPECT_THAT(shell_.TryRun("allot demand set mpi job --gang-size 3 -o json"),
              FailsWith(0, "2 units will"));
}

TEST_F(CliTest, ParsesScarceNamesLikeServer) {
  shell_.Run("allot framework add f --role r --scarce gpus,fpgas --scarce tpus");
  EXPECT_THAT(shell_.RunAndParse<v1::GetFrameworkResponse>("allot framework get f")
                  .framework()
                  .spec()
                  .scarce(),
              ::testing::UnorderedElementsAre("fpgas", "gpus", "tpus"));
}

TEST_F(CliTest, SetsAndEditsADemand) {
  shell_.Run(
      "allot agent add node1 --resources 'cpus:9;mem:18G'; allot framework add ci --role eng/ci "
      "--on-demand");
  EXPECT_THAT(shell_.TryRun("allot demand set ci builds --count 1"),
              FailsWith(2, "specify --unit or --part"));
  shell_.Run("allot demand set ci builds --unit 'cpus:3;mem:1G' --count 10 --auto-accept");
  shell_.WaitForOutput("allot demand list --waiting", "ci builds eng/ci cpus:3;mem:1024 10 3 0 7");
  EXPECT_THAT(shell_.Run("allot demand list"), HasSubstr(" waiting for capacity"));
  EXPECT_THAT(shell_.Run("allot status"), HasSubstr("Waiting: cpus:21;mem:7G for capacity\n"));
  EXPECT_THAT(shell_.Run("allot explain --framework ci --demand builds"),
              HasSubstr("Demand `builds` of `ci` in `eng/ci` cannot be granted resources now: "
                        "the agent has too little free `cpus`"));

  shell_.Run("allot demand set ci builds --count 3 --priority -1 --spread-over rack");
  const auto units =
      shell_.RunAndParse<v1::ListAllocationsResponse>("allot allocation list ci --demand builds");
  ASSERT_EQ(units.allocations_size(), 3);
  shell_.Run("allot allocation release ci --lower-count " + units.allocations(0).id());
  EXPECT_THAT(shell_.Run("allot demand get ci builds"),
              HasSubstr("Count: 2\nPriority: -1\nPlacement: spread over rack\nAuto-accept: "
                        "yes\nState: satisfied\n"));
  EXPECT_EQ(shell_.Run("allot demand remove ci builds"), "demand builds removed\n");
  EXPECT_THAT(shell_.TryRun("allot demand get ci builds"), FailsWith(3, "allot demand list"));
}

TEST_F(CliTest, AcceptsAGangInOneCommand) {
  shell_.Run("allot agent add n --resources gpus:2; allot framework add mpi --role ml --on-demand");
  shell_.Run("allot demand set mpi job --unit gpus:1 --gang-size 2");
  EXPECT_THAT(shell_.TryRun("allot offer accept mpi " + shell_.WaitForOffer("mpi") + " --id a"),
              FailsWith(1, "one --id for each"));
  EXPECT_EQ(shell_.Run("allot offer accept mpi $(allot offer get mpi | tail -n +2 | cut -d' ' -f1) "
                       "--id a --id b"),
            "allocation a made\nallocation b made\n");
}

TEST_F(CliTest, WritesRestorableBackupFile) {
  shell_.Run("allot agent add n --resources cpus:2; allot role set eng --weight 2");
  EXPECT_THAT(shell_.Run("allot backup saved"), HasSubstr("bytes to saved"));
  EXPECT_THAT(shell_.TryRun("allot backup saved"), FailsWith(1, "use --force to overwrite"));
  EXPECT_THAT(shell_.TryRun("allot backup missing/saved"),
              FailsWith(1, "cannot write missing/saved"));
  EXPECT_THAT(
      shell_.TryRun("trap '' XFSZ; (ulimit -f 0; allot backup saved --force) 2>&1 | cat >&2"),
      FailsWith(1, "File too large"));
  EXPECT_EQ(shell_.Run("allot backup - > piped; ls"), "piped\nsaved\n");
  for (const std::string name : {"saved", "piped"}) {
    shell_.Run(absl::StrCat("allotd --data-dir ", name, ".data --restore ", name));
    const TestServer restored({.data_dir = shell_.directory().GetPath(name + ".data")});
    EXPECT_EQ(shell_.Run("allot export --server " + restored.address()),
              shell_.Run("allot export"));
  }
}

TEST(CliCoverageTest, CallsEveryRpc) {
  const TestServer server;
  const Shell shell(server.address());
  shell.Run(
      R"(allot agent add n --resources cpus:2; allot agent update n --attribute a=b; allot agent list
                allot agent convert n --reserve 'cpus(r dynamic):1'; allot role set r --weight 2; allot status
                allot framework add f --role r; allot framework update f --label a=b; allot framework list)");
  shell.Run("allot offer accept f " + shell.WaitForOffer("f") + " --id t --resources cpus:1");
  shell.Run("allot offer decline f " + shell.WaitForOffer("f"));
  shell.Run(
      R"(allot allocation update f t --label a=b; allot allocation list
                allot allocation reclaim f t; allot allocation release f t; allot volume list; allot watch --snapshot
                allot framework suppress f; allot framework revive f; allot explain --role r; allot backup b
                allot framework add g --role r --on-demand; allot demand set g d --unit cpus:1 --once
                allot demand adjust g d --by 1; allot demand cancel g d; allot demand runs g d; allot demand payload g d
                echo '{"demands": []}' | allot demand set-many g -
                allot demand set g e --unit gpus:1; allot queue; allot usage; allot history; allot what-if --agent n --drain
                allot framework keep-alive g; allot demand remove g d; allot agent drain n; allot agent remove n)");
  const auto daemon = shell.StartProcess("allot agent serve --id live --resources gpus:0");
  const auto watch = shell.StartProcess("allot framework watch f -o json");
  ASSERT_TRUE(watch->WaitForOutput("{\"snapshotEnd\":{}}\n"));
  shell.Run("allot framework remove f");
  EXPECT_EQ(watch->Wait(), 3);

  const std::vector<std::string> methods =
      absl::StrSplit(shell.Run("sed -n 's/^ *rpc \\([A-Za-z]*\\).*/\\1/p' '" +
                               GetSourcePath("protos/allot/v1/allocator.proto") + "'"),
                     '\n', absl::SkipEmpty());
  EXPECT_THAT(methods, ::testing::Contains("Backup"));
  for (const std::string& method : methods) {
    const std::string series = "allot_rpc_duration_seconds_count{method=\"" + method + "\"}";
    EXPECT_TRUE(WaitUntil([&] { return server.GetMetric(series).value_or(0) > 0; })) << series;
  }
}

}  // namespace
}  // namespace allot::testing
