#include "allot/client/cli/output/table.h"

#include <algorithm>
#include <clocale>
#include <cstdlib>
#include <cwchar>

#include "absl/strings/strip.h"

#include "allot/core/base/text.h"

namespace allot::cli {
namespace {

// A wider cell shifts only the rest of its own row, instead of widening the column.
constexpr size_t kMaxColumnWidth = 60;

// Returns the number of terminal columns that `text` occupies: two for a wide East Asian character,
// zero for a combining mark.
size_t ComputeDisplayWidth(const std::string& text) {
  static const locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const std::string escaped = EscapeUnprintable(text);
  std::wstring wide(escaped.size(), L'\0');
  const locale_t previous_locale = uselocale(utf8);
  const size_t length = std::mbstowcs(wide.data(), escaped.c_str(), wide.size());
  const int width = length > wide.size() ? -1 : wcswidth(wide.data(), length);
  uselocale(previous_locale);
  return width < 0 ? escaped.size() : width;
}

struct TableColumn {
  size_t index = 0;
  size_t width = 0;
  bool right_aligned = false;
};

Line AlignRow(const std::vector<Table::Cell>& row, const std::vector<TableColumn>& columns) {
  Line line;
  std::string gap;
  for (const TableColumn& column : columns) {
    Span span = row[column.index].span;
    if (span.text.empty()) span = {"-", Style::kFaint};
    const std::string padding(column.width - std::min(column.width, ComputeDisplayWidth(span.text)),
                              ' ');
    line.push_back({column.right_aligned ? gap + padding : gap});
    line.push_back(std::move(span));
    gap = column.right_aligned ? "  " : padding + "  ";
  }
  return line;
}

}  // namespace

void Table::Print(Console& console) const {
  std::vector<Cell> titles;
  std::vector<TableColumn> columns;
  for (size_t i = 0; i < headings_.size(); ++i) {
    absl::string_view title = headings_[i];
    const bool right_aligned = absl::ConsumePrefix(&title, ">");
    const bool optional = absl::ConsumeSuffix(&title, "?");
    titles.emplace_back(title.empty() ? " " : std::string(title), Style::kBold);
    size_t width = 0;
    for (const auto& row : rows_) width = std::max(width, ComputeDisplayWidth(row[i].span.text));
    if (optional && width == 0) continue;
    columns.push_back({i, std::clamp(width, title.size(), kMaxColumnWidth), right_aligned});
  }
  console.Print(AlignRow(titles, columns));
  for (const auto& row : rows_) console.Print(AlignRow(row, columns));
}

void PrintFields(const std::vector<std::pair<std::string, std::string>>& fields, Console& console) {
  size_t width = 0;
  for (const auto& [name, value] : fields) {
    if (!value.empty()) width = std::max(width, name.size());
  }
  for (const auto& [name, value] : fields) {
    if (value.empty()) continue;
    console.Print(
        Line{{name + ":", Style::kBold}, {std::string(width - name.size() + 2, ' ') + value}});
  }
}

}  // namespace allot::cli
