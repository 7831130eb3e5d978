#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "allot/client/cli/commands/mesos_import/import.h"

namespace allot::cli {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

// Imports `texts` and returns the cluster file followed by the warnings, or the error message.
std::string ImportToYaml(const std::vector<std::string>& texts, MesosImportOptions options = {}) {
  std::vector<SourceText> sources;
  sources.reserve(texts.size());
  for (const std::string& text : texts)
    sources.push_back({absl::StrCat("in/f", sources.size(), ".json"), text});
  const absl::StatusOr<MesosImport> result = ImportMesos(sources, options);
  if (!result.ok()) return std::string(result.status().message());
  return ToYaml(result->file) + absl::StrJoin(result->warnings, "\n");
}

constexpr char kStateSummary[] = R"({
  "frameworks": [{"name": "batch"}],
  "slaves": [{
    "id": "S1", "hostname": "h1", "active": true,
    "attributes": {"rack": "r1", "level": 10.0, "keys": "[1-5]"},
    "resources": {"cpus": 8.0, "gpus": -4.4e-16, "disk": 100, "cpus_revocable": 2,
                  "ports": "[80-80, 1000-2000]", "nics": "{a, b}"},
    "reserved_resources": {"db": {"cpus": 3, "disk": 40, "mem": 0, "ports": "[80-80]"}}}]})";

constexpr char kSlaves[] = R"({
  "recovered_slaves": {},
  "slaves": [{
    "id": "S1", "hostname": "h1", "attributes": {},
    "resources": {"cpus": 8, "disk": 140},
    "unreserved_resources": {"cpus": 5, "disk": 60},
    "reserved_resources_full": {"db": [
      {"name": "cpus", "type": "SCALAR", "scalar": {"value": 1}, "role": "db"},
      {"name": "cpus", "type": "SCALAR", "scalar": {"value": 2}, "role": "db",
       "reservation": {"principal": "ops", "labels": {"labels": [{"key": "tier", "value": "a"}]}}},
      {"name": "disk", "type": "SCALAR", "scalar": {"value": 80},
       "reservations": [{"type": "DYNAMIC", "role": "db"}],
       "disk": {"persistence": {"id": "v1"}, "volume": {"container_path": "data", "mode": "RW"}}}]}}]})";

constexpr char kDetailedAgent[] =
    "agents:\n  - {id: S1, hostname: h1, resources: \"cpus:5;cpus(db dynamic=ops "
    "tier=a):2;cpus(db):1;"
    "disk:60;disk(db dynamic)[v1:data]:80\"}\n";

TEST(MesosImportTest, ImportsSummaryAndReportsMissingDetails) {
  EXPECT_THAT(
      ImportToYaml({kStateSummary}),
      AllOf(HasSubstr("resources: \"cpus:5;cpus(db):3;cpus{REV}:2;disk:60;disk(db):40;nics:{a,b};"
                      "ports:[1000-2000];ports(db):[80-80]\""),
            HasSubstr(R"(attributes: {keys: "[1-5]", level: "10", rack: r1})"),
            HasSubstr("imported as static; import /slaves to preserve them ('S1')"),
            HasSubstr("frameworks and their tasks were not imported; each scheduler must register "
                      "with allotd ('batch')")));
}

TEST(MesosImportTest, ReadsDynamicReservationsAndVolumes) {
  EXPECT_EQ(ImportToYaml({kSlaves}), kDetailedAgent);
  EXPECT_EQ(ImportToYaml({absl::StrCat("\xef\xbb\xbf", kSlaves, "\r\n")}), kDetailedAgent);
}

TEST(MesosImportTest, DetailedAgentOverridesSummary) {
  EXPECT_THAT(ImportToYaml({kStateSummary, kSlaves}),
              AllOf(StartsWith(kDetailedAgent), HasSubstr("duplicate agent ID")));
  EXPECT_THAT(ImportToYaml({kSlaves, kStateSummary}), StartsWith(kDetailedAgent));
}

TEST(MesosImportTest, RejectsDifferentAgentsWithSameId) {
  const std::string same_hostname_agents =
      R"({"slaves": [{"id": "a", "hostname": "h", "resources": {"cpus": 1}},
                                           {"id": "b", "hostname": "h", "resources": {"cpus": 2}}]})";
  EXPECT_THAT(ImportToYaml({same_hostname_agents}), StartsWith("agents:"));
  EXPECT_THAT(ImportToYaml({same_hostname_agents}, {.hostnames_as_ids = true}),
              HasSubstr("agent 'b': agent ID 'h' is already defined in in/f0.json"));
}

TEST(MesosImportTest, ReportsUnsupportedAgentFields) {
  EXPECT_THAT(
      ImportToYaml(
          {R"({"flags": {"role_sorter": "random"}, "recovered_slaves": [{"hostname": "gone"}], "slaves": [{
        "id": "S2", "drain_info": {"state": "DRAINED"}, "attributes": {"hostname": "x"},
        "domain": {"fault_domain": {"region": {"name": "west"}, "zone": {"name": "west-1"}}},
        "resources": {"cpus": 4, "disk": 9}, "reserved_resources_full": {},
        "unreserved_resources_full": [
          {"name": "cpus", "type": "SCALAR", "scalar": {"value": 3}},
          {"name": "disk", "type": "SCALAR", "scalar": {"value": 9}, "disk": {"source": {"type": "RAW"}}}]}]})"}),
      AllOf(
          HasSubstr(
              R"({id: S2, resources: "cpus:3", attributes: {region: west, zone: west-1}, active: false})"),
          HasSubstr("RAW and BLOCK disks, are unsupported and were not imported ('S2')"),
          HasSubstr("can view all reservations ('S2')"),
          HasSubstr("attribute 'hostname' has a reserved name"),
          HasSubstr("imported with `active: false`"), HasSubstr("('gone')"),
          HasSubstr("('role_sorter')")));
}

TEST(MesosImportTest, ReadsTheOperatorApi) {
  EXPECT_EQ(ImportToYaml({R"({"type": "GET_AGENTS", "get_agents": {"agents": [{
    "active": true,
    "agent_info": {"id": {"value": "S3"}, "hostname": "h3", "attributes": [
      {"name": "rack", "type": "TEXT", "text": {"value": "r1"}},
      {"name": "level", "type": "SCALAR", "scalar": {"value": 2.0}},
      {"name": "keys", "type": "RANGES", "ranges": {"range": [{"begin": 1, "end": 5}]}}]},
    "total_resources": [{"name": "cpus", "type": "SCALAR", "scalar": {"value": 2}}]}]}})"}),
            "agents:\n  - {id: S3, hostname: h3, resources: \"cpus:2\", attributes: {keys: "
            "\"[1-5]\", level: \"2\", rack: r1}}\n");
}

TEST(MesosImportTest, MergesWeightsWithQuotaOfBothFormats) {
  EXPECT_EQ(
      ImportToYaml(
          {R"([{"role": "a", "weight": 0.5}])",
           R"({"role": "a", "guarantee": [{"name": "cpus", "type": "SCALAR", "scalar": {"value": 7}}]})",
           R"({"update_quota": {"quota_configs": [{"role": "b", "guarantees": {"mem": {"value": 64}},
                                                              "limits": {"gpus": {"value": 0}}}]}})"}),
      "roles:\n  - {name: a, weight: 0.5, guarantee: \"cpus:7\", limit: \"cpus:7\"}\n"
      "  - {name: b, guarantee: \"mem:64\", limit: \"gpus:0\"}\n"
      "legacy quota field 'guarantee' is also a limit in Mesos, and was imported as both ('a')");
}

TEST(MesosImportTest, ReadsTheQuotaAndRolesEndpoints) {
  const std::string expected = "roles:\n  - {name: a, guarantee: \"cpus:1\", limit: \"cpus:2\"}\n";
  EXPECT_EQ(ImportToYaml({R"({"infos": [{"role": "a", "guarantee": {}}], "configs": [
    {"role": "a", "guarantees": {"cpus": {"value": 1}}, "limits": {"cpus": {"value": 2}}}]})"}),
            expected);
  EXPECT_EQ(ImportToYaml({R"({"roles": [{"name": "a", "frameworks": [],
    "quota": {"role": "a", "guarantee": {"cpus": 1}, "limit": {"cpus": 2}}}]})"}),
            expected);
  EXPECT_THAT(
      ImportToYaml(
          {R"({"roles": [{"name": "a", "quota": {"guarantee": {"cpus": 1, "gpus": 0}}}]})"}),
      HasSubstr(R"(limit: "cpus:1"})"));
}

TEST(MesosImportTest, TreatsEmptyObjectAsEmptyList) {
  for (const char* text : {"{}", "[]", R"({"slaves": {}, "frameworks": {}})", R"({"infos": {}})"}) {
    EXPECT_EQ(ImportToYaml({text}), "{}\nthe input contains no agents, weights or quota");
  }
}

TEST(MesosImportTest, CreatesAgentFromResourcesFile) {
  const std::string expected = "agents:\n  - {id: f0, resources: \"cpus:2\"}\n";
  EXPECT_THAT(ImportToYaml({"cpus(*):2\n"}), StartsWith(expected));
  EXPECT_THAT(ImportToYaml({R"([{"name": "cpus", "type": "SCALAR", "scalar": {"value": 2}}])"}),
              StartsWith(expected));
}

TEST(MesosImportTest, ReportsInvalidInput) {
  EXPECT_THAT(ImportToYaml({"{\n\"slaves\": [,]}"}),
              HasSubstr("in/f0.json: invalid JSON: parse error at line 2"));
  EXPECT_THAT(ImportToYaml({"<html>"}), HasSubstr("neither JSON nor a valid --resources value"));
  EXPECT_THAT(ImportToYaml({""}), HasSubstr("the file is empty"));
  EXPECT_THAT(ImportToYaml({R"({"uptime": 3})"}),
              HasSubstr("the file has no agents, roles, weights or quota"));
  EXPECT_THAT(ImportToYaml({R"({"slaves": 3})"}),
              HasSubstr("slaves: expected an array, found '3'"));
  EXPECT_THAT(ImportToYaml({R"({"slaves": [7]})"}),
              HasSubstr("agent entry: id: expected a string, found no value"));
  EXPECT_THAT(ImportToYaml({R"({"slaves": [{"id": "a", "resources": {"cpus": -1}}]})"}),
              HasSubstr("agent 'a': resources: 'cpus'"));
  for (const char* padded : {R"({"slaves": [{"id": "a", "resources": {" disk ": 1}}]})",
                             R"({"role": "a", "limits": {" disk ": {"value": 1}}})",
                             R"([{"name": " disk ", "type": "SCALAR", "scalar": {"value": 1}}])"}) {
    EXPECT_THAT(ImportToYaml({padded}),
                HasSubstr("' disk ' must not start or end with whitespace"));
  }
  EXPECT_THAT(ImportToYaml({R"([{"role": "a", "weight": 0}])"}),
              HasSubstr("role 'a': weight: expected a number greater than 0, found '0'"));
  EXPECT_THAT(ImportToYaml({R"({"role": "a", "limts": {}})"}),
              HasSubstr("unknown field 'limts'; did you mean 'limits'?"));
  EXPECT_THAT(ImportToYaml({std::string(100'000, '[') + std::string(100'000, ']')}),
              HasSubstr("exceeds the maximum depth of 64"));
}

TEST(MesosImportTest, ReportsEachDroppedField) {
  const std::string resources =
      R"([{"name": "disk", "type": "SCALAR", "scalar": {"value": 9}, "role": "db",
      "disk": {"persistence": {"id": "v", "principal": "ops"}, "volume": {"container_path": "p", "mode": "RO"},
               "source": {"type": "MOUNT", "mount": {"root": "/a"}, "profile": "fast", "id": "1", "vendor": "x"}, "sorce": "y"}}])";
  for (const std::string& text :
       {resources, R"({"slaves": [{"id": "S1", "resources": )" + resources + "}]}"}) {
    const std::string imported = ImportToYaml({text});
    EXPECT_THAT(imported, HasSubstr("disk(db)[MOUNT:/a,v:p]:9"));
    for (const char* field : {"persistence.principal", "volume.mode", "source.profile", "source.id",
                              "source.vendor", "sorce"}) {
      EXPECT_THAT(imported, HasSubstr(absl::StrCat("'disk.", field,
                                                   "' is unsupported and was not imported")));
    }
  }
}

TEST(MesosImportTest, ReportsMisspelledEmptyField) {
  const std::string imported =
      ImportToYaml({R"([{"name": "disk", "type": "SCALAR", "disk": {"sorce": {}},
      "revocable": {}, "reservations": [], "scalar": {"value": 1}}])"});
  EXPECT_THAT(imported, HasSubstr("'disk.sorce' is unsupported and was not imported"));
  EXPECT_THAT(imported, ::testing::Not(::testing::ContainsRegex("'(revocable|reservations)'")));
}

TEST(MesosImportTest, ImportsGuaranteeAlongsideLimits) {
  EXPECT_THAT(ImportToYaml({R"({"role": "db", "guarantee": {"cpus": 1}, "limits": {"cpus": 2}})"}),
              HasSubstr(R"(guarantee: "cpus:1", limit: "cpus:2")"));
  EXPECT_THAT(
      ImportToYaml({R"({"role": "db", "guarantee": {"cpus": 1}, "guarantees": {"cpus": 2}})"}),
      HasSubstr("'guarantee' was not imported"));
}

}  // namespace
}  // namespace allot::cli
