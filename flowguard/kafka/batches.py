"""The message in which a sensor publishes flows: a prefix, a JSON header, and compressed flow records.

The records are turned on their side, so that the same 8 bytes of every flow lie together and compress well.
"""

import secrets
import struct
import zlib
from collections.abc import Iterator
from typing import Annotated

import msgspec
import numpy as np
import zstandard
from msgspec import Meta, Struct

from flowguard.compiled import Array, Record, inlined, kernel
from flowguard.config import SensorName
from flowguard.meter.record import FLOW, OUTCOMES, SOURCES, STATES, FlowBatch
from flowguard.packets.timestamps import LATEST_TIME
from flowguard.sources.logs.parser import MAX_APPLICATIONS

MAGIC, FORMAT_VERSION = b"\x89FGB", 1
MAX_FLOWS = 2048  # fits a broker's default limit even if nothing compresses
LAYOUT = zlib.crc32(str(FLOW.descr).encode())  # also tells the byte order
_PREFIX = struct.Struct("<4sHII")  # the magic, the version, the layout and the header's length
_WORDS = FLOW.itemsize // 8
_STATES, _OUTCOMES, _SOURCES = len(STATES), len(OUTCOMES), len(SOURCES)
_MOST_BYTES = 1 << 62


class BadBatchError(ValueError):
    pass


class Header(Struct, frozen=True):
    sensor: SensorName
    run: Annotated[str, Meta(max_length=32)]  # numbers start again with each run of a sensor
    number: Annotated[int, Meta(ge=0, le=1 << 62)]
    flows: Annotated[int, Meta(ge=0, le=MAX_FLOWS)]
    clock: Annotated[int, Meta(ge=0, le=2 * LATEST_TIME)]
    applications: Annotated[tuple[str, ...], Meta(min_length=1, max_length=MAX_APPLICATIONS)]


def _meaningful_bits() -> Array:
    """Compiled code takes a flag to be 0 or 1."""
    flow = np.full(FLOW.itemsize, 0xFF, np.uint8).view(FLOW)
    for name in FLOW.names or ():
        if FLOW[name] == np.bool_:
            flow[name] = True
    return flow.view(np.uint64)


_MASK = _meaningful_bits()


class Packer:
    """Numbers the batches of one run of a sensor."""

    def __init__(self) -> None:
        self._run, self._number = secrets.token_hex(8), 0
        self._compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)

    def pack(self, batch: FlowBatch) -> Iterator[bytes]:
        for first in range(0, max(1, len(batch.flows)), MAX_FLOWS):
            flows = np.ascontiguousarray(batch.flows[first : first + MAX_FLOWS])
            clock = batch.clock if first + MAX_FLOWS >= len(batch.flows) else int(flows["reported"][-1])
            header = Header(batch.sensor, self._run, self._number, len(flows), clock, batch.applications)
            text, words = msgspec.json.encode(header), flows.view(np.uint64).reshape(-1, _WORDS)
            self._number += 1
            prefix = _PREFIX.pack(MAGIC, FORMAT_VERSION, LAYOUT, len(text))
            yield prefix + text + self._compressor.compress(words.T.tobytes())


def read_header(message: bytes) -> tuple[Header, bytes]:
    """Return the header, and what follows it."""
    try:
        _, version, layout, length = _PREFIX.unpack_from(message)
        if version != FORMAT_VERSION:
            raise BadBatchError(f"batch format {version} needs another version of flowguard")
        if layout != LAYOUT:
            raise BadBatchError("the batch is from a flowguard with another flow record")
        end = _PREFIX.size + length
        return msgspec.json.decode(message[_PREFIX.size : end], type=Header), message[end:]
    except struct.error, msgspec.DecodeError, UnicodeDecodeError, RecursionError:
        raise BadBatchError("the batch's header is damaged") from None


class Unpacker:
    def __init__(self) -> None:
        self._decompressor = zstandard.ZstdDecompressor()

    def unpack(self, message: bytes) -> tuple[Header, Array]:
        """Anyone may have written the message, and compiled code checks no bounds, so check all that it relies on."""
        header, payload = read_header(message)
        try:
            if zstandard.frame_content_size(payload) != header.flows * FLOW.itemsize:
                raise BadBatchError("the batch's size is not what its header says")
            words = np.frombuffer(self._decompressor.decompress(payload), np.uint64).reshape(_WORDS, header.flows)
        except zstandard.ZstdError:
            raise BadBatchError("the batch's flows are damaged") from None
        flows = np.empty(header.flows, FLOW)
        sound = _turn(words, flows.view(np.uint64).reshape(-1, _WORDS), flows, len(header.applications))
        if sound < len(flows):
            raise BadBatchError(f"flow {sound + 1} of the batch has a value that is out of range")
        return header, flows


@kernel
def _turn(columns: Array, rows: Array, flows: Array, applications: int) -> int:
    """Fill the flows, whose memory `rows` is, up to the first that is not sound. Return their number."""
    for index in range(len(flows)):
        for word in range(_WORDS):
            rows[index, word] = columns[word, index] & _MASK[word]
        if not _is_sound(flows[index], applications):
            return index
    return len(flows)


@inlined
def _is_sound(flow: Record, applications: int) -> bool:
    for direction in range(2):
        side = flow.side[direction]
        if min(side.packets, side.bytes, flow.recent.packets[direction], flow.recent.bytes[direction]) < 0:
            return False
        if max(side.bytes, flow.recent.bytes[direction]) > _MOST_BYTES or not side.gap_squares >= 0:
            return False
    return bool(
        flow.state < _STATES
        and max(flow.outcome, flow.prior_outcome) < _OUTCOMES
        and flow.source < _SOURCES
        and flow.application < applications
        and min(flow.start, flow.end, flow.reported, flow.slice, flow.part) >= 0
        and max(flow.start, flow.end, flow.reported) <= 2 * LATEST_TIME
    )
