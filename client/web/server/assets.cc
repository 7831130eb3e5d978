#include "allot/client/web/server/assets.h"

#include "absl/strings/str_cat.h"

// C++20 has no #embed.
asm(".pushsection .rodata\n"
    "kAllotPageScript: .incbin \"" ALLOT_PAGE_DIR
    "/page.js\"\n.byte 0\n"
    "kAllotPageStyle: .incbin \"" ALLOT_PAGE_DIR
    "/page.css\"\n.byte 0\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const char kAllotPageScript[];
extern "C" [[gnu::visibility("hidden")]] const char kAllotPageStyle[];

namespace allot::web {

absl::string_view GetPageScript() { return kAllotPageScript; }
absl::string_view GetPageStyle() { return kAllotPageStyle; }

std::string BuildPageHtml(absl::string_view head, absl::string_view end_of_body) {
  return absl::StrCat(R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>allot</title>
<link rel="icon" href="data:,">
)",
                      head, R"(
</head>
<body>
<noscript>This page needs JavaScript.</noscript>
<div id="page"></div>
)",
                      end_of_body, "\n</body>\n</html>\n");
}

}  // namespace allot::web
