#pragma once

#include <string>
#include <vector>

namespace allot::frontend {

// Returns `text` as a CSV field, quoted if necessary. A leading formula character, such as `=`,
// is prefixed with ' to prevent formula injection in spreadsheets.
std::string FormatCsvField(std::string text);

// Returns `fields` as a CSV row, without a line terminator.
std::string FormatCsvRow(const std::vector<std::string>& fields);

}  // namespace allot::frontend
