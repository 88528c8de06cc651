"""What an incident remembers. Its size is fixed, however long the attack goes on."""

import math

import numpy as np

from flowguard.compiled import Array, Record, inlined, record, subroutine
from flowguard.intrinsics import count_ones
from flowguard.meter import record as flows
from flowguard.model.bundle import MAX_CLASSES
from flowguard.packets.addresses import copy_address, same_address
from flowguard.packets.record import ADDRESS
from flowguard.tables.hashing import mix, mix_address

STAGES = ("start", "update", "end")
START, UPDATE, END = range(3)

_BUSIEST = 4
_REGISTERS = 256
PEERS, PORTS, FLOW_IDS = range(3)

# The busiest addresses at the far end from the anchor, each with its latest flow.
_PEER = record(
    address=ADDRESS, weight="i8", flow_id="i8", sender_port="u2", receiver_port="u2", application="u2", proto="u1"
)

INCIDENT = record(
    anchor=ADDRESS,
    first_flagged="i8",
    last_flagged="i8",
    start="i8",
    end="i8",
    slices="i8",
    offered="i8",  # to its sample
    new_flows="i8",
    failed_flows="i8",
    packets=("i8", 2),  # from the attacker, and back
    bytes=("i8", 2),
    score_sum="f8",
    evidence="f8",
    serial="i8",
    parent="i8",  # the slot of the incident that this turned out to be part of, and that one's serial
    parent_serial="i8",
    alert_time="i8",
    alert_slices="i8",  # 0 until the first alert
    peers=(_PEER, _BUSIEST),
    votes=("f4", MAX_CLASSES),
    sketches=("u1", (3, _REGISTERS)),  # HyperLogLog
    by_victim="?",
    is_tagged="?",  # some flow had a VLAN tag
    first_family="u1",
    alert_family="u1",
    stage="u1",
)
BLANK_INCIDENT = np.zeros(1, INCIDENT)


@subroutine
def absorb(incident: Record, flow: Record, family: int, score: float, weight: float) -> None:
    sender, receiver, sender_port, receiver_port = flows.ends(flow)
    side = flows.sender_side(flow)
    incident.last_flagged = flow.reported
    incident.start = min(incident.start, flow.start) if incident.slices else flow.start
    incident.end = max(incident.end, flow.end)
    incident.slices += 1
    incident.is_tagged |= flow.vlan[0] != 0
    incident.score_sum += score
    incident.votes[family] += weight
    if flows.is_new(flow):
        incident.new_flows += 1
        incident.failed_flows += flow.outcome < flows.OPEN
    for direction in range(2):
        incident.packets[direction] += flow.recent.packets[direction ^ side]
        incident.bytes[direction] += flow.recent.bytes[direction ^ side]
    far_end = sender if incident.by_victim else receiver
    peer = _count_peer(incident.peers, far_end)
    peer.flow_id, peer.proto, peer.application = flow.flow_id, flow.proto, flow.application
    peer.sender_port, peer.receiver_port = sender_port, receiver_port
    _sketch(incident.sketches[PEERS], mix_address(1, far_end))
    _sketch(incident.sketches[PORTS], mix(1 << 40, receiver_port))
    _sketch(incident.sketches[FLOW_IDS], mix(1, flow.flow_id))


@subroutine
def merge(incident: Record, part: Record) -> None:
    incident.start, incident.end = min(incident.start, part.start), max(incident.end, part.end)
    incident.last_flagged = part.last_flagged
    incident.slices += part.slices
    incident.is_tagged |= part.is_tagged
    incident.new_flows += part.new_flows
    incident.failed_flows += part.failed_flows
    incident.score_sum += part.score_sum
    for direction in range(2):
        incident.packets[direction] += part.packets[direction]
        incident.bytes[direction] += part.bytes[direction]
    for family in range(MAX_CLASSES):
        incident.votes[family] += part.votes[family]
    for sketch in range(PEERS if incident.by_victim == part.by_victim else PORTS, len(part.sketches)):
        for index in range(_REGISTERS):
            incident.sketches[sketch, index] = max(incident.sketches[sketch, index], part.sketches[sketch, index])


@inlined
def _count_peer(peers: Array, address: Array) -> Record:
    """Misra and Gries's count: a stranger takes a free place, or else costs everyone one."""
    for index in range(_BUSIEST):
        if same_address(peers[index].address, address):
            peers[index].weight += 1
            return peers[index]
    lightest = 0
    for index in range(_BUSIEST):
        if peers[index].weight < peers[lightest].weight:
            lightest = index
    cost = peers[lightest].weight
    for index in range(_BUSIEST):
        peers[index].weight -= cost
    copy_address(peers[lightest].address, address)
    peers[lightest].weight = 1
    return peers[lightest]


@inlined
def busiest_peer(incident: Record) -> Record:
    best = 0
    for index in range(_BUSIEST):
        if incident["peers"][index]["weight"] > incident["peers"][best]["weight"]:
            best = index
    return incident["peers"][best]


@inlined
def attacker_and_victim(incident: Record) -> tuple[Array, Array]:
    anchor, peer = incident["anchor"], busiest_peer(incident)["address"]
    return (peer, anchor) if incident["by_victim"] else (anchor, peer)


@inlined
def has_peer(incident: Record, address: Array) -> bool:
    for index in range(_BUSIEST):  # noqa: SIM110 (Numba has no generators)
        if same_address(incident.peers[index].address, address):
            return True
    return False


@inlined
def _sketch(registers: Array, digest: int) -> None:
    rest = digest >> 8 | 1 << 54
    rank = count_ones(rest ^ (rest - 1))  # trailing zeros, plus one
    registers[digest & (_REGISTERS - 1)] = max(rank, registers[digest & (_REGISTERS - 1)])


@subroutine
def distinct(incident: Record, sketch: int) -> int:
    """Estimate a count of different things, to about 7%."""
    total, empty = 0.0, 0
    for register in incident["sketches"][sketch]:
        total += 1 / (1 << int(register))
        empty += int(register == 0)
    estimate = 0.718 * _REGISTERS**2 / total
    if empty and estimate < 2.5 * _REGISTERS:
        estimate = _REGISTERS * math.log(_REGISTERS / empty)
    return min(round(estimate), int(incident["slices"]))
