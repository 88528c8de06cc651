"""What every destination of alerts can do."""

from msgspec import Struct

from flowguard.errors import FlowguardError

TIMEOUT_SECONDS = 5


class RejectedError(OSError):
    """The destination will never take this line, so trying it again would only hold up the rest."""


class SinkState(Struct):
    backlog: int
    delivered: int
    dropped: int
    problem: str | None


class Sink:
    """Used by one thread at a time. Making one checks its settings and touches nothing."""

    name: str  # safe to log: it holds no secret
    carries = "alerts"
    is_durable = True  # whether what waits for it is still wanted after a restart

    def prepare(self) -> None:
        """Raise now for a fault that waiting will not mend. It must not block."""

    def connect(self) -> None:
        """Reach the destination, unless that is done already."""

    def send(self, line: bytes) -> None:
        """Deliver one EVE object, which has no line end, or raise OSError."""
        raise NotImplementedError

    def close(self) -> None:
        """Let go of the destination. The next line opens it again."""


def cause_of(error: Exception) -> str:
    return getattr(error, "verify_message", None) or getattr(error, "strerror", None) or str(error)


def failure(sink: Sink, error: OSError) -> FlowguardError:
    return FlowguardError(f"{sink.name}: {cause_of(error)}")
