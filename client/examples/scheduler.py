"""Example scheduler: places identical tasks, and prints the host of each.

First generate the stubs, from the directory that contains protos/allot/v1:

    protoc -I protos --python_out=stubs --grpc_python_out=stubs \\
        --plugin=protoc-gen-grpc_python=/usr/bin/grpc_python_plugin protos/allot/v1/*.proto
    PYTHONPATH=stubs python3 scheduler.py --role eng --tasks 3
"""

import argparse
import json
import os
import sys
import time
from typing import Any

import allot.v1.allocator_pb2_grpc as service
import grpc
from allot.v1 import frameworks_pb2, offers_pb2

TASK = {"cpus": 1, "mem": 1024}
TIMEOUT_SECONDS = 30
# Every call is idempotent, so gRPC may retry it while the server restarts.
RETRY_POLICY = {
    "maxAttempts": 5,
    "initialBackoff": "0.1s",
    "maxBackoff": "1s",
    "backoffMultiplier": 2,
    "retryableStatusCodes": ["UNAVAILABLE"],
}
SERVICE_CONFIG = {
    "methodConfig": [
        {
            "name": [{"service": "allot.v1.AllocatorService"}],
            "timeout": f"{TIMEOUT_SECONDS}s",
            "waitForReady": True,
            "retryPolicy": RETRY_POLICY,
        }
    ]
}


def can_fit_task(offer: offers_pb2.Offer) -> bool:
    unreserved = {
        entry.name: entry.scalar for entry in offer.resources.entries if not entry.reservations
    }
    return all(unreserved.get(name, 0) >= amount for name, amount in TASK.items())


def place_tasks(stub: service.AllocatorServiceStub, name: str, role: str, count: int) -> None:
    caller: dict[str, Any] = {"framework_id": name, "epoch": time.time_ns()}
    stub.AddFramework(frameworks_pb2.AddFrameworkRequest(**caller, spec={"roles": [role]}))
    stub.Revive(frameworks_pb2.ReviveRequest(**caller))
    pending_tasks = [f"task-{number}" for number in range(count)]

    def handle_offer(offer: offers_pb2.Offer) -> None:
        if not pending_tasks or not can_fit_task(offer):
            item = {"offer_id": offer.id, "reason": "no task fits"}
            stub.Decline(offers_pb2.DeclineRequest(**caller, offers=[item]))
            return
        resources = {"text": ";".join(f"{key}:{amount}" for key, amount in TASK.items())}
        task = {"allocation_id": pending_tasks[0], "offer_ids": [offer.id], "resources": resources}
        try:
            stub.Accept(offers_pb2.AcceptRequest(**caller, allocations=[task]))
            print(pending_tasks.pop(0), "runs on", offer.hostname, flush=True)
        except grpc.RpcError as error:
            # Either the offer has ended, or an earlier process placed the task, which the snapshot
            # will report.
            if error.code().name not in ("NOT_FOUND", "FAILED_PRECONDITION", "ALREADY_EXISTS"):
                raise

    def poll_events(cursor: str, seconds: int) -> str:
        request = offers_pb2.OfferRequest(**caller, cursor=cursor, wait={"seconds": seconds})
        response = stub.Offer(request)
        allocated_ids = {event.allocated.id for event in response.events}
        pending_tasks[:] = [task for task in pending_tasks if task not in allocated_ids]
        for event in response.events:
            if event.HasField("offered"):
                handle_offer(event.offered)
        return str(response.cursor)

    cursor = ""
    while pending_tasks:
        cursor = poll_events(cursor, seconds=10)
    # Suppress further offers, and decline those already in flight.
    stub.Suppress(frameworks_pb2.SuppressRequest(**caller))
    poll_events(cursor, seconds=0)


def main() -> None:
    parser = argparse.ArgumentParser(description="Places tasks of one CPU and 1 GiB.")
    parser.add_argument("--server", default=os.environ.get("ALLOT_SERVER") or "127.0.0.1:7456")
    parser.add_argument("--framework", default="python")
    parser.add_argument("--role", default="*")
    parser.add_argument("--tasks", type=int, default=3)
    flags = parser.parse_args()
    options = [("grpc.service_config", json.dumps(SERVICE_CONFIG)), ("grpc.enable_http_proxy", 0)]
    with grpc.insecure_channel(flags.server, options) as channel:
        stub = service.AllocatorServiceStub(channel)
        try:
            place_tasks(stub, flags.framework, flags.role, flags.tasks)
        except grpc.RpcError as error:
            sys.exit(f"error: {error.details()}")


if __name__ == "__main__":
    main()
