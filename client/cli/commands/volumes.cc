#include "allot/client/cli/commands/commands.h"
#include "allot/client/cli/commands/rpc_helpers.h"
#include "allot/client/frontend/format.h"

namespace allot::cli {
namespace {

void PrintVolumes(const v1::ListVolumesResponse& reply, Console& console) {
  Table table({"AGENT", "VOLUMES", "ALLOCATED"});
  for (const v1::AgentVolumes& agent : reply.agents()) {
    table.AddRow({agent.agent_id(), frontend::FormatResources(agent.volumes()),
                  frontend::FormatResources(agent.allocated())});
  }
  PrintList(table, "volume", console);
}

void DefineVolumeList(Command& command) {
  command.SetHelp({"allot volume list spark"});
  command.AddOptionalArgument(
      "FRAMEWORK",
      SetListHandler(command, &Client::ListVolumes, PrintVolumes).mutable_framework_id(),
      "List only volumes that this framework's roles can use.");
}

}  // namespace

void DefineVolumeGroup(Command& group) {
  group.AddSubcommand("list", "List persistent volumes by agent.", DefineVolumeList);
}

}  // namespace allot::cli
