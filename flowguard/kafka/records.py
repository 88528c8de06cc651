"""Take Kafka's record batches apart into messages.

kafka-python's own reader raises at a batch that it cannot read, and so never gets past it. It also unpacks without
a limit, and a loop that only reads with it is about as slow as a whole worker.
"""

import gzip
import io
import struct
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import lz4.frame
import numpy as np
import snappy
import zstandard
from kafka import codec
from kafka.record.default_records import DefaultRecordBatch

from flowguard.compiled import Array, inlined, kernel, record
from flowguard.kafka.messages import NO_TIME, Message
from flowguard.sources.logs.text import MAX_LINE_BYTES

MAX_BATCH_BYTES = 64 << 20
_RECORDS_AT = DefaultRecordBatch.HEADER_STRUCT.size
_SPAN = record(offset="i8", timestamp="i8", key="i8", key_end="i8", value="i8", value_end="i8")  # an end of -1 is null
_SPANS_AT_ONCE = 4096
_BROKEN = -1
_READERS: dict[int, Callable[[bytes], Any]] = {
    DefaultRecordBatch.CODEC_NONE: io.BytesIO,
    DefaultRecordBatch.CODEC_GZIP: lambda packed: gzip.GzipFile(fileobj=io.BytesIO(packed)),
    DefaultRecordBatch.CODEC_SNAPPY: lambda packed: io.BytesIO(codec.snappy_decode(packed)),  # it grows 22-fold at most
    DefaultRecordBatch.CODEC_LZ4: lambda packed: lz4.frame.LZ4FrameFile(io.BytesIO(packed)),
    DefaultRecordBatch.CODEC_ZSTD: lambda packed: zstandard.ZstdDecompressor().stream_reader(
        packed, read_across_frames=True
    ),
}
_CODEC_FAULTS = OSError, EOFError, RuntimeError, struct.error, zlib.error, snappy.UncompressError, zstandard.ZstdError
_PIECE_BYTES = 1 << 18


class _UnreadableError(Exception):
    pass


class BatchReader:
    def __init__(self) -> None:
        self.unpacked_bytes = 0

    def messages(self, topic: str, partition: int, batch: Any) -> Iterator[Message]:
        """Those of a batch whose checksum is right. If it cannot be read, each offset that is left has a fault."""
        if batch.magic < 2:  # stored by a broker from before Kafka 0.11
            for old in batch:
                yield Message(topic, partition, old.offset, old.timestamp or NO_TIME, old.key, old.value)
            return
        message = None
        try:
            for message in self._records(topic, partition, batch):
                yield message
        except _UnreadableError as error:
            left = range(message.offset + 1 if message else batch.base_offset, batch.next_offset)
            yield from _faults(topic, partition, left, batch, str(error))

    def _records(self, topic: str, partition: int, batch: Any) -> Iterator[Message]:
        data = self._unpack(batch)
        octets, at, left = np.frombuffer(data, np.uint8), 0, batch.records_count
        is_stamped_by_broker = batch.timestamp_type == batch.LOG_APPEND_TIME
        while left > 0:
            spans = np.empty(min(left, _SPANS_AT_ONCE), _SPAN)
            count, at = _find_spans(octets, at, batch.base_offset, batch.last_offset, batch.first_timestamp, spans)
            if is_stamped_by_broker:
                spans["timestamp"] = batch.max_timestamp
            for offset, stamp, key, key_end, value, value_end in spans[:count].tolist():
                yield Message(
                    topic,
                    partition,
                    offset,
                    stamp,
                    data[key:key_end] if key_end >= 0 else None,
                    data[value:value_end] if value_end >= 0 else None,
                    "" if value_end - value <= MAX_LINE_BYTES else f"it is longer than {MAX_LINE_BYTES >> 20} MiB",
                )
            if at == _BROKEN:
                raise _UnreadableError("its batch is malformed")
            left -= count

    def _unpack(self, batch: Any) -> bytes:
        if batch.compression_type not in _READERS:
            raise _UnreadableError(f"its batch has the unknown codec {batch.compression_type}")
        pieces, most = [], self.unpacked_bytes + MAX_BATCH_BYTES
        try:
            reader = _READERS[batch.compression_type](bytes(memoryview(batch._buffer)[_RECORDS_AT:]))
            while self.unpacked_bytes <= most and (piece := reader.read(_PIECE_BYTES)):
                pieces.append(piece)
                self.unpacked_bytes += len(piece)
        except _CODEC_FAULTS:
            raise _UnreadableError("its batch cannot be unpacked") from None
        if self.unpacked_bytes > most:
            raise _UnreadableError(f"its batch unpacks to more than {MAX_BATCH_BYTES >> 20} MiB")
        return b"".join(pieces)


def damaged_messages(topic: str, partition: int, batch: Any, likely_end: int) -> Iterator[Message]:
    """Those of a batch whose checksum is wrong. Its header is believed only where two of its fields agree."""
    knows_end = batch.magic >= 2 and batch.records_count == batch.last_offset_delta + 1 > 0
    offsets = range(batch.base_offset, batch.next_offset if knows_end else likely_end)
    return _faults(topic, partition, offsets, batch, "its batch fails Kafka's checksum")


def _faults(topic: str, partition: int, offsets: range, batch: Any, cause: str) -> Iterator[Message]:
    """The first carries the batch as it came."""
    for at in offsets:
        yield Message(topic, partition, at, value=bytes(batch._buffer) if at == offsets[0] else None, fault=cause)


@kernel
def _find_spans(data: Array, at: int, first: int, last: int, first_timestamp: int, spans: Array) -> tuple[int, int]:
    """Fill the spans from the records at `at`. Return how many are sound, and where the next starts."""
    for index in range(len(spans)):
        span = spans[index]
        length, at = _varint(data, at, len(data))
        if at == _BROKEN or not 0 < length <= len(data) - at:
            return index, _BROKEN
        end = at + length
        delay, at = _varint(data, at + 1, end)  # after a byte of unused attributes
        step, at = _varint(data, at, end)
        span.offset, span.timestamp = first + step, first_timestamp + delay
        span.key, span.key_end, at = _field(data, at, end)
        span.value, span.value_end, at = _field(data, at, end)
        if at == _BROKEN or not first <= span.offset <= last:
            return index, _BROKEN
        at = end
    return len(spans), at


@inlined
def _field(data: Array, at: int, end: int) -> tuple[int, int, int]:
    """Return the bounds of some bytes that their length comes before, and what follows them."""
    length, at = _varint(data, at, end)
    if at == _BROKEN or length > end - at:
        return 0, -1, _BROKEN
    return (at, at + length, at + length) if length >= 0 else (0, -1, at)


@inlined
def _varint(data: Array, at: int, end: int) -> tuple[int, int]:
    """Return a zigzag number, and what follows it. One that starts at _BROKEN ends there."""
    sign = magnitude = 0
    for place in range(10):
        if not 0 <= at < end:
            break
        bits = int(data[at]) & 0x7F
        if place:
            magnitude |= bits << (7 * place - 1)
        else:
            sign, magnitude = -(bits & 1), bits >> 1
        at += 1
        if data[at - 1] < 0x80:
            return magnitude ^ sign, at
    return 0, _BROKEN
