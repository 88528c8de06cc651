"""Read TCP, UDP, ICMP and SCTP headers."""

import numpy as np

from flowguard.compiled import Array, Record, inlined
from flowguard.packets.record import ACK, ICMP, ICMPV6, NO_WINDOW_SCALE, SCTP, SYN, TCP, UDP
from flowguard.packets.wire import big16, big32, byte

TCP_FLAGS_END, LONGEST_TCP_HEADER = 14, 60
_END_OF_OPTIONS, _NO_OPERATION, _WINDOW_SCALE = 0, 1, 3
_LARGEST_WINDOW_SCALE = 14  # RFC 7323
_NO_COUNTERPART = -1

# Requests and their replies, as Community ID pairs them.
_ICMP_PAIRS = {
    ICMP: {8: 0, 13: 14, 15: 16, 10: 9, 17: 18},
    ICMPV6: {128: 129, 130: 131, 133: 134, 135: 136, 139: 140, 144: 145},
}
_COUNTERPART = np.full((2, 256), _NO_COUNTERPART, np.int16)
_IS_REPLY = np.zeros((2, 256), np.bool_)
for _version, _pairs in enumerate(_ICMP_PAIRS.values()):
    for _request, _reply in _pairs.items():
        _COUNTERPART[_version, _request], _COUNTERPART[_version, _reply] = _reply, _request
        _IS_REPLY[_version, _reply] = True


@inlined
def is_icmp(proto: int) -> bool:
    return proto in (ICMP, ICMPV6)


@inlined
def has_ports(proto: int) -> bool:
    return proto in (TCP, UDP, SCTP)


@inlined
def icmp_is_one_way(proto: int, icmp_type: int) -> bool:
    return bool(_COUNTERPART[int(proto == ICMPV6), icmp_type & 0xFF] == _NO_COUNTERPART)


@inlined
def icmp_is_reply(proto: int, icmp_type: int) -> bool:
    return bool(_IS_REPLY[int(proto == ICMPV6), icmp_type & 0xFF])


@inlined
def icmp_is_error(proto: int, icmp_type: int) -> bool:
    return icmp_type < 128 if proto == ICMPV6 else icmp_type in (3, 4, 5, 11, 12)


@inlined
def icmp_second_port(proto: int, icmp_type: int, code: int) -> int:
    counterpart = int(_COUNTERPART[int(proto == ICMPV6), icmp_type & 0xFF])
    return code if counterpart == _NO_COUNTERPART else counterpart


@inlined
def bytes_to_identify(proto: int) -> int:
    """How much of a transport header is needed to tell its flow."""
    return 4 if has_ports(proto) else 2 if is_icmp(proto) else 0


@inlined
def read_transport(frame: Array, at: int, end: int, packet: Record) -> int:
    """Fill in ports and TCP fields from frame[at:end], and return the header's length."""
    proto = packet.proto
    if is_icmp(proto):
        packet.src_port = byte(frame, at)
        packet.dst_port = icmp_second_port(proto, byte(frame, at), byte(frame, at + 1))
        return 8
    if not has_ports(proto):
        return 0
    packet.src_port, packet.dst_port = big16(frame, at), big16(frame, at + 2)
    if proto != TCP:
        return 8 if proto == UDP else 12
    if at + TCP_FLAGS_END > end:  # the flags were cut off: assume the commonest
        packet.flags = ACK
        return 20
    packet.seq = big32(frame, at + 4)
    read_tcp_flags(frame, at, end, packet)
    length = max(20, (byte(frame, at + 12) >> 4) * 4)
    if packet.flags & SYN:
        packet.window_scale = _window_scale(frame, at + 20, min(end, at + length))
    return length


@inlined
def read_tcp_flags(frame: Array, at: int, end: int, packet: Record) -> None:
    """Read the second eight bytes of the header that starts at `at`."""
    packet.ack, packet.flags = big32(frame, at + 8), byte(frame, at + 13)
    if at + 16 <= end:
        packet.window = big16(frame, at + 14)


@inlined
def _window_scale(frame: Array, at: int, end: int) -> int:
    while at + 3 <= end and byte(frame, at) != _END_OF_OPTIONS:
        if byte(frame, at) == _WINDOW_SCALE:
            return min(byte(frame, at + 2), _LARGEST_WINDOW_SCALE)
        at += 1 if byte(frame, at) == _NO_OPERATION else max(2, byte(frame, at + 1))
    return NO_WINDOW_SCALE
