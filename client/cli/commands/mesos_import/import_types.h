#pragma once

#include <string>
#include <vector>

#include "allot/client/cli/commands/cluster_file/cluster_file.h"

namespace allot::cli {

struct MesosImportOptions {
  bool hostnames_as_ids = false;
};

struct MesosImport {
  ClusterFile file;
  // Human-readable descriptions of omitted data and of assumptions.
  std::vector<std::string> warnings;
};

}  // namespace allot::cli
