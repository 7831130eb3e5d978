"""Adds machines while waiting demands could use them, and removes idle machines.

This example only registers agents; a real autoscaler would also provision the machines.
autoscaler.cc is the C++ equivalent.
"""

import argparse
import contextlib
import sys

import allot
from allot import v1

PREFIX = "auto-"


def can_use_machine(machine: dict[str, float], cluster: allot.Mirror, demand: v1.Demand) -> bool:
    """Whether adding `machine` could let `demand` start.

    The demand's state excludes infeasible demands, and the role's `waiting_for.capacity` excludes
    demands that are blocked by its limit.
    """
    spec = demand.spec
    return (
        demand.state == v1.DEMAND_STATE_WAITING_FOR_CAPACITY
        and bool(cluster.roles[spec.role].waiting_for.capacity.amounts)
        and not cluster.frameworks[demand.framework_id].spec.constraints.groups
        and not (spec.constraints.groups or spec.agent_id or spec.parts)
        and all(0 < entry.scalar <= machine.get(entry.name, 0) for entry in spec.unit.entries)
    )


def run_autoscaler(client: allot.Client, machine: dict[str, float], max_machines: int) -> None:
    resources = {"entries": [{"name": name, "scalar": amount} for name, amount in machine.items()]}
    last_change_revision = 0
    for cluster in client.mirror():
        if not cluster.settled or cluster.revision < last_change_revision:
            continue
        managed_agents = [agent for agent in cluster.agents.values() if agent.id.startswith(PREFIX)]
        idle_agent_ids = [agent.id for agent in managed_agents if agent.allocation_count == 0]
        # Keep at least one machine; otherwise demands that need its type become infeasible.
        needs_machine = not managed_agents or any(
            can_use_machine(machine, cluster, demand) for demand in cluster.demands.values()
        )
        if needs_machine and len(managed_agents) < max_machines:
            name = f"{PREFIX}{cluster.revision}"
            last_change_revision = client.add_agent(agent_id=name, resources=resources).revision
            print("added", name, flush=True)
        elif not needs_machine and len(managed_agents) > 1 and idle_agent_ids:
            with contextlib.suppress(allot.errors.ResourcesInUse):  # The agent is no longer idle.
                last_change_revision = client.remove_agent(
                    agent_id=idle_agent_ids[0], must_be_empty=True
                ).revision
                print("removed", idle_agent_ids[0], flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Adds machines while demands are waiting for capacity."
    )
    parser.add_argument("--cpus", type=float, default=4, help="CPUs per machine")
    parser.add_argument("--mem", type=float, default=16384, help="memory per machine, in MiB")
    parser.add_argument("--max-machines", type=int, default=100, help="maximum number of machines")
    flags = parser.parse_args()
    try:
        run_autoscaler(allot.Client(), {"cpus": flags.cpus, "mem": flags.mem}, flags.max_machines)
    except allot.Error as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
