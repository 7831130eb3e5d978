#include "allot/tests/docs/examples.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <regex>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "gtest/gtest.h"

#include "allot/tests/support/files.h"
#include "allot/tests/support/network.h"
#include "allot/tests/support/process.h"
#include "allot/tests/support/programs.h"

namespace allot::testing {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> ListDocPages() {
  std::vector<std::string> pages = {"README.md"};
  for (const auto& file : fs::directory_iterator(GetSourcePath("docs"))) {
    if (file.path().extension() == ".md") pages.push_back("docs" / file.path().filename());
  }
  std::ranges::sort(pages);
  return pages;
}

std::vector<std::string> ListPagesWithExamples() {
  std::vector<std::string> pages = ListDocPages();
  std::erase_if(
      pages, [](const auto& page) { return ParseExamples(ReadFile(GetSourcePath(page))).empty(); });
  return pages;
}

bool IsServerStartCommand(const Example& example) {
  return example.command.starts_with("allotd ") && example.command.ends_with("&");
}

// Runs documentation examples in a shell that redirects the default addresses and state directory
// to temporary ones.
class DocExampleShell {
 public:
  DocExampleShell() {
    for (const char* subdirectory : {"client", "docker", "protos"}) {
      fs::create_symlink(GetSourcePath(subdirectory), directory_.GetPath(subdirectory));
    }
    fs::create_directory(directory_.GetPath("build"));
    fs::create_symlink(GetBuildPath("bin"), directory_.GetPath("build/bin"));
  }

  // Returns the combined output. Each command's output is followed by byte 1, its exit code, and
  // byte 2.
  std::string RunExamples(const std::vector<Example>& examples) const {
    std::string script = kPrelude;
    if (std::ranges::none_of(examples, IsServerStartCommand)) script += "allotd & await_server\n";
    for (const Example& example : examples) {
      absl::StrAppend(&script, example.command, "\n",
                      IsServerStartCommand(example) ? "await_server\n" : "",
                      "printf '\\1%s\\2' $?\n");
    }
    script =
        absl::StrReplaceAll(script, {{kAddress, address_}, {kMetricsAddress, metrics_address_}});
    const std::string path =
        absl::StrCat(GetBuildPath("bin"), ":", GetSourcePath("build/tools/usr/bin"),
                     ":/usr/bin:", std::getenv("PATH"));
    const ProcessResult result =
        RunProcess({"bash", directory_.CreateFile(".page.sh", script)},
                   {.environment = {{"PATH", path},
                                    {"PYTHONPATH", GetBuildPath("python")},
                                    {"XDG_STATE_HOME", directory_.GetPath(".state")}},
                    .directory = directory_.path()},
                   3 * kTestTimeout);
    return absl::StrReplaceAll(result.out,
                               {{address_, kAddress}, {metrics_address_, kMetricsAddress}});
  }

  std::string ReadServerLog() const { return ReadFile(directory_.GetPath(".allotd.log")); }

 private:
  static constexpr char kAddress[] = "127.0.0.1:7456";
  static constexpr char kMetricsAddress[] = "127.0.0.1:7457";
  static constexpr char kPrelude[] = R"sh(
exec 2>&1
export ALLOT_SERVER=127.0.0.1:7456 no_proxy=127.0.0.1
allotd() {
  [[ $* == *--listen* ]] || set -- "$@" --listen 127.0.0.1:7456
  [[ $* == *--metrics-listen* ]] || set -- "$@" --metrics-listen 127.0.0.1:7457
  if [[ $BASHPID == $$ ]]; then command allotd "$@"; else exec allotd "$@" 2>.allotd.log; fi
}
await_server() {
  until grep -qs 'listening on' .allotd.log; do kill -0 $! && sleep 0.05 || return; done
}
)sh";

  TempDir directory_;
  std::string address_ = MakeLoopbackAddress(FindFreePort());
  std::string metrics_address_ = MakeLoopbackAddress(FindFreePort());
};

class DocExamplesTest : public ::testing::TestWithParam<std::string> {};

TEST_P(DocExamplesTest, ExamplesProduceDocumentedOutput) {
  std::vector<Example> examples = ParseExamples(ReadFile(GetSourcePath(GetParam())));
  const bool needs_grpcurl = std::ranges::any_of(examples, [](const Example& example) {
    return absl::StrContains(example.command, "grpcurl");
  });
  if (needs_grpcurl && !HasTool("grpcurl"))
    GTEST_SKIP() << "requires grpcurl; run ./dev lint-tools";

  const DocExampleShell shell;
  const std::vector<std::string> results = absl::StrSplit(shell.RunExamples(examples), '\2');
  ASSERT_EQ(results.size(), examples.size() + 1) << results.back();
  for (size_t i = 0; i < examples.size(); ++i) {
    const std::pair<std::string, std::string> result = absl::StrSplit(results[i], '\1');
    const auto& [output, exit_code] = result;
    SCOPED_TRACE(absl::StrCat("\n$ ", examples[i].command, "\n", output));
    ASSERT_EQ(exit_code != "0", examples[i].command.ends_with("# fails"))
        << "exit code " << exit_code << "\n"
        << shell.ReadServerLog();
    EXPECT_EQ(FindFirstMissingLine(examples[i].output, output).value_or(""), "");
  }
}

INSTANTIATE_TEST_SUITE_P(Pages, DocExamplesTest, ::testing::ValuesIn(ListPagesWithExamples()),
                         [](const auto& page) {
                           return absl::StrReplaceAll(fs::path(page.param).stem().string(),
                                                      {{"-", "_"}});
                         });

TEST(DocLinksTest, LinksResolveAndReadmeListsEveryPage) {
  const std::regex link(R"(\]\(([\w./-]+)[#)])");
  const std::string readme = ReadFile(GetSourcePath("README.md"));
  for (const std::string& page : ListDocPages()) {
    const std::string text = ReadFile(GetSourcePath(page));
    for (std::sregex_iterator match(text.begin(), text.end(), link), end; match != end; ++match) {
      EXPECT_TRUE(fs::exists(fs::path(GetSourcePath(page)).parent_path() / match->str(1)))
          << page << " links to " << match->str(1);
    }
    EXPECT_TRUE(page == "README.md" || absl::StrContains(readme, "(" + page + ")")) << page;
  }
}

TEST(DocOutputMatchingTest, ExpectedLinesMustMatchFullyAndInOrder) {
  const char* output = "ROLE   SHARE\n*      10%\neng    [50%]\n";
  EXPECT_EQ(FindFirstMissingLine({"ROLE SHARE", "...", "eng [...]"}, output), std::nullopt);
  EXPECT_EQ(FindFirstMissingLine({"eng ...", "* 10%"}, output), "* 10%");
  EXPECT_EQ(FindFirstMissingLine({"ROLE"}, output), "ROLE");
}

}  // namespace
}  // namespace allot::testing
