#include <unistd.h>

#include <string>

#include "absl/strings/str_cat.h"

#include "allot/client/cli/commands/commands.h"
#include "allot/client/cli/commands/rpc_helpers.h"
#include "allot/client/cli/output/atomic_file.h"
#include "allot/client/frontend/format.h"
#include "allot/client/frontend/json.h"
#include "allot/core/base/text.h"

namespace allot::cli {
namespace {

struct BackupOptions {
  std::string path;
  bool force = false;
};

absl::Status CreateBackup(Invocation& invocation, const BackupOptions& options) {
  const std::string& path = options.path;
  ALLOT_ASSIGN_OR_RETURN(const Client* server, invocation.GetClient());
  uint64_t byte_count = 0;
  const auto download_backup = [&](ByteSink sink) {
    return server->Backup({}, [&](absl::string_view chunk) {
      byte_count += chunk.size();
      invocation.console().ShowProgress("backing up: " + FormatCount(byte_count, "byte"));
      return sink(chunk);
    });
  };
  if (path == "-") {
    if (isatty(STDOUT_FILENO) == 1) {
      return absl::InvalidArgumentError(
          "cannot write a binary backup to a terminal; specify a file, or redirect standard "
          "output");
    }
    return download_backup([](absl::string_view chunk) {
      return WriteAllBytes(STDOUT_FILENO, chunk, "standard output");
    });
  }
  ALLOT_RETURN_IF_ERROR(WriteFileAtomically(path, options.force, download_backup));
  if (invocation.IsJsonOutput()) {
    invocation.console().PrintJson(frontend::Json{{"file", path}, {"bytes", byte_count}});
  } else {
    invocation.console().Print(
        absl::StrCat("wrote ", FormatCount(byte_count, "byte"), " to ", path));
  }
  return absl::OkStatus();
}

}  // namespace

void DefineBackup(Command& command) {
  command.SetHelp({"allot backup allot.backup"},
                  "The file is written atomically. `allotd --restore FILE` loads it into an empty "
                  "store of either type.");
  BackupOptions& options = command.SetHandler(CreateBackup);
  command.AddArgument("FILE", &options.path, "The output file, or - for standard output.")
      .MarkAsPath();
  command.AddFlag("--force", &options.force, "Overwrite FILE if it exists.");
}

}  // namespace allot::cli
