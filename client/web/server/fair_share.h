#pragma once

#include <map>
#include <string>

#include "allot/client/mirror.h"
#include "allot/client/web/server/amounts.h"
#include "allot/web/v1/views.pb.h"

namespace allot::web {

// Estimates each role's fair share, as if the cluster were one pool that is allocated from scratch:
// guarantees first, and then the remainder by weighted DRF, up to each role's limit and demand.
//
// A role's demand is the sum of its granted and pending amounts. An open framework that is not
// suppressed has unbounded demand, in the proportions of its role's granted amounts.
std::map<std::string, Amounts> EstimateFairShares(const client::Mirror& objects,
                                                  const Amounts& total);

// Returns the granted, fair and guaranteed amounts of `resource`, or dominant shares if `resource`
// is empty.
v1::RoleShare ComputeRoleShare(const api::Role& role, const Amounts& fair_share,
                               const std::string& resource, const Amounts& total);

}  // namespace allot::web
