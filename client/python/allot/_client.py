"""The public `Client` class."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from allot import v1
from allot._acquire import Held, acquire_resources
from allot._mirror import Mirror
from allot._rpc_methods import RpcMethods


class Client(RpcMethods):
    """Client for the allocator service. Thread-safe.

    Each RPC is a method that takes the fields of its request, and returns its response or raises an
    `allot.Error`: `client.add_agent(agent_id="n1", resources={"text": "cpus:4"})`. A call is
    retried until the timeout while there is no leader or the leader is overloaded. An empty
    `request_id` is generated automatically, which makes retries idempotent.
    """

    def acquire(
        self,
        resources: str,
        *,
        role: str = "*",
        wait: float | None = None,
        duration: float | None = None,
        release_after: float = 60,
        **spec: Any,
    ) -> AbstractContextManager[Held]:
        """Waits for `resources` on one agent, and keeps them allocated for a `with` block.

        Raises TimeoutError, with the pending reason, if they are not granted within `wait` seconds.
        `duration` is the allocation's time limit in seconds. If the program crashes, the server
        releases the resources after `release_after` seconds. `spec` sets other DemandSpec fields,
        such as `agent_id`.
        """
        return acquire_resources(self, resources, role, wait, duration, release_after, spec)

    def mirror(
        self,
        kinds: Iterable[v1.ObjectKind] = (),
        *,
        framework_id: str = "",
        agent_id: str = "",
        role: str = "",
    ) -> Iterator[Mirror]:
        """Starts a watch, and yields the same Mirror object each time it becomes consistent."""
        mirror = Mirror()
        for message in self.watch(
            kinds=kinds, framework_id=framework_id, agent_id=agent_id, role=role
        ):
            mirror.apply(message)
            if mirror.consistent:
                yield mirror
