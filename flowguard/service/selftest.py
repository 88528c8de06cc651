"""Send crafted attacks through the live pipeline, in memory. That also compiles all that live capture runs."""

import random
import struct
from collections.abc import Iterator, Sequence

import numpy as np

from flowguard.compiled import Array
from flowguard.config import Config, MeterConfig, WindowsConfig
from flowguard.counters import Counters
from flowguard.incidents.eve import Alert
from flowguard.meter.record import FlowBatch
from flowguard.meter.table import LONGEST_RECORD_SECONDS, Meter
from flowguard.model.scorer import Scorer
from flowguard.mutes.rule import Mute
from flowguard.packets.decode import DECODE_COUNTERS
from flowguard.packets.links import LINK_ETHERNET
from flowguard.packets.record import ACK, RST, SECOND, SYN, TCP
from flowguard.packets.sieve import sieve
from flowguard.pipeline import Detector
from flowguard.sources.ring import BLOCK_HEADER, FOR_USER, FRAME_HEADER, Ring
from flowguard.watch import Policy

_START = 1_700_000_000 * SECOND
_PROBES = 500
_SCANNER, _TARGET, _FLOODER, _SERVER = (bytes([192, 0, 2, host]) for host in range(1, 5))  # RFC 5737
_SLOT_BYTES, _FRAME_START = 128, 64
_IDLE_MUTE = Mute(source="198.51.100.1")  # so that the first real one compiles nothing
_SMALL = Config(meter=MeterConfig(max_flows=4096, max_fragmented_datagrams=16), windows=WindowsConfig(max_keys=4096))


def self_test(scorer: Scorer) -> list[Alert]:
    """Return the alerts for a port scan and a SYN flood."""
    detector = Detector(Policy(scorer, _SMALL.incidents, [_IDLE_MUTE]), _SMALL, Counters())
    return list(detector.detect(crafted_flows(scorer.feature_set.longest_record_seconds)))


def crafted_flows(longest_seconds: int = LONGEST_RECORD_SECONDS) -> Iterator[FlowBatch]:
    counters, frames = Counters(), _attacks()
    block = _as_block(frames)
    packets, _ = Ring(block, len(block), LINK_ETHERNET, counters.block(DECODE_COUNTERS)).read(len(frames))
    return Meter("self-test", _SMALL.meter, counters, longest_seconds).run(sieve([packets], _SMALL.meter, counters))


def _attacks() -> list[tuple[int, bytes]]:
    frames = []
    for index, port in enumerate(random.Random(0).sample(range(1, 10_000), _PROBES)):
        time = _START + 2000 * index
        frames.append((time, _segment(_SCANNER, _TARGET, 50_000, port, SYN)))
        frames.append((time + 200, _segment(_TARGET, _SCANNER, port, 50_000, RST | ACK)))
    for index in range(4 * _PROBES):
        frames.append((_START + 10 * SECOND + 500 * index, _segment(_FLOODER, _SERVER, 1024 + index, 80, SYN)))
    return frames


def _segment(sender: bytes, receiver: bytes, sender_port: int, receiver_port: int, flags: int) -> bytes:
    ip = struct.pack("!BxH4xBB2x4s4s", 0x45, 40, 64, TCP, sender, receiver)
    tcp = struct.pack("!HHIIBBH4x", sender_port, receiver_port, 0, bool(flags & ACK), 0x50, flags, 1024)
    return bytes(12) + b"\x08\x00" + ip + tcp


def _as_block(frames: Sequence[tuple[int, bytes]]) -> Array:
    """Lay timed frames out as the kernel would. The first slot holds the block's header."""
    slots = np.zeros((1 + len(frames), _SLOT_BYTES), np.uint8)
    block = slots[0, : BLOCK_HEADER.itemsize].view(BLOCK_HEADER)
    block["status"], block["frames"], block["first_frame"] = FOR_USER, len(frames), _SLOT_BYTES
    headers = slots[1:, : FRAME_HEADER.itemsize].view(FRAME_HEADER)[:, 0]
    times, contents = zip(*frames, strict=True)
    size = len(contents[0])
    headers["seconds"], headers["nanoseconds"] = np.divmod(np.array(times) * 1000, 1000 * SECOND)
    headers["next_frame"], headers["link_start"] = _SLOT_BYTES, _FRAME_START
    headers["captured"] = headers["wire_length"] = size
    slots[1:, _FRAME_START : _FRAME_START + size] = np.frombuffer(b"".join(contents), np.uint8).reshape(-1, size)
    return slots.ravel()
