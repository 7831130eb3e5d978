#include "allot/server/access/access_file.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"

#include "allot/tests/server/access/authenticated_test_server.h"

namespace allot::testing {
namespace {

using server::AccessFile;
using server::TokenDigest;
using ::testing::HasSubstr;

// The SHA-256 of "abc", from FIPS 180-2.
constexpr char kDigestOfAbc[] = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

std::string MakeSampleAccessFile() {
  return absl::StrReplaceAll(R"(principals:
  - name: größe
    token_sha256: [DIGEST]
    scheduler: {roles: [eng/ml, 2024], reserve: yes}
  - name: rack7
    certificate: [rack7.example.com, "spiffe://example.com/rack7"]
    agent: {ids: [007, rack7-*]}
  - {name: ops, certificate: ops, operator: true}
)",
                             {{"DIGEST", kDigestOfAbc}});
}

TEST(AccessFileTest, AcceptsBomCrlfCommentsAndUppercaseDigests) {
  const std::string canonical_text = MakeSampleAccessFile();
  for (const std::string& text :
       {canonical_text, "\xEF\xBB\xBF" + canonical_text,
        absl::StrReplaceAll(canonical_text, {{"\n", "\r\n"}}),
        "---\n# Who may call.\n" + canonical_text + "\n\n---\n",
        absl::StrReplaceAll(canonical_text,
                            {{kDigestOfAbc, absl::AsciiStrToUpper(kDigestOfAbc)}})}) {
    ASSERT_OK_AND_ASSIGN(const AccessFile file, AccessFile::Parse(text));
    ASSERT_OK_AND_ASSIGN(const auto scheduler,
                         file.Authenticate({.token = TokenDigest::FromToken("abc")}));
    EXPECT_EQ(*scheduler,
              (server::Principal{.name = "größe",
                                 .roles = {*RolePath::Parse("eng/ml"), *RolePath::Parse("2024")},
                                 .can_reserve = true}));
    ASSERT_OK_AND_ASSIGN(const auto agent,
                         file.Authenticate({.certificate_names = {"rack7.example.com"}}));
    EXPECT_EQ(*agent, (server::Principal{.name = "rack7", .agent_ids = {"007", "rack7-*"}}));
  }
}

TEST(AccessFileTest, PermissionsEndAtRoleSubtreeAndAgentIdBoundaries) {
  const server::Principal principal{.agent_ids = {"n1", "rack7-*"},
                                    .roles = {*RolePath::Parse("eng")}};
  EXPECT_OK(principal.CheckRoleAccess(*RolePath::Parse("eng/ml")));
  EXPECT_THAT(principal.CheckRoleAccess(*RolePath::Parse("engine")), IsDenied());
  EXPECT_THAT(principal.CheckRoleAccess(RolePath()), IsDenied());
  EXPECT_TRUE(principal.CanAccessAgent("n1") && principal.CanAccessAgent("rack7-a"));
  EXPECT_FALSE(principal.CanAccessAgent("n10") || principal.CanAccessAgent("rack70") ||
               principal.CanAccessAgent(""));
}

TEST(AccessFileTest, CredentialMustIdentifyExactlyOnePrincipal) {
  ASSERT_OK_AND_ASSIGN(const AccessFile file, AccessFile::Parse(MakeSampleAccessFile()));
  EXPECT_THAT(file.Authenticate({}), IsUnauthenticated("requires a bearer token"));
  EXPECT_THAT(file.Authenticate({.token = TokenDigest::FromToken(kDigestOfAbc)}),
              IsUnauthenticated());
  EXPECT_THAT(file.Authenticate({.certificate_names = {"größe"}}), IsUnauthenticated());
  EXPECT_THAT(file.Authenticate({.certificate_names = {"ops", "rack7.example.com"}}),
              IsUnauthenticated("more than one"));
  EXPECT_THAT(
      file.Authenticate({.token = TokenDigest::FromToken("abd"), .certificate_names = {"ops"}}),
      IsUnauthenticated("bearer token"));
}

TEST(AccessFileTest, ReportsErrorsWithLineNumbers) {
  const std::string prefix = "principals:\n- {name: a, certificate: a}\n- ";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"# Nothing.\n", "the access file is empty"},
      {"users: []", "line 1: unknown key 'users'"},
      {"principals: []\n---\nprincipals: []",
       "line 3: the access file must contain only one YAML document"},
      {"principals: alice", "line 1: principals must be a list"},
      {"principals: [", "invalid YAML"},
      {prefix + "name: b\n  certificate: \"b\n- {name: c, certificate: c}\n",
       "quoted scalar from line 4"},
      {R"({"principals": []},)", "line 1: invalid YAML"},
      {prefix + "b", "line 3: a principal must be a mapping"},
      {prefix + "{certificate: b}", "line 3: a principal must have a name"},
      {prefix + "{name: a, certificate: b}", "line 3: duplicate principal name 'a'"},
      {prefix + "{name: b, certificate: a}",
       "line 3: certificate name 'a' is already assigned to principal 'a'"},
      {prefix + "{name: b, viewer: true}",
       "line 3: principal 'b' must have a token_sha256 or a certificate"},
      {prefix + R"({name: "b\e[2J", certificate: b})", "line 3: principal name"},
      {prefix + "{name: b, operater: true}", "line 3: unknown key 'operater'"},
      {prefix + "{name: b, viewer: no, viewer: yes}", "duplicate key 'viewer'"},
      {prefix + "{name: b, viewer: maybe}", "line 3: viewer must be true or false"},
      {prefix + "{name: b, viewer: }", "line 3: key 'viewer' has no value"},
      {prefix + "{name: b, agent: {ids: []}}", "line 3: agent.ids must list at least one agent id"},
      {prefix + "{name: b, agent: {ids: a*b}}", "line 3: agent id pattern 'a*b' can have '*' only"},
      {prefix + "{name: b, scheduler: {roles: [[a]]}}", "line 3: roles must be a list of strings"},
      {prefix + "{name: b, scheduler: {roles: eng/*}}", "line 3: "},
      {prefix + "{name: b, token_sha256: " + ComputeSha256Hex("") + "}",
       "line 3: token_sha256 is the digest of the empty string"},
      {prefix + std::string(100'000, '['), "line 3: "},
  };
  for (const auto& [text, expected_error] : cases) {
    EXPECT_THAT(AccessFile::Parse(text).status(),
                StatusIs(absl::StatusCode::kInvalidArgument, HasSubstr(expected_error)))
        << text.substr(0, 200);
  }
}

TEST(AccessFileTest, ErrorsDoNotEchoPlaintextTokens) {
  for (const std::string key : {"token", "token_sha256"}) {
    EXPECT_THAT(AccessFile::Parse("principals: [{name: a, " + key + ": hunter2}]").status(),
                StatusIs(absl::StatusCode::kInvalidArgument, ::testing::Not(HasSubstr("hunter2"))));
  }
}

}  // namespace
}  // namespace allot::testing
