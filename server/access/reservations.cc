#include "allot/server/access/reservations.h"

#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

#include "allot/core/base/status_macros.h"
#include "allot/core/base/text.h"
#include "allot/protos/convert/resources.h"

namespace allot::server {
namespace {

bool IsUndoOperation(Operation::Type type) {
  return type == Operation::Type::kUnreserve || type == Operation::Type::kDestroyVolume ||
         type == Operation::Type::kShrinkVolume;
}

// Sets and checks the reservation principals in the operations of one call, in order.
class ReservationPrincipalSetter {
 public:
  explicit ReservationPrincipalSetter(const Principal& principal) : principal_(principal) {}

  absl::Status ProcessOperation(Operation& operation) {
    std::vector<Resource> entries(operation.resources.begin(), operation.resources.end());
    for (Resource& entry : entries) {
      if (!entry.kind.reserved()) continue;
      KindSpec spec = entry.kind.spec();
      for (size_t i = 0; i + 1 < spec.reservations.size(); ++i)
        SetPrincipalIfCreated(spec.reservations[i]);
      ALLOT_RETURN_IF_ERROR(ProcessLastReservation(operation.type, spec.reservations.back()));
      ALLOT_ASSIGN_OR_RETURN(entry.kind, Kind::FromSpec(std::move(spec)));
    }
    ALLOT_ASSIGN_OR_RETURN(operation.resources, Resources::FromEntries(std::move(entries)));
    return absl::OkStatus();
  }

 private:
  static bool IsMissingPrincipal(const Reservation& reservation) {
    return reservation.dynamic && reservation.principal.empty();
  }

  void SetPrincipalIfCreated(Reservation& reservation) const {
    if (IsMissingPrincipal(reservation) &&
        created_reservations_.contains({reservation.role, reservation.labels})) {
      reservation.principal = principal_.name;
    }
  }

  absl::Status ProcessLastReservation(Operation::Type type, Reservation& reservation) {
    const bool is_reserve = type == Operation::Type::kReserve;
    if (is_reserve && IsMissingPrincipal(reservation))
      created_reservations_.emplace(reservation.role, reservation.labels);
    SetPrincipalIfCreated(reservation);
    if (principal_.is_operator || !reservation.dynamic || !(is_reserve || IsUndoOperation(type)))
      return absl::OkStatus();
    if (IsMissingPrincipal(reservation)) reservation.principal = principal_.name;
    if (reservation.principal != principal_.name) {
      return principal_.MakePermissionDeniedError(
          absl::StrCat("cannot ", ToString(type), " resources on behalf of principal ",
                       QuoteText(reservation.principal),
                       "; omit the reservation's principal, or use an operator's credentials"));
    }
    return is_reserve ? principal_.CheckRoleAccess(reservation.role) : absl::OkStatus();
  }

  const Principal& principal_;
  std::set<std::pair<RolePath, Labels>> created_reservations_;
};

}  // namespace

absl::Status SetReservationPrincipals(
    const Principal& principal, google::protobuf::RepeatedPtrField<v1::Operation>& operations) {
  if (principal.name.empty()) return absl::OkStatus();
  ReservationPrincipalSetter setter(principal);
  for (int i = 0; i < operations.size(); ++i) {
    ALLOT_ASSIGN_OR_RETURN(Operation operation,
                           FromMessage(operations[i], absl::StrCat("operations[", i, "]")));
    ALLOT_RETURN_IF_ERROR(setter.ProcessOperation(operation));
    operations[i].Clear();
    ToMessage(operation, &operations[i]);
  }
  return absl::OkStatus();
}

}  // namespace allot::server
