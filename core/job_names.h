#pragma once

// Constants shared by the server and the job runner.

#include <string_view>

namespace allot {

// This prefix plus a principal's name is the id of the framework that holds the principal's jobs.
inline constexpr std::string_view kJobsFrameworkPrefix = "allot-jobs/";
// This prefix plus a principal's name is an attribute that exists on the agents that run the
// principal's jobs.
inline constexpr std::string_view kRunsJobsForPrefix = "allot.runs-jobs-for/";
// The label that holds a job's display name.
inline constexpr const char* kNameLabel = "name";
// The label that holds the run indexes of a job array.
inline constexpr const char* kArrayLabel = "array";

// Wildcard principal in AgentProfile::runs_jobs_for.
inline constexpr std::string_view kAnyPrincipal = "*";

}  // namespace allot
