"""Client-side protocol of a long-running scheduler."""

import contextlib
import queue
import re
import threading
import time
from collections.abc import Callable, Generator, Sequence
from typing import Any, NoReturn, Self

from allot import errors, v1
from allot._allocation_tracker import AllocationTracker, Callbacks, Loss
from allot._release_sender import ReleaseSender
from allot._rpc_methods import RpcMethods
from allot._stream import Stream
from google.protobuf.duration_pb2 import Duration

POLL_INTERVAL = 0.1  # Seconds between checks for a lost connection or a `stop` call.
MAX_MESSAGE_BYTES = 256


def to_duration(seconds: float) -> Duration:
    duration = Duration()
    duration.FromNanoseconds(round(seconds * 1e9))
    return duration


def _ignore_event(*arguments: object) -> None:
    pass


class Scheduler:
    """Implements the protocol that a long-running scheduler needs. Thread-safe.

    Claims an epoch, sends keep-alives, reads the framework's events across snapshots, restarts and
    failovers, and retries releases until they succeed. Use it in a `with` block, or call `close`.
    The framework, its demands and its allocations remain on the server after it is closed.
    """

    def __init__(
        self,
        client: RpcMethods,
        framework_id: str,
        role: str | Sequence[str] = "*",
        *,
        on_demand: bool = True,
        release_after: float = 0,
        **spec: Any,
    ) -> None:
        """Adds the framework, or takes it over and updates its spec, fencing any earlier instance.

        After `release_after` seconds without contact, the server removes the framework and its
        allocations; the default, 0, means never. `spec` sets other FrameworkSpec fields.
        """
        self.client = client
        self.framework_id = framework_id
        self.epoch = time.time_ns()
        roles = [role] if isinstance(role, str) else role
        send_time = time.monotonic()
        self._claim_framework(
            v1.FrameworkSpec(
                roles=roles, on_demand=on_demand, release_after=to_duration(release_after), **spec
            )
        )
        self._release_sender = ReleaseSender(
            client, framework_id, self.epoch, release_after, send_time
        )
        self._allocations = AllocationTracker()
        self._stopped = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Stops `run`, and waits up to the client's timeout for pending releases.

        Raises if a release is still pending, in which case its work may be granted again.
        """
        self.stop()
        self._release_sender.close()

    def set_demand(self, demand_id: str, *, payload: bytes | None = None, **spec: Any) -> v1.Demand:
        """Creates or replaces a demand from DemandSpec fields. `granted` receives its units."""
        return self.client.set_demand(
            framework_id=self.framework_id,
            epoch=self.epoch,
            demand_id=demand_id,
            spec=v1.DemandSpec(auto_accept=True, **spec),
            payload=payload,
        ).demand

    def finish(self, allocation: v1.Allocation, exit_code: int = 0, message: str = "") -> None:
        """Reports that the work of `allocation` has ended and must not be granted again.

        `message` is truncated to 256 bytes. `finish` and `release` return immediately, and are
        retried in the background until they succeed. Only the first call for an allocation has an
        effect, and none does after the allocation is lost.
        """
        line = re.sub("[\x00-\x1f\x7f-\x9f]+", " ", message).strip().encode(errors="replace")
        text = line[:MAX_MESSAGE_BYTES].decode(errors="ignore")
        self._release_allocation(allocation, v1.Outcome(exit_code=exit_code, message=text))

    def release(self, allocation: v1.Allocation) -> None:
        """Releases `allocation`, whose work has been stopped. Its demand requeues the unit."""
        self._release_allocation(allocation, None)

    def run(
        self,
        *,
        granted: Callable[[v1.Allocation], object] = _ignore_event,
        reclaimed: Callable[[v1.Allocation], object] = _ignore_event,
        withdrawn: Callable[[v1.Allocation], object] = _ignore_event,
        lost: Callable[[v1.Allocation, Loss], object] = _ignore_event,
        demand_changed: Callable[[v1.Demand], object] = _ignore_event,
        demand_removed: Callable[[str], object] = _ignore_event,
        offered: Callable[[v1.Offer], object] = _ignore_event,
    ) -> None:
        """Invokes the callbacks on the calling thread until `stop`. Call it only once.

        Raises if the framework is removed or taken over, or access is denied. Callbacks should
        return quickly. No callback is invoked for an allocation after it is finished, released or
        lost.

        granted: start the allocation's work. Also called for each allocation that an earlier
            instance of the scheduler left.
        reclaimed: stop the work by the notice's deadline, and release the allocation. Called again
            if the notice changes.
        withdrawn: the allocation's notice was withdrawn.
        lost: stop the allocation's work immediately.
        demand_changed: called for each demand initially, then when its spec, units or runs change.
        demand_removed: receives the id of a demand that `demand_changed` has reported. The demand's
            allocations remain.
        offered: accept or decline the offer through the client. `granted` receives the accepted
            allocations.
        """
        callbacks = Callbacks(granted, reclaimed, withdrawn, lost)
        demands = _DemandTracker()
        with contextlib.closing(self._read_events(callbacks)) as events:
            for event in events:
                self._allocations.apply_event(event, callbacks)
                if event.HasField("offered"):
                    offered(event.offered)
                if event.HasField("demand_changed"):
                    demand_changed(event.demand_changed)
                for demand_id in demands.apply_event(event):
                    demand_removed(demand_id)

    def stop(self) -> None:
        """Makes `run` return."""
        self._stopped.set()

    def _claim_framework(self, spec: v1.FrameworkSpec) -> None:
        try:
            existing = self.client.get_framework(
                framework_id=self.framework_id, page_size=1
            ).framework
        except errors.FrameworkNotFound:
            existing = None
        if existing is None:
            self.client.add_framework(framework_id=self.framework_id, epoch=self.epoch, spec=spec)
            return
        if existing.spec.on_demand != spec.on_demand:
            message = (
                f"framework {existing.id!r} exists with on_demand={existing.spec.on_demand}, which "
                "is immutable; pass the same value, or use another framework_id"
            )
            raise errors.Error.of("FAILED_PRECONDITION", message)
        # The timestamp alone is insufficient, because clocks may be skewed.
        self.epoch = max(self.epoch, existing.epoch + 1)
        self.client.update_framework(
            framework_id=self.framework_id,
            epoch=self.epoch,
            roles={"values": spec.roles},
            revocable=spec.revocable,
            shared=spec.shared,
            scarce={"values": spec.scarce},
            min_offer=spec.min_offer,
            constraints=spec.constraints,
            max_offers=spec.max_offers,
            release_after=spec.release_after,
            labels={"values": spec.labels},
            only_calls_count=spec.only_calls_count,
            devices=spec.devices,
        )

    def _release_allocation(self, allocation: v1.Allocation, outcome: v1.Outcome | None) -> None:
        if self._allocations.remove(allocation.uid) is not None:
            self._release_sender.enqueue_release(_make_release_item(allocation, outcome))

    def _read_events(self, callbacks: Callbacks) -> Generator[v1.Event, None, None]:
        stream = self.client.subscribe(
            framework_id=self.framework_id, epoch=self.epoch, all_events=True
        )
        event_queue = _EventQueue(stream)
        try:
            while not self._stopped.is_set():
                if self._release_sender.fatal_error is not None:
                    self._abort_run(self._release_sender.fatal_error, callbacks)
                if self._release_sender.is_cut_off():
                    # Process no events until a call to the server succeeds again.
                    for allocation in self._allocations.remove_all():
                        callbacks.lost(allocation, Loss.CUT_OFF)
                        self._release_sender.enqueue_release(_make_release_item(allocation, None))
                    self._stopped.wait(POLL_INTERVAL)
                    continue
                response = event_queue.get_response()
                if self._stopped.is_set():
                    return
                if isinstance(response, Exception):
                    self._abort_run(response, callbacks)
                yield from response.events
        finally:
            event_queue.close()

    def _abort_run(self, error: Exception, callbacks: Callbacks) -> NoReturn:
        for allocation in self._allocations.remove_all():
            callbacks.lost(allocation, Loss.SHUT_OUT)
        raise error


class _DemandTracker:
    def __init__(self) -> None:
        self._known_ids: set[str] = set()
        self._unconfirmed_ids: set[str] = set()

    def apply_event(self, event: v1.Event) -> list[str]:
        """Returns the ids of the demands that `event` removes, or that a snapshot omitted."""
        removed_ids: set[str] = set()
        match event.WhichOneof("event"):
            case "snapshot_begin":
                self._unconfirmed_ids = set(self._known_ids)
            case "snapshot_end":
                removed_ids = self._unconfirmed_ids & self._known_ids
            case "demand_changed":
                self._known_ids.add(event.demand_changed.id)
                self._unconfirmed_ids.discard(event.demand_changed.id)
            case "demand_removed":
                removed_ids = {event.demand_removed.demand_id} & self._known_ids
        self._known_ids -= removed_ids
        return sorted(removed_ids)


class _EventQueue:
    """Reads a stream on a background thread, so that the consumer can wait with a timeout."""

    def __init__(self, stream: Stream[v1.SubscribeResponse]) -> None:
        self._stream = stream
        self._queue: queue.Queue[v1.SubscribeResponse | Exception] = queue.Queue(maxsize=4)
        self._reader = threading.Thread(target=self._read_stream, name="allot-feed", daemon=True)
        self._reader.start()

    def get_response(self) -> v1.SubscribeResponse | Exception:
        """Returns the next response or error, or an empty response after POLL_INTERVAL."""
        try:
            return self._queue.get(timeout=POLL_INTERVAL)
        except queue.Empty:
            return v1.SubscribeResponse()

    def close(self) -> None:
        self._stream.close()
        while self._reader.is_alive():
            with contextlib.suppress(queue.Empty):
                self._queue.get_nowait()
            self._reader.join(POLL_INTERVAL)

    def _read_stream(self) -> None:
        try:
            for message in self._stream:
                self._queue.put(message)
        except Exception as error:
            self._queue.put(error)


def _make_release_item(allocation: v1.Allocation, outcome: v1.Outcome | None) -> v1.ReleaseItem:
    return v1.ReleaseItem(
        allocation_id=allocation.id, precondition={"uid": allocation.uid}, outcome=outcome
    )
