"""Read EVE files as people keep them: rotated, compressed, shared with Suricata, and still being written."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from flowguard.errors import FlowguardError
from flowguard.files import STANDARD_STREAM, identity
from flowguard.report.events import Alert, Foreign, Heartbeat, parse
from flowguard.sources.streams import Stream, open_stream

MAX_LINE_BYTES = 1 << 20
_MAX_PIPED_LINE_BYTES = 4 << 20  # a file's longer lines are skipped, but a pipe's may never end
_CHUNK_BYTES = 1 << 16
_PATIENCE_LINES = 100  # a file that starts with this many lines of something else is not EVE
_EVE_START = b'{"timestamp"'


class _NotEveError(FlowguardError):
    pass


class AlertFiles:
    def __init__(self, names: Sequence[str]) -> None:
        self.counts: Counter[str] = Counter()
        self.passed_over: list[str] = []  # what a folder held besides EVE
        self._folders = {name: _listing(name) for name in names if name != STANDARD_STREAM and Path(name).is_dir()}
        self._files = [name for name in names if name not in self._folders]
        self.names = self._files + [name for listing in self._folders.values() for name in listing]
        self._read: set[object] = set()

    def events(self) -> Iterator[Alert | Heartbeat]:
        for name in self._files:
            yield from self._events_of(name)
        for folder, listing in self._folders.items():
            others = []
            for name in listing:
                try:
                    yield from self._events_of(name)
                except _NotEveError:
                    others.append(Path(name).name)
            if others and len(others) == len(listing):
                raise FlowguardError(f"{folder}: no file in this folder is EVE JSON")
            if not listing:
                raise FlowguardError(f"{folder}: the folder has no files of alerts")
            self.passed_over += others

    def _events_of(self, name: str) -> Iterator[Alert | Heartbeat]:
        if identity(name) in self._read:
            return
        good = foreign = damaged = long = cut_off = 0
        with open_stream(name) as stream:
            for line, is_ended in _lines(stream, is_pipe=not Path(name).is_file()):
                if len(line) > MAX_LINE_BYTES:
                    long += 1
                elif isinstance(event := parse(line), Foreign):
                    foreign += 1
                elif event is not None:
                    good += 1
                    yield event
                elif not line.strip(b"\xef\xbb\xbf\0 \t\r"):
                    continue
                elif not is_ended and (good or foreign or _is_start_of_event(line)):
                    cut_off = 1
                else:
                    damaged += 1
                if not (good or foreign) and damaged + long >= _PATIENCE_LINES:
                    break
        if (damaged or long) and not (good or foreign):
            raise _NotEveError(f"{stream.name}: is not EVE JSON, which `flowguard run --alerts FILE` writes")
        self._read.add(identity(name))
        self.counts.update(
            files=1, foreign=foreign, damaged=damaged, long=long, cut_off=int(cut_off or stream.is_cut_off)
        )


def _listing(folder: str) -> list[str]:
    """Pages are left out, so that a report can be kept beside its alerts."""

    def refuse(error: OSError) -> None:
        raise error

    paths = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(str(path) for path in paths if path.is_file() and path.suffix.lower() not in (".html", ".htm"))


def _lines(stream: Stream, is_pipe: bool) -> Iterator[tuple[bytes, bool]]:
    """Yield each line, and whether it has its line end. Of one that is too long, only enough is kept to show that."""
    rest, length = b"", 0
    while chunk := stream.read(_CHUNK_BYTES):
        *lines, rest = (rest + chunk).split(b"\n")
        rest, length = rest[: MAX_LINE_BYTES + 1], len(rest) if lines else length + len(chunk)
        if is_pipe and length > _MAX_PIPED_LINE_BYTES:
            raise FlowguardError(f"{stream.name}: a line is longer than the limit of {_MAX_PIPED_LINE_BYTES:,} bytes")
        for line in lines:
            yield line, True
    if rest:
        yield rest, False


def _is_start_of_event(line: bytes) -> bool:
    return _EVE_START.startswith(line[: len(_EVE_START)]) and not line.rstrip().endswith(b"}")
