"""Exceptions: one class for each gRPC status code, and a subclass for each error reason.

Class names follow docs/api.md: OFFER_EXPIRED is `OfferExpired`. An unknown reason, from a newer
server, is raised as the class of its status code.
"""

from collections.abc import Mapping
from typing import ClassVar


class Error(Exception):
    """Base class of RPC errors.

    `code` is the gRPC status code, such as "NOT_FOUND". `reason` and `metadata` come from the
    server's ErrorInfo, and are empty if there was none.
    """

    _classes_by_name: ClassVar[dict[str, type["Error"]]] = {}

    def __init_subclass__(cls) -> None:
        Error._classes_by_name.setdefault(cls.__name__.upper(), cls)

    def __init__(
        self,
        message: str,
        code: str = "UNKNOWN",
        reason: str = "",
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.reason = reason
        self.metadata = dict(metadata or {})

    @staticmethod
    def of(
        code: str, message: str, reason: str = "", metadata: Mapping[str, str] | None = None
    ) -> "Error":
        """Creates an error of the most specific class for `reason` and `code`."""
        code_class = Error._classes_by_name.get(code.replace("_", ""), Error)
        return Error._classes_by_name.get(reason.replace("_", ""), code_class)(
            message, code, reason, metadata
        )


class Cancelled(Error):
    """The client or the stream was closed. A mutation may have been applied."""


class InvalidArgument(Error):
    """The request is invalid, regardless of the cluster state."""


class DeadlineExceeded(Error):
    """The call timed out. A mutation may have been applied."""


class NotFound(Error):
    """An object that the request refers to does not exist."""


class AlreadyExists(Error):
    """An object with the same id already exists."""


class PermissionDenied(Error):
    """The caller is not authorized to make this call."""


class ResourceExhausted(Error):
    """A server limit was reached."""


class FailedPrecondition(Error):
    """The current cluster state does not allow the operation."""


class Aborted(Error):
    """The operation conflicted with a concurrent change."""


class Unimplemented(Error):
    """The server's version does not support this RPC."""


class Unavailable(Error):
    """There is no leader, or no server is reachable. A mutation may have been applied."""


class Unauthenticated(Error):
    """The token or client certificate is missing or unrecognized."""


class AgentNotFound(NotFound): ...


class FrameworkNotFound(NotFound): ...


class AllocationNotFound(NotFound): ...


class DemandNotFound(NotFound): ...


class OfferNotFound(NotFound): ...


class VersionMismatch(Aborted): ...


class OfferExpired(FailedPrecondition): ...


class OfferRescinded(FailedPrecondition): ...


class StaleEpoch(FailedPrecondition): ...


class InsufficientResources(FailedPrecondition): ...


class ResourcesInUse(FailedPrecondition): ...


class RoleMismatch(FailedPrecondition): ...


class QuotaExceeded(FailedPrecondition): ...


class InvalidQuota(FailedPrecondition): ...


class ValueTypeConflict(FailedPrecondition): ...


class VolumeExists(FailedPrecondition): ...


class GangIncomplete(FailedPrecondition): ...


class WrongFrameworkMode(FailedPrecondition): ...


class RequestIdReused(FailedPrecondition): ...


class DurationTooLong(FailedPrecondition): ...


class EndTimeNeeded(FailedPrecondition): ...


class StaleBoot(FailedPrecondition): ...


class Infeasible(FailedPrecondition): ...


class AlreadyDraining(FailedPrecondition): ...


class LimitExceeded(ResourceExhausted): ...


class Overloaded(ResourceExhausted): ...


class NotLeader(Unavailable): ...
