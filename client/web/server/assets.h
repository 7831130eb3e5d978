#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace allot::web {

// The JavaScript and CSS bundles that esbuild produces from the UI sources.
absl::string_view GetPageScript();
absl::string_view GetPageStyle();

// Returns the HTML document that the script renders into. `head` and `end_of_body` are inserted as
// raw HTML.
std::string BuildPageHtml(absl::string_view head, absl::string_view end_of_body);

}  // namespace allot::web
