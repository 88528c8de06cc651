"""flowguard explain"""

from typing import TYPE_CHECKING, Annotated

import typer

from flowguard.cli.service_state import DaemonConfig, daemon_config_file, next_command, warn_if_service_is_missed

if TYPE_CHECKING:
    from flowguard.evidence.case import Case

_SEVERITIES = {1: "high", 2: "medium", 3: "low"}


def explain(
    incident: Annotated[str, typer.Argument(metavar="INCIDENT", help="Its id, or the start of it.")],
    features: Annotated[bool, typer.Option("--features", help="Also show each feature of the sampled flows.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print all of the evidence as JSON.")] = False,
    config_file: DaemonConfig = None,
) -> None:
    """Show an incident's reasons and a sample of its flows."""
    import json

    import msgspec

    from flowguard.config import load_config
    from flowguard.evidence.store import find_case
    from flowguard.terminal import aligned, show

    warn_if_service_is_missed(config_file)
    case = find_case(load_config(daemon_config_file(config_file)).state_folder, incident)
    if as_json:
        show([json.dumps(msgspec.to_builtins(case))])
        return
    marking = next_command(["mark", case.incident_id[:8], "benign"], config_file)
    show([*aligned(_facts(case, marking)), "", *aligned(_flows(case))])
    if features:
        show(["", *aligned(_features(case))])


def _facts(case: Case, marking: str) -> list[tuple[str, str]]:
    import shlex

    alert, notes = case.alert, case.notes
    severity, flow = alert["alert"]["severity"], alert["flow"]
    return [
        ("incident", f"{case.incident_id} on {alert['host']}, {'ended' if notes['stage'] == ['end'] else 'open'}"),
        ("family", f"{notes['family'][0]}, scored {notes['score'][0]} by the model {notes['model'][0]}"),
        ("severity", f"{severity} ({_SEVERITIES[severity]}), {notes['direction'][0]}"),
        ("time", f"{_short(flow['start'])} to {_short(flow['end'])} UTC"),
        ("what", notes["summary"][0]),
        *(("why", reason) for reason in notes["reasons"]),
        ("packets", f"tcpdump -nr FILE {shlex.quote(notes['filter'][0])}"),
        ("verdict", case.verdict or f"none; if it is false: {marking}"),
    ]


def _flows(case: Case) -> list[tuple[str, ...]]:
    rows = [
        (
            _short(flow.start),
            f"{flow.seconds:,.1f}",
            flow.proto,
            _endpoint(flow.src_ip, flow.src_port),
            _endpoint(flow.dest_ip, flow.dest_port),
            flow.state,
            "{:,}/{:,}".format(*flow.packets),
            "{:,}/{:,}".format(*flow.bytes),
            flow.family,
            f"{flow.score:.2f}",
        )
        for flow in case.flows
    ]
    return [("SAMPLED FLOW", "SECONDS", "PROTO", "FROM", "TO", "STATE", "PACKETS", "BYTES", "FAMILY", "SCORE"), *rows]


def _features(case: Case) -> list[tuple[str, ...]]:
    import statistics

    rows: list[tuple[str, ...]] = [("FEATURE", "LEAST", "MEDIAN", "MOST")]
    for index, name in enumerate(case.columns):
        if values := [value for flow in case.flows if (value := flow.features[index]) is not None]:
            picks = min(values), statistics.median_low(values), max(values)
            rows.append((name, *(f"{value:,.2f}".removesuffix(".00") for value in picks)))
    return rows


def _short(time: str) -> str:
    return time[:19].replace("T", " ")


def _endpoint(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"
