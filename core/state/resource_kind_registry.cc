#include "allot/core/state/resource_kind_registry.h"

#include <algorithm>
#include <utility>

namespace allot::core {

InternedResourceKind& ResourceKindRegistry::Acquire(const Kind& kind) {
  std::unique_ptr<InternedResourceKind>& kind_info = kinds_[kind];
  if (kind_info == nullptr) {
    NameRef name_ref(names_, kind.name());
    ResourceNameTable::Entry& name = names_[name_ref.id()];
    name.type = kind.type();
    ++name.kind_count;
    const bool counted = name.IsCounted();
    kind_info = std::make_unique<InternedResourceKind>(InternedResourceKind{
        .kind = kind,
        .name_ref = std::move(name_ref),
        .reserved_for = kind.reserved() ? &tree_.Acquire(kind.reserved_for()) : nullptr,
        .counted = counted,
        .pooled = counted && !kind.reserved() && !kind.revocable(),
        .revocable = kind.revocable(),
        .shared = kind.shared(),
        .whole = kind.indivisible(),
        .device = kind.is_device(),
        .requires_explicit_request =
            kind.spec().volume.has_value() ||
            std::ranges::any_of(kind.spec().reservations, [](const Reservation& reservation) {
              return !reservation.labels.empty();
            })});
  }
  ++kind_info->reference_count;
  return *kind_info;
}

void ResourceKindRegistry::Release(InternedResourceKind& kind_info) {
  if (--kind_info.reference_count > 0) return;
  if (kind_info.reserved_for != nullptr) tree_.Release(*kind_info.reserved_for);
  --names_[kind_info.name()].kind_count;
  kinds_.erase(kinds_.find(kind_info.kind));
}

}  // namespace allot::core
