"""What a running daemon says about itself: the body of /health."""

import contextlib
from typing import Literal

from msgspec import Struct, field

from flowguard.errors import FlowguardError
from flowguard.sinks.sink import SinkState

Status = Literal["ok", "degraded", "not ready"]


class Report(Struct, kw_only=True):
    format_version: int = 1
    status: Status
    problems: list[str]
    sensor: str
    model: str
    uptime_seconds: float
    delay_seconds: float  # of the last batch, from its own time until it was scored
    seconds_since_last_scored_flow: float
    counters: dict[str, int]
    sinks: dict[str, SinkState]
    kafka_lag: dict[int, int] = field(default_factory=dict)  # messages yet to be read, in each partition of a worker


def host_and_port(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    host = host.strip("[]")
    with contextlib.suppress(ValueError):
        if host.encode("idna") and 0 < int(port) < 1 << 16:
            return host, int(port)
    raise FlowguardError(f"{address}: an address is HOST:PORT, such as 127.0.0.1:9750")
