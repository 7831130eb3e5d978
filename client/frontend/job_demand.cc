#include "allot/client/frontend/job_demand.h"

#include "allot/core/job_names.h"

namespace allot::frontend {

bool IsJobDemand(const v1::Demand& demand) {
  return demand.spec().has_once() && demand.framework_id().starts_with(kJobsFrameworkPrefix);
}

std::string GetJobLabel(const v1::Demand& job, const char* label) {
  const auto found = job.spec().labels().find(label);
  return found == job.spec().labels().end() ? "" : found->second;
}

std::string GetJobUser(const v1::Demand& job) {
  return job.payload_principal().empty() ? job.framework_id().substr(kJobsFrameworkPrefix.size())
                                         : job.payload_principal();
}

}  // namespace allot::frontend
