#pragma once

#include <string>

#include "allot/v1/demands.pb.h"

// A job is a run-once demand in its user's jobs framework. The job id is the demand id.
namespace allot::frontend {

bool IsJobDemand(const v1::Demand& demand);
std::string GetJobLabel(const v1::Demand& job, const char* label);
std::string GetJobUser(const v1::Demand& job);
inline bool HasFinished(const v1::Demand& job) { return job.progress().has_finish_time(); }

}  // namespace allot::frontend
