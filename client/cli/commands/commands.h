#pragma once

#include "allot/client/cli/command.h"

namespace allot::cli {

// The definitions of the top-level commands and groups. See Command::AddSubcommand().
void DefineAgentGroup(Command& group);
void DefineAllocationGroup(Command& group);
void DefineBackup(Command& command);
void DefineCancel(Command& command);
void DefineCompletion(Command& command);
void DefineDemandGroup(Command& group);
void DefineExplain(Command& command);
void DefineFrameworkGroup(Command& group);
void DefineHistory(Command& command);
void DefineLogs(Command& command);
void DefineOfferGroup(Command& group);
void DefineQueue(Command& command);
void DefineRoleGroup(Command& group);
void DefineStatus(Command& command);
void DefineSubmit(Command& command);
void DefineTokenGroup(Command& group);
void DefineUsage(Command& command);
void DefineVolumeGroup(Command& group);
void DefineWait(Command& command);
void DefineWatch(Command& command);
void DefineWeb(Command& command);
void DefineWhatIf(Command& command);

// Each function adds one source file's subcommands to `parent`.
void AddClusterFileCommands(Command& parent);
void AddRunCommand(Command& parent);
void AddSimulateCommand(Command& parent);
// `parent` is the `agent` group.
void AddAgentServeCommand(Command& parent);

}  // namespace allot::cli
