"""Decode the blocks of a TPACKET_V3 ring where they lie. The layout is that of linux/if_packet.h."""

import numpy as np

from flowguard.compiled import Array, inlined, kernel, record
from flowguard.intrinsics import prefetch
from flowguard.packets.decode import decode_frame
from flowguard.packets.links import LINK_ETHERNET
from flowguard.packets.record import PACKET, SECOND

BLOCK_HEADER = record(version="u4", private="u4", status="u4", frames="u4", first_frame="u4", length="u4")
FRAME_HEADER = record(
    next_frame="u4",
    seconds="u4",
    nanoseconds="u4",
    captured="u4",
    wire_length="u4",
    status="u4",
    link_start="u2",
    network_start="u2",
    flow_hash="u4",
    vlan_tag="u4",
    vlan_type="u2",
)
FOR_KERNEL, FOR_USER = 0, 1
HAS_VLAN_TAG, HAS_VLAN_TYPE = 1 << 4, 1 << 6
TAG_BYTES = 4
_ADDRESS_BYTES = 12
_DEFAULT_VLAN_TYPE = 0x8100
_ALIGNMENT = 8
_CACHE_LINE, _LOOK_AHEAD_BYTES = 64, 2048


class Ring:
    def __init__(self, memory: Array, block_bytes: int, link: int, counts: Array) -> None:
        self._link, self._counts, self._next = link, counts, 0
        self._data, self._block_bytes = memory, block_bytes
        blocks = np.ndarray(len(memory) // block_bytes, BLOCK_HEADER, memory.data, strides=block_bytes)
        self._status, self._frames, self._first = blocks["status"], blocks["frames"], blocks["first_frame"]
        # A header can start at any aligned place, so these overlap.
        places = (len(memory) - FRAME_HEADER.itemsize) // _ALIGNMENT
        self._headers = np.ndarray(places, FRAME_HEADER, memory.data, strides=_ALIGNMENT)
        _read_block(memory, self._headers, 0, 0, link, np.empty(0, PACKET), 0, counts)  # compiles, before frames come

    @property
    def is_empty(self) -> bool:
        """Whether no frame waits, not even in the block that the kernel is still filling."""
        return not self._frames[self._next]

    @property
    def is_ready(self) -> bool:
        return bool(self._status[self._next] & FOR_USER)

    def read(self, enough: int) -> tuple[Array, int]:
        """Decode finished blocks until there are enough frames. Return the packets and the last frame's time, or 0."""
        blocks: list[int] = []
        frames = count = time = 0
        while frames < enough and len(blocks) < len(self._status) and self.is_ready:
            blocks.append(self._next)
            frames += int(self._frames[self._next])
            self._next = (self._next + 1) % len(self._status)
        packets = np.empty(frames, PACKET)
        for block in blocks:
            at, size = block * self._block_bytes + int(self._first[block]), int(self._frames[block])
            if size:
                count, time = _read_block(self._data, self._headers, at, size, self._link, packets, count, self._counts)
            self._frames[block] = 0  # the kernel clears it only when it gets round to the block
            self._status[block] = FOR_KERNEL
        return packets[:count], time


@kernel
def _read_block(
    data: Array, headers: Array, at: int, frames: int, link: int, packets: Array, count: int, counts: Array
) -> tuple[int, int]:
    time, fetched = 0, at
    for _ in range(frames):
        # Another core wrote the frames, and each must be read to find the next, so the misses would not overlap.
        while fetched < at + _LOOK_AHEAD_BYTES:
            prefetch(data, fetched)
            fetched += _CACHE_LINE
        header = headers[at // _ALIGNMENT]
        start = at + _wide(header.link_start)
        end, wire_length = start + _wide(header.captured), _wide(header.wire_length)
        if header.status & HAS_VLAN_TAG and link == LINK_ETHERNET and header.captured >= _ADDRESS_BYTES:
            kind = _wide(header.vlan_type) if header.status & HAS_VLAN_TYPE else _DEFAULT_VLAN_TYPE
            start, wire_length = start - TAG_BYTES, wire_length + TAG_BYTES
            _put_back_tag(data, start, kind << 16 | _wide(header.vlan_tag) & 0xFFFF)
        time = _wide(header.seconds) * SECOND + _wide(header.nanoseconds) // 1000
        if decode_frame(data[start:end], wire_length, link, packets, count, counts[0]):
            packets[count].time = time
            count += 1
        at += _wide(header.next_frame)
    return count, time


@inlined
def _wide(field: int) -> int:
    """Numba would keep an unsigned field unsigned, and then mix it with signed numbers as a float."""
    return int(np.int64(field))


@inlined
def _put_back_tag(data: Array, start: int, tag: int) -> None:
    """Move the addresses into the room that is reserved before the frame, and write the tag after them."""
    for index in range(start, start + _ADDRESS_BYTES):
        data[index] = data[index + TAG_BYTES]
    for index in range(TAG_BYTES):
        data[start + _ADDRESS_BYTES + index] = tag >> 8 * (TAG_BYTES - 1 - index) & 0xFF
