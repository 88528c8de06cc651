"""Open a file or standard input as a stream of bytes, unpacked if it is compressed."""

import select
from io import BufferedIOBase, RawIOBase
from pathlib import Path
from typing import Self

from flowguard.errors import FlowguardError
from flowguard.files import STANDARD_STREAM
from flowguard.sources.unpacking import MAGIC_BYTES, unpacked

_SKIPPED_AT_ONCE = 1 << 20


class Stream:
    """Bytes that can be peeked at, even from a pipe. Errors name the input."""

    def __init__(self, name: str, file: RawIOBase | BufferedIOBase, packed: Stream | None = None) -> None:
        self.name = name
        self.is_cut_off = False  # the compressed stream ended early
        self._file, self._packed, self._peeked = file, packed, b""
        self._read_once = file.readinto1 if isinstance(file, BufferedIOBase) else file.readinto

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()
        if self._packed:
            self._packed.close()

    def peek(self, size: int) -> bytes:
        """Return the next bytes without using them up; fewer only at the end."""
        while len(self._peeked) < size:
            more = bytearray(size - len(self._peeked))
            if not (count := self._fill(memoryview(more))):
                break
            self._peeked += more[:count]
        return self._peeked[:size]

    def read_into(self, buffer: memoryview) -> int:
        """Read what is ready, waiting only for the first byte. Return 0 at the end."""
        if not self._peeked:
            return self._fill(buffer)
        count = min(len(buffer), len(self._peeked))
        buffer[:count], self._peeked = self._peeked[:count], self._peeked[count:]
        return count

    def read(self, size: int) -> bytes:
        buffer = bytearray(size)
        return bytes(buffer[: self.read_into(memoryview(buffer))])

    def skip(self, size: int) -> None:
        while size and (count := len(self.read(min(size, _SKIPPED_AT_ONCE)))):
            size -= count

    def would_wait(self) -> bool:
        """Whether this is a pipe with nothing in it just now."""
        if self._packed:
            return self._packed.would_wait()
        return not is_readable(self._file.fileno(), 0)

    def _fill(self, buffer: memoryview) -> int:
        try:
            while (count := 0 if self.is_cut_off else self._read_once(buffer)) is None:
                is_readable(self._file.fileno(), None)  # whoever made the pipe left it non-blocking
            return count
        except EOFError:
            self.is_cut_off = True
            return 0
        except FlowguardError:
            raise
        except Exception as error:  # each unpacker has its own kinds
            cause = "the compressed data is damaged" if self._packed else "cannot be read"
            raise FlowguardError(f"{self.name}: {cause}: {error}") from None


def is_readable(descriptor: int, seconds: float | None) -> bool:
    """Wait up to so long, or for ever. select() would refuse a descriptor above 1023."""
    poll = select.poll()
    poll.register(descriptor, select.POLLIN)
    return bool(poll.poll(None if seconds is None else 1000 * seconds))


def open_stream(name: str) -> Stream:
    # Unbuffered, because a buffered read waits on a dry pipe even while it holds bytes.
    if name == STANDARD_STREAM:
        stream = Stream("standard input", open(0, "rb", buffering=0, closefd=False))  # noqa: SIM115
    else:
        stream = Stream(name, Path(name).open("rb", buffering=0))  # noqa: SIM115
    content = unpacked(stream.peek(MAGIC_BYTES), stream.read)
    return Stream(stream.name, content, stream) if content else stream
