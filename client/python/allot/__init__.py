"""Client library for allot, a cluster resource allocator.

    with allot.Client(address).acquire("gpus:2", role="ml") as held:
        train(held.hostname, held.items("gpus"))

`Client` has a method for each RPC, `Scheduler` implements the protocol for a long-running
scheduler, and `allot.v1` contains the protobuf messages.
"""

from allot import errors, v1
from allot._acquire import Held
from allot._allocation_tracker import Loss
from allot._client import Client
from allot._mirror import Mirror
from allot._options import Tls
from allot._scheduler import Scheduler
from allot._stream import Stream
from allot.errors import Error

__all__ = [
    "Client",
    "Error",
    "Held",
    "Loss",
    "Mirror",
    "Scheduler",
    "Stream",
    "Tls",
    "errors",
    "v1",
]
