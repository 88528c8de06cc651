"""Unpack gzip, xz, zstd and bzip2, a bounded piece at a time.

Python's own file classes take a damaged second member for the end of the file, and say nothing.
"""

import bz2
import lzma
import zlib
from collections.abc import Callable
from compression import zstd
from io import RawIOBase
from typing import Any

MAGIC_BYTES = 6
_PACKED_BYTES = 1 << 16
_XZ_MEMORY_BYTES = 1 << 28  # four times what `xz -9` needs; zstd has a limit of its own
_SKIPPABLE_FRAMES = tuple(bytes([first]) + b"\x2a\x4d\x18" for first in range(0x50, 0x60))  # pzstd starts with one


class _GzipMember:
    """zlib, with the interface that the other three share."""

    def __init__(self) -> None:
        self._zlib = zlib.decompressobj(wbits=16 + zlib.MAX_WBITS)
        self.needs_input, self.eof, self.unused_data = True, False, b""

    def decompress(self, packed: bytes, max_length: int) -> bytes:
        content = self._zlib.decompress(self._zlib.unconsumed_tail + packed, max_length)
        self.needs_input = len(content) < max_length
        self.eof, self.unused_data = self._zlib.eof, self._zlib.unused_data
        return content


_FORMATS: dict[tuple[bytes, ...], Callable[[], Any]] = {
    (b"\x1f\x8b",): _GzipMember,
    (b"\xfd7zXZ\0",): lambda: lzma.LZMADecompressor(memlimit=_XZ_MEMORY_BYTES),
    (b"\x28\xb5\x2f\xfd", *_SKIPPABLE_FRAMES): zstd.ZstdDecompressor,
    (b"BZh",): bz2.BZ2Decompressor,
}


class _Members(RawIOBase):
    """The content of members that follow each other. Raises EOFError if the last is cut off."""

    def __init__(self, read: Callable[[int], bytes], start_member: Callable[[], Any]) -> None:
        self._read, self._start_member, self._member = read, start_member, start_member()

    def readinto(self, buffer: Any) -> int:
        content = b""
        while not content:
            if self._member.eof:
                if not (packed := self._after_padding(self._member.unused_data)):
                    return 0
                self._member = self._start_member()
            elif not self._member.needs_input:
                packed = b""
            elif not (packed := self._read(_PACKED_BYTES)):
                raise EOFError
            content = self._member.decompress(packed, len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def _after_padding(self, packed: bytes) -> bytes:
        while not (packed := packed.lstrip(b"\0")):
            if not (packed := self._read(_PACKED_BYTES)):
                break
        return packed


def unpacked(head: bytes, read: Callable[[int], bytes]) -> RawIOBase | None:
    """Return the content of an input that starts with `head`, or None if it is not compressed."""
    return next((_Members(read, start) for magics, start in _FORMATS.items() if head.startswith(magics)), None)
