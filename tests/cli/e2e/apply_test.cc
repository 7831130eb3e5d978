#include <string>

#include "absl/strings/str_cat.h"

#include "allot/tests/cli/e2e/shell.h"
#include "allot/v1/agents.pb.h"

namespace allot::testing {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;

constexpr char kSmallCluster[] = R"(roles:
  - {name: eng, weight: 2, guarantee: "cpus:10", limit: "gpus:16"}
agents:
  - {id: node1, resources: "cpus:32;gpus:8;mem:262144", attributes: {model: A10}}
)";

TEST_F(CliTest, ApplyShowsDiffAndIsIdempotent) {
  shell_.directory().CreateFile("cluster.yaml", kSmallCluster);
  EXPECT_EQ(shell_.Run("allot apply -f cluster.yaml --dry-run"),
            "+ role eng: weight 2, guarantee cpus:10, limit gpus:16\n"
            "+ agent node1: resources cpus:32;gpus:8;mem:262144, attributes model=A10\n"
            "Dry run: 2 to add, 0 to change, 0 to remove, 0 unchanged.\n");
  EXPECT_EQ(shell_.Run("allot export"), "roles: []\nagents: []\n");
  EXPECT_EQ(shell_.TryRun("allot apply -f cluster.yaml").err, "");
  const uint64_t revision =
      shell_.RunAndParse<v1::ListAgentsResponse>("allot agent list").revision();
  EXPECT_EQ(shell_.Run("allot apply -f - < cluster.yaml"),
            "0 added, 0 changed, 0 removed, 2 unchanged.\n");
  EXPECT_EQ(shell_.RunAndParse<v1::ListAgentsResponse>("allot agent list").revision(), revision);
  EXPECT_EQ(shell_.TryRun("allot export").out, kSmallCluster);

  EXPECT_EQ(shell_.Run("sed 's/A10/T4/; s/gpus:16//' cluster.yaml | allot apply -f -"),
            "~ role eng: limit gpus:16 -> none\n~ agent node1: attributes model=A10 -> model=T4\n"
            "0 added, 2 changed, 0 removed, 0 unchanged.\n");
  EXPECT_THAT(
      shell_.Run("allot apply -f cluster.yaml -o json"),
      HasSubstr(
          R"({"action":"change","kind":"role","name":"eng","fields":[{"name":"limit","from":"","to":"gpus:16"}]})"));
}

TEST_F(CliTest, ApplyRemovesOnlyWithPrune) {
  shell_.directory().CreateFile("cluster.yaml", kSmallCluster);
  shell_.Run("allot role set old --weight 3; allot framework add db --role db");
  shell_.Run("allot agent add busy --resources cpus:1 --adopt db,main=cpus:1");
  EXPECT_THAT(shell_.Run("allot apply -f cluster.yaml"), HasSubstr("0 removed"));
  EXPECT_THAT(shell_.TryRun("allot apply -f cluster.yaml --prune"),
              FailsWith(1, "has 1 allocation"));
  EXPECT_THAT(shell_.Run("allot export"), AllOf(HasSubstr("old"), HasSubstr("busy")));
  EXPECT_THAT(shell_.Run("allot apply -f cluster.yaml --prune --force"),
              HasSubstr("- agent busy\n"));
  EXPECT_EQ(shell_.TryRun("allot export").out, kSmallCluster);
}

TEST_F(CliTest, ApplyChangesNothingIfAnyEntryIsRejected) {
  shell_.Run(
      "allot framework add db --role db; allot agent add busy --resources cpus:4 --adopt "
      "db,main=cpus:3");
  const std::string initial_export = shell_.Run("allot export");
  const auto apply_file = [&](const std::string& extra_yaml) {
    shell_.directory().CreateFile("c.yaml", kSmallCluster + extra_yaml);
    return shell_.TryRun("allot apply -f c.yaml");
  };
  EXPECT_THAT(apply_file("  - {id: n2, resuorces: 'cpus:1'}\n"),
              FailsWith(2, "c.yaml:5: unknown field 'resuorces'"));
  EXPECT_THAT(apply_file("  - {id: busy, resources: 'cpus:2'}\n"),
              FailsWith(1, "c.yaml:5: agent 'busy': "));
  EXPECT_THAT(apply_file("  - {id: busy, resources: 'cpus(x dynamic):4'}\n"),
              FailsWith(1, "c.yaml:5: agent 'busy': "));
  EXPECT_THAT(apply_file("---\nroles: [{name: ml, guarantee: 'cpus:2', limit: 'cpus:1'}]"),
              FailsWith(1, "c.yaml:6: "));
  EXPECT_THAT(shell_.TryRun("allot apply -f absent.yaml"),
              FailsWith(2, "absent.yaml: No such file"));
  EXPECT_THAT(shell_.TryRun("allot apply -f /dev/zero"), FailsWith(2, "size limit of 64 MiB"));
  EXPECT_EQ(shell_.Run("allot export"), initial_export);
}

TEST_F(CliTest, ExportRoundTripsEveryFileField) {
  const std::string resources =
      "cpus:3;cpus(a dynamic=ops tier=db):1;cpus(a,a/b dynamic):2;cpus{REV}:1.5;disk(a "
      "dynamic)[v:data]<SHARED>:10;"
      "disk(a)[MOUNT:/m,w:logs]:20;nics:{eth0};ports(a dynamic):[80-80]";
  const std::string file = absl::StrCat(
      "roles:\n  - {name: \"*\", weight: 0.1}\n  - {name: a, guarantee: \"cpus:1\", limit: "
      "\"gpus:0\", lend: true}\n"
      "agents:\n  - {id: \"007\", hostname: h, resources: \"",
      resources, "\", attributes: {os: \"1.10\", \"机架\": \"true\"}}\n",
      "  - {id: idle, resources: \"", resources, "\", active: false}\n");
  shell_.directory().CreateFile("c.yaml", file);
  shell_.Run("allot apply -f c.yaml");
  EXPECT_EQ(shell_.TryRun("allot export").out, file);
  EXPECT_EQ(shell_.Run("allot export | allot apply --prune -f -"),
            "0 added, 0 changed, 0 removed, 4 unchanged.\n");

  const TestServer other_server;
  shell_.Run("allot agent add idle --resources cpus:1 --server " + other_server.address());
  shell_.Run("allot export -o json | allot apply -f - --server " + other_server.address());
  EXPECT_EQ(shell_.TryRun("allot export --server " + other_server.address()).out, file);
}

TEST_F(CliTest, ApplyPreservesVolumesAndRevocableResources) {
  shell_.Run("allot agent add n --resources 'cpus:4;cpus{REV}:1;disk(db dynamic)[v:data]:10'");
  shell_.Run("echo 'agents: [{id: n, resources: \"cpus:8;disk:30\"}]' | allot apply -f -");
  EXPECT_THAT(shell_.Run("allot export"),
              HasSubstr("cpus:8;cpus{REV}:1;disk:20;disk(db dynamic)[v:data]:10"));
}

TEST_F(CliTest, AppliesAndListsMultiplePagesOfAgents) {
  std::string file = "agents:\n";
  for (int i = 0; i < 1100; ++i)
    absl::StrAppend(&file, "  - {id: n", i, ", resources: 'cpus:1'}\n");
  shell_.directory().CreateFile("big.yaml", file);
  EXPECT_THAT(shell_.RunOnTerminal("allot apply -f big.yaml"),
              AllOf(HasSubstr("\r\033[Kcomparing"),
                    EndsWith("1,100 added, 0 changed, 0 removed, 0 unchanged.\r\n")));
  EXPECT_EQ(shell_.Run("allot apply -f big.yaml 2>&1"),
            "0 added, 0 changed, 0 removed, 1,100 unchanged.\n");
  const auto listed = shell_.RunAndParse<v1::ListAgentsResponse>("allot agent list");
  EXPECT_EQ(listed.agents_size(), 1100);
  EXPECT_EQ(listed.next_page_token(), "");
}

TEST_F(CliTest, DryRunPredictsShortfall) {
  shell_.Run("allot agent add old --resources cpus:4; allot role set ml/train --guarantee cpus:2");
  shell_.directory().CreateFile("c.yaml", R"(
roles: [{name: eng, guarantee: "cpus:10"}, {name: eng/web, guarantee: "cpus:6;mem:1G"}]
agents: [{id: new, resources: "cpus:4;cpus(eng):1;cpus{REV}:9;mem:1G"}])");
  const auto get_warnings = [&](const std::string& options) {
    return shell_.TryRun("allot apply -f c.yaml " + options).err;
  };
  EXPECT_EQ(get_warnings("--dry-run --prune"),
            "warning: role guarantees would exceed cluster capacity by cpus:5; lower the "
            "guarantees or add agents\n");
  EXPECT_EQ(get_warnings("--dry-run"),
            "warning: role guarantees would exceed cluster capacity by cpus:3; lower the "
            "guarantees or add agents\n");
  EXPECT_EQ(get_warnings(""),
            "warning: role guarantees exceed cluster capacity by cpus:3; lower the guarantees or "
            "add agents\n");
  EXPECT_EQ(get_warnings("--dry-run"),
            "warning: role guarantees would exceed cluster capacity by cpus:3; lower the "
            "guarantees or add agents\n");
}

// The parent role is in the first SetRoles call, and its last children are in the second.
TEST_F(CliTest, ApplySplitsRolesAcrossCallsByCount) {
  constexpr int kChildren = 10'001;
  const auto apply_file = [&](const std::string& parent, const std::string& first,
                              const std::string& last) {
    std::string file = absl::StrCat("roles:\n- {name: t, guarantee: '", parent, "'}\n",
                                    "- {name: t/a, guarantee: '", first, "'}\n",
                                    "- {name: t/z, guarantee: '", last, "'}\n");
    for (int i = 2; i < kChildren; ++i) absl::StrAppend(&file, "- {name: t/m", i, ", weight: 2}\n");
    shell_.directory().CreateFile("c.yaml", file);
    return shell_.TryRun("allot apply -f c.yaml | tail -1");
  };
  shell_.Run(R"(allot role set t --guarantee 'cpus:9;mem:2'
                allot role set t/z --guarantee 'cpus:8;mem:1')");
  const std::string initial_export = shell_.Run("allot export");
  // Each call is valid alone, but their combination is not.
  EXPECT_THAT(apply_file("cpus:9;mem:2", "cpus:1", "cpus:9"),
              FailsWith(1, "role 't' has a guarantee of 9 'cpus', which is less than the 10"));
  EXPECT_EQ(shell_.Run("allot export"), initial_export);

  // Neither call is valid alone: the first lowers the parent's CPUs, and the second raises a
  // child's memory.
  const ProcessResult result = apply_file("cpus:2;mem:9", "cpus:1", "cpus:1;mem:9");
  EXPECT_EQ(result.out, "10,000 added, 2 changed, 0 removed, 0 unchanged.\n") << result;
  EXPECT_THAT(shell_.Run("allot role get t/z"), HasSubstr("Guarantee: cpus:1;mem:9M\n"));
  EXPECT_THAT(shell_.Run("allot role get t/m10000"), HasSubstr("Weight: 2\n"));
}

TEST_F(CliTest, ApplySplitsRolesAcrossCallsBySize) {
  std::string limit;
  for (int i = 0; i < 100; ++i) absl::StrAppend(&limit, std::string(250, 'x'), i, ":1;");
  std::string file = "roles:\n";
  for (int i = 0; i < 170; ++i)
    absl::StrAppend(&file, "- {name: r", i, ", limit: '", limit, "'}\n");
  shell_.directory().CreateFile("c.yaml", file);
  EXPECT_EQ(shell_.Run("allot apply -f c.yaml | tail -1"),
            "170 added, 0 changed, 0 removed, 0 unchanged.\n");
  EXPECT_THAT(shell_.Run("allot role get r99"), HasSubstr("x99:1"));
}

TEST_F(CliTest, AppliesMesosImport) {
  shell_.directory().CreateFile("weights.json", R"([{"role": "db", "weight": 4.0}])");
  shell_.directory().CreateFile("state.json", R"({"frameworks": [{"name": "web"}], "slaves": [
    {"id": "S1", "hostname": "h1", "resources": {"cpus": 4, "ports": "[1-9, 20-29]"},
     "reserved_resources": {"db": {"cpus": 1}}}]})");
  EXPECT_THAT(
      shell_.TryRun("allot import mesos state.json weights.json --hostnames | allot apply -f -"),
      FailsWith(0, "warning: frameworks and their tasks were not imported"));
  EXPECT_EQ(shell_.TryRun("allot export").out,
            "roles:\n  - {name: db, weight: 4}\n"
            "agents:\n  - {id: h1, resources: \"cpus:3;cpus(db):1;ports:[1-9,20-29]\"}\n");
}

}  // namespace
}  // namespace allot::testing
