#include "allot/client/web/server/report_file.h"

#include <openssl/sha.h>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

#include "allot/client/frontend/json.h"
#include "allot/client/web/server/assets.h"

namespace allot::web {
namespace {

// Returns the Content-Security-Policy hash source that allows `content` inline.
std::string FormatCspHash(absl::string_view content) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256(reinterpret_cast<const unsigned char*>(content.data()), content.size(),
         reinterpret_cast<unsigned char*>(digest.data()));
  return absl::StrCat("'sha256-", absl::Base64Escape(digest), "'");
}

}  // namespace

std::string RenderReportHtml(const v1::Report& report) {
  // Escape "<", so that no string in the report can close the script element.
  const std::string report_json =
      absl::StrReplaceAll(frontend::SerializeJson(report), {{"<", "\\u003c"}});
  return BuildPageHtml(
      absl::StrCat(R"(<meta http-equiv="Content-Security-Policy" content="default-src 'none'; )",
                   "img-src data:; base-uri 'none'; form-action 'none'; script-src ",
                   FormatCspHash(GetPageScript()), "; style-src ", FormatCspHash(GetPageStyle()),
                   "\">\n<style>", GetPageStyle(), "</style>"),
      absl::StrCat(R"(<script id="report" type="application/json">)", report_json,
                   "</script>\n<script>", GetPageScript(), "</script>"));
}

}  // namespace allot::web
