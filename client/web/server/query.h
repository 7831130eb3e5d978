#pragma once

#include <algorithm>
#include <initializer_list>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

#include "allot/web/v1/views.pb.h"

namespace allot::web {

// The query parameters of a URL, with helpers for those that all list views share: `q`, `role` and
// `page`.
class Query {
 public:
  explicit Query(std::map<std::string, std::string> parameters = {});

  // Returns an empty string if the parameter is absent.
  std::string GetParameter(const std::string& name) const;
  std::optional<std::string> FindParameter(const std::string& name) const;

  // Returns InvalidArgument if a value is not UTF-8, or has a control character other than
  // whitespace. Call it before copying values into a request.
  absl::Status ValidateValues() const;

  // Returns true if `q` is empty, or one of `texts` contains it, ignoring case.
  bool MatchesSearch(std::initializer_list<absl::string_view> texts) const;
  // Returns true if the `role` parameter is empty, or `role` equals it or is one of its
  // descendants.
  bool MatchesRole(absl::string_view role) const;

  // Returns the page of `items` selected by the parameter `name`, clamped to the valid range, and
  // fills in `paging`.
  template <typename T>
  std::span<T> GetPage(std::vector<T>& items, size_t page_size, v1::Paging& paging,
                       const std::string& name = "page") const {
    const size_t offset = ComputePageOffset(items.size(), page_size, paging, name);
    return std::span(items).subspan(offset, std::min(page_size, items.size() - offset));
  }
  size_t ComputePageOffset(size_t item_count, size_t page_size, v1::Paging& paging,
                           const std::string& name = "page") const;

 private:
  std::map<std::string, std::string> parameters_;
  std::string search_;
  std::string role_;
};

}  // namespace allot::web
