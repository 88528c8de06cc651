"""One interface's packet socket (packet(7)), kept open through whatever happens to the interface."""

import errno
import fcntl
import mmap
import os
import socket
import struct
import threading

import numpy as np

from flowguard.compiled import Array
from flowguard.config import CaptureConfig
from flowguard.counters import Counters
from flowguard.errors import FlowguardError
from flowguard.packets.links import LINK_ETHERNET, LINK_RAW
from flowguard.packets.record import PACKET, SECOND
from flowguard.sources.bpf import attach_filter
from flowguard.sources.ring import TAG_BYTES, Ring

BLOCK_BYTES = 1 << 19
BLOCK_MILLISECONDS = 100  # the kernel hands over a block after this long, full or not
_IN_TRANSIT = SECOND // 10  # a frame is stamped a little before it shows in the ring

_SOL_PACKET, _EVERY_PROTOCOL, _TPACKET_V3, _PROMISCUOUS = 263, 3, 2, 1
_ADD_MEMBERSHIP, _RX_RING, _STATISTICS, _VERSION, _RESERVE, _IGNORE_OUTGOING = 1, 5, 6, 10, 12, 23
_GET_FLAGS, _GET_HARDWARE, _RUNNING = 0x8913, 0x8927, 0x40
_ETHERNET, _LOOPBACK = 1, 772
_REQUEST = struct.Struct("16sH22x")


def require_interface(name: str) -> None:
    try:
        socket.if_nametoindex(name)
    except OSError, ValueError:
        names = ", ".join(name for _, name in socket.if_nameindex())
        raise FlowguardError(f"{name}: no such interface; there are {names}") from None


def require_right_to_capture() -> None:
    if not hasattr(socket, "AF_PACKET"):
        raise FlowguardError("live capture needs Linux")
    try:
        socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0).close()
    except PermissionError:
        raise FlowguardError(
            "capturing needs the capability CAP_NET_RAW: run as root, or as the service in docs/deployment.md"
        ) from None


class Tap:
    """`clock` is the time up to which all its frames have been read."""

    def __init__(self, name: str, config: CaptureConfig, counters: Counters, decoded: Array) -> None:
        self.name, self.clock = name, 0
        self._config, self._counters, self._decoded = config, counters, decoded
        self._socket: socket.socket | None = None
        self._ring: Ring | None = None
        self._lock = threading.Lock()  # a reload changes the filter from another thread
        counters.add("kernel_drops", 0)
        self._tend(is_first=True)

    @property
    def is_behind(self) -> bool:
        return bool(self._ring and self._ring.is_ready)

    def read(self, now: int, enough: int) -> Array:
        """`now` must be taken before the call: it counts only if the ring is found empty afterwards."""
        if not self._ring or self._ring.is_empty:
            self.clock = now - _IN_TRANSIT
            return np.empty(0, PACKET)
        packets, time = self._ring.read(enough)
        self.clock = time or self.clock
        self._count_drops()
        return packets

    def tend(self) -> None:
        """Report a link that is down, and open an interface that has come back."""
        with self._lock:
            self._tend(is_first=False)

    def set_filter(self, config: CaptureConfig) -> None:
        with self._lock:
            if self._socket:
                attach_filter(self._socket, config.filter, self.name, self._is_ethernet, config.snap_bytes)
            self._config = config

    def close(self) -> None:
        if self._socket:
            self._count_drops()
            self._socket.close()
        self._socket = self._ring = None  # the memory is unmapped with its last view

    def _tend(self, is_first: bool) -> None:
        try:
            # A socket outlives a link that goes down, but stays deaf once its interface has been removed.
            if self._socket and self._ring and self._socket.getsockname()[0] != self._bound and self._ring.is_empty:
                self.close()
            if not self._socket:
                self._open()
            outage = None if _ask(self.name, _GET_FLAGS) & _RUNNING else "the link is down"
        except OSError as error:
            known = {errno.ENODEV: "the interface is gone", errno.ENETDOWN: "the link is down"}
            outage = known.get(error.errno or errno.ENODEV) or f"cannot capture: {error.strerror}"
            if is_first and error.errno != errno.ENETDOWN:
                raise FlowguardError(f"{self.name}: {outage}") from None
        self._counters.set_outage(self.name, outage)

    def _open(self) -> None:
        config, hardware = self._config, _ask(self.name, _GET_HARDWARE)
        self._is_ethernet = hardware in (_ETHERNET, _LOOPBACK)
        # The kernel takes any other link header off. With no protocol, nothing arrives until the bind.
        sock = socket.socket(socket.AF_PACKET, socket.SOCK_RAW if self._is_ethernet else socket.SOCK_DGRAM, 0)
        try:
            attach_filter(sock, config.filter, self.name, self._is_ethernet, config.snap_bytes)
            sock.setsockopt(_SOL_PACKET, _VERSION, _TPACKET_V3)
            sock.setsockopt(_SOL_PACKET, _RESERVE, TAG_BYTES)
            if hardware == _LOOPBACK:  # it shows each packet leaving, and then arriving
                sock.setsockopt(_SOL_PACKET, _IGNORE_OUTGOING, 1)
            blocks = (config.ring_megabytes << 20) // BLOCK_BYTES
            layout = struct.pack("7I", BLOCK_BYTES, blocks, BLOCK_BYTES, blocks, BLOCK_MILLISECONDS, 0, 0)
            sock.setsockopt(_SOL_PACKET, _RX_RING, layout)
            memory = np.frombuffer(mmap.mmap(sock.fileno(), blocks * BLOCK_BYTES), np.uint8)
            ring = Ring(memory, BLOCK_BYTES, LINK_ETHERNET if self._is_ethernet else LINK_RAW, self._decoded)
            sock.bind((self.name, _EVERY_PROTOCOL))
            if config.promiscuous:  # undone by the kernel when the socket closes
                membership = struct.pack("iHH8x", socket.if_nametoindex(self.name), _PROMISCUOUS, 0)
                sock.setsockopt(_SOL_PACKET, _ADD_MEMBERSHIP, membership)
        except BaseException:
            sock.close()
            raise
        self._socket, self._bound, self._ring = sock, sock.getsockname()[0], ring

    def _count_drops(self) -> None:
        if self._socket:
            _, drops, _ = struct.unpack("3I", self._socket.getsockopt(_SOL_PACKET, _STATISTICS, 12))  # reading resets
            self._counters.add("kernel_drops", drops)


def _ask(name: str, question: int) -> int:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
        return int(_REQUEST.unpack(fcntl.ioctl(sock, question, _REQUEST.pack(os.fsencode(name), 0)))[1])
