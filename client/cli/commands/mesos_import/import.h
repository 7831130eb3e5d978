#pragma once

#include <cstddef>
#include <vector>

#include "absl/status/statusor.h"

#include "allot/client/cli/commands/cluster_file/cluster_file.h"
#include "allot/client/cli/commands/mesos_import/import_types.h"

namespace allot::cli {

inline constexpr size_t kMaxMesosFileMebibytes = 512;

// Merges Mesos endpoint responses and operator requests into one cluster file. The format of each
// source is detected from its content; docs/coming-from-mesos.md lists the formats. An error is
// InvalidArgument, and names the source, the agent or role, and the cause.
absl::StatusOr<MesosImport> ImportMesos(const std::vector<SourceText>& sources,
                                        MesosImportOptions options = {});

}  // namespace allot::cli
