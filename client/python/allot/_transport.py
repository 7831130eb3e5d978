"""Connection management, and server selection for each RPC attempt."""

import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import grpc
from allot import errors, v1
from allot._options import Options, is_loopback
from allot.errors import Error
from google.protobuf.message import Message

Response = TypeVar("Response", bound=Message)

INITIAL_BACKOFF = 0.02
MAX_BACKOFF = 0.5
CHANNEL_OPTIONS = [
    # The global pool would give a new channel the failed connection that was just discarded.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_retries", 0),
    ("grpc.service_config_disable_resolution", 1),
    # A hung or partitioned server does not close its sockets. These options detect that, both
    # during a call and while connecting.
    ("grpc.keepalive_time_ms", 3000),
    ("grpc.keepalive_timeout_ms", 3000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.min_reconnect_backoff_ms", 3000),
]


def get_method_path(request: Message) -> str:
    return "/allot.v1.AllocatorService/" + request.DESCRIPTOR.name.removesuffix("Request")


def from_rpc_error(rpc_error: Any, address: str) -> Error:
    """Converts the grpc.RpcError of a call to `address` into an `Error`."""
    code, message = rpc_error.code().name, rpc_error.details() or ""
    trailer = dict(rpc_error.trailing_metadata() or ()).get("grpc-status-details-bin", b"")
    for detail in v1.ErrorStatus.FromString(trailer).details:
        info = v1.ErrorInfo.FromString(detail.value)
        return Error.of(code, message, info.reason, info.metadata)
    if code in ("UNAVAILABLE", "CANCELLED", "UNKNOWN") or "RST_STREAM" in message:
        return Error.of("UNAVAILABLE", f"cannot reach the server at {address}: {message}")
    return Error.of(code, message)


@dataclass
class SharedChannel:
    channel: Any
    reference_count: int = 0


class Transport:
    """The channels and the last known leader, shared by all calls of one client. Thread-safe."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.metadata = [("authorization", f"Bearer {options.token}")] if options.token else []
        self.leader = options.addresses[0]
        self._lock = threading.Lock()
        self._channels: dict[str, SharedChannel] = {}

    @contextmanager
    def use_channel(self, address: str) -> Iterator[Any]:
        """Yields the channel to `address` for one attempt, and converts RpcError to `Error`."""
        with self._lock:
            shared_channel = self._channels.get(address) or SharedChannel(
                self._create_channel(address)
            )
            self._channels[address] = shared_channel
            shared_channel.reference_count += 1
        broken = False
        try:
            yield shared_channel.channel
        except grpc.RpcError as rpc_error:
            error = from_rpc_error(rpc_error, address)
            # Discard the channel, so that the next attempt bypasses gRPC's reconnect backoff.
            broken = isinstance(error, errors.Unavailable) and not error.reason
            raise error from None
        finally:
            with self._lock:
                shared_channel.reference_count -= 1
                if broken and self._channels.get(address) is shared_channel:
                    del self._channels[address]
                should_close = (
                    shared_channel.reference_count == 0
                    and self._channels.get(address) is not shared_channel
                )
            if should_close:
                shared_channel.channel.close()

    def call(self, request: Message, response_type: type[Response], timeout: float) -> Response:
        deadline = time.monotonic() + timeout
        retry_state = RetryState(self)
        previous_error: Error | None = None
        while True:
            try:
                with self.use_channel(retry_state.address) as channel:
                    send_request = channel.unary_unary(
                        get_method_path(request),
                        type(request).SerializeToString,
                        response_type.FromString,
                    )
                    response: Response = send_request(
                        request, timeout=deadline - time.monotonic(), metadata=self.metadata
                    )
                retry_state.record_success()
                return response
            except errors.DeadlineExceeded as error:
                # The error that caused the retries is more informative than the timeout.
                raise previous_error or error from None
            except Error as error:
                delay = retry_state.plan_retry(error)
                if delay is None or time.monotonic() + delay >= deadline:
                    raise
                previous_error = error
                time.sleep(delay)

    def close(self) -> None:
        """Closes each channel once its calls have ended. A later call reconnects."""
        with self._lock:
            idle_channels = [
                shared_channel
                for shared_channel in self._channels.values()
                if shared_channel.reference_count == 0
            ]
            self._channels.clear()
        for shared_channel in idle_channels:
            shared_channel.channel.close()

    def _create_channel(self, address: str) -> Any:
        options: list[tuple[str, int | str]] = [*CHANNEL_OPTIONS]
        if is_loopback(address):
            options.append(("grpc.enable_http_proxy", 0))
        target = address if address.startswith("unix:") else f"dns:///{address}"
        tls = self.options.tls
        if tls is None:
            return grpc.insecure_channel(target, options)
        if tls.server_name:
            options.append(("grpc.ssl_target_name_override", tls.server_name))
        return grpc.secure_channel(
            target, grpc.ssl_channel_credentials(*tls.read_pem_files()), options
        )


class RetryState:
    """Decides whether, on which server and after what delay one call is retried.

    Tries each server in turn, starting with the leader that an error names, and applies exponential
    backoff with jitter after each round.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self.address = transport.leader
        self._tried_addresses: set[str] = set()
        self._tls_failed_addresses: set[str] = set()
        self._backoff = INITIAL_BACKOFF

    def record_success(self) -> None:
        self._transport.leader = self.address
        self._tried_addresses.clear()
        self._tls_failed_addresses.clear()
        self._backoff = INITIAL_BACKOFF

    def plan_retry(self, error: Error) -> float | None:
        """Selects the next address. Returns the delay in seconds, or None if not retryable."""
        options = self._transport.options
        if isinstance(error, errors.Overloaded):
            return self._advance_backoff()
        if not isinstance(error, errors.Unavailable):
            return None
        # gRPC identifies TLS failures only in the message text.
        if "Ssl handshake failed" in str(error) or "is not in peer certificate" in str(error):
            self._tls_failed_addresses.add(self.address)
            if self._tls_failed_addresses.issuperset(options.addresses):
                return None
        self._tried_addresses.add(self.address)
        for address in (error.metadata.get("leader", ""), *options.addresses):
            if address not in self._tried_addresses and options.find_address_error(address) is None:
                self.address = address
                return 0
        self._tried_addresses.clear()
        self.address = options.addresses[0]
        return self._advance_backoff()

    def _advance_backoff(self) -> float:
        delay, self._backoff = self._backoff, min(2 * self._backoff, MAX_BACKOFF)
        return delay * random.uniform(0.5, 1)
