"""The API's protobuf messages, documented in protos/allot/v1."""

# ruff: noqa: F403
from allot.v1.agents_pb2 import *
from allot.v1.allocations_pb2 import *
from allot.v1.cluster_pb2 import *
from allot.v1.common_pb2 import *
from allot.v1.demands_pb2 import *
from allot.v1.errors_pb2 import *
from allot.v1.forecast_pb2 import *
from allot.v1.frameworks_pb2 import *
from allot.v1.jobs_pb2 import *
from allot.v1.offers_pb2 import *
from allot.v1.resources_pb2 import *
from allot.v1.roles_pb2 import *
from allot.v1.runs_pb2 import *
from allot.v1.usage_pb2 import *
from allot.v1.watch_pb2 import *
