"""Local cache of the cluster state, updated by a watch."""

import copy
from dataclasses import dataclass, field
from typing import TypeVar

from allot import v1

Key = TypeVar("Key")
Object = TypeVar("Object")


@dataclass
class Mirror:
    """The objects reported by a watch. Demands and allocations are keyed by (framework_id, id)."""

    agents: dict[str, v1.Agent] = field(default_factory=dict)
    roles: dict[str, v1.Role] = field(default_factory=dict)
    frameworks: dict[str, v1.Framework] = field(default_factory=dict)
    demands: dict[tuple[str, str], v1.Demand] = field(default_factory=dict)
    allocations: dict[tuple[str, str], v1.Allocation] = field(default_factory=dict)

    # Copied from the last WatchResponse.
    revision: int = 0
    consistent: bool = False
    settled: bool = False

    def apply(self, message: v1.WatchResponse) -> None:
        """Applies `message`. Call it for every message of one watch, in order."""
        for change in message.changes:
            if change.type == v1.Change.TYPE_SNAPSHOT_BEGIN:
                self.agents, self.roles, self.frameworks = {}, {}, {}
                self.demands, self.allocations = {}, {}
            match change.WhichOneof("object"):
                case "agent":
                    _apply_change(change, self.agents, change.agent.id, change.agent)
                case "role":
                    _apply_change(change, self.roles, change.role.name, change.role)
                case "framework":
                    _apply_change(change, self.frameworks, change.framework.id, change.framework)
                case "demand":
                    demand = change.demand
                    _apply_change(change, self.demands, (demand.framework_id, demand.id), demand)
                case "allocation":
                    allocation = change.allocation
                    _apply_change(
                        change,
                        self.allocations,
                        (allocation.framework_id, allocation.id),
                        allocation,
                    )
        self.revision = message.revision
        self.consistent = message.consistent
        self.settled = message.settled


def _apply_change(change: v1.Change, objects: dict[Key, Object], key: Key, value: Object) -> None:
    if change.type == v1.Change.TYPE_SET:
        objects[key] = copy.deepcopy(value)  # A submessage would retain its parent message.
    elif change.type == v1.Change.TYPE_REMOVED:
        objects.pop(key, None)
