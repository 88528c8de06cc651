"""Decode one frame into a packet record, down to its innermost IP header."""

import numpy as np

from flowguard.compiled import Array, Record, inlined, record, subroutine
from flowguard.intrinsics import prefetch
from flowguard.packets import links
from flowguard.packets.content import inspect_payload
from flowguard.packets.copies import digest
from flowguard.packets.fragments import datagram_id, mark_tunnelled
from flowguard.packets.links import CUT_SHORT, IPV4, IPV6, MALFORMED, NOT_IP, UNKNOWN_LINK
from flowguard.packets.record import (
    FIRST_FRAGMENT,
    GRE,
    HAS_FLAGS,
    HAS_PORTS,
    IPV4_MAPPED,
    LATER_FRAGMENT,
    NO_WINDOW_SCALE,
    PACKET,
    TCP,
    UDP,
    WHOLE,
)
from flowguard.packets.transport import (
    LONGEST_TCP_HEADER,
    TCP_FLAGS_END,
    bytes_to_identify,
    read_tcp_flags,
    read_transport,
)
from flowguard.packets.wire import big16, big32, big64, byte

MAX_TUNNELS = 8
MAX_HEADERS = 40
MAX_LENGTH = 1 << 24  # well above any offloaded segment

_LOOK_AHEAD = 8
_IP_IN_IP, _IPV6_IN_IP, _MPLS_IN_IP = 4, 41, 137
_HOP_BY_HOP, _ROUTING, _FRAGMENT, _AUTHENTICATION, _DESTINATION = 0, 43, 44, 51, 60
_EXTENSIONS = (_HOP_BY_HOP, _ROUTING, _FRAGMENT, _AUTHENTICATION, _DESTINATION)

DECODE_COUNTERS = record(
    packets="i8",
    discarded_not_ip="i8",
    discarded_cut_short="i8",
    discarded_malformed="i8",
    discarded_too_many_headers="i8",
    discarded_unknown_link="i8",
)
_BLANK = np.zeros(1, PACKET)


@subroutine
def decode_frame(frame: Array, wire_length: int, link: int, packets: Array, index: int, counts: Record) -> bool:
    """Write packets[index], all but its time, or count why not.

    A tunnel whose content is not readable IP is itself the flow.
    """
    counts.packets += 1
    prefetch(packets, index + _LOOK_AHEAD)
    packets[index] = _BLANK[0]
    packet = packets[index]
    layer, at = links.ethernet(frame, 0) if link == links.LINK_ETHERNET else links.first_layer(frame, link)
    depth = tags = 0
    for _ in range(MAX_HEADERS):
        if layer <= NOT_IP or depth > MAX_TUNNELS:
            break
        if layer in (IPV4, IPV6):
            layer, at = _ip(frame, at, min(wire_length, MAX_LENGTH), layer, tags, packet)
            depth += 1
        else:
            tags = links.with_tag(tags, frame, layer, at)
            layer, at = links.next_layer(frame, layer, at)
    if packet.count:
        return True
    if layer == NOT_IP:
        counts.discarded_not_ip += 1
    elif layer == CUT_SHORT:
        counts.discarded_cut_short += 1
    elif layer == MALFORMED:
        counts.discarded_malformed += 1
    elif layer == UNKNOWN_LINK:
        counts.discarded_unknown_link += 1
    else:
        counts.discarded_too_many_headers += 1
    return False


@inlined
def _ip(frame: Array, start: int, wire_length: int, layer: int, tags: int, packet: Record) -> tuple[int, int]:
    """Read an IP packet and its transport header. The record changes only if both can be read."""
    if start + (20 if layer == IPV4 else 40) > len(frame):
        return CUT_SHORT, start
    if layer == IPV4:
        proto, at, length, position, identifier = _ipv4_header(frame, start, wire_length)
    else:
        proto, at, length, position, identifier = _ipv6_header(frame, start, wire_length)
    if proto < 0:
        return proto, start
    fragment = LATER_FRAGMENT if position >> 1 else FIRST_FRAGMENT if position else WHOLE
    needed = 0 if fragment == LATER_FRAGMENT else bytes_to_identify(proto)
    end = min(len(frame), start + length)  # frames are padded
    if at + needed > start + length:
        return MALFORMED, start
    if needed and at + needed > end:
        return CUT_SHORT, start
    if fragment == LATER_FRAGMENT and packet.fragment != WHOLE:  # a record follows only one datagram
        return NOT_IP, start

    _addresses(frame, start, layer, packet)
    packet.proto, packet.length, packet.count = proto, length, 1
    packet.src_port = packet.dst_port = packet.message = 0
    packet.vlan[0], packet.vlan[1] = tags & 0xFFFF, tags >> 16
    packet.digest = digest(frame, at, end, identifier, (position << 8 | proto) << 32 | length)
    if packet.fragment != WHOLE:
        mark_tunnelled(packet)
    elif fragment != WHOLE:
        packet.fragment = fragment
        # IPv6 fragments of one datagram may name different next headers (RFC 8200, section 4.5).
        packet.datagram = datagram_id(packet, identifier, proto if layer == IPV4 else 0)
        packet.payload = start + length - at
        if proto == TCP:
            _tcp_fragment(frame, at, start + length, 8 * (position >> 1), packet)
    if fragment == LATER_FRAGMENT:
        return NOT_IP, at
    at += read_transport(frame, at, end, packet)
    packet.payload = max(0, start + length - at)
    inspect_payload(frame, at, end, packet)
    if proto == UDP:
        return links.udp_tunnel(frame, at, np.int64(packet.dst_port))  # type: ignore[arg-type]
    if proto == GRE:
        return links.gre(frame, at)
    if proto == _MPLS_IN_IP:
        return links.MPLS, at
    return (IPV4 if proto == _IP_IN_IP else IPV6 if proto == _IPV6_IN_IP else NOT_IP), at


@subroutine
def _tcp_fragment(frame: Array, at: int, end: int, offset: int, packet: Record) -> None:
    """Deal with a header that is split between fragments, as `nmap -f` sends it."""
    packet.payload = max(0, end - at - max(0, LONGEST_TCP_HEADER - offset))
    header, captured = at - offset, min(end, len(frame))
    if offset == 0 and end < header + TCP_FLAGS_END and header + 8 <= captured:
        packet.fragment, packet.seq = LATER_FRAGMENT | HAS_PORTS, big32(frame, header + 4)
    elif offset == 8 and header + TCP_FLAGS_END <= captured:
        packet.fragment, packet.window_scale = LATER_FRAGMENT | HAS_FLAGS, NO_WINDOW_SCALE
        read_tcp_flags(frame, header, captured, packet)


@inlined
def _ipv4_header(frame: Array, start: int, wire_length: int) -> tuple[int, int, int, int, int]:
    """Return the protocol (or a fault), its offset, the IP length, the fragment's position and its id.

    A position is twice the fragment offset, plus one if more fragments follow.
    """
    header_length = (byte(frame, start) & 0xF) * 4
    length = big16(frame, start + 2) or wire_length - start  # segmentation offload leaves it zero
    if byte(frame, start) >> 4 != 4 or header_length < 20 or length < header_length:
        return MALFORMED, 0, 0, 0, 0
    position = (big16(frame, start + 6) & 0x1FFF) << 1 | byte(frame, start + 6) >> 5 & 1
    return byte(frame, start + 9), start + header_length, length, position, big16(frame, start + 4)


@inlined
def _ipv6_header(frame: Array, start: int, wire_length: int) -> tuple[int, int, int, int, int]:
    if byte(frame, start) >> 4 != 6:
        return MALFORMED, 0, 0, 0, 0
    proto, at, length = byte(frame, start + 6), start + 40, 40 + big16(frame, start + 4)
    if length == 40 and proto in (TCP, UDP, _HOP_BY_HOP):  # segmentation offload, or a jumbogram
        length = max(40, wire_length - start)
    position = identifier = 0
    while proto in _EXTENSIONS and not position >> 1:
        if at + 8 > start + length:
            return MALFORMED, 0, 0, 0, 0
        if at + 8 > len(frame):
            return CUT_SHORT, 0, 0, 0, 0
        size = 8 * (byte(frame, at + 1) + 1)
        if proto == _FRAGMENT:
            position = big16(frame, at + 2) >> 3 << 1 | byte(frame, at + 3) & 1
            identifier, size = big32(frame, at + 4), 8
        elif proto == _AUTHENTICATION:
            size = 4 * (byte(frame, at + 1) + 2)
        proto = byte(frame, at)
        at += size
    return proto, at, length, position, identifier


@inlined
def _addresses(frame: Array, start: int, layer: int, packet: Record) -> None:
    if layer == IPV4:
        packet.ttl = byte(frame, start + 8)
        packet.src[0], packet.src[1] = 0, IPV4_MAPPED | big32(frame, start + 12)
        packet.dst[0], packet.dst[1] = 0, IPV4_MAPPED | big32(frame, start + 16)
    else:
        packet.ttl = byte(frame, start + 7)
        packet.src[0], packet.src[1] = big64(frame, start + 8), big64(frame, start + 16)
        packet.dst[0], packet.dst[1] = big64(frame, start + 24), big64(frame, start + 32)
