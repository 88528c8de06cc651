"""Captures of bare TCP segments, in the shapes that strain a flow table. They are files to read, never to send."""

import struct
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from flowguard.compiled import Array
from flowguard.packets.record import ACK, SECOND, SYN, TCP

_START = 1_700_000_000 * SECOND
_FILE_HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 101)  # raw IP
_RECORD = np.dtype([("seconds", "<u4"), ("microseconds", "<u4"), ("captured", "<u4"), ("wire", "<u4")])
_IPV4 = np.dtype([
    ("version", ">u2"), ("length", ">u2"), ("id", ">u4"), ("ttl", "u1"), ("proto", "u1"), ("checksum", ">u2"),
    ("src", ">u4"), ("dst", ">u4"),
])  # fmt: skip
_IPV6 = np.dtype(
    [("version", ">u4"), ("length", ">u2"), ("proto", "u1"), ("ttl", "u1"), ("src", ">u8", 2), ("dst", ">u8", 2)]
)
_TCP = np.dtype([
    ("src_port", ">u2"), ("dst_port", ">u2"), ("seq", ">u4"), ("ack", ">u4"),
    ("offset", "u1"), ("flags", "u1"), ("window", ">u2"), ("rest", ">u4"),
])  # fmt: skip
_IP_IN_IP = 4
_CLIENTS, _SERVERS, _NETWORK = 0x0A000000, 0xC6120000, 0x20010DB8 << 32
_RATE, _CHUNK = 20_000, 100_000


def _layer(kind: np.dtype[np.void], count: int, **fields: Any) -> Array:
    layer = np.zeros(count, kind)
    for name, values in fields.items():
        layer[name] = values
    return layer.view(np.uint8).reshape(count, -1)


def _tcp(count: int, sender_ports: Any, ports: Any, seq: Any, flags: int) -> Array:
    return _layer(_TCP, count, src_port=sender_ports, dst_port=ports, seq=seq, offset=0x50, flags=flags, window=1024)


def _ipv4(sources: Any, targets: Any, content: Array, proto: int = TCP) -> Array:
    count, size = content.shape
    header = _layer(_IPV4, count, version=0x4500, length=20 + size, ttl=64, proto=proto, src=sources, dst=targets)
    return np.hstack([header, content])


def _ipv6(sources: Array, targets: Array, content: Array) -> Array:
    count, size = content.shape
    header = _layer(_IPV6, count, version=6 << 28, length=size, ttl=64, proto=TCP, src=sources, dst=targets)
    return np.hstack([header, content])


def _records(times: Array, frames: Array) -> bytes:
    (count, size), (seconds, rest) = frames.shape, np.divmod(_START + times, SECOND)
    headers = _layer(_RECORD, count, seconds=seconds, microseconds=rest, captured=size, wire=size)
    return np.hstack([headers, frames]).tobytes()


def syns(times: Array, sources: Any, targets: Any, ports: Any) -> bytes:
    rng, count = np.random.default_rng(abs(int(times[0]))), len(times)
    segments = _tcp(count, rng.integers(1024, 65536, count), ports, rng.integers(1 << 32, size=count), SYN)
    return _records(times, _ipv4(sources, targets, segments))


def write(path: Path, chunks: Iterable[bytes]) -> Path:
    with path.open("wb") as file:
        file.write(_FILE_HEADER)
        file.writelines(chunks)
    return path


def _sessions(numbers: Array, flows: Array) -> Array:
    return _tcp(len(numbers), 1024 + flows % 60_000, 443, numbers, ACK)


def _short(numbers: Array) -> tuple[Array, Array]:
    """Flows of ten packets, a thousand at a time."""
    flows = numbers // 10_000 * 1000 + numbers % 1000
    return flows, _sessions(numbers, flows)


def _long_lived(numbers: Array, packets: int) -> Array:
    """Every flow is open from the first tenth of the capture to the last."""
    flows = numbers % max(1, packets // 10)
    return _ipv4(_CLIENTS + flows // 4, _SERVERS + flows // 4 % 4096, _sessions(numbers, flows))


def _only_ipv6(numbers: Array, _: int) -> Array:
    flows, segments = _short(numbers)
    network = np.full(len(flows), _NETWORK)
    return _ipv6(np.stack([network, flows // 4], 1), np.stack([network + 1, flows // 4 % 4096], 1), segments)


def _tunnelled(numbers: Array, _: int) -> Array:
    flows, segments = _short(numbers)
    frames = _ipv4(_CLIENTS + flows // 4, _SERVERS + flows // 4 % 4096, segments)
    for depth in range(4):
        frames = _ipv4(_SERVERS - 1 - depth, _SERVERS - 9, frames, _IP_IN_IP)
    return frames


def _colliding(numbers: Array, _: int) -> Array:
    """Addresses with equal halves and no low bits, and equal ports: sums, XORs and masks of them all collide."""
    halves = np.stack([_short(numbers)[0] + 1 << 40] * 2, 1)
    return _ipv6(halves, (1 << 62) - halves, _tcp(len(numbers), 443, 443, numbers, ACK))


SHAPES: dict[str, Callable[[Array, int], Array]] = {
    "long-lived flows": _long_lived,
    "IPv6 only": _only_ipv6,
    "four tunnels deep": _tunnelled,
    "colliding addresses": _colliding,
}


def shaped(shape: str, packets: int) -> Iterator[bytes]:
    for first in range(0, packets, _CHUNK):
        numbers = np.arange(first, min(packets, first + _CHUNK))
        yield _records(numbers * SECOND // _RATE, SHAPES[shape](numbers, packets))
