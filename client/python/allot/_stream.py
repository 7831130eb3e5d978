"""Server streams that reconnect and resume automatically."""

import threading
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

from allot import v1
from allot._transport import RetryState, Transport, get_method_path
from allot.errors import Error

Reply = TypeVar("Reply", v1.SubscribeResponse, v1.WatchResponse)


class Stream(Generic[Reply]):
    """Iterates over the responses of Subscribe or Watch, including heartbeats.

    After a disconnection it retries indefinitely, and resumes from the last cursor; if the server
    cannot resume, it sends a snapshot. Only non-retryable errors are raised. Only one thread may
    iterate over a stream.
    """

    def __init__(
        self,
        transport: Transport,
        request: v1.SubscribeRequest | v1.WatchRequest,
        response_type: type[Reply],
    ) -> None:
        self.fault: Error | None = None
        """The error that interrupted the stream. Reset to None by the next response."""
        self._transport = transport
        self._request = request
        self._response_type: type[Reply] = response_type
        self._closed = threading.Event()
        self._call: Any = None

    def __iter__(self) -> Iterator[Reply]:
        retry_state = RetryState(self._transport)
        while not self._closed.is_set():
            try:
                yield from self._read_responses(retry_state)
                raise Error.of("UNAVAILABLE", f"server {retry_state.address} closed the stream")
            except Error as error:
                self.fault = error
                delay = 0 if self._closed.is_set() else retry_state.plan_retry(error)
                if delay is None:
                    raise
                self._closed.wait(delay)

    def close(self) -> None:
        """Ends the iteration. Thread-safe."""
        self._closed.set()
        if self._call is not None:
            self._call.cancel()

    def _read_responses(self, retry_state: RetryState) -> Iterator[Reply]:
        request = self._request
        with self._transport.use_channel(retry_state.address) as channel:
            start_call = channel.unary_stream(
                get_method_path(request),
                type(request).SerializeToString,
                self._response_type.FromString,
            )
            call = self._call = start_call(request, metadata=self._transport.metadata)
            try:
                for message in () if self._closed.is_set() else call:
                    retry_state.record_success()
                    self.fault = None
                    request.cursor = message.cursor
                    yield message
            finally:
                call.cancel()
