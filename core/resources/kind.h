#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

#include "allot/core/base/ref_ptr.h"
#include "allot/core/resources/role_path.h"
#include "allot/core/resources/value.h"

namespace allot {

using Labels = std::map<std::string, std::string>;

inline constexpr size_t kMaxLabels = 64;
// Maximum length of a disk's root or a volume's container path.
inline constexpr size_t kMaxPathBytes = 1024;

// Returns OK if there are at most kMaxLabels labels, each key is a valid name, and each value is
// valid text. `field_name` is "label" or "attribute".
absl::Status ValidateLabels(absl::string_view field_name, const Labels& labels);

struct Reservation {
  RolePath role;
  // A static reservation is declared with its agent, and has no principal or labels.
  bool dynamic = false;
  std::string principal;
  Labels labels;

  friend bool operator==(const Reservation&, const Reservation&) = default;
};

struct DiskSource {
  enum class Type : uint8_t { kPath, kMount };

  Type type = Type::kPath;
  std::string root;

  friend bool operator==(const DiskSource&, const DiskSource&) = default;
};

struct Volume {
  std::string id;
  std::string container_path;

  friend bool operator==(const Volume&, const Volume&) = default;
};

// All properties of a resource except its amount.
struct KindSpec {
  std::string name;
  ValueType type = ValueType::kScalar;
  // The reservation stack, outermost role first. The resource is reserved for the last role.
  std::vector<Reservation> reservations;
  std::optional<DiskSource> source;
  std::optional<Volume> volume;
  bool revocable = false;
  bool shared = false;
  std::string device;  // The device id, or empty if this is not a device. See devices.h.

  friend bool operator==(const KindSpec&, const KindSpec&) = default;
};

// A valid KindSpec, cheap to copy, compare and hash. Immutable, and so safe to share.
class Kind {
 public:
  static absl::StatusOr<Kind> FromSpec(KindSpec spec);

  const KindSpec& spec() const { return data_->spec; }
  const std::string& name() const { return spec().name; }
  ValueType type() const { return spec().type; }
  bool revocable() const { return spec().revocable; }
  bool shared() const { return spec().shared; }
  bool is_device() const { return !spec().device.empty(); }
  bool reserved() const { return data_->reserved; }
  // Requires reserved().
  const RolePath& reserved_for() const { return spec().reservations.back().role; }

  bool HasSameName(const Kind& other) const {
    return data_->name_prefix == other.data_->name_prefix && name() == other.name();
  }

  // True for mount disks and volumes, which are never merged or split.
  bool indivisible() const { return data_->indivisible; }
  // True if an operation produced this kind: it has a dynamic reservation or is a volume.
  bool converted() const { return data_->converted; }
  // Returns the kind that this was converted from, without the volume and dynamic reservations.
  Kind ToDeclared() const;

  // The suffix after the name in canonical text, such as "(eng){REV}". Empty for a plain resource.
  const std::string& marks() const { return data_->marks; }
  // A Fingerprint of the name, marks and type.
  uint64_t fingerprint() const { return data_->fingerprint; }

  friend bool operator==(const Kind& a, const Kind& b) {
    return a.data_ == b.data_ || (a.fingerprint() == b.fingerprint() && (a <=> b) == 0);
  }
  // Canonical order: by name, then by marks, then by type.
  friend std::strong_ordering operator<=>(const Kind& a, const Kind& b) {
    if (a.data_ == b.data_) return std::strong_ordering::equal;
    if (a.data_->name_prefix != b.data_->name_prefix) {
      return a.data_->name_prefix <=> b.data_->name_prefix;
    }
    if (a.data_->is_short_name && b.data_->is_short_name) return a.type() <=> b.type();
    return Compare(a, b) <=> 0;
  }
  template <typename H>
  friend H AbslHashValue(H state, const Kind& kind) {
    return H::combine(std::move(state), kind.fingerprint());
  }

 private:
  struct Data {
    uint64_t fingerprint = 0;
    uint64_t name_prefix = 0;
    bool is_short_name = false;  // True if `marks` is empty and `name_prefix` holds the whole name.
    bool reserved = false;
    bool indivisible = false;
    bool converted = false;
    KindSpec spec;
    std::string marks;
  };

  explicit Kind(KindSpec&& valid_spec);
  static const Kind* FindCommonKind(const KindSpec& spec);
  static int Compare(const Kind& a, const Kind& b);

  RefPtr<Data> data_;
};

// Canonical text, as in notation.h.
std::string ToString(const Kind& kind);

}  // namespace allot
