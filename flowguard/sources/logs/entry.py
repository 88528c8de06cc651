"""An entry: what a log says about one flow, in the log's own direction and in our units."""

import numpy as np

from flowguard.compiled import Array, record
from flowguard.meter.record import UNKNOWN
from flowguard.meter.roles import IS_SERVICE_PORT
from flowguard.packets.record import ACK, ADDRESS, IPV4_MAPPED, PSH, RST, SYN

ENTRY = record(
    start="i8",
    end="i8",
    merge_time="i8",
    flow_id="i8",  # 0 if the log has none
    src=ADDRESS,
    dst=ADDRESS,
    packets=("i8", 2),
    bytes=("i8", 2),  # IP layer
    payload=("i8", 2),
    part="i4",
    ports=("u2", 2),  # for ICMP, the type and the code
    vlan=("u2", 2),
    application="u2",
    flags=("u1", 2),  # every TCP flag that each side sent
    state="i1",
    outcome="i1",  # known only for our own exports, whose roles are settled too
    proto="u1",
    dst_first="?",  # the first packet came from `dst`
    source="u1",
)

# Sizes above the IP header. A reset has no options, but Ethernet may pad it.
_LARGEST_RESET, _LARGEST_SYN = 26, 44


def blank_entries(count: int, source: int) -> Array:
    entries = np.zeros(count, ENTRY)
    entries["payload"] = entries["state"] = entries["outcome"] = UNKNOWN
    entries["source"] = source
    return entries


def set_sides(entries: Array, field: str, first: Array, second: Array) -> None:
    entries[field][:, 0], entries[field][:, 1] = first, second


def _ip_header_bytes(entries: Array) -> Array:
    is_ipv4 = (entries["src"][:, 0] == 0) & (entries["src"][:, 1] >> 32 == IPV4_MAPPED >> 32)
    return np.where(is_ipv4, 20, 40)[:, None]


def remove_link_headers(entries: Array, header_bytes: Array | int) -> None:
    """Turn the sizes of frames into those of IP packets. The addresses and tags must be set."""
    overhead = np.where(header_bytes, header_bytes + 4 * np.count_nonzero(entries["vlan"], axis=1), 0)[:, None]
    least = np.minimum(entries["bytes"], entries["packets"] * _ip_header_bytes(entries))
    entries["bytes"] = np.maximum(entries["bytes"] - entries["packets"] * overhead, least)


def guess_flags(entries: Array, where: Array, opening: Array | int, closing: Array | int) -> None:
    """Where a log has no TCP flags, tell a failed attempt from a session by its packets' number and size.

    `opening` is the flag that began these flows, SYN or ACK, and `closing` those that ended the sessions.
    """
    if not where.any():
        return
    sent, received = entries["packets"].T
    sizes = entries["bytes"] / np.maximum(entries["packets"], 1) - _ip_header_bytes(entries)
    is_bare = sizes.max(axis=1) <= _LARGEST_SYN
    is_from_service = IS_SERVICE_PORT[entries["ports"][:, 0]] & ~IS_SERVICE_PORT[entries["ports"][:, 1]]
    cases = [
        (is_bare & (received == 0) & (closing == RST), np.where(sent > 1, opening | RST, RST), 0),
        (is_bare & (received == 0) & is_from_service, opening | ACK, 0),  # a reflection
        (is_bare & (received == 0), opening, 0),
        (is_bare & (received == sent) & (sizes[:, 1] <= _LARGEST_RESET), opening, RST | ACK),
        (is_bare & (opening == SYN) & (sent == 1), SYN, SYN | ACK),
        (is_bare & (opening == SYN) & (sent == 2) & (received == 1), SYN | RST, SYN | ACK),
    ]
    session = opening | ACK | np.where(is_bare, 0, PSH)
    conditions = [case[0] for case in cases]
    # A reset from both sides would read as a refusal.
    for side, ending in enumerate((closing, closing & ~RST)):
        guesses = np.select(conditions, [case[1 + side] for case in cases], session | ending)
        entries["flags"][where, side] = guesses[where]
