#include "allot/client/frontend/csv_output.h"

#include <csv.h>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"

namespace allot::frontend {

std::string FormatCsvField(std::string text) {
  if (absl::StripLeadingAsciiWhitespace(text).find_first_of("=+-@") == 0 ||
      text.find_first_of("\t\r") == 0) {
    text.insert(0, "'");
  }
  if (text.find_first_of(",;\"\r\n") == std::string::npos) return text;
  std::string quoted(csv_write(nullptr, 0, text.data(), text.size()), '\0');
  csv_write(quoted.data(), quoted.size(), text.data(), text.size());
  return quoted;
}

std::string FormatCsvRow(const std::vector<std::string>& fields) {
  return absl::StrJoin(fields, ",", [](std::string* out, const std::string& field) {
    *out += FormatCsvField(field);
  });
}

}  // namespace allot::frontend
