"""Give each fragment the flow of its datagram. Only the first fragment has the ports."""

from typing import NamedTuple

import numpy as np

from flowguard.compiled import Array, Record, inlined, record, subroutine
from flowguard.packets.record import FIRST_FRAGMENT, HAS_FLAGS, HAS_PORTS, LATER_FRAGMENT, NO_MESSAGE, PACKET, SECOND
from flowguard.tables import keyed
from flowguard.tables.hashing import mix, mix_address

WAIT = 2 * SECOND  # for the rest of a datagram
_MOST_HELD_BYTES = 1 << 30
# A bit of `datagram`. The first fragment of a tunnel packet gives the whole length of the packet inside.
_TUNNELLED = 1

# `packet` is the first fragment, or else the sum of those that wait for the ports or the flags.
_DATAGRAM = record(packet=PACKET, expiry="i8")


class Fragments(NamedTuple):
    table: keyed.Table
    datagrams: Array


def make_fragments(capacity: int) -> Fragments:
    return Fragments(keyed.make_table(capacity), np.zeros(capacity + keyed.FIRST_SLOT, _DATAGRAM))


@inlined
def datagram_id(packet: Record, identifier: int, proto: int) -> int:
    return mix_address(mix_address(mix(proto << 32, identifier), packet.src), packet.dst) & ~_TUNNELLED


@inlined
def mark_tunnelled(packet: Record) -> None:
    packet.datagram |= _TUNNELLED


@inlined
def must_retire(fragments: Fragments, now: int) -> bool:
    """Whether the oldest datagram has to go: its time is up, the clock was set back, or room is needed."""
    slot = keyed.oldest(fragments.table, keyed.PROBATION)
    if slot == keyed.NONE:
        return False
    return keyed.is_full(fragments.table) or not 0 <= fragments.datagrams[slot].expiry - now <= 2 * WAIT


@subroutine
def retire_oldest(fragments: Fragments, out: Array, index: int) -> bool:
    """Forget a datagram. Write any fragments that waited in vain as one packet, which may have no ports."""
    slot = keyed.oldest(fragments.table, keyed.PROBATION)
    keyed.remove(fragments.table, slot)
    is_orphan = fragments.datagrams[slot].packet.fragment != FIRST_FRAGMENT
    if is_orphan:
        out[index] = fragments.datagrams[slot].packet
    return bool(is_orphan)


@subroutine
def place_fragment(fragments: Fragments, secret: int, packets: Array, index: int) -> bool:
    """Complete packets[index]. Return False if it is held until the ports and flags have come."""
    packet = packets[index]
    key = mix(secret, packet.datagram & ~_TUNNELLED)
    slot = keyed.find(fragments.table, key)
    if slot == keyed.NONE:
        datagram = fragments.datagrams[keyed.insert(fragments.table, key)]
        datagram.packet, datagram.expiry = packet, packet.time + WAIT
        return bool(packet.fragment == FIRST_FRAGMENT)
    datagram = fragments.datagrams[slot]
    known = datagram.packet
    is_waiting = known.fragment != FIRST_FRAGMENT
    if packet.fragment == FIRST_FRAGMENT or (packet.fragment & HAS_PORTS and not is_waiting):
        if is_waiting:
            _add_fragments(packet, known)
        datagram.packet, datagram.expiry = packet, packet.time + WAIT  # identifiers are reused
        keyed.requeue(fragments.table, slot, keyed.PROBATION)
        return bool(packet.fragment == FIRST_FRAGMENT)
    if is_waiting:
        if known.length > _MOST_HELD_BYTES:
            return True
        _add_fragments(known, packet)
        _add_header(known, packet)
        known.time = packet.time if known.fragment == FIRST_FRAGMENT else known.time
        packets[index] = known
        return bool(known.fragment == FIRST_FRAGMENT)
    time, length, payload = packet.time, packet.length, packet.payload
    counted = not known.datagram & _TUNNELLED
    packets[index] = known
    packet.time, packet.count, packet.length, packet.payload = time, 1, length * counted, payload * counted
    packet.fragment, packet.message = LATER_FRAGMENT, NO_MESSAGE
    return True


@inlined
def _add_header(known: Record, packet: Record) -> None:
    if packet.fragment & HAS_PORTS:
        known.src_port, known.dst_port, known.seq = packet.src_port, packet.dst_port, packet.seq
    if packet.fragment & HAS_FLAGS:
        known.ack, known.flags = packet.ack, packet.flags
        known.window, known.window_scale = packet.window, packet.window_scale
    known.fragment |= packet.fragment


@inlined
def _add_fragments(packet: Record, later: Record) -> None:
    packet.count += later.count
    if not packet.datagram & _TUNNELLED:
        packet.length += later.length
        packet.payload += later.payload
