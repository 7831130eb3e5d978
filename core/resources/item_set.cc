#include "allot/core/resources/item_set.h"

#include <algorithm>
#include <iterator>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"

namespace allot {

ItemSet::ItemSet(std::vector<std::string> sorted) {
  if (sorted.empty()) return;
  if (sorted.capacity() > 2 * sorted.size()) sorted.shrink_to_fit();
  items_ = RefPtr(std::move(sorted));
}

absl::StatusOr<ItemSet> ItemSet::FromItems(std::vector<std::string> items) {
  for (const std::string& item : items) ALLOT_RETURN_IF_ERROR(ValidateName("set item", item));
  std::ranges::sort(items);
  if (const auto duplicate = std::ranges::adjacent_find(items); duplicate != items.end()) {
    return absl::InvalidArgumentError(
        absl::StrCat("set item ", QuoteText(*duplicate), " is specified more than once"));
  }
  return ItemSet(std::move(items));
}

bool ItemSet::Contains(const ItemSet& other) const {
  if (items_ == other.items_) return true;
  if (other.CountItems() > CountItems()) return false;
  const auto own_items = items();
  auto it = own_items.begin();
  for (const std::string& item : other.items()) {
    if (it != own_items.end() && *it != item) it = std::lower_bound(it, own_items.end(), item);
    if (it == own_items.end() || *it++ != item) return false;
  }
  return true;
}

ItemSet ItemSet::Union(const ItemSet& other) const {
  if (other.empty() || items_ == other.items_) return *this;
  if (empty()) return other;
  std::vector<std::string> merged;
  merged.reserve(CountItems() + other.CountItems());
  std::ranges::set_union(items(), other.items(), std::back_inserter(merged));
  return ItemSet(std::move(merged));
}

ItemSet ItemSet::Difference(const ItemSet& other) const {
  if (items_ == other.items_) return {};
  if (empty() || other.empty()) return *this;
  std::vector<std::string> difference;
  difference.reserve(CountItems());
  std::ranges::copy_if(items(), std::back_inserter(difference), [&](const std::string& item) {
    return !std::ranges::binary_search(other.items(), item);
  });
  return difference.size() == CountItems() ? *this : ItemSet(std::move(difference));
}

ItemSet ItemSet::GetFirstItems(uint64_t count) const {
  if (count >= CountItems()) return *this;
  std::vector<absl::string_view> first(items().begin(), items().end());
  std::ranges::nth_element(first, first.begin() + static_cast<ptrdiff_t>(count),
                           IsLessInNaturalOrder);
  first.resize(count);
  std::ranges::sort(first);
  return ItemSet(std::vector<std::string>(first.begin(), first.end()));
}

bool IsLessInNaturalOrder(absl::string_view a, absl::string_view b) {
  const auto make_sort_key = [](absl::string_view item) {
    size_t prefix_length = item.size();
    while (prefix_length > 0 && absl::ascii_isdigit(item[prefix_length - 1])) --prefix_length;
    return std::tuple(item.substr(0, prefix_length), item.size(), item);
  };
  return make_sort_key(a) < make_sort_key(b);
}

bool operator==(const ItemSet& a, const ItemSet& b) {
  return a.items_ == b.items_ || std::ranges::equal(a.items(), b.items());
}

}  // namespace allot
