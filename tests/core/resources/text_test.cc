#include "allot/core/base/text.h"

#include <string>

#include "allot/tests/core/harness/literals.h"
#include "allot/tests/support/status_matchers.h"

namespace allot::testing {
namespace {

TEST(TextTest, AcceptsUnicodeAndRejectsControlCharactersAndInvalidUtf8) {
  EXPECT_OK(ValidateName("id", "\u00e9quipe \u65e5\u672c \U0001f680"));
  EXPECT_OK(ValidateText("label", ""));
  for (const char* text : {"", "a\nb", "\x7f", "\xc2\x9b", "\xc0\xaf", "\xe0\x80\xaf", "\xe6\x97",
                           "\xed\xa0\x80", "\xf4\x90\x80\x80", "\x80"}) {
    EXPECT_THAT(ValidateName("id", text),
                StatusIs(absl::StatusCode::kInvalidArgument, ::testing::StartsWith("id ")));
  }
}

TEST(TextTest, EscapesTerminalControlSequences) {
  EXPECT_EQ(EscapeUnprintable("\u00e9\x1b[2J\xc2\x9b\xff"), "\u00e9\\x1b[2J\\xc2\\x9b\\xff");
  EXPECT_EQ(QuoteText("a\n"), "'a\\x0a'");
  EXPECT_THAT(QuoteText(std::string(1000, 'a')), ::testing::MatchesRegex("'a{119}\\.\\.\\.'"));
}

TEST(TextTest, GroupsDigits) {
  EXPECT_EQ(FormatWithCommas(0), "0");
  EXPECT_EQ(FormatWithCommas(999), "999");
  EXPECT_EQ(FormatWithCommas(1'234'567), "1,234,567");
}

TEST(RolePathTest, RejectsInvalidPaths) {
  for (const char* text :
       {"", "/a", "a/", "a/.", "*/a", "a/*", "a/-b", "a b", "a\u00a0b", "a\tb"}) {
    EXPECT_FALSE(RolePath::Parse(text).ok()) << text;
  }
  EXPECT_OK(RolePath::Parse("a/b/c/d/e/f/g/h/i/j/k/l/m/n/o/p"));
  EXPECT_FALSE(RolePath::Parse("a/b/c/d/e/f/g/h/i/j/k/l/m/n/o/p/q").ok());
}

TEST(RolePathTest, NestsBySegmentNotByPrefix) {
  EXPECT_TRUE(MakeRole("eng/web").IsWithin(MakeRole("eng")));
  EXPECT_TRUE(MakeRole("eng").IsWithin(MakeRole("eng")));
  EXPECT_FALSE(MakeRole("engine").IsWithin(MakeRole("eng")));
  EXPECT_FALSE(MakeRole("eng").IsWithin(MakeRole("*")));
  EXPECT_EQ(MakeRole("a/b/c").GetParent(), MakeRole("a/b"));
  EXPECT_EQ(MakeRole("a").GetParent(), std::nullopt);
}

}  // namespace
}  // namespace allot::testing
