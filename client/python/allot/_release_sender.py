"""Background thread that sends a scheduler's releases and keep-alives."""

import threading
import time

from allot import errors, v1
from allot._rpc_methods import RpcMethods

MAX_RELEASE_BATCH_SIZE = 1000
KEEP_ALIVES_PER_RELEASE_AFTER = 6
MAX_KEEP_ALIVE_INTERVAL = 10.0
RETRY_DELAY = 0.2
FATAL_ERRORS = (
    errors.NotFound,
    errors.FailedPrecondition,
    errors.PermissionDenied,
    errors.Unauthenticated,
)


class ReleaseSender:
    """Retries a framework's releases until they succeed, and sends keep-alives. Thread-safe."""

    def __init__(
        self,
        client: RpcMethods,
        framework_id: str,
        epoch: int,
        release_after: float,
        last_contact_time: float,
    ) -> None:
        """Starts the thread.

        `last_contact_time` is the monotonic time at which the call that claimed `epoch` was sent.
        `release_after` is 0 if the framework never expires.
        """
        self.fatal_error: errors.Error | None = None
        """The non-retryable error that stopped the thread, if any."""
        self._client = client
        self._framework_id = framework_id
        self._epoch = epoch
        self._release_after = release_after
        # Send time of the last successful call: a lower bound on when the server received it.
        self._last_contact_time = last_contact_time
        self._condition = threading.Condition()
        self._pending_releases: list[v1.ReleaseItem] = []
        self._closed = False
        threading.Thread(
            target=self._run_send_loop, name="allot-release-sender", daemon=True
        ).start()

    def enqueue_release(self, item: v1.ReleaseItem) -> None:
        with self._condition:
            self._pending_releases.append(item)
            self._condition.notify_all()

    def is_cut_off(self) -> bool:
        """Whether no call has succeeded for three quarters of a nonzero `release_after`."""
        return 0 < self._release_after * 3 / 4 < time.monotonic() - self._last_contact_time

    def close(self) -> None:
        """Waits up to the client's timeout for pending releases. Raises if any remain."""
        with self._condition:
            if self._closed:
                return
            self._condition.wait_for(
                lambda: self.fatal_error or not self._pending_releases, self._client.timeout
            )
            self._closed = True
            self._condition.notify_all()
            if self._pending_releases:
                message = (
                    f"framework {self._framework_id!r} could not send "
                    f"{len(self._pending_releases)} release(s) within timeout="
                    f"{self._client.timeout} s; check the connection to the server, then "
                    "restart the scheduler or run `allot allocation release`"
                )
                raise self.fatal_error or errors.Error.of("UNAVAILABLE", message)

    def _run_send_loop(self) -> None:
        interval = self._release_after / KEEP_ALIVES_PER_RELEASE_AFTER
        interval = min(interval or MAX_KEEP_ALIVE_INTERVAL, MAX_KEEP_ALIVE_INTERVAL)
        while self.fatal_error is None:
            with self._condition:
                timeout = self._last_contact_time + interval - time.monotonic()
                self._condition.wait_for(lambda: self._closed or self._pending_releases, timeout)
                if self._closed:
                    return
                batch = self._pending_releases[:MAX_RELEASE_BATCH_SIZE]
            self._send_batch(batch)

    def _send_batch(self, batch: list[v1.ReleaseItem]) -> None:
        send_time = time.monotonic()
        try:
            if batch:
                self._client.release(
                    framework_id=self._framework_id, epoch=self._epoch, allocations=batch
                )
            else:
                self._client.keep_alive(framework_id=self._framework_id, epoch=self._epoch)
            self._last_contact_time = send_time
        except FATAL_ERRORS as error:
            self.fatal_error = error
        except (errors.Error, OSError):  # A TLS file may be missing while it is renewed.
            time.sleep(RETRY_DELAY)
            return
        with self._condition:
            del self._pending_releases[: len(batch)]
            self._condition.notify_all()
