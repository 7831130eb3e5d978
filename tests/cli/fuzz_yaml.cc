// libFuzzer target: parsing any input as a cluster file or an access file must succeed or return an
// error, never crash.

#include <cstddef>
#include <cstdint>
#include <string>

#include "allot/client/cli/commands/cluster_file/cluster_file.h"
#include "allot/server/access/access_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string text(reinterpret_cast<const char*>(data), size);
  allot::cli::ParseClusterFile({{"fuzz.yaml", text}}).IgnoreError();
  allot::server::AccessFile::Parse(text).IgnoreError();
  return 0;
}
