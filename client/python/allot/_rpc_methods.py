"""One client method for each RPC."""

import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from allot import v1
from allot._options import (
    DEFAULT_ADDRESS,
    Options,
    Tls,
    read_tls_from_environment,
    read_token_from_environment,
    split_addresses,
)
from allot._stream import Reply, Stream
from allot._transport import Response, Transport
from google.protobuf.message import Message

Fields = ParamSpec("Fields")
Item = TypeVar("Item")


def _make_unary_method(
    request_type: Callable[Fields, Message], response_type: type[Response]
) -> Callable[Concatenate["RpcMethods", Fields], Response]:
    def call_rpc(self: "RpcMethods", /, *args: Fields.args, **fields: Fields.kwargs) -> Response:
        return self.call(request_type(*args, **fields), response_type)

    return call_rpc


def _make_paging_method(
    request_type: Callable[Fields, Any],
    response_type: type[Response],
    get_items: Callable[[Response], Iterable[Item]],
) -> Callable[Concatenate["RpcMethods", Fields], Iterator[Item]]:
    def call_rpc(
        self: "RpcMethods", /, *args: Fields.args, **fields: Fields.kwargs
    ) -> Iterator[Item]:
        page_request = request_type(*args, **fields)
        while True:
            page: Any = self.call(page_request, response_type)
            yield from get_items(page)
            page_request.page_token = page.next_page_token
            if not page_request.page_token:
                return

    return call_rpc


def _make_stream_method(
    request_type: Callable[Fields, v1.SubscribeRequest | v1.WatchRequest],
    response_type: type[Reply],
) -> Callable[Concatenate["RpcMethods", Fields], Stream[Reply]]:
    def call_rpc(
        self: "RpcMethods", /, *args: Fields.args, **fields: Fields.kwargs
    ) -> Stream[Reply]:
        return Stream(self._transport, request_type(*args, **fields), response_type)

    return call_rpc


class RpcMethods:
    """Base class of `Client`, with the connection options and the RPC methods."""

    def __init__(
        self,
        address: str | Sequence[str] | None = None,
        *,
        tls: Tls | None = None,
        token: str | None = None,
        insecure: bool = False,
        timeout: float = 30,
    ) -> None:
        """Validates the arguments. The first call opens the connection.

        `address` is the "HOST:PORT" of the server, or of each replica that shares a store. If it is
        None, the addresses, TLS settings and token come from the same environment variables as the
        CLI's. Without TLS, a token is sent only to loopback addresses, unless `insecure` is set.
        `timeout` is in seconds, and covers a call including its retries.
        """
        if address is None:
            address = os.environ.get("ALLOT_SERVER") or DEFAULT_ADDRESS
            tls = tls or read_tls_from_environment()
            token = token or read_token_from_environment()
        if not timeout > 0:
            raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}")
        addresses = split_addresses(address) if isinstance(address, str) else list(address)
        self.timeout = timeout
        self._transport = Transport(Options(addresses, tls, token, insecure))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the client's connections."""
        self._transport.close()

    def call(
        self, request: Message, response: type[Response], timeout: float | None = None
    ) -> Response:
        """Calls the unary RPC for `request`. `timeout`, in seconds, overrides the client's."""
        request_copy: Any = type(request)()
        request_copy.CopyFrom(request)
        if getattr(request_copy, "request_id", None) == "":
            request_copy.request_id = uuid.uuid4().hex
        wait = (
            request_copy.wait.ToNanoseconds() / 1e9
            if isinstance(request_copy, v1.OfferRequest)
            else 0
        )
        return self._transport.call(
            request_copy, response, wait + (self.timeout if timeout is None else timeout)
        )

    add_agent = _make_unary_method(v1.AddAgentRequest, v1.AddAgentResponse)
    update_agent = _make_unary_method(v1.UpdateAgentRequest, v1.UpdateAgentResponse)
    heartbeat = _make_unary_method(v1.HeartbeatRequest, v1.HeartbeatResponse)
    remove_agent = _make_unary_method(v1.RemoveAgentRequest, v1.RemoveAgentResponse)
    drain_agent = _make_unary_method(v1.DrainAgentRequest, v1.DrainAgentResponse)
    convert_resources = _make_unary_method(v1.ConvertResourcesRequest, v1.ConvertResourcesResponse)
    get_agent = _make_unary_method(v1.GetAgentRequest, v1.GetAgentResponse)
    list_agents = _make_unary_method(v1.ListAgentsRequest, v1.ListAgentsResponse)
    list_volumes = _make_unary_method(v1.ListVolumesRequest, v1.ListVolumesResponse)
    add_framework = _make_unary_method(v1.AddFrameworkRequest, v1.AddFrameworkResponse)
    update_framework = _make_unary_method(v1.UpdateFrameworkRequest, v1.UpdateFrameworkResponse)
    remove_framework = _make_unary_method(v1.RemoveFrameworkRequest, v1.RemoveFrameworkResponse)
    suppress = _make_unary_method(v1.SuppressRequest, v1.SuppressResponse)
    revive = _make_unary_method(v1.ReviveRequest, v1.ReviveResponse)
    keep_alive = _make_unary_method(v1.KeepAliveRequest, v1.KeepAliveResponse)
    get_framework = _make_unary_method(v1.GetFrameworkRequest, v1.GetFrameworkResponse)
    list_frameworks = _make_unary_method(v1.ListFrameworksRequest, v1.ListFrameworksResponse)
    offer = _make_unary_method(v1.OfferRequest, v1.OfferResponse)
    accept = _make_unary_method(v1.AcceptRequest, v1.AcceptResponse)
    decline = _make_unary_method(v1.DeclineRequest, v1.DeclineResponse)
    update_allocation = _make_unary_method(v1.UpdateAllocationRequest, v1.UpdateAllocationResponse)
    release = _make_unary_method(v1.ReleaseRequest, v1.ReleaseResponse)
    reclaim_allocation = _make_unary_method(
        v1.ReclaimAllocationRequest, v1.ReclaimAllocationResponse
    )
    get_allocation = _make_unary_method(v1.GetAllocationRequest, v1.GetAllocationResponse)
    list_allocations = _make_unary_method(v1.ListAllocationsRequest, v1.ListAllocationsResponse)
    set_demand = _make_unary_method(v1.SetDemandRequest, v1.SetDemandResponse)
    set_demands = _make_unary_method(v1.SetDemandsRequest, v1.SetDemandsResponse)
    adjust_demand = _make_unary_method(v1.AdjustDemandRequest, v1.AdjustDemandResponse)
    cancel_demand = _make_unary_method(v1.CancelDemandRequest, v1.CancelDemandResponse)
    remove_demand = _make_unary_method(v1.RemoveDemandRequest, v1.RemoveDemandResponse)
    list_demands = _make_unary_method(v1.ListDemandsRequest, v1.ListDemandsResponse)
    list_runs = _make_unary_method(v1.ListRunsRequest, v1.ListRunsResponse)
    get_payload = _make_unary_method(v1.GetPayloadRequest, v1.GetPayloadResponse)
    set_roles = _make_unary_method(v1.SetRolesRequest, v1.SetRolesResponse)
    list_roles = _make_unary_method(v1.ListRolesRequest, v1.ListRolesResponse)
    get_cluster = _make_unary_method(v1.GetClusterRequest, v1.GetClusterResponse)
    explain = _make_unary_method(v1.ExplainRequest, v1.ExplainResponse)
    list_usage = _make_unary_method(v1.ListUsageRequest, v1.ListUsageResponse)
    list_history = _make_unary_method(v1.ListHistoryRequest, v1.ListHistoryResponse)
    forecast = _make_unary_method(v1.ForecastRequest, v1.ForecastResponse)
    what_if = _make_unary_method(v1.WhatIfRequest, v1.WhatIfResponse)

    subscribe = _make_stream_method(v1.SubscribeRequest, v1.SubscribeResponse)
    watch = _make_stream_method(v1.WatchRequest, v1.WatchResponse)

    # These methods iterate over the items of all pages. The pages do not form a consistent
    # snapshot; use `Client.mirror` for that.
    agents = _make_paging_method(
        v1.ListAgentsRequest, v1.ListAgentsResponse, lambda page: page.agents
    )
    volumes = _make_paging_method(
        v1.ListVolumesRequest, v1.ListVolumesResponse, lambda page: page.agents
    )
    frameworks = _make_paging_method(
        v1.ListFrameworksRequest, v1.ListFrameworksResponse, lambda page: page.frameworks
    )
    allocations = _make_paging_method(
        v1.ListAllocationsRequest, v1.ListAllocationsResponse, lambda page: page.allocations
    )
    demands = _make_paging_method(
        v1.ListDemandsRequest, v1.ListDemandsResponse, lambda page: page.demands
    )
    runs = _make_paging_method(v1.ListRunsRequest, v1.ListRunsResponse, lambda page: page.runs)
    roles = _make_paging_method(v1.ListRolesRequest, v1.ListRolesResponse, lambda page: page.roles)
    usage = _make_paging_method(v1.ListUsageRequest, v1.ListUsageResponse, lambda page: page.rows)
    history = _make_paging_method(
        v1.ListHistoryRequest, v1.ListHistoryResponse, lambda page: page.entries
    )
    expected_starts = _make_paging_method(
        v1.ForecastRequest, v1.ForecastResponse, lambda page: page.starts
    )
