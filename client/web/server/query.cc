#include "allot/client/web/server/query.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/core/resources/role_path.h"

namespace allot::web {

Query::Query(std::map<std::string, std::string> parameters)
    : parameters_(std::move(parameters)),
      search_(absl::AsciiStrToLower(absl::StripAsciiWhitespace(GetParameter("q")))),
      role_(GetParameter("role")) {}

std::string Query::GetParameter(const std::string& name) const {
  return FindParameter(name).value_or("");
}

std::optional<std::string> Query::FindParameter(const std::string& name) const {
  const auto found = parameters_.find(name);
  return found == parameters_.end() ? std::nullopt : std::optional(found->second);
}

absl::Status Query::ValidateValues() const {
  for (auto [name, value] : parameters_) {
    std::ranges::replace_if(value, absl::ascii_isspace, ' ');
    ALLOT_RETURN_IF_ERROR(ValidateText("query parameter " + QuoteText(name), value, value.size()));
  }
  return absl::OkStatus();
}

bool Query::MatchesSearch(std::initializer_list<absl::string_view> texts) const {
  return search_.empty() || std::ranges::any_of(texts, [&](absl::string_view text) {
           return !std::ranges::search(text, search_, {}, absl::ascii_tolower).empty();
         });
}

bool Query::MatchesRole(absl::string_view role) const {
  return role_.empty() || IsRoleWithin(role, role_);
}

size_t Query::ComputePageOffset(size_t item_count, size_t page_size, v1::Paging& paging,
                                const std::string& name) const {
  size_t page = 0;
  if (!absl::SimpleAtoi(GetParameter(name), &page)) page = 1;
  paging.set_item_count(item_count);
  paging.set_page_count(std::max<size_t>((item_count + page_size - 1) / page_size, 1));
  paging.set_page(std::clamp<size_t>(page, 1, paging.page_count()));
  return (paging.page() - 1) * page_size;
}

}  // namespace allot::web
