"""Ready decoded packets for the meter: drop a mirror's copies, place fragments, and key each by flow."""

from collections.abc import Iterable, Iterator

import numpy as np

from flowguard.compiled import Array, Record, inlined, kernel, record
from flowguard.config import MeterConfig
from flowguard.counters import Counters
from flowguard.intrinsics import prefetch
from flowguard.packets.copies import Sightings, expect, is_copy, make_sightings
from flowguard.packets.fragments import Fragments, make_fragments, must_retire, place_fragment, retire_oldest
from flowguard.packets.record import HAS_PORTS, PACKET, WHOLE
from flowguard.packets.transport import icmp_is_one_way, is_icmp
from flowguard.tables import keyed
from flowguard.tables.hashing import mix, mix_address, random_secret

_LOOK_AHEAD = 12
_SETTINGS = record(secret="i8", deduplicate="?", vlan_in_key="?")
_COUNTERS = record(discarded_duplicate="i8", fragments_without_ports="i8")


def sieve(batches: Iterable[Array], config: MeterConfig, counters: Counters) -> Iterator[Array]:
    """The batches are used up: they may be written over."""
    settings = np.array([(random_secret(), config.deduplicate, config.vlan_in_key)], _SETTINGS)
    sightings = make_sightings()
    fragments = make_fragments(config.max_fragmented_datagrams)
    counts = counters.block(_COUNTERS)

    def sift(packets: Array, is_last: bool) -> Array:
        # Only fragments from earlier batches can make a batch grow. Working in place spares the cache.
        waiting = int(fragments.table.state["sizes"].sum())
        out = np.empty(len(packets) + waiting, PACKET) if waiting else packets
        return out[: _sift(packets, is_last, settings, sightings, fragments, counts, out)]

    for batch in batches:
        yield sift(batch, False)
    yield sift(np.empty(0, PACKET), True)


@kernel
def _sift(
    packets: Array,
    is_last: bool,
    settings: Array,
    sightings: Sightings,
    fragments: Fragments,
    counts: Array,
    out: Array,
) -> int:
    index = count = 0
    while index < len(packets) or (is_last and keyed.size(fragments.table)):
        if index == len(packets) or must_retire(fragments, packets[index].time):
            if retire_oldest(fragments, out, count):
                counts[0].fragments_without_ports += 0 if out[count].fragment & HAS_PORTS else out[count].count
                out[count].key, out[count].ascending = _key(out[count], settings[0])
                count += 1
            continue
        prefetch(packets, index + 2 * _LOOK_AHEAD)
        if index + _LOOK_AHEAD < len(packets):
            coming = packets[index + _LOOK_AHEAD]
            expect(coming, sightings, _network(coming, settings[0]))
        packet, network = packets[index], _network(packets[index], settings[0])
        if settings[0].deduplicate and is_copy(packet, sightings, network):
            counts[0].discarded_duplicate += 1
        elif packet.fragment == WHOLE or place_fragment(fragments, settings[0].secret + network, packets, index):
            key = _key(packet, settings[0])  # before the copy, as reading what was just copied stalls
            out[count] = packet
            out[count].key, out[count].ascending = key
            count += 1
        index += 1
    return count


@inlined
def _network(packet: Record, settings: Record) -> int:
    """The VLAN tags, where they keep flows apart; else 0."""
    return int((np.int64(packet.vlan[0]) << 12 | np.int64(packet.vlan[1])) * settings.vlan_in_key)


@inlined
def _key(packet: Record, settings: Record) -> tuple[int, bool]:
    """Return the flow's key, and which of its two directions the packet takes."""
    src, dst = packet.src, packet.dst
    sender = mix_address(settings.secret, src) + np.int64(packet.src_port)
    receiver = mix_address(settings.secret, dst) + np.int64(packet.dst_port)
    is_one_way = is_icmp(packet.proto) and icmp_is_one_way(packet.proto, packet.src_port)
    ascending = sender <= receiver or is_one_way
    low, high = (sender, receiver) if ascending else (receiver, sender)
    kind = np.int64(packet.proto) << 32 | _network(packet, settings)
    return mix(mix(low, kind << 16), high), bool(ascending)  # type: ignore[arg-type]
