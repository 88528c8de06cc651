"""Write an incident as a Suricata EVE alert."""

import hashlib
import ipaddress
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from flowguard.compiled import Record
from flowguard.incidents.families import family
from flowguard.incidents.record import END, STAGES, attacker_and_victim, busiest_peer
from flowguard.incidents.severity import direction, severity
from flowguard.incidents.spread import Spread, spread_of
from flowguard.meter.record import FlowBatch
from flowguard.packets.addresses import format_address
from flowguard.packets.protocols import PROTOCOL_NAMES
from flowguard.packets.record import SECOND
from flowguard.packets.transport import has_ports, icmp_is_one_way, is_icmp

Alert = dict[str, Any]
TEST_SIGNATURE_ID = 9_100_000
_NO_REASON = "no one feature stands out"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def eve_alert(
    incident: Record, batch: FlowBatch, classes: Sequence[str], model_id: str, reasons: list[str], home: Sequence[str]
) -> Alert:
    """Describe an incident, given the latest batch from its sensor."""
    sensor = batch.sensor
    name = classes[incident["votes"].argmax()]
    peer, spread = busiest_peer(incident), spread_of(incident)
    anchor, far_end = format_address(incident["anchor"]), format_address(peer["address"])
    attacker, victim = map(format_address, attacker_and_victim(incident))
    identity = f"{sensor}|{anchor}|{incident['first_flagged']}|{classes[incident['first_family']]}"
    way, summary = direction(incident, home), _summary(incident, peer, spread, attacker, victim)
    metadata: dict[str, list[str]] = {
        "incident_id": [hashlib.sha256(identity.encode()).hexdigest()[:16]],
        "stage": [STAGES[incident["stage"]]],
        "score": [f"{incident['score_sum'] / incident['slices']:.3f}"],
        "flows": [str(spread.flows)],
        "direction": [way],
        "summary": [summary],
        "reasons": reasons or [_NO_REASON],
        "model": [model_id],
        "filter": [_capture_filter(incident, anchor, far_end if spread.peers == 1 else None)],
    }
    return {
        "timestamp": timestamp(incident["alert_time"]),
        "flow_id": int(peer["flow_id"]),
        "event_type": "alert",
        "host": sensor,
        "src_ip": attacker,
        "dest_ip": victim,
        "proto": PROTOCOL_NAMES[peer["proto"]],
        **_ports(peer),
        **({"app_proto": batch.applications[peer["application"]]} if peer["application"] else {}),
        "alert": _alert_section(name, metadata) | {"severity": severity(incident, family(name), way)},
        "flow": {
            "pkts_toserver": int(incident["packets"][0]),
            "pkts_toclient": int(incident["packets"][1]),
            "bytes_toserver": int(incident["bytes"][0]),
            "bytes_toclient": int(incident["bytes"][1]),
            "start": timestamp(incident["start"]),
            "end": timestamp(incident["end"]),
        },
    }


def mark_loss(alert: Alert, counters: list[str]) -> Alert:
    """Note that the sensor was losing input, so that the alert's counts may be low and its verdict wrong."""
    if counters:
        alert["alert"]["metadata"]["loss"] = counters
    return alert


def eve_heartbeat(time: int, sensor: str, notes: dict[str, Any]) -> Alert:
    return {"timestamp": timestamp(time), "event_type": "heartbeat", "host": sensor, "heartbeat": notes}


def eve_test_alert(time: int, sensor: str) -> Alert:
    """An alert that nobody can take for an attack: its addresses are those kept for examples (RFC 5737)."""
    return {
        "timestamp": timestamp(time),
        "event_type": "alert",
        "host": sensor,
        "src_ip": "192.0.2.1",
        "dest_ip": "192.0.2.2",
        "proto": "TCP",
        "alert": {
            "action": "allowed",
            "gid": 1,
            "signature_id": TEST_SIGNATURE_ID,
            "rev": 1,
            "signature": "flowguard: Test alert, not an attack",
            "category": "Not Suspicious Traffic",
            "severity": 3,
            "metadata": {
                "incident_id": [f"{time:016x}"],
                "stage": ["end"],
                "family": ["test"],
                "summary": ["sent by flowguard check"],
            },
        },
    }


def timestamp(time: int) -> str:
    """EVE's schema wants a fraction, and an offset with no colon."""
    return (_EPOCH + timedelta(microseconds=int(time))).strftime("%Y-%m-%dT%H:%M:%S.%f%z")


def _ports(peer: Record) -> dict[str, int]:
    proto, first, second = int(peer["proto"]), int(peer["sender_port"]), int(peer["receiver_port"])
    if is_icmp(proto):
        return {"icmp_type": first, "icmp_code": second if icmp_is_one_way(proto, first) else 0}
    return {"src_port": first, "dest_port": second} if has_ports(proto) else {}


def _several(count: int, noun: str) -> str:
    """Give a sketch's estimate no more digits than it has."""
    return f"{count} {noun}" if count < 10 else f"about {round(count, 2 - len(str(count))):,} {noun}"


def _summary(incident: Record, peer: Record, spread: Spread, attacker: str, victim: str) -> str:
    peers, ports, flows = spread
    if peers > 1 and incident["by_victim"]:
        attacker = _several(peers, "hosts")
    elif peers > 1:
        victim = _several(peers, "hosts")
    if has_ports(peer["proto"]):
        where = _several(ports, "ports") if ports > 1 else f"port {peer['receiver_port']}"
        victim = f"{where} on {victim}"
    seconds = (incident["end"] - incident["start"]) / SECOND
    summary = (
        f"{flows:,} flow{'s' * (flows != 1)} ({incident['packets'][0]:,} packets) "
        f"from {attacker} to {victim} in {max(seconds, 1):,.0f} s"
    )
    if 2 * incident["failed_flows"] > incident["new_flows"]:
        summary += f", {incident['failed_flows'] / incident['new_flows']:.0%} never connected"
    return summary


def _capture_filter(incident: Record, anchor: str, far_end: str | None) -> str:
    hosts = f"host {anchor} and host {far_end}" if far_end else f"host {anchor}"
    # `vlan` is an error on links that cannot have tags.
    return f"({hosts}) or (vlan and {hosts})" if incident["is_tagged"] else hosts


def eve_row_alert(
    row: int, table: str, name: str, score: float, reasons: list[str], hosts: dict[str, str], sensor: str, model_id: str
) -> Alert:
    """Describe a flagged row of a table of features, which has no time."""
    place = f"row {row} of {table}"
    metadata = {
        "incident_id": [hashlib.sha256(f"{sensor}|{place}".encode(errors="replace")).hexdigest()[:16]],
        "stage": [STAGES[END]],
        "score": [f"{score:.3f}"],
        "flows": ["1"],
        "row": [str(row)],
        "summary": [place],
        "reasons": reasons or [_NO_REASON],
        "model": [model_id],
    }
    section, hosts = _alert_section(name, metadata), {key: text for key, text in hosts.items() if _is_address(text)}
    return {"timestamp": timestamp(0), "event_type": "alert", "host": sensor, **hosts, "alert": section}


def _is_address(text: str) -> bool:
    try:
        return not getattr(ipaddress.ip_address(text), "scope_id", None)  # a zone may be any text
    except ValueError:
        return False


def _alert_section(name: str, metadata: dict[str, list[str]]) -> dict[str, Any]:
    kind = family(name)
    techniques = {"mitre_technique_id": [kind.technique]} if kind.technique else {}
    return {
        "action": "allowed",
        "gid": 1,
        "signature_id": kind.signature_id,
        "rev": 1,
        "signature": f"flowguard: {kind.title}",
        "category": kind.category,
        "severity": kind.severity,
        "metadata": {"family": [name], **metadata, **techniques},
    }
