"""flowguard status"""

from typing import TYPE_CHECKING, Annotated

import typer

from flowguard.cli import options
from flowguard.cli.service_state import DaemonConfig, daemon_config_file
from flowguard.errors import FlowguardError
from flowguard.terminal import aligned, show

if TYPE_CHECKING:
    from flowguard.service.report import Report

_TIMEOUT_SECONDS = 10
_MAX_REPORT_BYTES = 1 << 20
_ALWAYS_SHOWN = ("packets", "records", "kernel_drops", "flows", "flows_scored", "incidents")
_NOT_OK = 3


def status(
    config_file: DaemonConfig = None,
    listen: options.Listen = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Show how a running daemon is doing. Ends with status 3 if it has a problem."""
    import json

    import msgspec

    from flowguard.config import load_config

    config = load_config(daemon_config_file(config_file), service__listen=listen)
    if not (address := config.service.listen):
        raise FlowguardError("service.listen is null, so the daemon cannot be asked")
    report = _fetch(address)
    show([json.dumps(msgspec.to_builtins(report))] if as_json else _lines(report))
    raise typer.Exit(0 if report.status == "ok" else _NOT_OK)


def _fetch(address: str) -> Report:
    import contextlib
    import http.client

    import msgspec

    from flowguard.service.report import Report, host_and_port

    host, port = host_and_port(address)
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    try:
        with contextlib.closing(http.client.HTTPConnection(host, port, timeout=_TIMEOUT_SECONDS)) as connection:
            connection.request("GET", "/health")
            return msgspec.json.decode(connection.getresponse().read(_MAX_REPORT_BYTES), type=Report)
    except OSError as error:
        raise FlowguardError(f"no flowguard answers on {address}: {error.strerror or error}") from None
    except http.client.HTTPException, msgspec.DecodeError:
        raise FlowguardError(f"what answers on {address} is not flowguard") from None


def _lines(report: Report) -> list[str]:
    from datetime import timedelta

    rows = [
        ("status", report.status),
        *(("problem", problem) for problem in report.problems),
        ("sensor", report.sensor),
        ("model", report.model),
        ("running for", str(timedelta(seconds=int(report.uptime_seconds)))),
        ("delay", f"{report.delay_seconds:,.1f} s"),
        ("no flow scored for", f"{report.seconds_since_last_scored_flow:,.0f} s"),
    ]
    counters = report.counters
    shown = [name for name in _ALWAYS_SHOWN if name in counters]
    shown += sorted(name for name, count in counters.items() if count and name not in shown)
    rows += [(name.replace("_", " "), f"{counters[name]:,}") for name in shown]
    if lag := report.kafka_lag:
        rows.append(("lag", f"{sum(lag.values()):,} messages, in partitions {', '.join(map(str, sorted(lag)))}"))
    for name, sink in report.sinks.items():
        rows.append(
            ("sink", f"{name}: {sink.delivered:,} delivered, {sink.backlog:,} waiting, {sink.dropped:,} dropped")
        )
    return aligned(rows)
