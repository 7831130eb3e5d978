#include "allot/core/fairness/resource_name_table.h"

#include "absl/strings/strip.h"

namespace allot::core {

std::optional<ModelName> ParseModelName(const Options& options, absl::string_view name) {
  for (const auto& [resource, attribute] : options.count_by) {
    absl::string_view model = name;
    if (absl::ConsumePrefix(&model, resource) && absl::ConsumePrefix(&model, "/") && !model.empty())
      return ModelName{resource, attribute, std::string(model)};
  }
  return std::nullopt;
}

NameRef::NameRef(ResourceNameTable& names, absl::string_view text)
    : names_(&names), id_(names.Acquire(text)) {}

NameRef::~NameRef() {
  if (names_ != nullptr) names_->Release(id_);
}

const ResourceNameTable::Entry* ResourceNameTable::Find(absl::string_view text) const {
  const auto it = ids_.find(text);
  return it == ids_.end() ? nullptr : &(*this)[it->second];
}

NameId ResourceNameTable::Acquire(absl::string_view text) {
  if (const auto it = ids_.find(text); it != ids_.end()) {
    ++(*this)[it->second].reference_count;
    return it->second;
  }
  std::optional<NameId> base_resource;
  if (const std::optional<ModelName> model = ParseModelName(options_, text))
    base_resource = Acquire(model->resource);
  const NameId id = free_ids_.empty() ? static_cast<NameId>(entries_.size())
                                      : free_ids_.extract(free_ids_.begin()).value();
  if (static_cast<size_t>(id) == entries_.size()) entries_.emplace_back();
  const std::string& name = ids_.emplace(text, id).first->first;
  (*this)[id] = {
      .counts_for_fairness = !base_resource && !options_.exclude_from_fairness.contains(name),
      .scarce = options_.scarce.contains(name),
      .counts_items = options_.count_items.contains(name) || options_.count_by.contains(name),
      .is_cpus = name == "cpus",
      .is_gpus = name == "gpus",
      .reference_count = 1,
      .text = name,
      .base_resource = base_resource};
  if (base_resource) (*this)[*base_resource].models.push_back(id);
  return id;
}

void ResourceNameTable::Release(NameId id) {
  Entry& name = (*this)[id];
  if (--name.reference_count > 0) return;
  ids_.erase(name.text);
  free_ids_.insert(id);
  if (!name.base_resource) return;
  std::erase((*this)[*name.base_resource].models, id);
  Release(*name.base_resource);
}

}  // namespace allot::core
