"""The CSV that nfstream writes, and that the nfstream engine hands over."""

import numpy as np

from flowguard.compiled import Array
from flowguard.meter.record import NFSTREAM
from flowguard.packets.record import ACK, FIN, ICMP, ICMPV6, PSH, RST, SYN, TCP, URG
from flowguard.packets.timestamps import LATEST_TIME
from flowguard.sources.logs import columns
from flowguard.sources.logs.columns import ADDRESS, BYTE, COUNT, PORT, Format, Kind, Table
from flowguard.sources.logs.entry import guess_flags, remove_link_headers, set_sides

_SIDES = ("src2dst", "dst2src")
_FLAGS = {"syn": SYN, "ack": ACK, "psh": PSH, "rst": RST, "fin": FIN, "urg": URG}
_MILLISECONDS = Kind("a time in milliseconds since 1970", COUNT.reader, LATEST_TIME // 1000)
_ECHO_REQUESTS = {ICMP: 8, ICMPV6: 128}


def _flags_of(table: Table, side: str) -> Array:
    return np.sum([flag * (table[f"{side}_{name}_packets"] > 0) for name, flag in _FLAGS.items()], axis=0)


def _fill(table: Table, entries: Array) -> None:
    entries["start"] = 1000 * table["bidirectional_first_seen_ms"]
    entries["end"] = 1000 * table["bidirectional_last_seen_ms"]
    entries["src"], entries["dst"], entries["proto"] = table["src_ip"], table["dst_ip"], table["protocol"]
    entries["application"], entries["vlan"][:, 0] = table["application_name"], table["vlan_id"]
    # nfstream itself keeps no ICMP type. Zero would be an unsolicited reply, so take it for a ping.
    port = np.select(
        [table["protocol"] == proto for proto in _ECHO_REQUESTS], [*_ECHO_REQUESTS.values()], table["src_port"]
    )
    set_sides(entries, "ports", table.get("icmp_type", port), table.get("icmp_code", table["dst_port"]))
    set_sides(entries, "packets", table["src2dst_packets"], table["dst2src_packets"])
    set_sides(entries, "bytes", table["src2dst_bytes"], table["dst2src_bytes"])
    set_sides(entries, "flags", *(_flags_of(table, side) for side in _SIDES))
    remove_link_headers(entries, table.get("link_header_bytes", table.config.link_header_bytes))
    guess_flags(entries, (table["protocol"] == TCP) & ~table.has("src2dst_syn_packets"), SYN, FIN)


_REQUIRED = {
    "bidirectional_first_seen_ms": _MILLISECONDS,
    "bidirectional_last_seen_ms": _MILLISECONDS,
    "src_ip": ADDRESS,
    "src_port": PORT,
    "dst_ip": ADDRESS,
    "dst_port": PORT,
    "protocol": columns.PROTOCOL,
    **{f"{side}_{unit}": COUNT for side in _SIDES for unit in ("packets", "bytes")},
}
_OPTIONAL = {
    "vlan_id": columns.VLAN,
    "application_name": columns.APPLICATION,
    **{f"{side}_{name}_packets": COUNT for side in _SIDES for name in _FLAGS},
}
_FROM_ENGINE = dict.fromkeys(("icmp_type", "icmp_code", "link_header_bytes"), BYTE)

FLOW_ATTRIBUTES = (*_REQUIRED, *_OPTIONAL)
NFSTREAM_CSV = Format(
    "nfstream table",
    NFSTREAM,
    ("src2dst_packets", "bidirectional_first_seen_ms"),
    _REQUIRED | _OPTIONAL | _FROM_ENGINE,
    tuple(_REQUIRED),
    _fill,
)
