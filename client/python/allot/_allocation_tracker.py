"""Tracks a scheduler's allocations."""

import copy
import enum
import threading
from collections.abc import Callable
from dataclasses import dataclass

from allot import v1


class Loss(enum.Enum):
    """Why an allocation was lost; its work must stop immediately. New members may be added."""

    ENDED = enum.auto()
    """The server ended the allocation: its agent was removed, or another client released it."""
    CUT_OFF = enum.auto()
    """No call has succeeded for three quarters of the framework's `release_after`.

    The server may be about to end the allocation. If the allocation still exists after
    reconnecting, the scheduler releases it.
    """
    SHUT_OUT = enum.auto()
    """`run` is about to raise: the framework was removed or taken over, or access was denied."""


@dataclass(frozen=True)
class Callbacks:
    granted: Callable[[v1.Allocation], object]
    reclaimed: Callable[[v1.Allocation], object]
    withdrawn: Callable[[v1.Allocation], object]
    lost: Callable[[v1.Allocation, Loss], object]


class AllocationTracker:
    """Converts feed events to callbacks, and drops the duplicates that snapshots cause.

    Only one thread may call `apply_event`. `remove` is thread-safe.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._active: dict[int, v1.Allocation] = {}
        # A removed allocation stays in this set until the feed reports its end, so that a later
        # event for it is not reported as a new grant.
        self._known_uids: set[int] = set()
        self._unconfirmed_uids: set[int] = set()

    def apply_event(self, event: v1.Event, callbacks: Callbacks) -> None:
        match event.WhichOneof("event"):
            case "snapshot_begin":
                self._unconfirmed_uids = set(self._known_uids)
            case "snapshot_end":
                for uid in sorted(self._unconfirmed_uids):
                    self._end_allocation(uid, callbacks)
            case "allocated":
                self._update_allocation(event.allocated, callbacks)
            case "allocation_changed":
                self._update_allocation(event.allocation_changed, callbacks)
            case "reclaim":
                self._set_notice(event.reclaim.uid, event.reclaim.notice, callbacks)
            case "withdrawn":
                self._set_notice(event.withdrawn.uid, v1.Notice(), callbacks)
            case "lost":
                self._end_allocation(event.lost.uid, callbacks)

    def remove(self, uid: int) -> v1.Allocation | None:
        """Stops tracking allocation `uid`. Returns the allocation if it was still active."""
        with self._lock:
            return self._active.pop(uid, None)

    def remove_all(self) -> list[v1.Allocation]:
        with self._lock:
            active, self._active = self._active, {}
        return list(active.values())

    def _update_allocation(self, allocation: v1.Allocation, callbacks: Callbacks) -> None:
        uid = allocation.uid
        is_new = uid not in self._known_uids
        self._known_uids.add(uid)
        self._unconfirmed_uids.discard(uid)
        with self._lock:
            if is_new or uid in self._active:
                # Store the previous notice, so that `_set_notice` detects and reports a change.
                reported_notice = v1.Notice() if is_new else self._active[uid].notice
                self._active[uid] = _copy_with_notice(allocation, reported_notice)
        if is_new:
            callbacks.granted(allocation)
        self._set_notice(uid, allocation.notice, callbacks)

    def _set_notice(self, uid: int, notice: v1.Notice, callbacks: Callbacks) -> None:
        with self._lock:
            if uid not in self._active or self._active[uid].notice == notice:
                return
            allocation = self._active[uid] = _copy_with_notice(self._active[uid], notice)
        (callbacks.reclaimed if allocation.HasField("notice") else callbacks.withdrawn)(allocation)

    def _end_allocation(self, uid: int, callbacks: Callbacks) -> None:
        self._known_uids.discard(uid)
        self._unconfirmed_uids.discard(uid)
        if (allocation := self.remove(uid)) is not None:
            callbacks.lost(allocation, Loss.ENDED)


def _copy_with_notice(allocation: v1.Allocation, notice: v1.Notice) -> v1.Allocation:
    result = copy.deepcopy(allocation)
    result.ClearField("notice")
    if notice != v1.Notice():
        result.notice.CopyFrom(notice)
    return result
