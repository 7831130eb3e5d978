#pragma once

#include <string>
#include <utility>
#include <vector>

#include "allot/client/cli/output/console.h"

namespace allot::cli {

// Rows of text in aligned columns.
class Table {
 public:
  struct Cell {
    // NOLINTBEGIN(google-explicit-constructor): lets a row be an initializer list of strings.
    Cell(const char* text) : span{text} {}
    Cell(std::string text, Style style = Style::kPlain) : span{std::move(text), style} {}
    // NOLINTEND(google-explicit-constructor)

    Span span;
  };

  // A heading that starts with '>' right-aligns its column. A heading that ends with '?' hides its
  // column if all cells are empty. Other empty cells are printed as "-".
  explicit Table(std::vector<std::string> headings) : headings_(std::move(headings)) {}

  // `row` must have one cell per heading.
  void AddRow(std::vector<Cell> row) { rows_.push_back(std::move(row)); }
  bool empty() const { return rows_.empty(); }

  void Print(Console& console) const;

 private:
  std::vector<std::string> headings_;
  std::vector<std::vector<Cell>> rows_;
};

// Prints "name: value" lines with aligned values. Fields with an empty value are omitted.
void PrintFields(const std::vector<std::pair<std::string, std::string>>& fields, Console& console);

}  // namespace allot::cli
