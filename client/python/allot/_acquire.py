"""Implementation of `Client.acquire`, which allocates resources for a `with` block."""

import contextlib
import logging
import queue
import threading
import uuid
from collections.abc import Iterator
from typing import Any

from allot import errors, v1
from allot._allocation_tracker import Loss
from allot._rpc_methods import RpcMethods
from allot._scheduler import Scheduler, to_duration

DEMAND_ID = "held"
EXPLAIN_DELAY = 5.0

log = logging.getLogger("allot")


class Held:
    """The allocation granted to `Client.acquire`.

    The `with` block is never interrupted, so it must check `should_stop`.
    """

    def __init__(self, allocation: v1.Allocation) -> None:
        self.allocation = allocation
        """The allocation. Its `notice` is set while it is being reclaimed."""
        self.should_stop = threading.Event()
        """Set while the allocation is being reclaimed, and after it is lost."""
        self.loss: Loss | None = None
        """Why the allocation was lost, or None. Lost resources may already be reallocated."""

    @property
    def agent_id(self) -> str:
        return self.allocation.agent_id

    @property
    def hostname(self) -> str:
        return self.allocation.hostname

    @property
    def resources(self) -> str:
        """The allocated resources as text, such as "cpus:2;gpus[DEVICE:0]:1"."""
        return self.allocation.resources.text

    def items(self, name: str) -> list[str]:
        """Returns the device ids, set items or range values (such as ports) of resource `name`."""
        items: list[str] = []
        for entry in self.allocation.resources.entries:
            if entry.name == name:
                items += [entry.device] if entry.device else entry.set.items
                for value_range in entry.ranges.ranges:
                    items += map(str, range(value_range.begin, value_range.end + 1))
        return sorted(set(items), key=lambda item: (len(item), item))


class _AllocationMonitor:
    """Runs a scheduler on a background thread, and tracks its single allocation."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._held: Held | None = None
        self._results: queue.Queue[Held | Exception] = queue.Queue()
        threading.Thread(target=self._run_scheduler, name="allot-acquire", daemon=True).start()

    def wait_for_grant(self, timeout: float | None) -> Held:
        initial_timeout = EXPLAIN_DELAY if timeout is None else min(timeout, EXPLAIN_DELAY)
        with contextlib.suppress(queue.Empty):
            return self._get_result(initial_timeout)
        if timeout is None or timeout > initial_timeout:
            log.warning("waiting for resources: %s", self._explain_demand())
            with contextlib.suppress(queue.Empty):
                return self._get_result(None if timeout is None else timeout - initial_timeout)
        raise TimeoutError(
            f"resources were not granted within wait={timeout} s; increase `wait` or change the "
            f"request: {self._explain_demand()}"
        )

    def _get_result(self, timeout: float | None) -> Held:
        result = self._results.get(timeout=timeout)
        if isinstance(result, Exception):
            raise result
        return result

    def _explain_demand(self) -> str:
        request = v1.ExplainRequest(framework_id=self._scheduler.framework_id, demand_id=DEMAND_ID)
        try:
            return self._scheduler.client.call(request, v1.ExplainResponse, timeout=2).summary
        except errors.Error as error:
            return str(error)

    def _run_scheduler(self) -> None:
        try:
            self._scheduler.run(
                granted=self._on_granted,
                reclaimed=self._on_notice_changed,
                withdrawn=self._on_notice_changed,
                lost=self._on_lost,
                demand_changed=self._on_demand_changed,
                demand_removed=self._abort_wait,
            )
        except Exception as error:
            self._results.put(error)

    def _on_demand_changed(self, demand: v1.Demand) -> None:
        if demand.progress.HasField("finish_time"):
            self._abort_wait(demand.id)

    def _abort_wait(self, demand_id: str) -> None:
        message = (
            f"demand {demand_id!r} of framework {self._scheduler.framework_id!r} was cancelled "
            "or removed by another client; call acquire() again to retry"
        )
        self._results.put(errors.Error.of("ABORTED", message))

    def _on_granted(self, allocation: v1.Allocation) -> None:
        self._held = Held(allocation)
        self._results.put(self._held)

    def _on_notice_changed(self, allocation: v1.Allocation) -> None:
        assert self._held is not None
        self._held.allocation = allocation
        if allocation.HasField("notice"):
            self._held.should_stop.set()
        else:
            self._held.should_stop.clear()

    def _on_lost(self, allocation: v1.Allocation, loss: Loss) -> None:
        assert self._held is not None
        log.warning(
            "lost resources %s on agent %s: %s",
            allocation.resources.text,
            allocation.agent_id,
            loss.name,
        )
        self._held.loss = loss
        self._held.should_stop.set()


@contextlib.contextmanager
def acquire_resources(
    client: RpcMethods,
    resources: str,
    role: str,
    wait: float | None,
    duration: float | None,
    release_after: float,
    spec: dict[str, Any],
) -> Iterator[Held]:
    framework_id = f"acquire-{uuid.uuid4().hex[:16]}"
    scheduler = Scheduler(
        client, framework_id, role, release_after=release_after, only_calls_count=True
    )
    try:
        scheduler.set_demand(
            DEMAND_ID,
            unit={"text": resources},
            count=1,
            duration=to_duration(duration or 0),
            once={"max_tries": 1},
            **spec,
        )
        yield _AllocationMonitor(scheduler).wait_for_grant(wait)
    finally:
        with contextlib.suppress(errors.Error):  # `remove_framework` releases everything.
            scheduler.close()
        try:
            client.remove_framework(framework_id=framework_id)
        except errors.Error as error:
            log.warning(
                "cannot remove framework %s; it expires after release_after=%s s: %s",
                framework_id,
                release_after,
                error,
            )
