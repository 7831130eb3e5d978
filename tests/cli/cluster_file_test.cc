#include "allot/client/cli/commands/cluster_file/cluster_file.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "allot/tests/support/status_matchers.h"

namespace allot::cli {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

// Parses `text` and returns it as `allot export` would write it, or the error message.
std::string ReformatClusterFile(const std::string& text) {
  const absl::StatusOr<ClusterFile> file = ParseClusterFile({{"c.yaml", text}});
  return file.ok() ? ToYaml(*file) : std::string(file.status().message());
}

constexpr char kCanonicalFile[] = R"(roles:
  - {name: eng, weight: 2.5, guarantee: "cpus:100", limit: "gpus:0;mem:1024", lend: true}
agents:
  - {id: node1, hostname: h1, resources: "cpus:32;mem:262144;ports:[80-80,90-99]", attributes: {model: A10}, active: false}
)";

TEST(ClusterFileTest, RoundTripsYamlAndJson) {
  EXPECT_EQ(ReformatClusterFile(kCanonicalFile), kCanonicalFile);
  ASSERT_OK_AND_ASSIGN(const ClusterFile file, ParseClusterFile({{"c.yaml", kCanonicalFile}}));
  EXPECT_EQ(ReformatClusterFile(ToJson(file)), kCanonicalFile);
}

TEST(ClusterFileTest, AcceptsBomLineEndingsAndUtf16) {
  EXPECT_EQ(ReformatClusterFile(absl::StrCat("\xef\xbb\xbf", kCanonicalFile)), kCanonicalFile);
  EXPECT_EQ(ReformatClusterFile(absl::StrReplaceAll(kCanonicalFile, {{"\n", "\r\n"}})),
            kCanonicalFile);
  EXPECT_EQ(ReformatClusterFile(absl::StrReplaceAll(kCanonicalFile, {{"agents:", "---\nagents:"}}) +
                                "---\n"),
            kCanonicalFile);
  EXPECT_EQ(ReformatClusterFile(
                absl::StrReplaceAll(std::string("# A\n") + kCanonicalFile, {{"\n", "\r"}})),
            kCanonicalFile);
  std::string utf16 = "\xff\xfe";
  for (const char c : std::string(kCanonicalFile)) utf16 += {c, '\0'};
  EXPECT_EQ(ReformatClusterFile(utf16), kCanonicalFile);
}

TEST(ClusterFileTest, AcceptsNonIndentingTabsAndCommentsInAnyEncoding) {
  for (const char* text :
       {"agents:\n- id: 'a'\n\t\n\t# caf\xe9\n", "agents:\n-\t{id: a} # caf\xe9\n",
        "\t{\"agents\": [{\"id\": \"a\"}]}"}) {
    EXPECT_EQ(ReformatClusterFile(text), "agents:\n  - {id: a}\n") << text;
  }
  EXPECT_THAT(ReformatClusterFile("agents:\n- id: caf\xe9\n"),
              AllOf(HasSubstr("c.yaml:2:"), HasSubstr("UTF-8")));
}

TEST(ClusterFileTest, RejectsUnclosedQuoteSpanningEntries) {
  EXPECT_THAT(ReformatClusterFile("agents:\n- id: a\n  hostname: \"a\n- id: b\n"),
              HasSubstr("quoted scalar from line 3"));
  EXPECT_THAT(ReformatClusterFile("agents:\n- id: a\n  hostname: \"a\n- id: b  # of 19\"\n"),
              HasSubstr("3: invalid YAML or JSON: quoted string is not closed before line 4"));
  EXPECT_THAT(ReformatClusterFile("agents:\n- id: a\n  resources: \"cpus:1;\n   mem:2\"\n"),
              HasSubstr("cpus:1;mem:2"));
}

TEST(ClusterFileTest, QuotedHashDoesNotStartComment) {
  EXPECT_EQ(
      ReformatClusterFile("agents:\n- {id: a, attributes: {k: \"r #1\",\tj: x}}\t# caf\xe9\n"),
      ReformatClusterFile("agents:\n- {id: a, attributes: {j: x, k: 'r #1'}}\n"));
}

TEST(ClusterFileTest, ReadsBlockStyleAndMappingsOfAmounts) {
  EXPECT_EQ(ReformatClusterFile(R"(# The lab.
agents:
- id: node1
  hostname: h1
  active: No
  attributes: model:A10
  resources:
    cpus: 32
    mem: 256Gi
    ports: [80, 90-99]
roles:
- name: eng
  weight: "2.50"
  guarantee: cpus:100
  limit: {mem: 1G, gpus: 0}
  lend: on
)"),
            kCanonicalFile);
}

TEST(ClusterFileTest, PreservesScalarsVerbatim) {
  const std::string written = ReformatClusterFile(
      R"(agents: [{id: 007, attributes: {os: 1.10, ssd: true, country: NO, 机架: 東京, 1: 0x1F, q: 'a"b\c', e: "", n: "null"}}])");
  EXPECT_EQ(written, R"(agents:
  - {id: "007", attributes: {"1": "0x1F", country: "NO", e: "", "n": "null", os: "1.10", q: "a\"b\\c", ssd: "true", "机架": "東京"}}
)");
  EXPECT_EQ(ReformatClusterFile(written), written);
}

TEST(ClusterFileTest, ParsesJsonEscapes) {
  EXPECT_EQ(
      ReformatClusterFile("{\n\t\"agents\":[{\"id\":\"\\u00e9\\/\\ud83d\\ude80\\\\ud83d\"}]\n}"),
      "agents:\n  - {id: \"é/🚀\\\\ud83d\"}\n");
}

TEST(ClusterFileTest, ResolvesAnchorsAndMerges) {
  EXPECT_EQ(ReformatClusterFile(
                R"(small: &small {resources: "cpus:1", attributes: &where {rack: r1, row: a}}
x-notes: anything
agents:
  - {<<: *small, id: a}
  - {attributes: {rack: r2, <<: [*where]}, <<: *small, id: b}
)"),
            R"(agents:
  - {id: a, resources: "cpus:1", attributes: {rack: r1, row: a}}
  - {id: b, resources: "cpus:1", attributes: {rack: r2, row: a}}
)");
}

TEST(ClusterFileTest, ReportsEachErrorWithLineNumber) {
  const std::string message = ReformatClusterFile(R"(roles:
  - {name: eng, wieght: 2}
  - {name: a//b}
  - {name: ml, weight: 0}
agents:
  - id: a
    resources: "cpus:many"
  - {id: b, resources: "gpus:2"}
  - {id: b}
  - {id: c, resources: "gpus:{0,1}"}
  - {resources: "cpus:1"}
  - {id: d, attributes: {rack: }}
  - {id: e, attributes: {hostname: x}}
  - node7
agent: []
)");
  for (const char* expected_error :
       {"c.yaml:2: unknown field 'wieght'; did you mean 'weight'?",
        "c.yaml:3: name: ", "c.yaml:4: weight: expected a number greater than 0, found '0'",
        "c.yaml:7: resources: in 'cpus:many'",
        "c.yaml:9: duplicate agent 'b', first defined at c.yaml:8",
        "c.yaml:10: agent 'c': resource 'gpus' has type set, but type scalar at c.yaml:8",
        "c.yaml:11: agent entry has no 'id'", "c.yaml:12: attributes: 'rack': expected a string",
        "c.yaml:13: agent 'e': attribute name 'hostname' is reserved",
        "c.yaml:14: agents: expected a mapping for each entry, found 'node7'",
        "c.yaml:15: unknown field 'agent'; did you mean 'agents'?"}) {
    EXPECT_THAT(message, HasSubstr(expected_error));
  }
}

TEST(ClusterFileTest, RejectsNonClusterFiles) {
  EXPECT_THAT(ReformatClusterFile("# nothing\n"), HasSubstr("c.yaml: the cluster file is empty"));
  EXPECT_THAT(ReformatClusterFile("- id: a\n"),
              HasSubstr("expected a mapping with 'roles' or 'agents'"));
  EXPECT_THAT(ReformatClusterFile("agents: {a: {}}"),
              HasSubstr("agents: expected a list, found a mapping"));
  EXPECT_THAT(ReformatClusterFile(R"({"slaves": []})"), HasSubstr("allot import mesos"));
  EXPECT_THAT(ReformatClusterFile("agents:\n  - {id: a\n"), HasSubstr("invalid YAML"));
  EXPECT_THAT(ReformatClusterFile("agents: []\nroles: []\nagents: []"),
              AllOf(HasSubstr("c.yaml:3:"), HasSubstr("duplicate key 'agents'")));
  EXPECT_THAT(ReformatClusterFile(R"(agents: [{id: "a\e[2J"}])"), HasSubstr("control character"));
}

TEST(ClusterFileTest, ReportsInvisibleWhitespaceErrors) {
  EXPECT_THAT(ReformatClusterFile("roles:\n\t- name: a\n"),
              HasSubstr("line 2 is indented with a tab"));
  EXPECT_THAT(ReformatClusterFile("roles:\n  - name:\u00a0a\n    weight: 2\n"),
              HasSubstr("line 2 contains a no-break space"));
}

TEST(ClusterFileTest, RejectsCyclicOrUnboundedInput) {
  EXPECT_THAT(ReformatClusterFile("{agents: []},\n"), HasSubstr("invalid YAML"));
  EXPECT_THAT(ReformatClusterFile(","), HasSubstr("invalid YAML"));
  EXPECT_THAT(ReformatClusterFile("agents: &a [*a]"), HasSubstr("or contains the alias"));
  EXPECT_THAT(ReformatClusterFile(std::string(10'000, '[')), HasSubstr("nesting depth exceeds"));
  std::string alias_bomb = "x-0: &a0 [x]\n";
  for (int i = 1; i < 30; ++i)
    absl::StrAppend(&alias_bomb, "x-", i, ": &a", i, " [*a", i - 1, ", *a", i - 1, "]\n");
  EXPECT_THAT(ReformatClusterFile(alias_bomb),
              HasSubstr("exceeds the maximum of 256 MiB after expanding aliases"));
}

TEST(ClusterFileTest, MergesMultipleFiles) {
  ASSERT_OK_AND_ASSIGN(const ClusterFile file,
                       ParseClusterFile({{"a", "agents: [{id: a}]"}, {"b", "agents: [{id: b}]"}}));
  EXPECT_EQ(file.agents->size(), 2U);
  EXPECT_FALSE(file.roles.has_value());
  EXPECT_THAT(ParseClusterFile({{"a", "roles: [{name: r}]"}, {"b", "roles: [{name: r}]"}})
                  .status()
                  .ToString(),
              HasSubstr("b:1: duplicate role 'r', first defined at a:1"));
}

}  // namespace
}  // namespace allot::cli
