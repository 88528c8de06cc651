"""Start a flow's record, add packets to it, and settle its state."""

import numpy as np

from flowguard.compiled import Array, Record, inlined, subroutine
from flowguard.meter import record as flows
from flowguard.meter import tcp
from flowguard.meter.record import FLOW, ORIGINATOR, RESPONDER
from flowguard.meter.roles import is_from_server
from flowguard.packets import record as packets
from flowguard.packets.addresses import copy_address
from flowguard.packets.record import HAS_PORTS, LATER_FRAGMENT, RST, TCP, UDP, WHOLE

BLANK_FLOW = np.zeros(1, FLOW)
_SMALLEST_MTU = 68  # RFC 791: no router cuts a datagram smaller
_REQUESTS = (packets.DNS_QUERY, packets.DNS_RARE_QUERY, packets.HTTP_REQUEST, packets.HTTP_UNFINISHED_REQUEST)
_CLUE_OF_MESSAGE = np.zeros(256, np.uint8)
_CLUE_OF_MESSAGE[packets.LOGIN_ACCEPTED] = flows.LOGGED_IN
_CLUE_OF_MESSAGE[packets.FTP_GUEST] = flows.AS_GUEST
_CLUE_OF_MESSAGE[packets.FTP_ADMINISTRATOR] = flows.AS_ADMINISTRATOR
_CLUE_OF_MESSAGE[packets.FTP_TRANSFER] = flows.FTP_TRANSFER
_CLUE_OF_MESSAGE[packets.LOGIN_GREETING] = flows.GREETED
_CLUE_OF_MESSAGE[packets.TLS_HANDSHAKE] = flows.TLS


@inlined
def begin(records: Array, slot: int, packet: Record) -> None:
    records[slot] = BLANK_FLOW[0]
    flow = records[slot]
    flow.start = flow.end = packet.time
    flow.proto = packet.proto
    flow.vlan[0], flow.vlan[1] = packet.vlan[0], packet.vlan[1]
    flow.responder_first = is_from_server(packet)
    if flow.responder_first:
        copy_address(flow.src, packet.dst)
        copy_address(flow.dst, packet.src)
        flow.src_port, flow.dst_port = packet.dst_port, packet.src_port
    else:
        copy_address(flow.src, packet.src)
        copy_address(flow.dst, packet.dst)
        flow.src_port, flow.dst_port = packet.src_port, packet.dst_port


@subroutine
def resume(flow: Record, earlier: Record) -> None:
    """Make a flow that has just begun the next part of an earlier one."""
    copy_address(flow.src, earlier.src)
    copy_address(flow.dst, earlier.dst)
    flow.src_port, flow.dst_port = earlier.src_port, earlier.dst_port
    flow.flow_id, flow.part, flow.outcome = earlier.flow_id, earlier.part + 1, earlier.outcome
    flow.responder_first, flow.unsolicited = earlier.responder_first, earlier.unsolicited
    flow.clues = earlier.clues & (flows.LOGGED_IN | flows.AS_GUEST | flows.AS_ADMINISTRATOR)
    for direction in (ORIGINATOR, RESPONDER):
        flow.side[direction].base_seq = earlier.side[direction].base_seq


@inlined
def add_packet(packet: Record, flow: Record, endpoints: Record, direction: int) -> None:
    side = flow.side[direction]
    retransmissions = side.retransmissions
    if not side.packets:
        side.first, side.ttl = packet.time, packet.ttl
    elif packet.time <= side.last:
        side.ties = min(side.ties + 1, 0xFFFF)
    else:
        gap = float(packet.time - side.last)
        side.gap_squares += gap * gap
        if packet.proto == TCP:
            in_burst = tcp.is_in_burst(packet, endpoints, direction)
            flow.pacing[direction] |= flows.BURST_GAP if in_burst else flows.IDLE_GAP
    side.last, flow.end = max(side.last, packet.time), max(flow.end, packet.time)
    side.packets += packet.count
    side.data_packets += packet.payload > 0
    side.bytes += packet.length
    flow.recent.packets[direction] += packet.count
    flow.recent.bytes[direction] += packet.length
    if packet.fragment != WHOLE:
        flow.fragments += packet.count
        if packet.fragment & HAS_PORTS and packet.length < _SMALLEST_MTU:
            flow.clues |= flows.TINY_FRAGMENT
    if packet.proto != TCP:
        side.payload += packet.payload
    elif packet.fragment != LATER_FRAGMENT:
        tcp.track(packet, flow, endpoints, direction)
    if packet.message:
        _add_message(packet, flow)
        if side.retransmissions == retransmissions:
            _add_to_session(packet, flow)


@inlined
def _add_message(packet: Record, flow: Record) -> None:
    recent = flow.recent
    if packet.message == packets.ERROR_REPLY:
        recent.error_replies += 1
    elif packet.message == packets.LOGIN_REFUSED:
        recent.refused_logins += 1
    elif packet.message in _REQUESTS:
        recent.requests += 1
        recent.odd_requests += packet.message in (packets.DNS_RARE_QUERY, packets.HTTP_UNFINISHED_REQUEST)
        recent.name_length += packet.name_length
        recent.name_switches += packet.name_switches
        flow.names |= 1 << (packet.name_hash & 63)
        flow.domain = packet.domain


@inlined
def _add_to_session(packet: Record, flow: Record) -> None:
    flow.clues |= _CLUE_OF_MESSAGE[packet.message]
    flow.http_head_bytes = min(flow.http_head_bytes + packet.head_length, 0x7FFFFFFF)
    if packet.message == packets.LOGIN_REFUSED:
        flow.failed_logins = min(flow.failed_logins + 1, 0xFF)
    elif packet.message in (packets.HTTP_REQUEST, packets.HTTP_UNFINISHED_REQUEST):
        flow.http_requests = min(flow.http_requests + 1, 0xFFFF)


@inlined
def settle(flow: Record, endpoints: Record) -> None:
    """Work out the state and outcome for a slice."""
    client, server = flow.side[ORIGINATOR], flow.side[RESPONDER]
    flow.prior_outcome = flow.outcome
    if flow.proto == TCP:
        flow.state, flow.outcome = tcp.state(flow, endpoints), tcp.outcome(flow, endpoints)
    else:
        answered = client.packets > 0 and server.packets > 0
        if answered:
            flow.outcome = flows.DONE
        if flow.proto == UDP:
            flow.state = flows.SF if answered else flows.S0 if client.packets else flows.SHR
    if flows.is_new(flow):  # fixed from here on, so that all slices fall in the same windows
        only_protested = client.packets == 0 or (client.flags & RST != 0 and client.data_packets == 0)
        flow.unsolicited = flow.responder_first and only_protested and flow.outcome < flows.OPEN


@inlined
def start_next_slice(flow: Record) -> None:
    flow.slice += 1
    flow.recent = BLANK_FLOW[0].recent
