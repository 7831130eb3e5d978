#pragma once

#include <cstddef>
#include <memory>

#include "absl/container/flat_hash_map.h"

#include "allot/core/fairness/resource_name_table.h"
#include "allot/core/fairness/role_tree.h"
#include "allot/core/resources/kind.h"
#include "allot/core/state/object_table.h"

namespace allot::core {

// An interned resource kind, with cached properties that the allocator reads on hot paths.
struct InternedResourceKind {
  NameId name() const { return name_ref.id(); }

  Kind kind;
  NameRef name_ref;
  Role* reserved_for = nullptr;
  bool counted = false;  // Counts in shares and quota: a scalar, or a name in `count_items`.
  bool pooled = false;   // Counted, unreserved and not revocable.
  bool revocable = false;
  bool shared = false;
  bool whole = false;
  bool device = false;
  // A volume or a labelled reservation: see DemandSpec::unit.
  bool requires_explicit_request = false;
  size_t reference_count = 0;
};

// Interns the resource kinds that exist on any agent. Each kind holds a reference to its resource
// name and to the role that it is reserved for.
class ResourceKindRegistry {
 public:
  ResourceKindRegistry(ResourceNameTable& names, RoleTree& tree) : names_(names), tree_(tree) {}

  size_t size() const { return kinds_.size(); }

  InternedResourceKind* Find(const Kind& kind) const { return FindOrNull(kinds_, kind); }

  // The kind exists from the first Acquire() to the matching last Release().
  InternedResourceKind& Acquire(const Kind& kind);
  void Release(InternedResourceKind& kind_info);

 private:
  ResourceNameTable& names_;
  RoleTree& tree_;
  absl::flat_hash_map<Kind, std::unique_ptr<InternedResourceKind>> kinds_;
};

}  // namespace allot::core
